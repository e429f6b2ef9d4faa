//! Measures one thread's use of the heap, by standing in front of glibc's allocator. So it also sees
//! what libc takes for itself.

use std::cell::Cell;
use std::ffi::c_void;

#[derive(Clone, Copy, Default, Debug)]
pub struct Use {
    pub allocations: usize,
    pub peak_bytes: isize,
    bytes: isize,
}

thread_local! {
    static USE: Cell<Use> = const { Cell::new(Use { allocations: 0, peak_bytes: 0, bytes: 0 }) };
}

pub fn measure<T>(work: impl FnOnce() -> T) -> (T, Use) {
    USE.set(Use::default());
    (work(), USE.get())
}

unsafe extern "C" {
    fn __libc_malloc(size: usize) -> *mut c_void;
    fn __libc_calloc(count: usize, size: usize) -> *mut c_void;
    fn __libc_realloc(block: *mut c_void, size: usize) -> *mut c_void;
    fn __libc_free(block: *mut c_void);
}

/// Counts what `change` makes of the block `old`. Either block may be null.
unsafe fn counted(old: *mut c_void, change: impl FnOnce() -> *mut c_void) -> *mut c_void {
    // SAFETY: each block is null or glibc's, and is measured while it is live.
    let size = |block| unsafe { libc::malloc_usable_size(block) } as isize;
    let old_bytes = size(old);
    let new = change();
    let mut used = USE.get();
    used.allocations += usize::from(!new.is_null());
    used.bytes += size(new) - old_bytes;
    used.peak_bytes = used.peak_bytes.max(used.bytes);
    USE.set(used);
    new
}

#[unsafe(no_mangle)]
unsafe extern "C" fn malloc(size: usize) -> *mut c_void {
    // SAFETY: the caller's contract is glibc's.
    unsafe { counted(std::ptr::null_mut(), || __libc_malloc(size)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    // SAFETY: the caller's contract is glibc's.
    unsafe { counted(std::ptr::null_mut(), || __libc_calloc(count, size)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: the caller's contract is glibc's.
    unsafe { counted(block, || __libc_realloc(block, size)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut c_void) {
    // SAFETY: the caller's contract is glibc's.
    unsafe {
        counted(block, || {
            __libc_free(block);
            std::ptr::null_mut()
        })
    };
}
