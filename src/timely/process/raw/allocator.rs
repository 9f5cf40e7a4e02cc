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
/// in the destructors of thread-locals.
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
        bytes::note_free(pointer.addr(), layout.size());
        // SAFETY: The caller keeps the contract of `realloc`, and the block came from `A`.
        let moved = unsafe { self.0.realloc(pointer, layout, size) };
        bytes::note_allocation(moved.addr(), size);
        moved
    }
}
