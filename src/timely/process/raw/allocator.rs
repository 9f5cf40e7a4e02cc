//! The allocator that a host wraps around its own.

use std::alloc::{GlobalAlloc, Layout};

use crate::timely::process::{blocks, bytes, sites, stamps, vectors};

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
/// in the destructors of thread-locals. On a diagnosed worker it may write up to 2 KiB into the
/// uninitialized part of a new block, to learn later how much of that has been filled.
/// If a request fails, it holds the caller for up to about two seconds, at most once a minute, so that
/// this is recorded before the process aborts.
#[derive(Debug, Default)]
pub struct Tracking<A>(A);

impl<A> Tracking<A> {
    /// Wraps `allocator`.
    pub const fn new(allocator: A) -> Self {
        Self(allocator)
    }
}

/// # Safety
///
/// Unless it is null, `pointer` is a block of `layout` that nobody else uses, and whose bytes from
/// `initialized` on are not.
#[inline(always)]
unsafe fn note(pointer: *mut u8, layout: Layout, initialized: usize) -> *mut u8 {
    if pointer.is_null() {
        bytes::note_failure(layout.size());
        return pointer;
    }
    if bytes::note_allocation(pointer.addr(), layout.size(), layout.align()) {
        // SAFETY: It has the same contract, and the pointer is not null.
        unsafe { sample(pointer, layout.size(), layout.align(), initialized) };
    }
    sites::note_allocation(layout.size(), layout.align());
    pointer
}

/// # Safety
///
/// `pointer` is a block of `size` bytes that nobody else uses, and those from `initialized` on are not.
#[cold]
#[inline(never)]
unsafe fn sample(pointer: *mut u8, size: usize, align: usize, initialized: usize) {
    if vectors::may_point(size, align) {
        let starts = stamps::ends(size).filter_map(|end| end.checked_sub(stamps::STAMP.len()));
        for start in
            starts.filter(|start| (initialized..=size - stamps::STAMP.len()).contains(start))
        {
            // SAFETY: The stamp lies within the block, where any bytes may be. An array of bytes needs
            // no alignment.
            unsafe { pointer.add(start).cast::<[u8; 64]>().write(*stamps::STAMP) };
        }
    }
    bytes::sample(pointer.addr(), size, align);
}

// SAFETY: Each method passes its arguments to `A`, whose contract is the same, and returns what that
// gives. The notes write only to bytes of a new block that are not initialized, and do not unwind. They
// may allocate, but only outside `A`'s own calls, and are then not entered again.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Tracking<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: The caller keeps the contract of `alloc`, whose block is new.
        unsafe { note(self.0.alloc(layout), layout, 0) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: The caller keeps the contract of `alloc_zeroed`, whose block is new.
        unsafe { note(self.0.alloc_zeroed(layout), layout, layout.size()) }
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
        let charge = blocks::is_marked(address).then(|| bytes::release(address, layout.size()));
        // SAFETY: The caller keeps the contract of `realloc`, and the block came from `A`.
        let moved = unsafe { self.0.realloc(pointer, layout, size) };
        let mut block = (moved, size);
        if moved.is_null() {
            bytes::note_failure(size);
            block = (pointer, layout.size());
        }
        drop(charge);
        if bytes::note_allocation(block.0.addr(), block.1, layout.align()) {
            // SAFETY: Either is the caller's block, and only what it has gained is not initialized.
            unsafe { sample(block.0, block.1, layout.align(), layout.size()) };
        }
        moved
    }
}
