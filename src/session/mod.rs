//! From a client's SQL to its rows: planning, statements, subscriptions and `pg_catalog`.

#![cfg_attr(not(feature = "server"), allow(dead_code, reason = "only the wire uses all of it"))]

mod cursor;
mod database;
mod declare;
mod describe;
mod execute;
pub mod extension;
mod pg_catalog;
mod planner;
mod publisher;
mod retire;
pub(crate) mod rows;
mod statement;
mod subscribe;
mod transaction;
mod variables;

pub use self::database::{Database, catalog};
#[cfg(feature = "server")]
pub(crate) use self::describe::Prepared;
pub(crate) use self::execute::Session;
#[cfg(feature = "server")]
pub(crate) use self::execute::{Outcome, Role};
#[cfg(feature = "server")]
pub(crate) use self::statement::CopyFormat;
pub(crate) use self::statement::Statement;
pub(crate) use self::variables::Variables;

/// The stack that the deepest statement within the limits needs, in a debug build. Give it to the
/// threads of a runtime that runs statements from others.
pub const STACK_BYTES: usize = 64 << 20;
