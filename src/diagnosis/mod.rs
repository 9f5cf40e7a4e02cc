//! Finds what holds a dataflow's frontier back, from its graph and who holds which time.
//!
//! It is pure, and knows no engine. The timely adapter feeds it from timely's loggers, and another
//! engine can feed it from its own progress tracking.
//!
//! In this graph the output is stuck at time 5. `orders` has moved on to 9, and `sink` only waits.
//! The fault is `window`, which is idle and keeps a capability that its input has passed.
//!
//! ```text
//!  0 orders ──► 1 window ──► 2 sink
//!  holds 9      holds 5      holds 5
//! ```
//!
//! ```
//! use std::time::Duration;
//!
//! use hydralog::diagnosis::{Analysis, Graph, Held, Hold, Kind};
//! use hydralog::ledger::Cause;
//!
//! let graph = Graph::new(vec![Kind::Input, Kind::Operator, Kind::Operator], [(0, 1), (1, 2)])?;
//!
//! // Only the holds at the time that the output waits for matter.
//! let held = Held::Capability { is_own: true };
//! let holds = [1, 2].map(|node| Hold { time: 5, rounds: vec![], node, held });
//!
//! let mut analysis = Analysis::default();
//! let mut look = || analysis.look(&graph, holds.to_vec(), u64::le, &[], Duration::from_millis(500));
//!
//! // Any operator holds a time for a moment, so nothing idle is blamed at first sight.
//! assert_eq!(look(), []);
//! let [verdict] = &look()[..] else { panic!("there is one root cause") };
//! assert_eq!((verdict.hold.node, verdict.cause), (1, Cause::Capability));
//! assert_eq!(
//!     verdict.blocker().explanation.unwrap(),
//!     "it is idle, and holds a capability that its inputs have passed"
//! );
//! # Ok::<(), hydralog::diagnosis::UnknownNode>(())
//! ```
//!
//! A look has two steps. The *roots* are the holds that nothing upstream accounts for. Each root then
//! gets a [`Verdict`], from what its node has done since the last look and whether it was a root then.

mod graph;
mod roots;
#[cfg(test)]
mod tests;
mod verdicts;

pub use graph::{Graph, Kind, Passage, UnknownNode};
pub use roots::{Held, Hold};
pub use verdicts::{Activity, Analysis, Verdict};
