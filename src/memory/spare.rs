//! Blocks set aside for calls in flight, one each.
//!
//! There is no lock, so a fork at any moment is safe. There is no thread-local either: in a library
//! that was loaded by `dlopen`, its first use calls `malloc` and aborts if that fails.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use crate::error::{Error, Result};

type Block = [u8; BLOCK_BYTES];
const BLOCK_BYTES: usize = 512 << 10;
/// A larger request is one whose failure the caller handles, and it must not use up the block.
const MOST_DRAWN_BYTES: usize = 128 << 10;
const MOST_CALLS: usize = 4096;
const NOBODY: usize = 0;

/// The first slot's block, so that a lone call needs nothing from `malloc`. Untouched, it is not resident.
static mut FIRST_BLOCK: Block = [0; BLOCK_BYTES];
static SLOTS: [Slot; MOST_CALLS] = [const { Slot::empty() }; MOST_CALLS];
/// How many slots have ever been taken, which keeps a search short.
static SLOTS_USED: AtomicUsize = AtomicUsize::new(0);

struct Slot {
    is_taken: AtomicBool,
    /// The thread whose call may draw on the block.
    thread: AtomicUsize,
    block: AtomicPtr<u8>,
    /// Nothing is reused until the whole block is free.
    drawn_bytes: AtomicUsize,
    /// The call, and each live allocation. One that is kept, such as a driver's table, outlives the call.
    holders: AtomicUsize,
}

/// A block that this thread may draw on until it is dropped.
pub(crate) struct Spare(&'static Slot);

impl Spare {
    pub fn take() -> Result<Self> {
        let free = SLOTS.iter().enumerate().find(|(_, slot)| !slot.is_taken.swap(true, SeqCst));
        let (at, slot) = free.ok_or(Error::NO_MEMORY)?;
        let block = match at {
            0 => (&raw mut FIRST_BLOCK).cast(),
            // SAFETY: a block's size is not 0.
            _ => unsafe { System.alloc(Layout::new::<Block>()) },
        };
        if block.is_null() {
            slot.is_taken.store(false, SeqCst);
            return Err(Error::NO_MEMORY);
        }
        SLOTS_USED.fetch_max(at + 1, SeqCst);
        slot.drawn_bytes.store(0, SeqCst);
        slot.holders.store(1, SeqCst);
        slot.block.store(block, SeqCst);
        slot.thread.store(this_thread(), SeqCst);
        Ok(Self(slot))
    }
}

impl Drop for Spare {
    fn drop(&mut self) {
        self.0.thread.store(NOBODY, SeqCst);
        self.0.release();
    }
}

impl Slot {
    const fn empty() -> Self {
        Self {
            is_taken: AtomicBool::new(false),
            thread: AtomicUsize::new(NOBODY),
            block: AtomicPtr::new(null_mut()),
            drawn_bytes: AtomicUsize::new(0),
            holders: AtomicUsize::new(0),
        }
    }

    fn find(wanted: impl Fn(&Self) -> bool) -> Option<&'static Self> {
        SLOTS.iter().take(SLOTS_USED.load(SeqCst)).find(|slot| wanted(slot))
    }

    fn of_this_thread() -> Option<&'static Self> {
        Self::find(|slot| slot.thread.load(SeqCst) == this_thread())
    }

    fn holding(pointer: *mut u8) -> Option<&'static Self> {
        Self::find(|slot| {
            let block = slot.block.load(SeqCst);
            !block.is_null() && (block.addr()..block.addr() + BLOCK_BYTES).contains(&pointer.addr())
        })
    }

    fn release(&self) {
        if self.holders.fetch_sub(1, SeqCst) > 1 {
            return;
        }
        // Forgotten before it is freed, or `holding` could claim what `malloc` puts there next.
        let block = self.block.swap(null_mut(), SeqCst);
        if block != (&raw mut FIRST_BLOCK).cast() {
            // SAFETY: `take` allocated it so, and its last holder is gone.
            unsafe { System.dealloc(block, Layout::new::<Block>()) };
        }
        self.is_taken.store(false, SeqCst);
    }
}

pub(super) fn is_drawn_on() -> bool {
    Slot::of_this_thread().is_some_and(|slot| slot.drawn_bytes.load(SeqCst) > 0)
}

/// Allocates from this thread's block, if it has one with room.
pub(super) fn draw(layout: Layout) -> Option<*mut u8> {
    let slot = Slot::of_this_thread()?;
    let block = slot.block.load(SeqCst);
    let next = block.addr() + slot.drawn_bytes.load(SeqCst);
    let start = next.checked_next_multiple_of(layout.align())? - block.addr();
    let end = start.checked_add(layout.size())?;
    if layout.size() > MOST_DRAWN_BYTES || end > BLOCK_BYTES {
        return None;
    }
    slot.drawn_bytes.store(end, SeqCst);
    slot.holders.fetch_add(1, SeqCst);
    Some(block.wrapping_add(start))
}

pub(super) fn holds(pointer: *mut u8) -> bool {
    Slot::holding(pointer).is_some()
}

/// Frees `pointer` if it was drawn from a block, and says whether it was.
///
/// # Safety
/// It is a live allocation, and is not used again.
pub(super) unsafe fn give_back(pointer: *mut u8) -> bool {
    Slot::holding(pointer).map(Slot::release).is_some()
}

fn this_thread() -> usize {
    // SAFETY: it takes nothing and cannot fail.
    #[cfg(unix)]
    return unsafe { libc::pthread_self() } as usize;
    // SAFETY: it takes nothing and cannot fail.
    #[cfg(windows)]
    return unsafe { windows_sys::Win32::System::Threading::GetCurrentThreadId() } as usize;
}
