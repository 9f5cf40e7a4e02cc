//! SQL introspection of dataflow lifecycles: when each export was installed, started, hydrated,
//! written and dropped, on each worker, and what became of the ones that are gone.
//!
//! | to | use | feature |
//! |---|---|---|
//! | record from any engine | [`Hydralog`], [`Recorder`], [`Export`] | |
//! | watch timely dataflows | `Hydralog::attach`, `Recorder::watch` | `timely` |
//! | send to a collector | `Hydralog::to_collector` | `report` |
//! | read and replay event files | [`events`] | |
//! | drive the state machine yourself | [`ledger`] | |
//! | query in process, or keep history | `sql`, `Builder::data_dir` | `sql` |
//! | serve the Postgres wire and HTTP | `Hydralog::serve`, `server` | `server` |
//! | run `.td` scripts | `testdrive` | `testdrive` |
//! | try it all from psql | `engine` | `engine` |
//!
//! `timely` and `report` are light: neither compiles DataFusion, Arrow or tokio.

#![deny(missing_docs)]
#![forbid(unsafe_code)]

#[cfg(feature = "testdrive")]
#[path = "client/connection.rs"]
pub mod client;
#[cfg(feature = "engine")]
pub mod engine;
pub mod events;
#[cfg(feature = "sql")]
mod history;
pub mod ledger;
mod recorder;
#[cfg(feature = "testdrive")]
#[path = "client/reports.rs"]
pub mod reports;
#[cfg(feature = "server")]
pub mod server;
#[cfg(feature = "sql")]
#[path = "sql.rs"]
pub mod sql;
mod suggest;
mod sync;
#[cfg(feature = "testdrive")]
pub mod testdrive;
#[cfg(feature = "server")]
pub mod timeline;
#[cfg(any(feature = "report", feature = "server"))]
mod trust;

#[cfg(feature = "report")]
pub use recorder::Collector;
#[cfg(feature = "timely")]
pub use recorder::Watched;
pub use recorder::{Builder, Error, Export, ExportSpec, Hydralog, Recorder, Replica};
