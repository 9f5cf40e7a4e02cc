//! The bytes of journals and checkpoints, in types that nothing else uses.
//!
//! ```text
//! v1 ─► upgrade ─► v2 ◄─► inputs, save, restore ◄─► the ledger's types
//! ```

pub(super) mod frames;
pub(super) mod inputs;
mod observations;
pub(super) mod restore;
mod runs;
pub(super) mod save;
mod upgrade;
pub(super) mod v1;
// One field to a line, beside its number.
#[rustfmt::skip]
pub(super) mod v2;
mod values;
