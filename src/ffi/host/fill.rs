//! `mb_host_fill`.

use std::ffi::c_void;
use std::ops::ControlFlow;

use crate::error::Error;
use crate::ffi::check_bits;
use crate::ffi::guard::guard;
use crate::ffi::sized::{self, Out, growable};
use crate::ffi::status::{mb_error, mb_status};
use crate::host::{FillInfo, FillQuery, fill_pages};
use crate::named::Coded;

/// `mb_fill_query.flags`: lock the filled pages into memory, as mlock or VirtualLock does.
pub const MB_FILL_LOCK: u32 = 0x1;

/// `stopped_by`: the whole range is filled.
pub const MB_FILL_STOP_COMPLETE: u32 = 1;
/// `stopped_by`: a fresh reading shows no more room under some limit.
pub const MB_FILL_STOP_LIMIT: u32 = 2;
/// `stopped_by`: the kernel gave back no more memory, though no reading shows why.
pub const MB_FILL_STOP_NO_PROGRESS: u32 = 3;
/// `stopped_by`: filled pages began to leave for swap or for their file.
pub const MB_FILL_STOP_PAGED_OUT: u32 = 4;
/// `stopped_by`: no more could be locked, as a rule because of RLIMIT_MEMLOCK.
pub const MB_FILL_STOP_LOCK_LIMIT: u32 = 5;
/// `stopped_by`: the range's tmpfs, file or pool of huge pages has no more to give.
pub const MB_FILL_STOP_BACKING: u32 = 6;
/// `stopped_by`: the progress callback asked to stop.
pub const MB_FILL_STOP_CALLBACK: u32 = 7;

/// Gets the bytes filled so far, on the calling thread: every 8 MiB, while the fill waits, and at the end.
/// Anything but 0 stops the fill. It must return: no longjmp and no exception.
pub type mb_fill_progress_fn = Option<unsafe extern "C" fn(context: *mut c_void, filled_bytes: u64) -> i32>;

/// What `mb_host_fill` is to fill.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct mb_fill_query {
    /// sizeof(mb_fill_query).
    pub struct_size: u32,
    /// `MB_FILL_*` bits.
    pub flags: u32,
    /// The start of a writable range that the caller has mapped, private or shared, on a page boundary.
    /// On Windows it must be committed.
    pub address: *mut c_void,
    /// Its length, in whole pages.
    pub bytes: u64,
    /// Room that must be left afterwards. With 0, about 4 MiB are left where pages are 4 KiB. With
    /// pages of 64 KiB it is 68 MiB, or 548 MiB while transparent huge pages are on.
    pub reserve_bytes: u64,
    /// As in `mb_host_query`. It is needed only for a limit that the kernel does not enforce.
    pub limit_bytes: u64,
    /// Optional.
    pub progress: mb_fill_progress_fn,
    /// Passed to `progress`.
    pub context: *mut c_void,
}
growable!(mb_fill_query, 56);

/// The answer of `mb_host_fill`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct mb_fill_info {
    /// sizeof(mb_fill_info), set by the caller.
    pub struct_size: u32,
    /// The `MB_FILL_STOP_*` that ended the fill.
    pub stopped_by: u32,
    /// `MB_WARN_*` bits.
    pub warnings: u64,
    /// How much of the range, from its front, is resident, and locked if that was asked for.
    pub filled_bytes: u64,
}
growable!(mb_fill_info, 24);

/// Makes a range resident from its front, and stops before the kernel would kill or throttle anyone, also
/// under a limit that no reading can see. Stopping short is `MB_OK`: use only the first `filled_bytes`.
/// The contents are kept, and page cache is evicted as needed. It needs no privilege and no heap, and up to
/// 16 threads or processes may race. It gives up after at most 10 seconds without progress.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mb_host_fill(
    query: *const mb_fill_query,
    out: *mut mb_fill_info,
    error: *mut mb_error,
) -> mb_status {
    // SAFETY: the header asks the caller for valid pointers.
    unsafe {
        guard(error, || {
            let (query, out) = (sized::read(query)?, Out::new(out)?);
            let mb_fill_query { flags, address, bytes, reserve_bytes, limit_bytes, .. } = query;
            check_bits("flags", flags, MB_FILL_LOCK)?;
            if address.is_null() {
                return Err(Error::invalid("address is NULL"));
            }
            let mut progress = |filled_bytes| match query.progress {
                Some(progress) if progress(query.context, filled_bytes) != 0 => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            };
            let query = FillQuery { reserve_bytes, limit_bytes, lock: flags & MB_FILL_LOCK != 0 };
            let fill = fill_pages(address.expose_provenance(), bytes as usize, &query, &mut progress)?;
            out.write(&fill.into());
            Ok(())
        })
    }
}

/// `mb_host_fill`, for `dlsym`.
pub type mb_host_fill_fn = unsafe extern "C" fn(
    query: *const mb_fill_query,
    out: *mut mb_fill_info,
    error: *mut mb_error,
) -> mb_status;

const _: mb_host_fill_fn = mb_host_fill;

impl From<FillInfo> for mb_fill_info {
    fn from(FillInfo { filled_bytes, stopped_by, warnings }: FillInfo) -> Self {
        Self { struct_size: 0, stopped_by: stopped_by.code(), warnings: warnings.0, filled_bytes }
    }
}
