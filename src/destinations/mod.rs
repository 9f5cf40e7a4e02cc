//! Where a host's own events go besides its ledger: a file, or a collector.

mod changing_facts;
#[cfg(feature = "report")]
mod collector;
mod file;

#[cfg(feature = "report")]
pub use collector::Collector;
