//! What a host program calls: from a handle on a worker to the ledger's thread.
//!
//! ```text
//! Export ─► its worker's queue ─► the ledger's thread ─► ledger, journal, file, collector
//! ```

mod builder;
mod clock;
mod export;
mod file;
mod hub;
mod queue;
mod replica;
#[cfg(feature = "report")]
mod report;
#[cfg(test)]
mod tests;
mod thread;
#[cfg(feature = "timely")]
#[path = "../timely/watch.rs"]
mod timely;

pub use builder::Builder;
#[cfg(feature = "sql")]
pub(crate) use clock::wall_clock;
pub use export::{Export, ExportSpec};
pub use hub::Hydralog;
pub use replica::{Recorder, Replica};
#[cfg(feature = "report")]
pub use report::Collector;
#[cfg(feature = "sql")]
pub(crate) use thread::{Done, Journal};

#[cfg(feature = "timely")]
pub use self::timely::Watched;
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
    /// A background thread could not start, or has stopped.
    #[error("hydralog's background thread is not running")]
    Stopped,
}

impl Error {
    pub(crate) fn at(path: &std::path::Path, cause: impl std::fmt::Display) -> Self {
        Self::Storage(format!("{}: {cause}", path.display()))
    }
}

/// Starts a named thread.
pub(crate) fn spawn(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> Result<std::thread::JoinHandle<()>, Error> {
    std::thread::Builder::new().name(name.into()).spawn(work).map_err(|_| Error::Stopped)
}
