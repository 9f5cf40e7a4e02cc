//! Diagnosis on a timely worker: listens to timely's loggers, and adds no operator.
//!
//! ```text
//! loggers ─┬► counts, meter ─► after each step: worker ─► dataflow ─► Export::observe
//!          └► usage, which the ledger's thread reads
//! ```

mod any_time;
mod as_of;
mod counts;
mod course;
mod dataflow;
mod directory;
mod leads;
mod loggers;
mod meter;
mod names;
mod nesting;
mod plan;
mod shape;
mod source;
mod stopped;
mod subject;
mod summary;
mod trail;
mod unfollowed;
mod usage;
mod worker;

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use self::loggers::Diagnoser;
pub(super) use self::loggers::key_of;
pub use self::nesting::Nested;
use self::unfollowed::{UNSEEN, Unfollowed};
use super::frontier::Outputs;
use super::handle::Handle;
use super::process::find_workspace;
use super::td::progress::Timestamp;
use super::td::progress::timestamp::Refines;
use super::td::worker::Worker;
use crate::recorder::{Hydralog, Recorder, warn};

impl Hydralog {
    /// Makes an export of every later dataflow with timestamp `T`, and says what holds each back.
    /// Call it on every worker. The recorder need not be kept.
    ///
    /// An export's id is its name from `dataflow_named`, or else `dataflow-N`; a name that is used
    /// again gets `#N`. It is `hydrated` when nothing in it holds a time at or before
    /// [the as-of](Recorder::set_as_of), and `dropped` when it shuts down. A dataflow in which the
    /// host installs exports itself is left to those.
    ///
    /// A dataflow that cannot be followed, as for another timestamp type, is an export whose health is
    /// `unknown`, and the host is warned. Call this once for each type.
    ///
    /// ```
    /// use timely::dataflow::operators::{Inspect, ToStream};
    ///
    /// let hydralog = hydralog::Hydralog::start()?;
    /// let theirs = hydralog.clone();
    /// timely::execute_directly(move |worker| {
    ///     theirs.watch_all::<u64>(worker);
    ///     worker.dataflow_named::<u64, _, _>("squares", |scope| {
    ///         (0..9u64).to_stream(scope).container::<Vec<_>>().inspect(|x| println!("{}", x * x));
    ///     });
    /// });
    /// assert_eq!(hydralog.snapshot()?.episodes().next().unwrap().cause(), Some("completed"));
    /// # Ok::<(), hydralog::Error>(())
    /// ```
    #[track_caller]
    pub fn watch_all<T: Timestamp + Refines<()>>(&self, worker: &mut Worker) -> Recorder {
        find_workspace();
        let recorder = self.attach(worker);
        match Diagnoser::turn_on::<T>(&recorder, worker) {
            Some(diagnoser) => diagnoser.state.borrow_mut().watch_all::<T>(recorder.clone(), None),
            None => stand_in_for_unseen(&recorder, worker),
        }
        recorder
    }
}

/// Installs one export for all the dataflows of a worker that has no loggers. Nothing tells of that
/// worker's end, so it lasts until recording stops.
fn stand_in_for_unseen(recorder: &Recorder, worker: &Worker) {
    thread_local!(static LATEST_RUN: Cell<Option<u64>> = const { Cell::new(None) });
    let run = Some(recorder.run().proposal.run);
    if LATEST_RUN.replace(run) != run {
        let mut export = recorder.install(UNSEEN, worker.next_dataflow_index() as u64);
        export.started();
        export.observe(Unfollowed::NoTimer.announce());
        export.leave_open();
    }
}

impl Recorder {
    /// Says what holds back each export that this worker later installs in a dataflow with
    /// timestamp `T`, and what its operators cost.
    ///
    /// It listens to timely's loggers. One that the host has registered by then still gets every
    /// event, but dated when it is passed on, at the end of a step.
    #[track_caller]
    pub fn diagnose<T: Timestamp + Refines<()>>(&self, worker: &mut Worker) {
        find_workspace();
        Diagnoser::turn_on::<T>(self, worker);
    }

    /// Has diagnosis look into later scopes with the timestamp `S`, which is not among those that
    /// `docs/diagnosis.md` lists. Without this, such a scope is blamed as a whole.
    ///
    /// Call it on every worker, after [`Hydralog::watch_all`] or [`Self::diagnose`], and for an outer
    /// scope before an inner one. If the scope around `S` cannot be read, it only warns.
    ///
    /// ```
    /// use timely::order::Product;
    ///
    /// let hydralog = hydralog::Hydralog::start()?;
    /// timely::execute_directly(move |worker| {
    ///     let recorder = hydralog.watch_all::<u64>(worker);
    ///     recorder.diagnose_scope::<Product<u64, u8>>(worker);
    ///     recorder.diagnose_scope::<Product<Product<u64, u8>, u32>>(worker);
    /// });
    /// # Ok::<(), hydralog::Error>(())
    /// ```
    pub fn diagnose_scope<S: Nested>(&self, worker: &mut Worker) {
        let found = Diagnoser::of(key_of(worker)).zip(worker.log_register());
        if !found.is_some_and(|(diagnoser, mut registry)| diagnoser.add_scope::<S>(&mut registry)) {
            let [inner, outer] = [std::any::type_name::<S>(), std::any::type_name::<S::Outer>()];
            warn(&format!(
                "scopes of {inner} cannot be read. Call watch_all, diagnose or diagnose_scope for {outer} \
                 first, which must not end in a PointStamp."
            ));
        }
    }

    /// Sets the as-of of the dataflows that [`Hydralog::watch_all`] makes exports of from now on.
    ///
    /// The default is `T::minimum()`. If the sources jump from there to 100,000 or more, having sent
    /// nothing, it is that first time.
    pub fn set_as_of<T: Timestamp + Refines<()>>(&self, worker: &mut Worker, as_of: T) {
        if let Some(diagnoser) = Diagnoser::of(key_of(worker)) {
            diagnoser.state.borrow_mut().set_as_of(as_of);
        }
    }
}

/// The host has installed an export in the dataflow that it is building. Says whether the diagnosis
/// will follow its `outputs`.
pub(super) fn add_export<T: Timestamp>(
    worker: usize,
    dataflow: usize,
    handle: &Rc<Handle>,
    as_of: T,
    outputs: &Arc<Outputs<T>>,
) -> bool {
    Diagnoser::of(worker).is_some_and(|diagnoser| {
        diagnoser.state.borrow_mut().add_export(dataflow, handle, as_of, outputs)
    })
}

/// Takes in, in the middle of a step, which dataflows have been dropped.
pub(super) fn catch_up(worker: usize) {
    if let Some(diagnoser) = Diagnoser::of(worker) {
        diagnoser.flush_events();
    }
}

/// Reports an export's costs now, since it will be gone by the end of the step.
pub(super) fn report_before_drop(worker: usize, handle: &Rc<Handle>) {
    if let Some(diagnoser) = Diagnoser::of(worker) {
        diagnoser.flush_events();
        diagnoser.state.borrow_mut().report_costs_of(handle);
    }
}
