//! Where a host's own events go besides its ledger: a file, or a collector.

#[cfg(feature = "report")]
mod collector;
mod file;
mod gauges;

#[cfg(feature = "report")]
pub use collector::Collector;
