//! Finds what holds a dataflow's frontier, from a graph and counts. It is pure, and knows no timely.
//!
//! ```text
//! graph + holds ─► roots ─► + this worker's activity, + the last look ─► verdicts
//! ```

mod graph;
mod roots;
#[cfg(test)]
mod tests;
mod verdicts;

pub(crate) use graph::{Graph, Kind};
pub(crate) use roots::{Held, Hold};
#[cfg(feature = "timely-adapter")]
pub(crate) use verdicts::Verdict;
pub(crate) use verdicts::{Activity, Analysis};
