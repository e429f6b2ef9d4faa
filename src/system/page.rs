//! The size of a page.

#[cfg(unix)]
pub(crate) fn page_bytes() -> usize {
    // SAFETY: takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) }.unsigned_abs() as usize
}

#[cfg(windows)]
pub(crate) fn page_bytes() -> usize {
    use windows_sys::Win32::System::SystemInformation::{GetSystemInfo, SYSTEM_INFO};

    let mut system = SYSTEM_INFO::default();
    // SAFETY: `system` is writable.
    unsafe { GetSystemInfo(&mut system) };
    system.dwPageSize as usize
}
