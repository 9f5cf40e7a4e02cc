//! A run of a replica, and the recorder of each of its workers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Hydralog;
use super::drain::Drain;
use super::queue::{Queue, Record};
use super::run::RunSlot;
use crate::ledger::Input;
use crate::sync::lock;

/// One run of a replica: a set of workers `0..n` that run the same dataflows.
///
/// A host with one replica needs none of these: [`Hydralog`] has the same methods for its own.
#[derive(Clone, Debug)]
pub struct Replica {
    pub(crate) hydralog: Hydralog,
    pub(crate) run: Arc<RunSlot>,
}

impl Replica {
    /// The recorder for worker `worker_id` of `workers`.
    pub fn recorder(&self, worker_id: u32, workers: u32) -> Recorder {
        self.run.fix_number();
        self.recorder_awaiting_number(worker_id, workers)
    }

    /// A recorder whose events wait in its queue until the run's number is agreed.
    pub(crate) fn recorder_awaiting_number(&self, worker_id: u32, workers: u32) -> Recorder {
        super::panic::listen(Arc::downgrade(&self.hydralog.0) as _);
        let queue = Arc::new(Queue::default());
        let drain = Drain::new(queue.clone(), self.run.clone(), worker_id, workers);
        self.hydralog.run_on_thread(move |thread| thread.attach(drain));
        Recorder(Arc::new(Worker {
            queue,
            handles: 0.into(),
            latest_dataflow: u64::MAX.into(),
            #[cfg(feature = "timely-adapter")]
            id: worker_id,
            #[cfg(feature = "timely-adapter")]
            wallclocks: Default::default(),
            replica: self.clone(),
        }))
    }

    /// The run's number. Before the processes of a cluster have agreed, this one's proposal.
    pub fn run(&self) -> u64 {
        self.run.agreed.get().unwrap_or(&self.run.proposal).run
    }

    /// Says that the run has stopped for good. Its open episodes end as lost, with the cause
    /// `exit`. This process's ledger forgets the replica once its last episode has left; a
    /// collector takes it for an exit.
    pub fn retire(&self) {
        let retire = Input::Retire(self.run.fix_number().clone());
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
    latest_dataflow: AtomicU64,
    #[cfg(feature = "timely-adapter")]
    id: u32,
    /// For each type of timestamp that stands for a time of day, how.
    #[cfg(feature = "timely-adapter")]
    wallclocks: std::sync::Mutex<Vec<Box<dyn std::any::Any + Send>>>,
    replica: Replica,
}

impl Recorder {
    pub(super) fn next_handle(&self) -> u64 {
        self.0.handles.fetch_add(1, Ordering::Relaxed)
    }

    #[inline]
    pub(super) fn push(&self, record: Record) -> bool {
        self.0.queue.push(record, self.0.replica.hydralog.thread())
    }

    pub(super) fn note_installed(&self, dataflow_id: u64) {
        self.0.latest_dataflow.store(dataflow_id, Ordering::Relaxed);
    }

    /// Whether its latest export belongs to this dataflow.
    #[cfg(feature = "timely-adapter")]
    pub(crate) fn has_just_installed(&self, dataflow_id: u64) -> bool {
        self.0.latest_dataflow.load(Ordering::Relaxed) == dataflow_id
    }

    /// Whether this is the worker that reports its process's frontiers.
    #[cfg(feature = "timely-adapter")]
    pub(crate) fn is_speaker(&self) -> bool {
        *self.run().speaker.get_or_init(|| self.0.id) == self.0.id
    }

    /// Has the ledger's thread watch the calling worker.
    #[cfg(feature = "timely-adapter")]
    pub(crate) fn vitals(&self) -> Arc<super::watchdog::Vitals> {
        let new = || Arc::new(super::watchdog::Vitals::new(&self.hydralog().settings()));
        self.0.queue.vitals.get_or_init(new).clone()
    }

    #[cfg(feature = "timely-adapter")]
    pub(crate) fn wallclocks(
        &self,
    ) -> std::sync::MutexGuard<'_, Vec<Box<dyn std::any::Any + Send>>> {
        lock(&self.0.wallclocks)
    }

    #[cfg(feature = "timely-adapter")]
    pub(crate) fn looks_at_workers(&self) -> bool {
        self.hydralog().0.looks_at_workers
    }

    pub(super) fn hydralog(&self) -> &Hydralog {
        &self.0.replica.hydralog
    }

    #[cfg(feature = "timely-adapter")]
    pub(crate) fn run(&self) -> &RunSlot {
        &self.0.replica.run
    }
}

impl Hydralog {
    /// The recorder for worker `worker_id` of `workers`, in the host's own replica.
    pub fn recorder(&self, worker_id: u32, workers: u32) -> Recorder {
        let run = lock(&self.0.run).clone();
        Replica { hydralog: self.clone(), run }.recorder(worker_id, workers)
    }

    /// Retires the newest run of the replica `name`, whose successor is then to owe nothing.
    #[cfg(feature = "engine")]
    pub(crate) fn retire_last_run(&self, name: &str) {
        let name = name.to_owned();
        self.run_on_thread(move |thread| {
            let run = thread.ledger.state.replicas.newest(&name).map(|run| run.id.clone());
            thread.record(Vec::from_iter(run.map(Input::Dismiss)));
        });
    }

    /// Starts a new run of the replica called `name`, for a host that has several.
    pub fn replica(&self, name: &str) -> Replica {
        Replica { hydralog: self.clone(), run: RunSlot::new(name, None) }
    }
}
