//! Why recording could not start, or why events did not arrive.

use crate::ledger::SettingError;

/// Why recording could not start, or why events did not reach their destination.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting was refused.
    #[error(transparent)]
    Setting(#[from] SettingError),
    /// A file or the data directory could not be read or written. The text names which.
    #[error("{0}")]
    Storage(String),
    /// The collector is unreachable, or refuses this sender.
    #[error("{0}")]
    Collector(String),
    /// This process's ledger, or a worker's full queue, refused one of the host's own events.
    #[error("{0}")]
    Refused(String),
    /// A question was put to a process that sends its events elsewhere, and keeps none.
    #[error("this process keeps no ledger to answer from; start it with keep_ledger(true)")]
    NoLedger,
    /// A background thread could not start, or has stopped.
    #[error("hydralog's background thread is not running")]
    Stopped,
}

impl Error {
    pub(crate) fn at(path: &std::path::Path, cause: impl std::fmt::Display) -> Self {
        Self::Storage(format!("{}: {cause}", path.display()))
    }
}

#[cfg(feature = "sql")]
impl From<Error> for crate::pg::SqlError {
    fn from(error: Error) -> Self {
        match error {
            Error::Setting(error) => error.into(),
            Error::Storage(message) => Self::new(crate::pg::code::DISK_FULL, message),
            other => Self::new(crate::pg::code::ADMIN_SHUTDOWN, other.to_string()),
        }
    }
}
