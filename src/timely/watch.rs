//! Follows a timely dataflow's life from its scheduling and its frontier.
//!
//! It adds a small operator to the dataflow and one to each output, and uses none of timely's loggers.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use super::diagnose;
use super::frontier::{Outputs, at_hydration};
use super::handle::{Handle, Notices};
use super::td::Container;
use super::td::container::CapacityContainerBuilder;
use super::td::dataflow::channels::pact::Pipeline;
use super::td::dataflow::operators::Operator;
use super::td::dataflow::operators::generic::builder_raw::OperatorBuilder;
use super::td::dataflow::{Scope, Stream};
use super::td::progress::Timestamp;
use super::td::progress::timestamp::Refines;
use super::td::worker::Worker;
use crate::ledger::Stage;
use crate::recorder::{Export, ExportSpec, Recorder};
use crate::sync::lock;

/// The exports of one dataflow on one worker.
struct Siblings {
    worker_key: usize,
    /// Timely's index of the dataflow.
    dataflow: usize,
    exports: RefCell<Vec<Weak<Handle>>>,
}

thread_local! {
    /// The exports of the dataflow in which this thread last installed one.
    static LATEST: RefCell<Weak<Siblings>> = const { RefCell::new(Weak::new()) };
}

impl Siblings {
    /// Adds an export to the dataflow that is being built, and returns all of its exports.
    fn join(worker_key: usize, dataflow: usize, export: &Rc<Handle>) -> Rc<Self> {
        let siblings = LATEST
            .with_borrow(Weak::upgrade)
            .filter(|latest| latest.worker_key == worker_key && latest.dataflow == dataflow)
            .unwrap_or_else(|| Rc::new(Self { worker_key, dataflow, exports: RefCell::default() }));
        LATEST.set(Rc::downgrade(&siblings));
        siblings.exports.borrow_mut().push(Rc::downgrade(export));
        siblings
    }
}

/// An export's frontiers, where the diagnosis or the ledger's thread reads them.
#[derive(Clone)]
struct SharedOutputs<T> {
    outputs: Arc<Outputs<T>>,
    is_read_by_ledger: bool,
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
        self.watch_with(worker, export, as_of, |scope| (build(scope), ())).0
    }

    /// As [`Self::watch`], for a `build` that also returns something, such as an input, a probe or a
    /// trace.
    ///
    /// ```
    /// use timely::dataflow::operators::Input;
    ///
    /// let hydralog = hydralog::Hydralog::start()?;
    /// timely::execute_directly(move |worker| {
    ///     let (export, mut input) = hydralog.attach(worker).watch_with(worker, "all", 0u64, |scope| {
    ///         let (input, numbers) = scope.new_input::<Vec<u64>>();
    ///         (numbers, input)
    ///     });
    ///     input.send(7);
    ///     export.detach();
    /// });
    /// # Ok::<(), hydralog::Error>(())
    /// ```
    pub fn watch_with<T: Timestamp + Refines<()>, C: Container, R>(
        &self,
        worker: &mut Worker,
        export: impl Into<ExportSpec>,
        as_of: T,
        build: impl for<'scope> FnOnce(Scope<'scope, T>) -> (Stream<'scope, T, C>, R),
    ) -> (Watched<T>, R) {
        let spec = export.into();
        worker.dataflow_named(&spec.id.clone(), |scope| {
            let watched = self.install_in(scope, spec, as_of);
            let (output, rest) = build(scope);
            watched.observe(output);
            (watched, rest)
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
        let (worker, dataflow) =
            (scope.worker(), scope.addr().first().copied().unwrap_or_default());
        let (suspended, worker_key) = (spec.suspended, diagnose::key_of(worker));
        let notices = (scope.peers() > 1).then(|| {
            let (outgoing, incoming) = worker.broadcast(worker.new_identifier(), scope.addr());
            Notices { outgoing, incoming }
        });
        let handle = Handle::install(self, spec, dataflow, notices);
        let outputs = Arc::new(Outputs::new(self.wallclock()));
        let is_diagnosed =
            diagnose::add_export(worker_key, dataflow, &handle, as_of.clone(), &outputs);
        let is_read_by_ledger = !is_diagnosed && handle.is_speaker;
        let shared = (is_diagnosed || is_read_by_ledger)
            .then_some(SharedOutputs { outputs, is_read_by_ledger });
        if !suspended {
            let handle = Rc::downgrade(&handle);
            OperatorBuilder::new("hydralog: started".into(), scope).build(move |_| {
                handle.upgrade().and_then(|handle| handle.with(Export::started));
                false
            });
        }
        let siblings = Siblings::join(worker_key, dataflow, &handle);
        Watched { handle, siblings, as_of, shared, is_detached: false }
    }
}

/// One output's operator. It ends with the output, or is dropped with the dataflow.
struct Observer<T> {
    /// Weak, so that nothing that it sees after the drop is reported.
    handle: Weak<Handle>,
    worker_key: usize,
    /// `None` once the frontier has passed it.
    as_of: Option<T>,
    is_complete: bool,
    shared: Option<SharedOutputs<T>>,
    /// Which of the shared outputs this is.
    output: usize,
}

impl<T: Timestamp> Observer<T> {
    fn see(&mut self, frontier: &[T]) {
        self.is_complete = frontier.is_empty();
        if let Some(shared) = &self.shared {
            shared.outputs.set(self.output, frontier);
        }
        let has_passed = self.as_of.take_if(|as_of| !frontier.iter().any(|t| t.less_equal(as_of)));
        let Some(handle) = has_passed.and_then(|_| self.handle.upgrade()) else { return };
        handle.unpassed.update(|count| count - 1);
        if frontier.is_empty() {
            diagnose::catch_up(self.worker_key);
        }
        if handle.has_lost_import.get() || frontier.is_empty() && handle.is_cut_off() {
            return handle.is_spoiled.set(true);
        }
        handle.with(|export| {
            lock(&export.recorder.run().local_workers).are_all_attached = true;
            if handle.unpassed.get() == 0 && !handle.is_spoiled.get() {
                if let Some(SharedOutputs { outputs, .. }) = &self.shared
                    && handle.is_speaker
                    && let Some(observation) = at_hydration(&outputs.get(), &outputs.wallclock)
                {
                    export.observe(observation);
                }
                export.hydrated();
                if let Some(SharedOutputs { outputs, is_read_by_ledger: true }) = &self.shared {
                    export.follow(outputs.clone());
                }
            }
        });
    }
}

impl<T> Drop for Observer<T> {
    fn drop(&mut self) {
        let Some(handle) = self.handle.upgrade() else { return };
        handle.running.update(|count| count - 1);
        if !self.is_complete {
            handle.release(None);
        }
        if handle.running.get() == 0 && handle.itself.take().is_some() {
            diagnose::report_before_drop(self.worker_key, &handle);
            handle.complete();
        }
    }
}

/// The handle of a watched export, on one worker. The export is live until the handle goes, even
/// if its dataflow completes.
///
/// Let the handle go *before* closing the dataflow's inputs: closing them empties the frontier,
/// which on a live export is how a bounded computation finishes.
#[must_use = "dropping the handle reports the export as dropped"]
pub struct Watched<T> {
    handle: Rc<Handle>,
    siblings: Rc<Siblings>,
    as_of: T,
    /// `None` if nothing reads this worker's frontiers.
    shared: Option<SharedOutputs<T>>,
    is_detached: bool,
}

impl<T: std::fmt::Debug> std::fmt::Debug for Watched<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Watched").field("as_of", &self.as_of).finish_non_exhaustive()
    }
}

