//! Why a server could not start.

use crate::pg::SqlError;

/// Why a server could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// An address is unreadable, busy or not this machine's.
    #[error("cannot listen on {address}: {error}")]
    Listen {
        /// The address as given.
        address: String,
        /// What the system said.
        error: std::io::Error,
    },
    /// The configuration is unreadable or unsafe.
    #[error("{0}")]
    Config(String),
    /// The relations could not be set up.
    #[error(transparent)]
    Sql(#[from] SqlError),
    /// The server's threads could not start.
    #[error("cannot start the server's threads: {0}")]
    Threads(std::io::Error),
}
