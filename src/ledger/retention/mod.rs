//! How long an ended episode stays, and what is remembered of it once it has left.

pub(super) mod expiry;
mod last_runs;
pub(super) mod past;
pub(super) mod pending;
pub(super) mod recall;
pub(super) mod summary;
