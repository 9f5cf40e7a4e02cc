//! Replicas and their runs: which are alive, what their processes say, and their clocks.

pub(super) mod clocks;
pub(super) mod jumps;
pub(super) mod liveness;
pub(super) mod notes;
pub(super) mod roster;
pub(super) mod run;
pub(super) mod senders;
pub(super) mod signs;
