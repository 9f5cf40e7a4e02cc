//! The thread that writes a data directory: many requests to one `fsync`, and checkpoints between.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use super::directory;
use super::format::inputs;
use super::in_progress::InProgress;
use super::merge::Effort;
use super::store::Store;
use super::tidy::Replaced;
use super::view::Mark;
use crate::Error;
use crate::ledger::saved::SavedLedger;
use crate::ledger::{Input, Timestamp};
use crate::recorder::Done;
use crate::sync::lock;

/// A checkpoint is due after this much journal, or this many times the last checkpoint if that is
/// more. Replaying the journal is most of the time that starting takes, but senders wait for each
/// checkpoint.
const JOURNAL_BYTES: u64 = 16 << 20;
const JOURNAL_CHECKPOINTS: u64 = 3;
/// A checkpoint is also due this long after the last, if episodes have left the ledger since.
const PARQUET_INTERVAL: Duration = Duration::from_secs(10);
/// This often the time is stored, and files that have expired or been replaced are removed.
const HOUSEKEEPING: Duration = Duration::from_secs(600);
/// How often the writer looks at the time, and tries a failing disk again.
const TICK: Duration = Duration::from_millis(500);

pub(super) enum Job {
    Append(Timestamp, Vec<Input>),
    /// Inputs were left out here, so the journal is of no use until the next checkpoint.
    Gap,
    Checkpoint(Box<SavedLedger>, Mark),
    /// No job follows. It is done once the directory's lock is free.
    Close,
}

/// A job, and who waits until it is durable.
pub(super) type Request = (Job, Option<Done>);

/// What the ledger's thread and the writer's share.
#[derive(Debug, Default)]
pub(super) struct Status {
    /// Why nothing can be stored until a checkpoint succeeds.
    failure: Mutex<Option<Error>>,
    /// The writer asks the ledger's thread for a snapshot.
    pub wants_checkpoint: AtomicBool,
    /// It asks it to store the time, and for a snapshot only if some file has expired.
    pub wants_housekeeping: AtomicBool,
    /// Inputs that wait for the writer.
    pub backlog: AtomicUsize,
    pub in_progress: InProgress,
}

impl Status {
    pub fn check(&self) -> Result<(), Error> {
        lock(&self.failure).clone().map_or(Ok(()), Err)
    }

    fn fail(&self, error: Error) {
        let error = Error::Storage(format!("cannot store events: {error}"));
        if lock(&self.failure).replace(error.clone()).is_none() {
            tracing::error!("{error}; refusing writes until that is mended");
        }
    }
}

struct Writer {
    store: Store,
    status: Arc<Status>,
    /// Frames not yet written, and who waits for them.
    frames: Vec<u8>,
    waiting: Vec<Done>,
    checkpointed: Instant,
    kept_house: Instant,
    /// A checkpoint has been asked for and has not come yet.
    asked: bool,
    is_closing: bool,
}

pub(super) fn start(store: Store, status: Arc<Status>) -> Result<mpsc::Sender<Request>, Error> {
    let (frames, waiting, asked, is_closing) = Default::default();
    let (checkpointed, kept_house) = (Instant::now(), Instant::now());
    let writer =
        Writer { store, status, frames, waiting, checkpointed, kept_house, asked, is_closing };
    let (requests, inbox) = mpsc::channel();
    crate::recorder::spawn("hydralog-history", move || writer.run(&inbox))?;
    Ok(requests)
}

