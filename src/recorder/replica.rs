//! A run of a replica, and the recorder of each of its workers.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::clock::wall_clock;
use super::queue::{Drain, Queue, Record};
use super::{Export, ExportSpec, Hydralog};
use crate::ledger::{Input, RunId};

/// A run whose number may still have to be agreed with other processes.
#[derive(Debug)]
pub(super) struct RunSlot {
    /// What this process would call the run.
    pub proposal: Arc<RunId>,
    pub agreed: OnceLock<Arc<RunId>>,
    pub created: Instant,
    #[cfg(feature = "timely")]
    pub teardowns: super::timely::Teardowns,
}

impl RunSlot {
    /// A run numbered `run`, or else by the time, and later than any other of this process.
    pub fn new(replica: &str, run: Option<u64>) -> Arc<Self> {
        static LATEST: AtomicU64 = AtomicU64::new(0);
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
            #[cfg(feature = "timely")]
            teardowns: Default::default(),
        })
    }

    /// Settles on this process's own number, unless another is agreed.
    pub fn settle(&self) -> &Arc<RunId> {
        self.agreed.get_or_init(|| self.proposal.clone())
    }
}

/// One run of a replica: a set of workers `0..n` that run the same dataflows.
///
/// A host with one replica needs none of these: [`Hydralog`] has the same methods for its own.
#[derive(Clone, Debug)]
pub struct Replica {
    pub(super) hydralog: Hydralog,
    pub(super) run: Arc<RunSlot>,
}

impl Replica {
    /// The recorder for worker `worker_id` of `workers`.
    pub fn recorder(&self, worker_id: u32, workers: u32) -> Recorder {
        self.run.settle();
        self.unsettled_recorder(worker_id, workers)
    }

    /// A recorder whose events wait in its queue until the run's number is agreed.
    pub(super) fn unsettled_recorder(&self, worker_id: u32, workers: u32) -> Recorder {
        let queue = Arc::new(Queue::default());
        let drain = Drain::new(queue.clone(), self.run.clone(), worker_id, workers);
        self.hydralog.run_on_thread(move |thread| thread.attach(drain));
        Recorder(Arc::new(Worker { queue, handles: AtomicU64::new(0), replica: self.clone() }))
    }

    /// The run's number. Before the processes of a cluster have agreed, this one's proposal.
    pub fn run(&self) -> u64 {
        self.run.agreed.get().unwrap_or(&self.run.proposal).run
    }

    /// Says that the run has stopped for good. Its open episodes end as lost, and the replica is
    /// forgotten once its last episode has left.
    pub fn retire(&self) {
        let retire = Input::Retire(self.run.settle().clone());
        self.hydralog.run_on_thread(move |thread| thread.record(vec![retire]));
    }
}

/// Installs exports on behalf of one worker. Clones share the worker's queue.
///
/// ```
/// use hydralog::Hydralog;
///
/// let hydralog = Hydralog::start()?;
/// let recorder = hydralog.recorder(0, 1);
/// let mut export = recorder.install("u1", 0);
/// export.started();
/// export.hydrated();
/// drop(export);
///
/// let snapshot = hydralog.snapshot()?;
/// assert_eq!(snapshot.episodes().next().unwrap().fate().name(), "dropped");
/// # Ok::<(), hydralog::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Recorder(Arc<Worker>);

#[derive(Debug)]
struct Worker {
    queue: Arc<Queue>,
    handles: AtomicU64,
    replica: Replica,
}

impl Recorder {
    /// Reports `installed`, and gives the handle for the later stages.
    ///
    /// Every worker must give the same `dataflow_id`, and a larger one each time it reuses an id.
    pub fn install(&self, export: impl Into<ExportSpec>, dataflow_id: u64) -> Export {
        Export::install(self.clone(), export.into(), dataflow_id)
    }

    pub(super) fn next_handle(&self) -> u64 {
        self.0.handles.fetch_add(1, Ordering::Relaxed)
    }

    #[inline]
    pub(super) fn push(&self, record: Record) {
        self.0.queue.push(record, self.0.replica.hydralog.thread());
    }

    #[cfg(feature = "timely")]
    pub(super) fn run(&self) -> &RunSlot {
        &self.0.replica.run
    }
}
