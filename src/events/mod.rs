//! Events as text: reading JSON Lines, CSV and TSV, writing JSON Lines, and replaying a recording.
//!
//! `docs/events.md` describes the formats. Reading files needs the feature `replay`.

#![cfg_attr(not(feature = "replay"), allow(dead_code, reason = "a host only writes"))]

mod alive;
#[cfg(any(test, feature = "replay"))]
mod decode;
#[cfg(any(test, feature = "replay"))]
mod endings;
mod error;
mod json;
#[cfg(any(test, feature = "replay"))]
mod parse;
mod record;
#[cfg(any(test, feature = "replay"))]
mod recording;
#[cfg(any(test, feature = "replay"))]
mod replay;
mod side_files;
#[cfg(any(test, feature = "replay"))]
mod table;
#[cfg(test)]
mod tests;
#[cfg(any(test, feature = "replay"))]
mod torn;
mod writable;

pub(crate) use alive::SignOfLife;
#[cfg(any(test, feature = "replay"))]
pub(crate) use decode::decode;
pub use error::{FileError, LINE_BYTES, LineError};
pub(crate) use json::observations::write_observation;
#[cfg(any(feature = "report", feature = "server"))]
pub(crate) use json::protocol;
pub use json::write_line;
#[cfg(any(test, feature = "replay"))]
pub use parse::parse;
#[cfg(feature = "testdrive-remote")]
pub(crate) use parse::parse_inputs;
#[cfg(any(test, feature = "replay"))]
pub use recording::Recording;
#[cfg(any(test, feature = "replay"))]
pub use replay::{Replay, Replayed};
pub(crate) use side_files::SideFile;
pub use side_files::is_side_file;
pub(crate) use writable::Unwritable;

pub use crate::ledger::time_text::{TimeError, parse_time};
