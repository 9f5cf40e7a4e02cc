//! Follows a timely dataflow's life from its scheduling and its frontier.
//!
//! It adds two small operators to the dataflow, and uses none of timely's loggers.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::rc::{Rc, Weak};
use std::sync::{Arc, Mutex};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use timely::Container;
use timely::dataflow::operators::generic::builder_raw::OperatorBuilder;
use timely::dataflow::operators::vec::Broadcast;
use timely::dataflow::operators::{Inspect, ToStream};
use timely::dataflow::{Scope, Stream};
use timely::progress::Timestamp;
use timely::progress::timestamp::Refines;
use timely::worker::Worker;

use super::replica::RunSlot;
use super::{Export, ExportSpec, Hydralog, Recorder, Replica};
use crate::ledger::{RunId, Stage};
use crate::sync::lock;

/// How long `attach` waits to hear the run's number from worker 0.
const AGREEMENT_WAIT: Duration = Duration::from_secs(2);
/// How many teardowns are remembered for workers that lag behind.
const TEARDOWNS: usize = 4096;

/// Which timely worker attached under each index, to tell a second `timely::execute` apart.
pub(super) type Attached = BTreeMap<usize, (ThreadId, Option<Instant>)>;

/// The latest exports that some worker let go before they hydrated, by dataflow and id hash.
///
/// Tearing one down on that worker can empty the frontier on the others, which is no hydration.
pub(super) type Teardowns = Mutex<BTreeSet<(usize, u64)>>;

impl Hydralog {
    /// The recorder for a timely worker, in the host's own replica.
    ///
    /// Call it on every worker, before building dataflows. Each `timely::execute` is a new run.
    pub fn attach(&self, worker: &mut Worker) -> Recorder {
        let identity = (std::thread::current().id(), worker.timer());
        let run = {
            let (mut attached, mut run) = (lock(&self.0.attached), lock(&self.0.run));
            if attached.get(&worker.index()).is_some_and(|earlier| *earlier != identity) {
                attached.clear();
                *run = RunSlot::new(&run.proposal.replica, None);
            }
            attached.insert(worker.index(), identity);
            run.clone()
        };
        Replica { hydralog: self.clone(), run }.attach(worker)
    }
}

impl Replica {
    /// The recorder for a timely worker of this replica. Call it on every worker.
    ///
    /// When events leave the process, the workers may be in several. Worker 0 then tells the rest
    /// the run's number through a short dataflow, and this waits up to two seconds for it.
    pub fn attach(&self, worker: &mut Worker) -> Recorder {
        let (index, peers) = (worker.index() as u32, worker.peers() as u32);
        if peers == 1 || !self.hydralog.has_sinks() {
            return self.recorder(index, peers);
        }
        let (slot, proposal) = (self.run.clone(), (index == 0).then(|| self.run.settle().run));
        let heard = Rc::new(std::cell::Cell::new(false));
        let hear = heard.clone();
        worker.dataflow_named::<(), _, _>("hydralog: agree on the run", |scope| {
            proposal.to_stream(scope).container::<Vec<u64>>().broadcast().inspect(move |run| {
                let _ = slot.agreed.set(Arc::new(RunId::new(&slot.proposal.replica, *run)));
                hear.set(true);
            });
        });
        let deadline = Instant::now() + AGREEMENT_WAIT;
        while !heard.get() && Instant::now() < deadline {
            worker.step_or_park(Some(Duration::from_millis(10)));
        }
        self.unsettled_recorder(index, peers)
    }
}

impl Recorder {
    /// Builds a dataflow, as `worker.dataflow` does, and watches the stream that `build` returns.
    ///
    /// The export is `hydrated` when that stream's frontier passes `as_of`.
    ///
    /// ```
    /// use timely::dataflow::operators::{ToStream, vec::Map};
    ///
    /// let hydralog = hydralog::Hydralog::start()?;
    /// timely::execute_directly(move |worker| {
    ///     let recorder = hydralog.attach(worker);
    ///     let squares = recorder.watch(worker, "squares", 0u64, |scope| {
    ///         (0..1000u64).to_stream(scope).container::<Vec<_>>().map(|x| x * x)
    ///     });
    ///     worker.step_while(|| !squares.is_hydrated());
    /// });
    /// # Ok::<(), hydralog::Error>(())
    /// ```
    pub fn watch<T: Timestamp + Refines<()>, C: Container>(
        &self,
        worker: &mut Worker,
        export: impl Into<ExportSpec>,
        as_of: T,
        build: impl for<'scope> FnOnce(Scope<'scope, T>) -> Stream<'scope, T, C>,
    ) -> Watched<T> {
        let spec = export.into();
        worker.dataflow_named(&spec.id.clone(), |scope| {
            let watched = self.install_in(scope, spec, as_of);
            watched.observe(build(scope));
            watched
        })
    }

    /// Installs an export of the dataflow being built; [`Watched::observe`] then names its output.
    ///
    /// Use this where [`Self::watch`] does not fit, as for a dataflow with several exports. Call
    /// it before adding operators: they are scheduled in order, and `started` should precede them.
    pub fn install_in<T: Timestamp>(
        &self,
        scope: Scope<'_, T>,
        export: impl Into<ExportSpec>,
        as_of: T,
    ) -> Watched<T> {
        let spec = export.into().as_of(format!("{as_of:?}"));
        let dataflow = scope.addr().first().copied().unwrap_or_default();
        let key = (dataflow, foldhash::fast::FixedState::default().hash_one(&spec.id));
        let suspended = spec.suspended;
        let export = Rc::new(RefCell::new(Some(self.install(spec, dataflow as u64))));
        if !suspended {
            let export = Rc::downgrade(&export);
            OperatorBuilder::new("hydralog: started".into(), scope).build(move |_| {
                with(&export, Export::started);
                false
            });
        }
        Watched { export, key, as_of }
    }
}

