//! PostgreSQL's types, values and errors, as both ends of a connection know them.

#![cfg_attr(not(feature = "engine"), allow(dead_code, reason = "a client needs only part of it"))]

mod error;
mod interval;
mod table;
pub(crate) mod template;
pub(crate) mod text;
pub(crate) mod tokens;
mod types;

pub(crate) use error::code;
pub use error::{SqlError, SqlResult};
pub use interval::Interval;
#[cfg(feature = "sql")]
pub(crate) use interval::{DAY, HOUR, SECOND};
pub use table::Table;
pub use types::{Float, Type, Value};

/// The `application_name` of hydralog's own clients, for which a server reserves sessions.
#[cfg(any(feature = "client", feature = "server"))]
pub(crate) const OWN_APPLICATION: &str = "hydralog";
