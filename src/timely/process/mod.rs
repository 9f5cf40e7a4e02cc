//! What timely does not log, and the host's process can tell: lines of source, and bytes.
//!
//! ```text
//! examiner ─► stacks ─► unwind ┬─► symbols ─► frames    on a thread of its own
//! Tracking ─► sites ───────────┘    on a worker: addresses only
//!          └► bytes ─► blocks ─► account
//!                        └─◄ survey    on another thread, with vectors, stamps, neighbours and guesses
//! ```
//!
//! All `unsafe` code of the crate is in `raw`.

mod account;
mod blocks;
mod bytes;
mod examiner;
mod frames;
mod guesses;
mod merges;
mod neighbours;
mod operator;
#[allow(unsafe_code)]
mod raw;
mod service;
mod sites;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod stacks;
#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
#[path = "no_stacks.rs"]
mod stacks;
mod stamps;
mod survey;
mod symbols;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod unwind;
mod vectors;

pub(super) use account::Account;
pub(super) use bytes::{Holdings, is_tracking};
pub(super) use examiner::WorkerThread;
pub(super) use merges::Merge;
pub use raw::allocator::Tracking;
pub(super) use raw::weak_logger::WeakLogger;
pub(super) use sites::{Site, Sites, name_later};
pub(super) use survey::note_arrangement;
pub(super) use symbols::find_workspace;
pub(super) use vectors::may_be_kept;
