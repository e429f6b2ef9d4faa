//! Measures one thread's use of the heap.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

#[derive(Clone, Copy, Default, Debug)]
pub struct Use {
    pub allocations: usize,
    pub peak_bytes: isize,
    bytes: isize,
}

thread_local! {
    static USE: Cell<Use> = const { Cell::new(Use { allocations: 0, peak_bytes: 0, bytes: 0 }) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(change: isize) {
    let Use { allocations, peak_bytes, bytes } = USE.get();
    let bytes = bytes + change;
    USE.set(Use {
        allocations: allocations + usize::from(change > 0),
        peak_bytes: peak_bytes.max(bytes),
        bytes,
    });
}

// SAFETY: both calls go straight to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

pub fn measure<T>(work: impl FnOnce() -> T) -> (T, Use) {
    USE.set(Use::default());
    (work(), USE.get())
}
