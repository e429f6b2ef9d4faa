//! The CUDA driver. cudarc gives the types, but its calls panic on a missing symbol and return a
//! closed enum that real error codes fall outside of, so the few calls are resolved here.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::ptr::null_mut;

use cudarc::driver::sys::{CUcontext, CUdevice, CUdevice_attribute, CUresult, CUuuid};
use once_cell::sync::OnceCell;

use super::identity::{Identity, Pci};
use super::library;
use super::rule::Reading;
use crate::error::{Error, ErrorKind, Result};
use crate::text::printable;

const NOT_INITIALIZED: c_int = CUresult::CUDA_ERROR_NOT_INITIALIZED as c_int;
const NO_DEVICE: c_int = CUresult::CUDA_ERROR_NO_DEVICE as c_int;
const STUB: c_int = CUresult::CUDA_ERROR_STUB_LIBRARY as c_int;
const MOST_DEVICES: c_int = 1024;

macro_rules! driver_calls {
    ($($name:ident($($argument:ty),*);)+) => {
        #[allow(non_snake_case)]
        struct Calls {
            $($name: Option<unsafe extern "system" fn($($argument),*) -> c_int>,)+
            _library: libloading::Library,
        }

        impl Calls {
            fn resolve(library: libloading::Library) -> Self {
                Self {
                    // SAFETY: the prototypes are cuda.h's, and the library is kept beside them.
                    $($name: unsafe { library.get(stringify!($name)) }.ok().map(|symbol| *symbol),)+
                    _library: library,
                }
            }
        }
    };
}

driver_calls! {
    cuInit(c_uint);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGet(*mut CUdevice, c_int);
    cuDeviceGetName(*mut c_char, c_int, CUdevice);
    cuDeviceGetPCIBusId(*mut c_char, c_int, CUdevice);
    cuDeviceGetUuid(*mut CUuuid, CUdevice);
    cuDeviceGetUuid_v2(*mut CUuuid, CUdevice);
    cuDeviceGetAttribute(*mut c_int, CUdevice_attribute, CUdevice);
    cuCtxGetCurrent(*mut CUcontext);
    cuCtxGetDevice(*mut CUdevice);
    cuCtxPushCurrent_v2(CUcontext);
    cuCtxPopCurrent_v2(*mut CUcontext);
    cuDevicePrimaryCtxGetState(CUdevice, *mut c_uint, *mut c_int);
    cuDevicePrimaryCtxRetain(*mut CUcontext, CUdevice);
    cuDevicePrimaryCtxRelease_v2(CUdevice);
    cuMemGetInfo_v2(*mut usize, *mut usize);
}

