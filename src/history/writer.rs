//! The thread that writes a data directory: many requests to one `fsync`, and checkpoints between.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use super::checkpoint::{self, Position};
use super::directory::{self, Claim};
use super::{HistoryView, Shared, journal, settle};
use crate::Error;
use crate::ledger::{Input, Snapshot, Timestamp};
use crate::recorder::Done;
use crate::sync::lock;

/// A checkpoint is due after this much journal, or as much as the last checkpoint if that is more.
/// Replaying the journal is most of the time that starting takes.
const JOURNAL_BYTES: u64 = 16 << 20;
/// A checkpoint is also due this long after an episode left the ledger, so that it reaches Parquet.
const SETTLE_AFTER: Duration = Duration::from_secs(10);
/// And this often in any case, to drop expired history.
const HOUSEKEEPING: Duration = Duration::from_secs(600);
/// How often the writer looks at the time, and tries a failing disk again.
const TICK: Duration = Duration::from_millis(500);

pub(super) enum Job {
    Append(Timestamp, Vec<Input>, Option<Done>),
    /// Inputs were left out here, so the journal is of no use until the next checkpoint.
    Gap(Option<Done>),
    Checkpoint(Box<Snapshot>, HistoryView),
    Close(Box<Snapshot>, HistoryView, mpsc::Sender<()>),
}

struct Writer {
    claim: Claim,
    shared: Arc<Shared>,
    journal: File,
    position: Position,
    /// Frames not yet written, and who waits for them.
    frames: Vec<u8>,
    waiting: Vec<Done>,
    checkpoint_bytes: u64,
    checkpointed: Instant,
    /// A checkpoint has been asked for and has not come yet.
    asked: bool,
}

pub(super) fn start(
    claim: Claim,
    position: Position,
    shared: Arc<Shared>,
) -> Result<mpsc::Sender<Job>, Error> {
    let journal = open_journal(&claim, position)?;
    let (frames, waiting, checkpointed) = (Vec::new(), Vec::new(), Instant::now());
    let writer = Writer {
        claim,
        shared,
        journal,
        position,
        frames,
        waiting,
        checkpoint_bytes: 0,
        checkpointed,
        asked: false,
    };
    writer.tidy(true)?;
    let (jobs, inbox) = mpsc::channel();
    crate::recorder::spawn("hydralog-history", move || writer.run(&inbox))?;
    Ok(jobs)
}

/// Opens a journal to append at `position`, cutting off a torn last write.
fn open_journal(claim: &Claim, position: Position) -> Result<File, Error> {
    let path = journal::path(&claim.root, position.generation);
    let open = || {
        let mut file = File::options().create(true).write(true).truncate(false).open(&path)?;
        file.set_len(position.offset)?;
        file.seek(SeekFrom::End(0))?;
        file.sync_all().and_then(|()| directory::sync_parent(&path)).map(|()| file)
    };
    open().map_err(|error| Error::at(&path, error))
}

impl Writer {
    fn run(mut self, jobs: &mpsc::Receiver<Job>) {
        loop {
            let first = match jobs.recv_timeout(TICK) {
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
                first => first.ok(),
            };
            for job in first.into_iter().chain(jobs.try_iter()).take(256) {
                match job {
                    Job::Append(now, inputs, done) => {
                        self.shared.backlog.fetch_sub(inputs.len(), Relaxed);
                        if let Err(error) = journal::encode(&(now, inputs), &mut self.frames) {
                            self.fail(Error::at(&self.claim.root, error));
                        }
                        self.waiting.extend(done);
                    }
                    Job::Gap(done) => {
                        self.commit();
                        self.fail(Error::at(&self.claim.root, "the disk is too slow to keep up"));
                        self.waiting.extend(done);
                    }
                    Job::Checkpoint(snapshot, view) => self.checkpoint(&snapshot, &view, true),
                    Job::Close(snapshot, view, closed) => {
                        self.checkpoint(&snapshot, &view, false);
                        // The lock is free by the time the caller goes on.
                        drop(self);
                        return drop(closed);
                    }
                }
            }
            self.commit();
            if !self.asked && self.is_due() {
                self.asked = true;
                self.shared.wants_checkpoint.store(true, Relaxed);
            }
        }
    }

