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

#[path = "session/database.rs"]
mod database;
#[path = "dialect/mod.rs"]
pub(crate) mod dialect;
#[path = "pg/error.rs"]
pub(crate) mod error;
#[path = "session/extension.rs"]
pub mod extension;
#[path = "dialect/names.rs"]
mod names;
#[path = "sql/pg_catalog.rs"]
mod pg_catalog;
#[path = "session/planner.rs"]
mod planner;
#[path = "catalog/snapshot.rs"]
mod reading;
#[path = "catalog/relations.rs"]
pub(crate) mod relations;
#[path = "session/rows.rs"]
pub(crate) mod rows;
#[path = "session/execute.rs"]
pub(crate) mod session;
#[path = "session/subscribe.rs"]
mod subscribe;
#[cfg(feature = "server")]
#[path = "pg/template.rs"]
pub(crate) mod template;
#[path = "dialect/words.rs"]
pub(crate) mod tokens;
#[path = "pg/types.rs"]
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
