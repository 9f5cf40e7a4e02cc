//! Counts what operators do and hold for all their lives, where the ledger's thread can read it.
//!
//! Each event costs one addition, and everything else is worked out by whoever reads.

pub(super) mod arrangements;
pub(super) mod counters;
pub(super) mod loops;
pub(super) mod tallies;
mod wiring;
