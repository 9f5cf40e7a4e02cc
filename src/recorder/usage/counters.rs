//! What an adapter counts of a dataflow on one worker, for another thread to read.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::ledger::{Channels, OperatorName};
use crate::recorder::places::Annotator;

/// An operator's work since it was built.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Work {
    pub busy_micros: u64,
    pub records_in: u64,
    pub records_out: Option<u64>,
}

/// What an operator holds now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Held {
    pub records: Option<u64>,
    pub bytes: Option<u64>,
    /// `None` unless it has an arrangement.
    pub merging: Option<Merging>,
}

/// An arrangement's merges since it was built.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Merging {
    pub merges: u64,
    /// The records that they have removed.
    pub removed: u64,
    /// How many were of nearly all its records, and how many records the last of those left.
    pub whole_merges: u64,
    pub left: u64,
    /// Something besides its dataflow's operators has a handle to its trace.
    pub is_shared: bool,
}

/// Shows which of a worker's dataflows have run, in so little memory that idle ones cost nothing to check.
/// A few share each number.
#[derive(Debug)]
pub(crate) struct Stirs([AtomicU32; 1024]);

impl Default for Stirs {
    fn default() -> Self {
        Self([const { AtomicU32::new(0) }; _])
    }
}

impl Stirs {
    fn of(&self, dataflow_id: u64) -> &AtomicU32 {
        &self.0[dataflow_id as usize % self.0.len()]
    }

    /// Its worker has changed the dataflow's counters.
    #[cfg(feature = "timely-adapter")]
    #[inline]
    pub fn note(&self, dataflow_id: u64) {
        let count = self.of(dataflow_id);
        count.store(count.load(Ordering::Relaxed).wrapping_add(1), Ordering::Release);
    }

    pub fn count(&self, dataflow_id: u64) -> u32 {
        self.of(dataflow_id).load(Ordering::Acquire)
    }
}

/// Operators are known by their places in one order, which never changes.
pub(crate) trait Counters: Debug + Send + Sync {
    fn work(&self) -> Vec<Work>;

    /// The same as of the latest hydration of one of its exports.
    fn work_at_hydration(&self) -> Option<Vec<Work>>;

    fn held(&self) -> Vec<Held>;

    /// An operator's id, and its name and address.
    fn name(&self, operator: usize) -> (u64, OperatorName);

    /// What adds the places to those names.
    fn annotator(&self) -> Arc<dyn Annotator>;

    fn channels(&self) -> Channels;

    fn channel_records(&self) -> Box<[u64]>;
}