    fn failure(&self) -> Option<Error> {
        lock(&self.shared.failure).clone()
    }

    fn fail(&self, error: Error) {
        let error = Error::Storage(format!("cannot store events: {error}"));
        if lock(&self.shared.failure).replace(error.clone()).is_none() {
            tracing::error!("{error}; refusing writes until that is mended");
        }
    }

    /// Makes the frames so far durable, and tells those who wait.
    fn commit(&mut self) {
        let frames = std::mem::take(&mut self.frames);
        if !frames.is_empty() && self.failure().is_none() {
            match self.journal.write_all(&frames).and_then(|()| self.journal.sync_data()) {
                Ok(()) => self.position.offset += frames.len() as u64,
                Err(error) => {
                    let _ = self.journal.set_len(self.position.offset);
                    self.fail(Error::at(
                        &journal::path(&self.claim.root, self.position.generation),
                        error,
                    ));
                }
            }
        }
        let outcome = self.failure().map_or(Ok(()), Err);
        self.waiting.drain(..).for_each(|done| done(outcome.clone()));
    }

    fn is_due(&self) -> bool {
        let age = self.checkpointed.elapsed();
        match self.failure() {
            Some(_) => age > TICK,
            None => {
                self.position.offset > JOURNAL_BYTES.max(self.checkpoint_bytes)
                    || age > HOUSEKEEPING
                    || age > SETTLE_AFTER && lock(&self.shared.view).len() > 0
            }
        }
    }

    fn checkpoint(&mut self, snapshot: &Snapshot, view: &HistoryView, keep_retired: bool) {
        self.commit();
        // A view that was taken before the last checkpoint finished would settle episodes twice.
        let view = match lock(&self.shared.view).clone() {
            current if !Arc::ptr_eq(&current.parts, &view.parts) => current,
            _ => view.clone(),
        };
        match self.try_checkpoint(snapshot, &view).and_then(|()| self.tidy(keep_retired)) {
            Ok(()) if lock(&self.shared.failure).take().is_some() => {
                tracing::info!("storing events again")
            }
            Ok(()) => {}
            Err(error) => self.fail(error),
        }
        (self.checkpointed, self.asked) = (Instant::now(), false);
    }

    fn try_checkpoint(&mut self, snapshot: &Snapshot, view: &HistoryView) -> Result<(), Error> {
        // If committing failed late, the checkpoint may be in place; its number is then not reused.
        let committed = checkpoint::generation(&self.claim.root)?;
        let position =
            Position { generation: committed.max(self.position.generation) + 1, offset: 0 };
        let horizon = snapshot.now().minus(snapshot.settings().history_retention());
        let parts = settle::settle(view, position.generation, horizon)?;
        let journal = open_journal(&self.claim, position)?;
        self.checkpoint_bytes =
            checkpoint::write(&self.claim.root, position.generation, &parts, snapshot)?;
        (self.journal, self.position) = (journal, position);
        let mut current = lock(&self.shared.view);
        current.parts = Arc::new(parts);
        current.recent.drain(..view.recent.len());
        Ok(())
    }

    /// Removes what the committed checkpoint has no use for, and publishes its files.
    fn tidy(&self, keep_retired: bool) -> Result<(), Error> {
        let (root, parts) = (&self.claim.root, lock(&self.shared.view).parts.clone());
        let current = journal::path(root, self.position.generation);
        let tidy = || {
            for entry in fs::read_dir(root)? {
                let entry = entry?;
                if entry.file_name().to_string_lossy().starts_with("journal-")
                    && entry.path() != current
                {
                    fs::remove_file(entry.path())?;
                }
            }
            settle::publish(root, &parts, keep_retired)
        };
        tidy().map_err(|error| Error::at(root, error))
    }
}
