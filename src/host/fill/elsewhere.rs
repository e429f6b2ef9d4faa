//! Pages on Windows, which has nothing to make a cushion of. Other systems are refused before they get here.

use super::Span;
use crate::system::page::page_bytes;
pub(super) use os::check_writable;

#[derive(Clone, Copy)]
pub(super) struct Pages {
    /// The size of one.
    pub bytes: usize,
}

impl Pages {
    pub fn new() -> Self {
        Self { bytes: page_bytes() }
    }

    pub fn populate(self, span: Span) -> bool {
        span.step_by(self.bytes).all(os::touch)
    }

    pub fn lock(self, span: Span) -> bool {
        os::lock(span)
    }

    pub fn page_out(self, _span: Span) {}

    pub fn residency(self, _span: Span, _pages: &mut [u8]) -> bool {
        false
    }

    pub fn scratch(self, _bytes: usize) -> Option<Scratch> {
        None
    }

    pub fn free_lazily(self, scratch: &Scratch, _span: Span) -> bool {
        match *scratch {}
    }
}

pub(super) enum Scratch {}

impl Scratch {
    pub fn span(&self) -> Span {
        match *self {}
    }

    pub fn discard(&self) {}
}

#[cfg(windows)]
mod os {
    use std::ptr::with_exposed_provenance_mut;
    use std::sync::atomic::AtomicU8;
    use std::sync::atomic::Ordering::Relaxed;

    use windows_sys::Win32::System::Memory::{
        MEM_COMMIT, MEMORY_BASIC_INFORMATION, PAGE_EXECUTE_READWRITE, PAGE_EXECUTE_WRITECOPY, PAGE_GUARD,
        PAGE_READWRITE, PAGE_WRITECOPY, VirtualLock, VirtualQuery,
    };

    use crate::error::Result;
    use crate::host::fill::{Span, unusable};
    use crate::system::files::Files;

    pub fn check_writable(_files: &Files, range: Span) -> Result<()> {
        const WRITABLE: u32 =
            PAGE_READWRITE | PAGE_WRITECOPY | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY;
        let mut checked = range.start;
        while checked < range.end {
            let mut region = MEMORY_BASIC_INFORMATION::default();
            // SAFETY: `region` is writable for its size, and the address is not read. A failure leaves it zero.
            unsafe { VirtualQuery(with_exposed_provenance_mut(checked), &mut region, size_of_val(&region)) };
            if region.State != MEM_COMMIT {
                return Err(unusable("mapped and committed", checked - range.start));
            }
            if region.Protect & WRITABLE == 0 || region.Protect & PAGE_GUARD != 0 {
                return Err(unusable("writable", checked - range.start));
            }
            checked += region.RegionSize;
        }
        Ok(())
    }

    /// Writes back the page's first byte, atomically. The compiler would drop an addition of 0.
    pub fn touch(address: usize) -> bool {
        // SAFETY: the range was checked to be writable, and its contents do not change.
        let byte = unsafe { AtomicU8::from_ptr(with_exposed_provenance_mut(address)) };
        let mut value = 0;
        while let Err(found) = byte.compare_exchange(value, value, Relaxed, Relaxed) {
            value = found;
        }
        true
    }

    pub fn lock(span: Span) -> bool {
        // SAFETY: changes no contents.
        unsafe { VirtualLock(with_exposed_provenance_mut(span.start), span.len()) != 0 }
    }
}

#[cfg(not(windows))]
mod os {
    use crate::error::Result;
    use crate::host::fill::{Span, unusable};
    use crate::system::files::Files;

    pub fn check_writable(_files: &Files, _range: Span) -> Result<()> {
        Err(unusable("known to be mapped", 0))
    }

    pub fn touch(_address: usize) -> bool {
        false
    }

    pub fn lock(_span: Span) -> bool {
        false
    }
}
