//! The allocator inside `Tracking`: it counts exactly, and does what a busy machine does at random.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::time::Duration;

thread_local! {
    /// Set, this thread is off its core for a while before each large allocation.
    pub static IS_CROWDED: Cell<bool> = const { Cell::new(false) };
    /// What this thread has allocated, less what it has freed.
    pub static EXACT_BYTES: Cell<isize> = const { Cell::new(0) };
}

fn count(gained: usize, lost: usize) {
    EXACT_BYTES.set(EXACT_BYTES.get() + gained as isize - lost as isize);
}

pub struct Pausing<A>(pub A);

// SAFETY: Each method passes its arguments to `A`, and returns what that gives.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Pausing<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() >= 100_000 && IS_CROWDED.get() {
            std::thread::sleep(Duration::from_millis(5));
        }
        count(layout.size(), 0);
        unsafe { self.0.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(0, layout.size());
        unsafe { self.0.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size, layout.size());
        unsafe { self.0.realloc(pointer, layout, size) }
    }
}
