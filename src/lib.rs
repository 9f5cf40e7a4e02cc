//! SQL introspection of dataflow lifecycles: when each export was installed, started, hydrated,
//! written and dropped, on each worker, and what became of the ones that are gone.
//!
//! | to | use | feature |
//! |---|---|---|
//! | record from any engine | [`Hydralog`], [`Recorder`], [`Export`] | |
//! | watch timely dataflows | `Hydralog::watch_all`, `Hydralog::attach`, `Recorder::watch` | `timely`, or `timely-0-31` |
//! | learn the line that built each operator, and its bytes | `Tracking` | the same |
//! | have the host say why an export is held | [`Hydralog::to_stderr`], [`Hydralog::why`], [`insight`] | |
//! | find what holds a frontier, in any engine | [`diagnosis`] | |
//! | send to a collector | `Hydralog::to_collector` | `report` |
//! | read and replay event files | [`events`] | `replay` |
//! | drive the state machine yourself | [`ledger`] | |
//! | query in process, or keep history | `sql`, `Builder::data_dir` | `sql` |
//! | serve the Postgres wire and HTTP | `Hydralog::serve`, `server` | `server` |
//! | ask a running server, or wait until it is ready | `client`, `reports`, `pg` | `client` |
//! | run `.td` scripts | `testdrive` | `testdrive`, or `testdrive-remote` |
//! | try it all from psql | `engine` | `engine` |
//!
//! `timely` and `report` are light: neither compiles DataFusion, Arrow or tokio. `client` and
//! `testdrive-remote` need tokio, but not the other two.

#![deny(missing_docs)]
#![deny(unsafe_code)]

#[cfg(all(feature = "timely-0-31", not(feature = "timely")))]
extern crate differential_0_25 as differential_dataflow;

#[cfg(feature = "sql")]
mod catalog;
#[cfg(feature = "client")]
pub mod client;
#[cfg(feature = "sql")]
mod columns;
mod destinations;
pub mod diagnosis;
#[cfg(feature = "sql")]
mod dialect;
#[cfg(feature = "engine")]
pub mod engine;
pub mod events;
#[cfg(feature = "sql")]
mod history;
pub mod insight;
pub mod ledger;
#[cfg(any(feature = "client", feature = "sql"))]
pub mod pg;
mod recorder;
#[cfg(feature = "server")]
pub mod server;
#[cfg(feature = "sql")]
mod session;
#[cfg(feature = "sql")]
pub mod sql;
mod suggest;
mod sync;
#[cfg(feature = "testdrive-remote")]
pub mod testdrive;
#[cfg(any(feature = "client", feature = "server"))]
pub mod timeline;
#[cfg(feature = "timely-adapter")]
mod timely;
#[cfg(any(feature = "client", feature = "report", feature = "server"))]
mod trust;

#[cfg(feature = "client")]
pub use self::client::reports;
#[cfg(feature = "report")]
pub use self::destinations::Collector;
pub use self::recorder::{Builder, Error, Export, ExportSpec, Hydralog, Recorder, Replica};
#[cfg(feature = "timely-adapter")]
pub use self::timely::{Nested, Tracking, Watched};

/// The examples of the manual run as tests, so a program that follows it keeps working.
#[cfg(all(doctest, feature = "cli"))]
mod manual {
    #[doc = include_str!("../docs/embedding.md")]
    struct Embedding;

    #[doc = include_str!("../docs/diagnosis.md")]
    struct Diagnosis;

    #[doc = include_str!("../docs/lines.md")]
    struct Lines;
}
