//! Joins a ledger to its data directory: hands the writer its work, and never waits for the disk.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};

use super::disk::Disk;
use super::recover::{Recovered, recover_beside_writer};
use super::store::Store;
use super::writer::{self, Job, Request, Status};
use super::{HistoryView, directory};
use crate::events::Replayed;
use crate::ledger::{Input, Ledger, Setting, Timestamp};
use crate::recorder::{Done, Journal, wall_clock};
use crate::sync::lock;
use crate::{Builder, Error, Hydralog, insight};

/// Inputs that may wait for the disk. Past that the journal is skipped until the next checkpoint.
const BACKLOG: usize = 1 << 20;
/// Departed episodes that may wait for a checkpoint while the disk refuses one.
const WAITING_EPISODES: usize = 1 << 20;

/// A data directory, open for writing or for one reading.
#[derive(Debug)]
pub(crate) struct History {
    view: Arc<Mutex<HistoryView>>,
    status: Arc<Status>,
    /// `None` if the directory is only being read.
    requests: Option<mpsc::Sender<Request>>,
    live_runs: AtomicUsize,
}

impl History {
    /// The history behind `hydralog`, if it has a data directory.
    pub fn of(hydralog: &Hydralog) -> Option<Arc<Self>> {
        (hydralog.journal()? as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    fn new(view: Arc<Mutex<HistoryView>>) -> Self {
        Self { view, status: Arc::default(), requests: None, live_runs: AtomicUsize::new(0) }
    }

    /// Taken on the ledger's thread, this is of the same moment as a snapshot.
    pub fn view(&self) -> HistoryView {
        lock(&self.view).clone()
    }

    fn send(&self, job: Job, done: Option<Done>) {
        match &self.requests {
            Some(requests) => drop(requests.send((job, done))),
            None => done.into_iter().for_each(|done| done(Ok(()))),
        }
    }

    /// Waits until `job` is done, or has failed and is in the status.
    fn send_and_wait(&self, job: Job) {
        let (done, wait) = mpsc::channel();
        self.send(job, Some(Box::new(move |outcome| drop(done.send(outcome)))));
        let _ = wait.recv();
    }

    fn checkpoint_of(&self, ledger: &Ledger) -> Job {
        Job::Checkpoint(Box::new(ledger.save()), lock(&self.view).mark())
    }
}

/// Whether `inputs` only change how long history is kept, which is the way out of a full disk.
fn change_retention(inputs: &[Input]) -> bool {
    match inputs {
        [Input::Set(assignment)] => assignment.setting == Setting::HISTORY_RETENTION,
        [Input::Reset(setting)] => *setting == Setting::HISTORY_RETENTION,
        _ => false,
    }
}

impl Journal for History {
    fn check(&self, inputs: &[Input]) -> Result<(), Error> {
        if change_retention(inputs) { Ok(()) } else { self.status.check() }
    }

    fn record(
        &self,
        ledger: &mut Ledger,
        now: Timestamp,
        mut inputs: Vec<Input>,
        done: Option<Done>,
    ) {
        let count = inputs.len();
        self.status.in_progress.note(&inputs);
        inputs.retain(|input| !matches!(input, Input::Observe(_) | Input::Worker(_)));
        let is_way_out = change_retention(&inputs);
        inputs.extend(ledger.take_settled_observations());
        let (departures, is_failing) = (ledger.take_departures(), self.status.check().is_err());
        if !departures.is_empty() {
            let mut view = lock(&self.view);
            if is_failing && view.waiting() > WAITING_EPISODES {
                let count = departures.len();
                tracing::error!(
                    "{count} ended episodes are lost to history: nothing can be stored"
                );
            } else {
                view.add(departures);
            }
        }
        // A run lost to silence is journalled too, or a restart would excuse that silence.
        let live_runs = ledger.live_runs();
        let lost_one = self.live_runs.swap(live_runs, Relaxed) != live_runs;
        let is_housekeeping = self.status.wants_housekeeping.swap(false, Relaxed);
        // A request with no inputs asks whether the disk takes a write. Housekeeping stores the time.
        let is_probe = count == 0 && done.is_some() || is_housekeeping;
        if ledger.hold_back_signs(&mut inputs, !lost_one && !is_probe) {
            self.status.in_progress.note_heartbeat();
        }
        self.status.in_progress.update(ledger);
        match done {
            done if inputs.is_empty() && !lost_one && !is_probe => {
                done.into_iter().for_each(|done| done(Ok(())))
            }
            Some(done) if is_failing && is_way_out => {
                let explain = |error| {
                    Error::Storage(format!(
                        "the new value is in force, but is lost if the server stops: {error}"
                    ))
                };
                let done = Box::new(move |outcome: Result<_, _>| done(outcome.map_err(explain)));
                self.send(self.checkpoint_of(ledger), Some(done));
            }
            done if self.status.backlog.load(Relaxed) > BACKLOG => self.send(Job::Gap, done),
            done => {
                self.status.backlog.fetch_add(inputs.len(), Relaxed);
                self.send(Job::Append(now, inputs), done);
            }
        }
        let has_expired_files = || {
            let horizon = ledger.snapshot().history_horizon();
            lock(&self.view).parts.iter().any(|part| part.is_expired(horizon))
        };
        if self.status.wants_checkpoint.swap(false, Relaxed)
            || is_housekeeping && has_expired_files()
        {
            self.send(self.checkpoint_of(ledger), None);
        }
    }

    fn note_alive(&self, ledger: &Ledger) {
        self.status.in_progress.note_alive();
        self.status.in_progress.update(ledger);
    }

    fn store_observations(&self, ledger: &Ledger, deadline: std::time::Instant) {
        self.status.in_progress.start_over();
        self.status.in_progress.update(ledger);
        // The writer stores them after it has answered one request, and before it takes the next.
        for _ in 0..2 {
            let (reply, answer) = std::sync::mpsc::channel();
            let done = Box::new(move |outcome| drop(reply.send(outcome)));
            self.send(Job::Append(ledger.state.now, Vec::new()), Some(done));
            let _ =
                answer.recv_timeout(deadline.saturating_duration_since(std::time::Instant::now()));
        }
    }

    fn history(&self) -> Box<dyn insight::history::History> {
        Box::new(self.view())
    }

    fn close(&self, ledger: &mut Ledger) {
        self.status.in_progress.start_over();
        self.status.in_progress.update(ledger);
        self.send(self.checkpoint_of(ledger), None);
        self.send_and_wait(Job::Close);
    }
}

impl Builder {
    /// Keeps the ledger, its settings and its history in `path`, which is created if need be,
    /// for its owner alone.
    ///
    /// A directory of an older format is upgraded at [`Self::start`], and older releases then
    /// refuse it.
    pub fn data_dir(self, path: impl Into<PathBuf>) -> Self {
        self.data_dir_on(Disk::default(), path.into())
    }

    pub(super) fn data_dir_on(mut self, disk: Disk, root: PathBuf) -> Self {
        self.journal = Some(Box::new(move || {
            let (store, ledger) = Store::open(&root, disk)?;
            let (mut history, is_old) = (History::new(store.view.clone()), store.needs_upgrade());
            history.requests = Some(writer::start(store, history.status.clone())?);
            if is_old {
                // With no room for this, queries still work, and the writer keeps trying.
                history.send_and_wait(history.checkpoint_of(&ledger));
            }
            // The file that these were read from is about to be replaced.
            let signs = ledger.live_signs(Timestamp::MIN);
            if !signs.is_empty() {
                history.status.backlog.fetch_add(signs.len(), Relaxed);
                history.send(Job::Append(ledger.state.now, signs), None);
            }
            Ok((ledger, Arc::new(history)))
        }));
        self
    }
}

impl Hydralog {
    /// As [`Self::frozen`], and `hydralog.history` also has the episodes that left during the replay.
    pub fn of_replay(Replayed { mut ledger, .. }: Replayed) -> Result<Self, Error> {
        let mut view = HistoryView::new(Path::new(""), Vec::new());
        view.add(ledger.take_departures());
        ledger.take_settled_observations().for_each(drop);
        Self::frozen_with(ledger, Some(Arc::new(History::new(Arc::new(Mutex::new(view))))))
    }

    /// What a data directory holds now, whether or not a server is writing to it. Changes nothing.
    pub fn read_data_dir(path: impl AsRef<Path>) -> Result<Self, Error> {
        let Recovered { mut ledger, view, .. } = recover_beside_writer(path.as_ref())?;
        let has_writer = directory::has_writer(path.as_ref());
        if !has_writer && !directory::was_stopped(path.as_ref()) {
            ledger.doubt_frontiers();
        }
        let excuse = if has_writer { Input::CollectorWasDown } else { Input::Restarted };
        ledger.apply(wall_clock(), &excuse);
        Self::frozen_with(ledger, Some(Arc::new(History::new(Arc::new(Mutex::new(view))))))
    }
}
