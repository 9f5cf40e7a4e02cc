//! Turns a dataflow's counters into `activity` and `samples`, on the ledger's thread.
//!
//! ```text
//! counters ─► window, for each worker ─┬─► reader ─► news ─► observations
//! process ─────────────────────────────┘
//! ```
//!
//! A worker only counts. So the figures go on while it is inside a call that it will not survive.

pub(super) mod counters;
pub(super) mod last_word;
mod news;
pub(super) mod process;
pub(super) mod reader;
#[cfg(test)]
mod tests;
mod trend;
pub(super) mod window;
