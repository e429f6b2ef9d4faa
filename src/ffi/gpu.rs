//! `mb_gpu_free` and `mb_gpu_count`.

use std::ffi::c_char;

use super::guard::guard_with_heap;
use super::sized::{self, Out, growable};
use super::status::{mb_error, mb_status};
use super::{Known, check_bits, strings};
use crate::error::{Error, Result};
use crate::gpu::{Device, GpuInfo, GpuQuery, gpu_count, gpu_free};
use crate::named::Coded;

/// `select_by`: the calling thread's current CUDA device; without one, the only visible device.
pub const MB_SELECT_CURRENT: u32 = 0;
/// `select_by`: the query's `ordinal`.
pub const MB_SELECT_ORDINAL: u32 = 1;
/// `select_by`: the query's `id`.
pub const MB_SELECT_ID: u32 = 2;

/// `mb_gpu_query.flags`: allow CUDA to be loaded and initialised. That creates no context, but
/// children forked afterwards cannot use CUDA.
pub const MB_GPU_INIT_CUDA: u32 = 0x1;
/// `mb_gpu_query.flags`: ask NVML as well as CUDA on any OS, and answer with the smaller.
pub const MB_GPU_READ_BOTH: u32 = 0x2;

/// `source`: cuMemGetInfo.
pub const MB_SOURCE_CUDA: u32 = 1;
/// `source`: NVML.
pub const MB_SOURCE_NVML: u32 = 2;
/// `source`: amdgpu's counters in sysfs.
pub const MB_SOURCE_AMDGPU: u32 = 3;
/// `source`: the host headroom, for an integrated GPU.
pub const MB_SOURCE_HOST: u32 = 4;

/// `mb_gpu_info.known`: that field holds a figure.
pub const MB_GPU_KNOWN_CUDA_FREE_BYTES: u64 = 0x1;
/// `mb_gpu_info.known`: that field holds a figure.
pub const MB_GPU_KNOWN_NVML_FREE_BYTES: u64 = 0x2;

/// What to ask of `mb_gpu_free` and `mb_gpu_count`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct mb_gpu_query {
    /// sizeof(mb_gpu_query).
    pub struct_size: u32,
    /// `MB_GPU_INIT_CUDA`, `MB_GPU_READ_BOTH`.
    pub flags: u32,
    /// An `MB_SELECT_*`. An `ordinal` or `id` that it does not ask for is an error.
    pub select_by: u32,
    /// The device's number in this process, as CUDA gives it; as HIP does where there is no NVIDIA card.
    pub ordinal: u32,
    /// A UUID or a unique prefix of one ("GPU-...", "MIG-..."), or a PCI address ("0000:01:00.0").
    pub id: *const c_char,
    /// A folder holding proc/, sys/ and dev/ to read instead of /. The drivers stay the live ones.
    pub root: *const c_char,
}
growable!(mb_gpu_query, 32);

/// The answer of `mb_gpu_free`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct mb_gpu_info {
    /// sizeof(mb_gpu_info), set by the caller.
    pub struct_size: u32,
    /// The `MB_SOURCE_*` that decided.
    pub source: u32,
    /// `MB_WARN_*` bits.
    pub warnings: u64,
    /// `MB_GPU_KNOWN_*` bits.
    pub known: u64,
    /// What this process can still allocate on the device without failing or being paged out.
    pub free_bytes: u64,
    /// The device's memory, as the deciding reading gives it.
    pub total_bytes: u64,
    /// Optional: CUDA's own figure.
    pub cuda_free_bytes: u64,
    /// Optional: NVML's own figure.
    pub nvml_free_bytes: u64,
    /// 1 if this is the host's memory: never add it to the host headroom.
    pub unified: u32,
    /// Such as "0000:01:00.0". Empty if unknown.
    pub pci_address: [c_char; 20],
    /// "GPU-..." or "MIG-...". Empty if unknown.
    pub uuid: [c_char; 96],
    /// The product name. Empty if unknown.
    pub name: [c_char; 96],
}
growable!(mb_gpu_info, 272);

