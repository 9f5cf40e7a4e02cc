//! The allocator that a host wraps around its own.

use std::alloc::{GlobalAlloc, Layout};

use crate::timely::process::{bytes, sites};

/// Wraps a global allocator, so that diagnosis can give the line at which each operator was built,
/// and the bytes that each holds.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: hydralog::Tracking<std::alloc::System> =
///     hydralog::Tracking::new(std::alloc::System);
/// ```
///
/// Every request goes unchanged to the allocator inside. It takes no lock, and works before `main` and
/// in the destructors of thread-locals. If a request fails, it holds the caller for up to about two
/// seconds, at most once a minute, so that this is recorded before the process aborts.
#[derive(Debug, Default)]
pub struct Tracking<A>(A);

impl<A> Tracking<A> {
    /// Wraps `allocator`.
    pub const fn new(allocator: A) -> Self {
        Self(allocator)
    }
}

#[inline(always)]
fn note(pointer: *mut u8, size: usize, align: usize) -> *mut u8 {
    if pointer.is_null() {
        bytes::note_failure(size);
        return pointer;
    }
    bytes::note_allocation(pointer.addr(), size);
    sites::note_allocation(size, align);
    pointer
}

// SAFETY: Each method passes its arguments to `A`, whose contract is the same, and returns what that
// gives. The notes get addresses as numbers, so they touch no block, and they do not unwind. They
// may allocate, but only outside `A`'s own calls, and are then not entered again.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Tracking<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: The caller keeps the contract of `alloc`.
        note(unsafe { self.0.alloc(layout) }, layout.size(), layout.align())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: The caller keeps the contract of `alloc_zeroed`.
        note(unsafe { self.0.alloc_zeroed(layout) }, layout.size(), layout.align())
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // Once it is free, another thread may be given the same address.
        bytes::note_free(pointer.addr(), layout.size());
        // SAFETY: The caller keeps the contract of `dealloc`, and the block came from `A`.
        unsafe { self.0.dealloc(pointer, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // Copying a large block is when a process dies, so until that is over the block still counts.
        let address = pointer.addr();
        let charge = bytes::is_marked(address).then(|| bytes::release(address, layout.size()));
        // SAFETY: The caller keeps the contract of `realloc`, and the block came from `A`.
        let moved = unsafe { self.0.realloc(pointer, layout, size) };
        let mut block = (moved.addr(), size);
        if moved.is_null() {
            bytes::note_failure(size);
            block = (address, layout.size());
        }
        drop(charge);
        bytes::note_allocation(block.0, block.1);
        moved
    }
}
