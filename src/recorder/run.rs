//! Numbers a run, alone or in agreement with other processes.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use super::clock::wall_clock;
use super::local_workers::LocalWorkers;
use crate::ledger::{RunId, Timestamp};

/// The highest number that this process has given a run by the time.
static LATEST: AtomicU64 = AtomicU64::new(0);

/// A run whose number may still have to be agreed with other processes.
#[derive(Debug)]
pub(crate) struct RunSlot {
    /// What this process would call the run.
    pub proposal: Arc<RunId>,
    pub agreed: OnceLock<Arc<RunId>>,
    pub created: Instant,
    pub local_workers: Mutex<LocalWorkers>,
    /// The first of this process's workers that the ledger's thread heard of, which numbers the process.
    pub process: OnceLock<u32>,
    /// The first of this process's workers to ask. All see the same frontiers, so one reports them.
    #[cfg(feature = "timely-adapter")]
    pub speaker: OnceLock<u32>,
    /// The latest sources, each by its dataflow and its place there, that on some worker here sent
    /// records before they jumped to a large time.
    #[cfg(feature = "timely-adapter")]
    pub loaded_at_minimum: Mutex<std::collections::VecDeque<(usize, usize)>>,
    /// The host chose its number.
    #[cfg(feature = "timely-adapter")]
    is_numbered_by_host: bool,
}

impl RunSlot {
    /// A run numbered `run`, or else by the time, and later than any other of this process.
    pub fn new(replica: &str, run: Option<u64>) -> Arc<Self> {
        let now = wall_clock().micros().unsigned_abs();
        let next = |latest: u64| now.max(latest + 1);
        let by_time = || {
            let latest =
                LATEST.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |l| Some(next(l)));
            next(latest.unwrap_or_default())
        };
        let proposal = Arc::new(RunId::new(replica, run.unwrap_or_else(by_time)));
        Arc::new(Self {
            agreed: run.map(|_| proposal.clone().into()).unwrap_or_default(),
            proposal,
            created: Instant::now(),
            local_workers: Mutex::default(),
            process: OnceLock::new(),
            #[cfg(feature = "timely-adapter")]
            loaded_at_minimum: Mutex::default(),
            #[cfg(feature = "timely-adapter")]
            speaker: OnceLock::new(),
            #[cfg(feature = "timely-adapter")]
            is_numbered_by_host: run.is_some(),
        })
    }

    /// The run after this one, numbered in the same way.
    #[cfg(feature = "timely-adapter")]
    pub fn next(&self) -> Arc<Self> {
        let RunId { replica, run } = &*self.proposal;
        Self::new(replica, self.is_numbered_by_host.then(|| run.saturating_add(1)))
    }

    /// Has later runs outrank `run`, which a clock that was ahead may have numbered.
    pub fn number_after(run: u64) {
        if run < Timestamp::MAX.micros().unsigned_abs() {
            LATEST.fetch_max(run, Ordering::Relaxed);
        }
    }

    /// Takes this process's own number for good, unless another is agreed.
    pub fn fix_number(&self) -> &Arc<RunId> {
        self.agreed.get_or_init(|| self.proposal.clone())
    }
}
