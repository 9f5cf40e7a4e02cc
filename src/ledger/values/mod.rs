//! The plain values that the ledger speaks in: instants, units, keys, events and their details.

pub(super) mod details;
pub(super) mod ended_by;
pub(super) mod event;
pub(super) mod key;
pub(super) mod note;
pub(super) mod time;
pub(crate) mod time_text;
pub(super) mod units;
