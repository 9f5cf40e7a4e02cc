//! What a host program calls: from a handle on a worker to the ledger's thread.
//!
//! ```text
//! Export ─► its worker's queue ─► the ledger's thread ─► ledger, journal, file, collector
//! ```

mod announcer;
mod answers;
mod builder;
mod clock;
mod destination;
mod drain;
mod error;
mod export;
mod gauge;
mod hub;
mod local_workers;
mod log;
mod open_export;
mod pacing;
mod panic;
mod paths;
mod places;
mod program;
mod queue;
mod replica;
mod run;
mod sightings;
mod spec;
mod stopping;
#[cfg(test)]
mod tests;
mod thread;
mod usage;
mod watchdog;

pub use builder::Builder;
pub(crate) use clock::Clock;
#[cfg(any(feature = "sql", feature = "timely-adapter"))]
pub(crate) use clock::wall_clock;
pub(crate) use destination::Destination;
#[cfg(feature = "sql")]
pub(crate) use destination::{Done, Journal};
pub use error::Error;
pub use export::Export;
#[cfg(feature = "timely-adapter")]
pub(crate) use gauge::{Gauge, Instants};
pub use hub::Hydralog;
#[cfg(feature = "timely-adapter")]
pub(crate) use hub::{WorkerIdentity, before_flushes};
#[cfg(any(feature = "report", feature = "timely-adapter"))]
pub(crate) use log::warn;
#[cfg(feature = "timely-adapter")]
pub(crate) use paths::shorten_path;
#[cfg(feature = "timely-adapter")]
pub(crate) use places::{Annotator, Examiner};
pub use replica::{Recorder, Replica};
pub use spec::ExportSpec;
#[cfg(feature = "timely-adapter")]
pub(crate) use stopping::mark_worker_thread;
pub(crate) use thread::spawn;
#[cfg(feature = "timely-adapter")]
pub(crate) use usage::counters::{Counters, Held, Merging, Stirs, Work};
#[cfg(feature = "timely-adapter")]
pub(crate) use usage::last_word::{allocation_failed, wait_for_last_word};
#[cfg(feature = "timely-adapter")]
pub(crate) use watchdog::Vitals;
