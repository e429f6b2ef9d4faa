//! GPU free memory: one file per driver, device selection, and one rule over the readings.

mod amd;
mod cuda;
mod fork;
mod identity;
mod library;
mod nvidia;
mod nvml;
mod rule;
mod select;

use std::path::PathBuf;

use once_cell::race::OnceBool;

use crate::error::{Error, ErrorKind, Result};
use crate::host::{HostQuery, host_headroom};
use crate::named::named_enum;
use crate::system::files::Files;
use crate::warning::Warnings;
use nvidia::Nvidia;
use select::Wanted;

/// Which GPU a query means.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// The calling thread's current CUDA device; without one, the only visible device.
    #[default]
    Current,
    /// The device that CUDA gives this number in this process. Where there is no NVIDIA card, HIP's number.
    Ordinal(u32),
    /// A UUID or a unique prefix of one (`GPU-...`, `MIG-...`), or a PCI address (`0000:01:00.0`).
    Id(String),
}

/// What to ask of [`gpu_free`] and [`gpu_count`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct GpuQuery {
    /// The device. [`gpu_count`] takes only the default.
    pub device: Device,
    /// Allow CUDA to be loaded and initialised. That creates no context, but children forked
    /// afterwards cannot use CUDA.
    pub init_cuda: bool,
    /// Ask NVML as well as CUDA on any OS, and answer with the smaller.
    pub read_both: bool,
    /// A folder holding `proc/`, `sys/` and `dev/` to read instead of `/`. The drivers stay the live ones.
    pub root: Option<PathBuf>,
}

named_enum! {
    /// The reading that decided a GPU's free memory.
    GpuSource {
        /// `cuMemGetInfo`.
        Cuda = 1, "cuda";
        /// NVML.
        Nvml = 2, "nvml";
        /// amdgpu's counters in sysfs.
        Amdgpu = 3, "amdgpu";
        /// The host headroom, for an integrated GPU.
        Host = 4, "host";
    }
}

/// The answer of [`gpu_free`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuInfo {
    /// What this process can still allocate on the device without failing or being paged out.
    pub free_bytes: u64,
    /// The device's memory, as the deciding reading gives it.
    pub total_bytes: u64,
    /// CUDA's own figure.
    pub cuda_free_bytes: Option<u64>,
    /// NVML's own figure.
    pub nvml_free_bytes: Option<u64>,
    /// The reading that decided.
    pub source: GpuSource,
    /// This is the host's memory: never add it to the host headroom.
    pub unified: bool,
    /// `GPU-...` or `MIG-...`.
    pub uuid: Option<String>,
    /// The product name.
    pub name: Option<String>,
    /// Such as `0000:01:00.0`.
    pub pci_address: Option<String>,
    /// Reasons to trust the answer less.
    pub warnings: Warnings,
}

/// Reads how much memory this process can still allocate on a GPU. It never creates a context.
pub fn gpu_free(query: &GpuQuery) -> Result<GpuInfo> {
    let wanted = Wanted::new(&query.device)?;
    let files = Files::new(query.root.as_deref())?;
    let readings =
        match Nvidia::open(query).and_then(|nvidia| nvidia.read(&wanted, is_wddm(&files), query.read_both)) {
            Ok(readings) => readings,
            Err(miss) if miss.may_be_amd(&wanted) => amd::read(&files, &wanted)?.ok_or(miss.error)?,
            Err(miss) => return Err(miss.error),
        };
    rule::decide(readings, || host_headroom(&HostQuery { root: query.root.clone(), ..HostQuery::default() }))
}

/// Counts the devices that [`Device::Ordinal`] can name. A machine with no driver has none.
pub fn gpu_count(query: &GpuQuery) -> Result<u32> {
    if query.device != Device::Current {
        return Err(Error::new(ErrorKind::InvalidArgument, "a count cannot select a device"));
    }
    let files = Files::new(query.root.as_deref())?;
    match Nvidia::open(query).and_then(|nvidia| nvidia.count()) {
        Ok(count) => Ok(count),
        Err(miss) if miss.no_card => Ok(amd::count(&files)?),
        Err(miss) => Err(miss.error),
    }
}

/// Reads every file that a GPU call could, for a capture.
pub(crate) fn touch_files(files: &Files) {
    is_wddm(files);
    amd::touch_files(files);
}

/// WSL2 is WDDM underneath.
fn is_wddm(files: &Files) -> bool {
    static LIVE: OnceBool = OnceBool::new();
    let look = || cfg!(windows) || files.exists("/dev/dxg");
    if files.is_direct() { LIVE.get_or_init(look) } else { look() }
}
