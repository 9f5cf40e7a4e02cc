//! Answers questions about exports, in plain typed Rust: no SQL, no async and no I/O.
//!
//! ```text
//! ledger ──┬─► insight ─┬─► words: the host's stderr, `why`
//! history ─┘            ├─► JSON: the page, the gate
//!                       └─► catalog ─► SQL
//! ```
//!
//! One answer reads one snapshot of the ledger, and history as of the same moment. What counts as
//! trouble, how long a hydration usually takes and every sentence of an explanation are defined here
//! and nowhere else. Ready is [`Health::Ready`](crate::ledger::Health::Ready).
//!
//! ```
//! use hydralog::insight::Why;
//!
//! let hydralog = hydralog::Hydralog::start()?;
//! let _export = hydralog.recorder(0, 1).install("orders", 0);
//! let lines = hydralog.explain(&Why::default().export("orders"))?.unwrap();
//! assert!(lines[0].starts_with("orders has been waiting to start"));
//! # Ok::<(), hydralog::Error>(())
//! ```

#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, unused_imports, reason = "each feature asks its own questions")
)]

pub(crate) mod cohort;
pub(crate) mod evidence;
mod finding_news;
pub(crate) mod findings;
pub(crate) mod gate;
pub(crate) mod history;
pub(crate) mod lifecycle;
pub(crate) mod page;
pub(crate) mod question;
pub(crate) mod records;
pub(crate) mod reports;
#[cfg(test)]
mod tests;
mod text;
mod trouble;
pub(crate) mod usage;
pub(crate) mod usual;
pub(crate) mod watch;
mod why;

pub(crate) use self::text::printable_lines;
pub use self::text::{human_bytes, human_duration, printable};
pub use self::why::Why;
