//! The relations in SQL: a DataFusion catalog, and sessions that answer as PostgreSQL would.
//!
//! ```
//! # tokio::runtime::Runtime::new().unwrap().block_on(async {
//! use hydralog::{Hydralog, sql::Database};
//!
//! let hydralog = Hydralog::start()?;
//! let _export = hydralog.recorder(0, 1).install("u1", 0);
//! let table = Database::new(&hydralog)?.query("SELECT export_id, stage FROM episodes").await?;
//! assert_eq!(table.rows, [[Some("u1".into()), Some("installed".into())]]);
//! # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
//! ```

mod database;
pub(crate) mod dialect;
pub(crate) mod error;
pub mod extension;
mod names;
mod pg_catalog;
mod planner;
mod reading;
pub(crate) mod relations;
pub(crate) mod rows;
pub(crate) mod session;
mod subscribe;
#[cfg(feature = "server")]
pub(crate) mod template;
pub(crate) mod tokens;
pub(crate) mod types;

pub use database::{Database, catalog};
/// The version of DataFusion that [`catalog`] and [`extension`] speak.
pub use datafusion;
pub use error::{SqlError, SqlResult};
pub(crate) use rows::Rows;
pub use rows::Table;
pub use types::{Float, Interval, Type, Value};

/// The stack that the deepest statement within the limits needs, in a debug build. Give it to the
/// threads of a runtime that runs statements from others.
pub const STACK_BYTES: usize = 64 << 20;
