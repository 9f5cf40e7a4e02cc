//! Keeps a ledger, and the episodes that leave it, in a data directory.
//!
//! Every input goes to a journal. A checkpoint saves the ledger, moves the episodes that have
//! left it into Parquet files, and starts a new journal; renaming the checkpoint commits all
//! three. An episode is thus always in exactly one place. `docs/operations.md` has the formats.

mod checkpoint;
mod directory;
mod journal;
mod parts;
mod settle;
mod writer;

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};

pub(crate) use self::parts::{Dataset, Part};
use self::writer::Job;
use crate::ledger::{Departure, Episode, Input, Ledger, Timestamp};
use crate::recorder::{Done, Journal, wall_clock};
use crate::sync::lock;
use crate::{Builder, Error, Hydralog};

/// Inputs that may wait for the disk. Past that the journal is skipped until the next checkpoint.
const BACKLOG: usize = 1 << 20;
/// Departed episodes that may wait for a checkpoint while the disk refuses one.
const UNSETTLED: usize = 1 << 20;

/// The episodes that have left the ledger, as of one snapshot of it.
#[derive(Clone, Debug, Default)]
pub(crate) struct HistoryView {
    root: Arc<PathBuf>,
    pub parts: Arc<Vec<Part>>,
    /// What has happened since the last checkpoint, oldest first, in runs that clones share.
    recent: Vec<Arc<Vec<Departure>>>,
}

impl HistoryView {
    fn departures(&self) -> impl Iterator<Item = &Departure> {
        self.recent.iter().flat_map(|run| run.iter())
    }

    /// The episodes that have left the ledger, are in no file, and have not returned since.
    pub fn unsettled(&self) -> impl Iterator<Item = &Arc<Episode>> {
        let returned = self.returned();
        self.departures().enumerate().filter_map(move |(at, departure)| match departure {
            Departure::Left(episode)
                if returned.get(&key(episode)).is_none_or(|back| *back < at) =>
            {
                Some(episode)
            }
            _ => None,
        })
    }

    /// The episodes whose record in any file is void, each with the place of its latest return.
    fn returned(&self) -> std::collections::HashMap<Key<'_>, usize> {
        let returns = self.departures().enumerate().filter_map(|(at, departure)| match departure {
            Departure::Returned(episode) => Some((key(episode), at)),
            Departure::Left(_) => None,
        });
        returns.collect()
    }

    fn len(&self) -> usize {
        self.recent.iter().map(|run| run.len()).sum()
    }
}

/// Replica, run, export id and dataflow id.
type Key<'a> = (&'a str, u64, &'a str, u64);

fn key(episode: &Episode) -> Key<'_> {
    (&episode.run().replica, episode.run().run, episode.export_id(), episode.dataflow_id())
}

/// What the ledger's thread and the writer's share.
#[derive(Debug, Default)]
struct Shared {
    view: Mutex<HistoryView>,
    /// Why nothing can be stored until a checkpoint succeeds.
    failure: Mutex<Option<Error>>,
    /// The writer asks the ledger's thread for a snapshot.
    wants_checkpoint: AtomicBool,
    backlog: AtomicUsize,
}

/// A data directory, open for writing or for one reading.
#[derive(Debug)]
pub(crate) struct History {
    shared: Arc<Shared>,
    /// `None` if the directory is only being read.
    jobs: Option<mpsc::Sender<Job>>,
    live_runs: AtomicUsize,
}

impl History {
    /// The history behind `hydralog`, if it has a data directory.
    pub fn of(hydralog: &Hydralog) -> Option<Arc<Self>> {
        (hydralog.journal()? as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    /// Taken on the ledger's thread, this is of the same moment as a snapshot.
    pub fn view(&self) -> HistoryView {
        lock(&self.shared.view).clone()
    }

    fn send(&self, job: Job) {
        if let Some(jobs) = &self.jobs {
            let _ = jobs.send(job);
        }
    }
}

impl Journal for History {
    fn check(&self) -> Result<(), Error> {
        lock(&self.shared.failure).clone().map_or(Ok(()), Err)
    }

    fn record(&self, ledger: &mut Ledger, now: Timestamp, inputs: Vec<Input>, done: Option<Done>) {
        let departures = ledger.take_departures();
        if !departures.is_empty() {
            let mut view = lock(&self.shared.view);
            if self.check().is_err() && view.len() > UNSETTLED {
                tracing::error!(
                    "{} ended episodes are lost to history: nothing can be stored",
                    departures.len()
                );
            } else {
                view.recent.push(Arc::new(departures));
            }
        }
        // A run lost to silence is journalled too, or a restart would excuse that silence.
        let live_runs = ledger.live_runs();
        let lost_one = self.live_runs.swap(live_runs, Relaxed) != live_runs;
        match (&self.jobs, done) {
            (None, done) => done.into_iter().for_each(|done| done(Ok(()))),
            (_, None) if inputs.is_empty() && !lost_one => {}
            (_, done) if self.shared.backlog.load(Relaxed) > BACKLOG => self.send(Job::Gap(done)),
            (_, done) => {
                self.shared.backlog.fetch_add(inputs.len(), Relaxed);
                self.send(Job::Append(now, inputs, done));
            }
        }
        if self.shared.wants_checkpoint.swap(false, Relaxed) {
            self.send(Job::Checkpoint(Box::new(ledger.snapshot()), self.view()));
        }
    }

    fn close(&self, ledger: &mut Ledger) {
        let (closed, wait) = mpsc::channel();
        self.send(Job::Close(Box::new(ledger.snapshot()), self.view(), closed));
        let _ = wait.recv();
    }
}

impl Builder {
    /// Keeps the ledger, its settings and its history in `path`, which is created if need be.
    pub fn data_dir(mut self, path: impl Into<PathBuf>) -> Self {
        let root = path.into();
        self.journal = Some(Box::new(move || {
            let claim = directory::claim(&root)?;
            let (ledger, view, position) = checkpoint::recover(&root)?;
            let shared = Arc::new(Shared { view: Mutex::new(view), ..Shared::default() });
            let jobs = Some(writer::start(claim, position, shared.clone())?);
            Ok((ledger, Arc::new(History { shared, jobs, live_runs: AtomicUsize::new(0) })))
        }));
        self
    }
}

impl Hydralog {
    /// What a data directory holds now, whether or not a server is writing to it. Changes nothing.
    pub fn read_data_dir(path: impl AsRef<Path>) -> Result<Self, Error> {
        let root = path.as_ref();
        directory::check_format(root)?;
        // A writer may commit a checkpoint, and remove the journal before it, while this reads.
        let (mut ledger, view, _) = loop {
            let before = checkpoint::generation(root)?;
            let recovered = checkpoint::recover(root);
            if checkpoint::generation(root)? == before {
                break recovered?;
            }
        };
        let has_writer = directory::has_writer(root);
        ledger.apply(wall_clock(), &if has_writer { Input::Deaf } else { Input::Restarted });
        let shared = Arc::new(Shared { view: Mutex::new(view), ..Shared::default() });
        Self::frozen_with(
            ledger,
            Some(Arc::new(History { shared, jobs: None, live_runs: AtomicUsize::new(0) })),
        )
    }
}