type Shared = RefCell<Option<Export>>;

fn with(export: &Weak<Shared>, report: impl FnOnce(&mut Export)) {
    if let Some(export) = export.upgrade()
        && let Some(export) = &mut *export.borrow_mut()
    {
        report(export);
    }
}

/// The handle of a watched export, on one worker. The export is live until the handle goes, even
/// if its dataflow completes.
///
/// Let the handle go *before* closing the dataflow's inputs: closing them empties the frontier,
/// which on a live export is how a bounded computation finishes.
#[derive(Debug)]
#[must_use = "dropping the handle reports the export as dropped"]
pub struct Watched<T> {
    /// Operators hold it weakly, so nothing that they see after the drop is reported.
    export: Rc<Shared>,
    key: (usize, u64),
    as_of: T,
}

impl<T: Timestamp> Watched<T> {
    /// Passes `output` through uncopied, and reports `hydrated` when its frontier passes the as-of.
    pub fn observe<'scope, C: Container>(
        &self,
        output: Stream<'scope, T, C>,
    ) -> Stream<'scope, T, C> {
        let (export, key) = (Rc::downgrade(&self.export), self.key);
        let mut as_of = Some(self.as_of.clone());
        output.inspect_core(move |event| {
            if let Err(frontier) = event
                && as_of.take_if(|as_of| !frontier.iter().any(|t| t.less_equal(as_of))).is_some()
            {
                with(&export, |export| {
                    if !frontier.is_empty()
                        || !lock(&export.recorder.run().teardowns).contains(&key)
                    {
                        export.hydrated();
                    }
                });
            }
        })
    }
}

impl<T> Watched<T> {
    /// Timely's index of the dataflow, which is the episode's `dataflow_id`.
    pub fn dataflow_id(&self) -> usize {
        self.key.0
    }

    /// Whether this worker has seen the frontier pass the as-of.
    pub fn is_hydrated(&self) -> bool {
        self.export.borrow().as_ref().is_some_and(|export| export.has_reached(Stage::Hydrated))
    }

    /// See [`Export::started`]; for an export that is [suspended](ExportSpec::suspended).
    pub fn started(&self) {
        self.report(Export::started);
    }

    /// See [`Export::write_blocked`].
    pub fn write_blocked(&self) {
        self.report(Export::write_blocked);
    }

    /// See [`Export::write_unblocked`].
    pub fn write_unblocked(&self) {
        self.report(Export::write_unblocked);
    }

    /// See [`Export::written`].
    pub fn written(&self) {
        self.report(Export::written);
    }

    fn report(&self, report: impl FnOnce(&mut Export)) {
        with(&Rc::downgrade(&self.export), report);
    }

    /// Drops the handle and leaves the dataflow alone, with `cause` on the `dropped` row.
    pub fn drop_because(self, cause: impl Into<String>) {
        if let Some(export) = self.release() {
            export.drop_because(cause);
        }
    }

    /// Drops the handle and then the dataflow. Every worker must, and not from inside an operator.
    pub fn drop_dataflow(self, worker: &mut Worker) {
        let dataflow = self.dataflow_id();
        drop(self);
        worker.drop_dataflow(dataflow);
    }

    fn release(&self) -> Option<Export> {
        let export = self.export.take()?;
        if !export.has_reached(Stage::Hydrated) {
            let mut teardowns = lock(&export.recorder.run().teardowns);
            if teardowns.len() == TEARDOWNS {
                teardowns.pop_first();
            }
            teardowns.insert(self.key);
        }
        Some(export)
    }
}

impl<T> Drop for Watched<T> {
    fn drop(&mut self) {
        self.release();
    }
}
