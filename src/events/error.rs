//! Why a line or a file could not be read.

/// The longest line that is read, in bytes. A longer one is an error.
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