/// A call that failed, with its code, or none if the driver lacks it.
#[derive(Debug, Clone, Copy)]
struct Fault(&'static str, Option<c_int>);

impl From<Fault> for Error {
    fn from(Fault(call, code): Fault) -> Self {
        match code {
            Some(STUB) => {
                Self::new(ErrorKind::NoDevice, "the CUDA library is the toolkit's stub, not a driver")
            }
            Some(code) => Self::unreadable(format!("{call} gave CUDA error {code}")),
            None => Self::unreadable(format!("the CUDA driver has no {call}")),
        }
    }
}

/// Every pointer argument must be to a local of the size that the call writes.
macro_rules! call {
    ($calls:expr, $name:ident($($argument:expr),*)) => {
        // SAFETY: see above; handles come from the driver itself.
        match $calls.$name.map(|function| unsafe { function($($argument),*) }) {
            Some(0) => Ok(()),
            code => Err(Fault(stringify!($name), code)),
        }
    };
}

#[derive(Debug, Clone)]
pub(super) struct CudaDevice {
    handle: CUdevice,
    pub identity: Identity,
    pub integrated: Option<bool>,
}

/// CUDA, initialised in this process.
pub(super) struct Cuda {
    calls: &'static Calls,
    pub devices: std::borrow::Cow<'static, [CudaDevice]>,
}

pub(super) enum State {
    /// Not loaded, or it has no device.
    Absent,
    /// Loaded, but the process has not initialised it and we may not.
    Idle,
    Failed(Error),
    Ready(Cuda),
}

impl Cuda {
    pub fn open(may_init: bool) -> State {
        static CALLS: OnceCell<Calls> = OnceCell::new();
        static DEVICES: OnceCell<Vec<CudaDevice>> = OnceCell::new();
        let Ok(calls) = CALLS.get_or_try_init(|| library::cuda(may_init).map(Calls::resolve).ok_or(()))
        else {
            return State::Absent;
        };
        let mut count = 0;
        // Asked every time: a forked child inherits the devices, but not the initialisation.
        let mut counted = call!(calls, cuDeviceGetCount(&mut count));
        if may_init && counted.is_err() {
            counted = call!(calls, cuInit(0)).and_then(|()| call!(calls, cuDeviceGetCount(&mut count)));
        }
        match counted {
            Err(Fault(_, Some(NO_DEVICE))) => return State::Absent,
            Err(Fault(_, Some(NOT_INITIALIZED))) if !may_init => return State::Idle,
            Err(fault) => return State::Failed(fault.into()),
            Ok(()) => {}
        }
        // The list is fixed at initialisation. One with gaps is not kept, as the next try may fill them.
        let devices = DEVICES.get_or_try_init(|| {
            let devices: Vec<_> =
                (0..count.min(MOST_DEVICES)).map(|ordinal| describe(calls, ordinal)).collect();
            if devices.iter().all(|device| device.identity.uuid.is_some() && device.integrated.is_some()) {
                Ok(devices)
            } else {
                Err(devices)
            }
        });
        State::Ready(Self { calls, devices: devices.map_or_else(Into::into, Into::into) })
    }

    /// The device of the calling thread's current context.
    pub fn current(&self) -> Result<Option<&CudaDevice>> {
        let (mut context, mut handle) = (null_mut(), 0);
        call!(self.calls, cuCtxGetCurrent(&mut context))?;
        if context.is_null() {
            return Ok(None);
        }
        call!(self.calls, cuCtxGetDevice(&mut handle))?;
        Ok(self.devices.iter().find(|device| device.handle == handle))
    }

    /// Reads through the current context.
    pub fn memory(&self) -> Reading {
        let (mut free, mut total) = (0, 0);
        match call!(self.calls, cuMemGetInfo_v2(&mut free, &mut total)) {
            Ok(()) => Reading::Memory { free_bytes: free as u64, total_bytes: total as u64 },
            Err(fault) => Reading::Failed(fault.into()),
        }
    }

    /// Reads through the device's primary context if it is active. Retaining one that is not creates it.
    pub fn memory_if_active(&self, device: &CudaDevice) -> Result<Reading> {
        let (calls, mut flags, mut active, mut context) = (self.calls, 0, 0, null_mut());
        call!(calls, cuDevicePrimaryCtxGetState(device.handle, &mut flags, &mut active))?;
        if active == 0 {
            return Ok(Reading::Absent);
        }
        if calls.cuCtxPopCurrent_v2.is_none() || calls.cuDevicePrimaryCtxRelease_v2.is_none() {
            return Err(Error::unreadable("the CUDA driver is too old to lend a context"));
        }
        call!(calls, cuDevicePrimaryCtxRetain(&mut context, device.handle))?;
        let reading = call!(calls, cuCtxPushCurrent_v2(context)).and_then(|()| {
            let reading = self.memory();
            call!(calls, cuCtxPopCurrent_v2(&mut context)).map(|()| reading)
        });
        call!(calls, cuDevicePrimaryCtxRelease_v2(device.handle))?;
        Ok(reading?)
    }
}

impl PartialEq for CudaDevice {
    fn eq(&self, other: &Self) -> bool {
        self.handle == other.handle
    }
}

fn describe(calls: &Calls, ordinal: c_int) -> CudaDevice {
    let (mut handle, mut integrated) = (ordinal, 0);
    let _ = call!(calls, cuDeviceGet(&mut handle, ordinal));
    let attribute = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED;
    let asked = call!(calls, cuDeviceGetAttribute(&mut integrated, attribute, handle));
    let identity = Identity {
        uuid: uuid(calls, handle),
        name: text(|buffer, size| call!(calls, cuDeviceGetName(buffer, size, handle))),
        pci: text(|buffer, size| call!(calls, cuDeviceGetPCIBusId(buffer, size, handle)))
            .and_then(|id| Pci::parse(&id)),
    };
    CudaDevice { handle, identity, integrated: asked.ok().map(|()| integrated != 0) }
}

fn text(fill: impl FnOnce(*mut c_char, c_int) -> Result<(), Fault>) -> Option<String> {
    let mut buffer = [0_u8; 256];
    fill(buffer.as_mut_ptr().cast(), 255).ok()?;
    Some(printable(&CStr::from_bytes_until_nul(&buffer).ok()?.to_string_lossy()))
}

/// The first call gives the card's UUID and the second the MIG instance's, so a difference means MIG.
fn uuid(calls: &Calls, handle: CUdevice) -> Option<String> {
    let (mut card, mut own) = (CUuuid { bytes: [0; 16] }, CUuuid { bytes: [0; 16] });
    let card = call!(calls, cuDeviceGetUuid(&mut card, handle)).ok().map(|()| card.bytes);
    let own = call!(calls, cuDeviceGetUuid_v2(&mut own, handle)).ok().map(|()| own.bytes).or(card)?;
    let mut text = String::from(if card.is_some_and(|card| card != own) { "MIG" } else { "GPU" });
    for (at, byte) in own.into_iter().enumerate() {
        let dash = if matches!(at, 0 | 4 | 6 | 8 | 10) { "-" } else { "" };
        text += &format!("{dash}{byte:02x}");
    }
    Some(text)
}
