//! An adapter's PCI address, which is how NVML's cards are matched to adapters where CUDA gives no LUID.

use once_cell::sync::OnceCell;
use windows_sys::Wdk::Graphics::Direct3D::{
    D3DKMT_ADAPTERADDRESS, D3DKMT_CLOSEADAPTER, D3DKMT_OPENADAPTERFROMLUID, D3DKMT_QUERYADAPTERINFO,
    KMTQAITYPE_ADAPTERADDRESS,
};
use windows_sys::Win32::Foundation::{LUID, NTSTATUS};

use crate::gpu::identity::{Luid, Pci};
use crate::gpu::library::Library;

type Thunk<T> = unsafe extern "system" fn(*mut T) -> NTSTATUS;

pub(super) fn of(luid: Luid) -> Option<Pci> {
    static LIBRARY: OnceCell<Option<libloading::Library>> = OnceCell::new();
    let library = LIBRARY.get_or_try_init(|| Library::system(&["gdi32.dll"])).ok()?.as_ref()?;
    let luid = LUID { LowPart: luid.0 as u32, HighPart: (luid.0 >> 32) as i32 };
    let mut adapter = D3DKMT_OPENADAPTERFROMLUID { AdapterLuid: luid, hAdapter: 0 };
    let mut address = D3DKMT_ADAPTERADDRESS::default();
    // SAFETY: the prototypes are d3dkmthk.h's, and `address` is writable for the size given.
    let status = unsafe {
        let open = library.get::<Thunk<D3DKMT_OPENADAPTERFROMLUID>>("D3DKMTOpenAdapterFromLuid").ok()?;
        let query = library.get::<Thunk<D3DKMT_QUERYADAPTERINFO>>("D3DKMTQueryAdapterInfo").ok()?;
        let close = library.get::<Thunk<D3DKMT_CLOSEADAPTER>>("D3DKMTCloseAdapter").ok()?;
        if open(&mut adapter) != 0 {
            return None;
        }
        let status = query(&mut D3DKMT_QUERYADAPTERINFO {
            hAdapter: adapter.hAdapter,
            Type: KMTQAITYPE_ADAPTERADDRESS,
            pPrivateDriverData: (&raw mut address).cast(),
            PrivateDriverDataSize: size_of::<D3DKMT_ADAPTERADDRESS>() as u32,
        });
        close(&mut D3DKMT_CLOSEADAPTER { hAdapter: adapter.hAdapter });
        status
    };
    let byte = |number: u32| u8::try_from(number).ok();
    let (bus, device) = (byte(address.BusNumber)?, byte(address.DeviceNumber)?);
    let pci = Pci { domain: 0, bus, device, function: byte(address.FunctionNumber)? };
    // A virtual machine's cards are all at 00:00, and differ in the domain, which this call does not give.
    (status == 0 && (bus, device) != (0, 0)).then_some(pci)
}
