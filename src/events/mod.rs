//! Events as text: reading JSON Lines, CSV and TSV, writing JSON Lines, and replaying a recording.
//!
//! `docs/events.md` describes the formats.

mod decode;
mod json;
mod record;
mod replay;
mod table;
#[cfg(test)]
mod tests;
#[path = "../ledger/time_text.rs"]
mod time;

use std::path::Path;

pub(crate) use decode::decode;
#[cfg(any(feature = "report", feature = "server"))]
pub(crate) use json::protocol;
pub use json::write_line;
pub use replay::{Replay, Replayed};
pub use time::{TimeError, parse_time};

use crate::ledger::{Event, Timestamp};

/// The longest line that is read, in bytes.
pub const LINE_BYTES: usize = 64 << 10;

/// A line that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
#[non_exhaustive]
pub struct LineError {
    /// The line's number, from 1.
    pub line: usize,
    /// What is wrong with it.
    pub cause: String,
}

/// A file that could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    /// The file could not be opened or read.
    #[error("{path}: {error}")]
    Io {
        /// The file.
        path: String,
        /// What the system said.
        error: std::io::Error,
    },
    /// One of its lines could not be understood.
    #[error("{path}:{}: {}", error.line, error.cause)]
    Line {
        /// The file.
        path: String,
        /// The line and the cause.
        error: LineError,
    },
}

/// Reads every event of a JSON Lines, CSV or TSV file, in the order written.
pub fn read_file(path: impl AsRef<Path>) -> Result<Vec<Event>, FileError> {
    let name = || path.as_ref().display().to_string();
    let bytes = std::fs::read(&path).map_err(|error| FileError::Io { path: name(), error })?;
    let events = decode(&bytes).and_then(|text| parse(&text, None));
    events.map_err(|error| FileError::Line { path: name(), error })
}

/// Reads every event of a JSON Lines, CSV or TSV text, in the order written.
///
/// With `now`, an event may leave out `occurred_at` to mean that instant.
pub fn parse(text: &str, now: Option<Timestamp>) -> Result<Vec<Event>, LineError> {
    let mut reader = record::Reader::new(now);
    let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
    match first.map(str::as_bytes) {
        None => Ok(Vec::new()),
        Some([b'{', ..]) => json::read_lines(text, &mut reader),
        Some([b'['] | [b'[', b'{' | b']', ..]) => json::read_array(text, &mut reader),
        Some(_) => table::read(text, &mut reader),
    }
}