/// Reads how much memory this process can still allocate on a GPU. `query` may be NULL.
///
/// It never creates a context, and leaves the thread's current one as it was.
///
///   integrated GPU                       the host headroom
///   native Linux, with a context         CUDA's figure; NVML is not loaded
///   Windows or WSL2, with a context      the smaller of CUDA's and NVML's
///   no context on the device             NVML's, with `MB_WARN_NO_CONTEXT`
///   AMD card on Linux                    amdgpu's counters
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mb_gpu_free(
    query: *const mb_gpu_query,
    out: *mut mb_gpu_info,
    error: *mut mb_error,
) -> mb_status {
    // SAFETY: the header asks the caller for valid pointers.
    unsafe {
        guard_with_heap(error, || {
            let (query, out) = (convert(query)?, Out::new(out)?);
            gpu_free(&query).map(|info| out.write(&info.into()))
        })
    }
}

/// Counts the devices that an `ordinal` can name. A machine with no driver has none.
/// `query` may be NULL, and must not select a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mb_gpu_count(
    query: *const mb_gpu_query,
    count: *mut u32,
    error: *mut mb_error,
) -> mb_status {
    // SAFETY: the header asks the caller for valid pointers.
    unsafe {
        guard_with_heap(error, || {
            if count.is_null() {
                return Err(Error::invalid("count is NULL"));
            }
            gpu_count(&convert(query)?).map(|found| count.write_unaligned(found))
        })
    }
}

/// `mb_gpu_free`, for `dlsym`.
pub type mb_gpu_free_fn = unsafe extern "C" fn(
    query: *const mb_gpu_query,
    out: *mut mb_gpu_info,
    error: *mut mb_error,
) -> mb_status;
/// `mb_gpu_count`, for `dlsym`.
pub type mb_gpu_count_fn =
    unsafe extern "C" fn(query: *const mb_gpu_query, count: *mut u32, error: *mut mb_error) -> mb_status;

const _: (mb_gpu_free_fn, mb_gpu_count_fn) = (mb_gpu_free, mb_gpu_count);

unsafe fn convert(query: *const mb_gpu_query) -> Result<GpuQuery> {
    // SAFETY: the exports pass on the caller's pointers.
    let (query, id, root) = unsafe {
        let query = sized::read_or_default(query)?;
        (query, strings::text("id", query.id)?, strings::path("root", query.root)?)
    };
    check_bits("flags", query.flags, MB_GPU_INIT_CUDA | MB_GPU_READ_BOTH)?;
    let device = match (query.select_by, query.ordinal, id) {
        (MB_SELECT_CURRENT, 0, None) => Device::Current,
        (MB_SELECT_ORDINAL, ordinal, None) => Device::Ordinal(ordinal),
        (MB_SELECT_ID, 0, Some(id)) => Device::Id(id),
        (MB_SELECT_ID, _, None) => return Err(Error::invalid("select_by is MB_SELECT_ID, but id is NULL")),
        (MB_SELECT_CURRENT | MB_SELECT_ID, 1.., _) => {
            return Err(Error::invalid("ordinal is set, but select_by is not MB_SELECT_ORDINAL"));
        }
        (MB_SELECT_CURRENT | MB_SELECT_ORDINAL, ..) => {
            return Err(Error::invalid("id is set, but select_by is not MB_SELECT_ID"));
        }
        _ => return Err(Error::invalid("select_by is unknown")),
    };
    let has = |flag| query.flags & flag != 0;
    Ok(GpuQuery { device, init_cuda: has(MB_GPU_INIT_CUDA), read_both: has(MB_GPU_READ_BOTH), root })
}

impl From<GpuInfo> for mb_gpu_info {
    fn from(info: GpuInfo) -> Self {
        let mut known = Known::default();
        Self {
            struct_size: 0,
            source: info.source.code(),
            warnings: info.warnings.0,
            free_bytes: info.free_bytes,
            total_bytes: info.total_bytes,
            cuda_free_bytes: known.take(MB_GPU_KNOWN_CUDA_FREE_BYTES, info.cuda_free_bytes),
            nvml_free_bytes: known.take(MB_GPU_KNOWN_NVML_FREE_BYTES, info.nvml_free_bytes),
            known: known.0,
            unified: info.unified.into(),
            pci_address: strings::array(info.pci_address.unwrap_or_default()),
            uuid: strings::array(info.uuid.unwrap_or_default()),
            name: strings::array(info.name.unwrap_or_default()),
        }
    }
}
