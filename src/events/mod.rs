//! Events as text: reading JSON Lines, CSV and TSV, writing JSON Lines, and replaying a recording.
//!
//! `docs/events.md` describes the formats.

mod alive;
mod decode;
mod error;
mod json;
mod parse;
mod record;
mod recording;
mod replay;
mod side_files;
mod table;
#[cfg(test)]
mod tests;
mod torn;
mod writable;

pub(crate) use alive::AliveLine;
pub(crate) use decode::decode;
pub use error::{FileError, LINE_BYTES, LineError};
pub(crate) use json::observations::write_observation;
#[cfg(any(feature = "report", feature = "server"))]
pub(crate) use json::protocol;
pub use json::write_line;
pub use parse::parse;
#[cfg(feature = "testdrive-remote")]
pub(crate) use parse::parse_inputs;
pub use recording::Recording;
pub use replay::{Replay, Replayed};
pub(crate) use side_files::SideFile;
pub(crate) use writable::Unwritable;

pub use crate::ledger::time_text::{TimeError, parse_time};
