//! The witnesses: CUDA through cudarc, and `nvidia-smi`. Neither shares code with the library.

use std::process::Command;

use cudarc::driver::result::{self as cuda, DriverError};
use cudarc::driver::sys::CUdeviceptr;

use crate::{Result, output};

/// The visible devices as `nvidia-smi` names them. A list that hides all is an error to CUDA.
pub fn uuids() -> Result<Vec<String>> {
    let name = |ordinal| {
        let device = cuda::device::get(ordinal)?;
        let digits = cuda::device::get_uuid(device)?.bytes.map(|byte| format!("{byte:02x}"));
        let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| digits[group].concat());
        Ok(format!("GPU-{}", groups.join("-")))
    };
    (0..cuda::init().and_then(|()| cuda::device::get_count()).unwrap_or(0)).map(name).collect()
}

pub fn make_context() -> Result<()> {
    cuda::init()?;
    // SAFETY: the device is the driver's, and the context is retained for good.
    unsafe { cuda::ctx::set_current(cuda::primary_ctx::retain(cuda::device::get(0)?)?)? };
    Ok(())
}

pub fn free_bytes() -> Result<u64> {
    Ok(cuda::mem_get_info()?.0 as u64)
}

/// Plain allocations of at most 1 GiB, each written to.
pub struct Held(Vec<CUdeviceptr>);

impl Held {
    pub fn new(bytes: u64) -> std::result::Result<Self, DriverError> {
        let mut held = Self(Vec::new());
        for start in (0..bytes).step_by(1 << 30) {
            let size = (bytes - start).min(1 << 30) as usize;
            // SAFETY: the memory is written only within its size.
            unsafe {
                let piece = cuda::malloc_sync(size)?;
                held.0.push(piece);
                cuda::memset_d8_sync(piece, 1, size)?;
            }
        }
        cuda::ctx::synchronize().map(|()| held)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: each piece is freed once.
        self.0.drain(..).for_each(|piece| _ = unsafe { cuda::free_sync(piece) });
    }
}

pub fn smi(uuid: &str, fields: &str) -> Result<String> {
    let arguments = ["-i", uuid, &format!("--query-gpu={fields}"), "--format=csv,noheader,nounits"];
    Ok(output(Command::new("nvidia-smi").args(arguments))?.trim().into())
}

/// `None` where it has no figure, as for an integrated GPU.
pub fn smi_free_bytes(uuid: &str) -> Result<Option<u64>> {
    Ok(smi(uuid, "memory.free")?.parse::<u64>().ok().map(|mib| mib << 20))
}