impl<T: Timestamp> Watched<T> {
    /// Passes `output` through uncopied. The export is `hydrated` when the frontier of every output
    /// given here has passed the as-of.
    pub fn observe<'scope, C: Container>(
        &self,
        output: Stream<'scope, T, C>,
    ) -> Stream<'scope, T, C> {
        let (handle, as_of) = (Rc::downgrade(&self.handle), Some(self.as_of.clone()));
        let mut observer = Observer {
            handle,
            worker_key: self.siblings.worker_key,
            as_of,
            is_complete: false,
            shared: self.shared.clone(),
            output: self.shared.as_ref().map_or(0, |shared| shared.outputs.add()),
        };
        self.handle.unpassed.update(|count| count + 1);
        self.handle.running.update(|count| count + 1);
        output.unary_frontier::<CapacityContainerBuilder<C>, _, _, _>(
            Pipeline,
            "hydralog: output",
            |_, info| {
                self.handle.outputs.borrow_mut().push(info.address.to_vec());
                move |(input, frontier), output| {
                    input.for_each(|time, data| output.session(&time).give_container(data));
                    observer.see(&frontier.frontier());
                }
            },
        )
    }
}

impl<T> Watched<T> {
    /// Timely's index of the dataflow, which is the episode's `dataflow_id`.
    pub fn dataflow_id(&self) -> usize {
        self.siblings.dataflow
    }

    /// Whether this worker has seen the frontier pass the as-of.
    ///
    /// That is also so, and ends a wait, if a teardown emptied the frontier; `hydrated` is then not
    /// reported.
    pub fn is_hydrated(&self) -> bool {
        self.handle.unpassed.get() == 0 && !self.handle.outputs.borrow().is_empty()
    }

    /// Whether it may still hydrate: it has not, and no worker is known to have let go of it.
    pub fn is_pending(&self) -> bool {
        self.handle.has_reached(Stage::Hydrated) == Some(false) && !self.handle.is_cut_off()
    }

    /// Gives up the handle, and leaves the export live until its outputs shut down. If they run to
    /// their end, it is dropped with the cause `completed`.
    pub fn detach(mut self) {
        self.is_detached = true;
        if self.handle.running.get() == 0 {
            self.handle.complete();
        } else {
            self.handle.itself.replace(Some(self.handle.clone()));
        }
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
        self.handle.with(report);
    }

    /// Drops the handle and leaves the dataflow alone, with `cause` on the `dropped` row.
    pub fn drop_because(self, cause: impl Into<String>) {
        self.handle.release(Some(cause.into()));
    }

    /// Drops every export of the dataflow, and then the dataflow. Every worker must, and not from
    /// inside an operator.
    pub fn drop_dataflow(self, worker: &mut Worker) {
        for handle in self.siblings.exports.take().iter().filter_map(Weak::upgrade) {
            handle.release(None);
        }
        worker.drop_dataflow(self.dataflow_id());
    }
}

impl<T> Drop for Watched<T> {
    fn drop(&mut self) {
        if !self.is_detached {
            self.handle.release(None);
        }
    }
}
