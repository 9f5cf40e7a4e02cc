//! Whether an episode is ready, and what holds it back if it is not.

pub(super) mod blockers;
pub(super) mod ready;
pub(super) mod run_trouble;
pub(super) mod stalls;
#[cfg(any(feature = "server", test))]
pub(super) mod vitals;