impl Writer {
    fn run(mut self, requests: &mpsc::Receiver<Request>) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| self.work(requests))) {
            // What the store believes may now be wrong, so only a restart writes again.
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
            let why = format!("its writer panicked ({text}); restart the process");
            self.status.fail(Error::at(&self.store.root, why));
            self.refuse(requests);
        }
        drop(self.store);
        self.waiting.into_iter().for_each(|done| done(self.status.check()));
    }

    fn work(&mut self, requests: &mpsc::Receiver<Request>) {
        loop {
            let first = match requests.recv_timeout(TICK) {
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
                first => first.ok(),
            };
            for (job, done) in first.into_iter().chain(requests.try_iter()).take(256) {
                if !matches!(job, Job::Append(..)) {
                    self.commit();
                }
                self.waiting.extend(done);
                match job {
                    Job::Append(now, inputs) => {
                        self.status.backlog.fetch_sub(inputs.len(), Relaxed);
                        if let Err(error) = inputs::write(now, &inputs, &mut self.frames) {
                            self.status.fail(Error::at(&self.store.root, error));
                        }
                    }
                    Job::Gap => {
                        let why = "the disk is too slow to keep up";
                        self.status.fail(Error::at(&self.store.root, why));
                    }
                    Job::Checkpoint(ledger, mark) => self.checkpoint(&ledger, mark),
                    Job::Close => {
                        self.is_closing = true;
                        return self.close();
                    }
                }
            }
            self.commit();
            self.write_in_progress();
            if self.kept_house.elapsed() > HOUSEKEEPING {
                self.kept_house = Instant::now();
                self.status.wants_housekeeping.store(true, Relaxed);
                let tidied = self.store.tidy(Replaced::KeepAWhile);
                tidied.unwrap_or_else(|error| self.status.fail(error));
            }
            if !self.asked && self.is_due() {
                self.asked = true;
                self.status.wants_checkpoint.store(true, Relaxed);
            }
        }
    }

    fn write_in_progress(&self) {
        if self.status.check().is_ok() {
            let Store { disk, root, .. } = &self.store;
            let written = self.status.in_progress.write(disk, root);
            written.unwrap_or_else(|error| self.status.fail(Error::at(root, error)));
        }
    }

    fn close(&self) {
        self.write_in_progress();
        self.store.tidy(Replaced::Remove).unwrap_or_else(|error| self.status.fail(error));
        if self.status.check().is_ok() {
            // Without the mark, the next start only doubts more than it need.
            let _ = directory::mark_stopped(&self.store.disk, &self.store.root);
        }
    }

    /// Answers every request with the failure, up to the one that closes the directory.
    fn refuse(&mut self, requests: &mpsc::Receiver<Request>) {
        while !self.is_closing {
            self.commit();
            let Ok((job, done)) = requests.recv() else { return };
            self.waiting.extend(done);
            self.is_closing = matches!(job, Job::Close);
        }
    }

    /// Makes the frames so far durable, and tells those who wait.
    fn commit(&mut self) {
        let frames = std::mem::take(&mut self.frames);
        if !frames.is_empty() && self.status.check().is_ok() {
            self.store.append(&frames).unwrap_or_else(|error| self.status.fail(error));
        }
        let outcome = self.status.check();
        self.waiting.drain(..).for_each(|done| done(outcome.clone()));
    }

    fn is_due(&self) -> bool {
        let (age, store) = (self.checkpointed.elapsed(), &self.store);
        match self.status.check() {
            Err(_) => age > TICK,
            Ok(()) => {
                store.journal_bytes()
                    > JOURNAL_BYTES.max(JOURNAL_CHECKPOINTS * store.checkpoint_bytes)
                    || age > PARQUET_INTERVAL && lock(&store.view).waiting() > 0
                    || age > TICK && store.is_rewriting
            }
        }
    }

    fn checkpoint(&mut self, ledger: &SavedLedger, mark: Mark) {
        let effort = if self.status.check().is_ok() { Effort::Compact } else { Effort::Least };
        match self.store.checkpoint(ledger, mark, effort) {
            Ok(()) if lock(&self.status.failure).take().is_some() => {
                tracing::info!("storing events again")
            }
            Ok(()) => {}
            Err(error) => self.status.fail(error),
        }
        (self.checkpointed, self.asked) = (Instant::now(), false);
    }
}
