//! Whether an episode is ready, and what holds it back if it is not.

pub(super) mod blockers;
pub(super) mod ready;
#[cfg(any(feature = "server", test))]
pub(super) mod vitals;
