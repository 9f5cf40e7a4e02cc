//! The crate's `unsafe` code. Each file gives a safe interface, and each block has its argument.

#![deny(clippy::undocumented_unsafe_blocks, unsafe_op_in_unsafe_fn)]

pub(super) mod allocator;
pub(super) mod arc_slot;
pub(super) mod id_counter;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub(super) mod interrupt;
pub(super) mod own_stack;
#[cfg(all(test, target_os = "linux", target_arch = "x86_64"))]
mod tests;
pub(super) mod weak_logger;
