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

/// The version of DataFusion that [`catalog`] and [`extension`] speak.
pub use datafusion;

pub use crate::pg::{Float, Interval, SqlError, SqlResult, Table, Type, Value};
pub use crate::session::{Database, STACK_BYTES, catalog, extension};
