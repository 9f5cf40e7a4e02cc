//! What an adapter finds out on a thread of its own, and the ledger's thread picks up without waiting.

use std::fmt::Debug;
use std::sync::Arc;

use crate::ledger::{Observation, Sites, Whereabouts};

/// Knows where a dataflow's operators were built.
pub(crate) trait Annotator: Debug + Send + Sync {
    /// Whether their symbols have been read.
    fn is_ready(&self) -> bool;

    /// Adds what it knows so far to each operator that is named.
    fn annotate(&self, observation: &mut Observation);

    /// What it knows so far of all of them.
    fn sites(&self) -> Sites;
}

/// Looks at a worker's thread.
pub(crate) trait Examiner: Debug + Send + Sync {
    /// Starts a look. The last one's answer must have been taken.
    fn ask(self: Arc<Self>);

    fn take_answer(&self) -> Option<Whereabouts>;
}
