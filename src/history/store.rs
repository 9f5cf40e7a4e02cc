//! A directory open for writing: the order of writes, syncs and renames that keeps it whole.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::HistoryView;
use super::checkpoint::{self, Checkpoint};
use super::directory::{self, Claim, Position, Version};
use super::disk::{Appender, Disk};
use super::merge::{self, Effort};
use super::part::HISTORY;
use super::recover::{Recovered, recover};
use super::tidy::{self, Replaced};
use super::view::Mark;
use crate::Error;
use crate::ledger::saved::SavedLedger;
use crate::ledger::{Ledger, Timestamp};
use crate::sync::lock;

/// After any error, only a checkpoint that succeeds makes it fit to append to again.
pub(super) struct Store {
    pub root: PathBuf,
    pub view: Arc<Mutex<HistoryView>>,
    pub disk: Disk,
    position: Position,
    /// `None` in an older format, which the first checkpoint replaces.
    journal: Option<Appender>,
    /// The size of the last checkpoint that this has written.
    pub checkpoint_bytes: u64,
    /// The last checkpoint rewrote outdated files, and left others.
    pub is_rewriting: bool,
    _claim: Claim,
}

impl Store {
    /// Claims the directory, and gives the ledger that it held.
    pub fn open(root: &Path, mut disk: Disk) -> Result<(Self, Ledger), Error> {
        let claim = directory::claim(&mut disk, root)?;
        let Recovered { mut ledger, view, position, journal_bytes } = recover(root)?;
        if directory::was_stopped(root) {
            directory::unmark_stopped(&disk, root).map_err(|error| Error::at(root, error))?;
        } else {
            ledger.doubt_frontiers();
        }
        let mut store = Self {
            root: root.into(),
            view: Arc::new(Mutex::new(view)),
            disk,
            position,
            journal: None,
            checkpoint_bytes: 0,
            is_rewriting: false,
            _claim: claim,
        };
        store.tidy(Replaced::KeepAWhile)?;
        // Made if need be in any format: a later journal with none before it reads as damage.
        let journal = store.open_journal(position, journal_bytes)?;
        store.journal = (position.version == Version::CURRENT).then_some(journal);
        Ok((store, ledger))
    }

    /// Whether it takes a checkpoint before anything can be appended.
    pub fn needs_upgrade(&self) -> bool {
        self.journal.is_none()
    }

    pub fn journal_bytes(&self) -> u64 {
        self.journal.as_ref().map_or(0, Appender::length)
    }

    /// Opens a journal to append after `keep` bytes, which cuts off a torn last write.
    fn open_journal(&self, position: Position, keep: u64) -> Result<Appender, Error> {
        let path = position.journal(&self.root);
        let open = || {
            let journal = self.disk.open(&path, keep)?;
            journal.sync().and_then(|()| self.disk.sync_folder(&self.root)).map(|()| journal)
        };
        open().map_err(|error| Error::at(&path, error))
    }

    /// Adds frames to the journal, durably.
    pub fn append(&mut self, frames: &[u8]) -> Result<(), Error> {
        let (length, path) = (self.journal_bytes(), || self.position.journal(&self.root));
        let Some(journal) = &mut self.journal else {
            return Err(Error::at(&self.root, "its format has not been upgraded yet"));
        };
        journal.write_all(frames).and_then(|()| journal.sync()).map_err(|error| {
            let _ = journal.truncate(length);
            Error::at(&path(), error)
        })
    }

    /// Stores `ledger` and the departures up to `mark`, which is of the same moment.
    ///
    /// If that fails, it frees what space it can, and tries again with the least effort.
    pub fn checkpoint(
        &mut self,
        ledger: &SavedLedger,
        mark: Mark,
        effort: Effort,
    ) -> Result<(), Error> {
        let horizon = ledger.snapshot.history_horizon();
        self.is_rewriting = false;
        let first = (effort == Effort::Compact).then(|| self.commit(ledger, mark, horizon, effort));
        if let Some(Ok(())) = first {
            return self.tidy(Replaced::KeepAWhile);
        }
        self.tidy(Replaced::Remove)?;
        let parts = lock(&self.view).parts.clone();
        tidy::empty_expired(&self.disk, &self.root, &parts, horizon)
            .map_err(|error| Error::at(&self.root, error))?;
        let second = self.commit(ledger, mark, horizon, Effort::Least);
        if let (Some(Err(error)), Ok(())) = (first, &second) {
            tracing::warn!("history's files are left unmerged for now: {error}");
        }
        second.and(self.tidy(Replaced::Remove))
    }

    /// On success the new checkpoint is in place, and [`Self::tidy`] makes that durable. On failure
    /// the old one is, with files beside it that nothing lists.
    fn commit(
        &mut self,
        ledger: &SavedLedger,
        mark: Mark,
        horizon: Timestamp,
        effort: Effort,
    ) -> Result<(), Error> {
        let (disk, root, view) = (&self.disk, &self.root, lock(&self.view).up_to(mark));
        let generation = self.position.generation + 1;
        let position = Position { version: Version::CURRENT, generation };
        let parts = merge::write_parquet(disk, &view, generation, horizon, effort)?;
        if parts.iter().any(|part| part.generation == generation) {
            let history = root.join(HISTORY);
            disk.sync_folder(&history).map_err(|error| Error::at(&history, error))?;
        }
        let (journal, path) = (self.open_journal(position, 0)?, position.version.checkpoint(root));
        let written =
            disk.replace(&path, |file| checkpoint::write(file, generation, ledger, &parts));
        self.checkpoint_bytes = written.map_err(|error| Error::at(&path, error))?;
        if self.needs_upgrade() {
            // The old format's checkpoint and journal count until this.
            let upgraded =
                disk.sync_folder(root).and_then(|()| directory::write_format(disk, root));
            upgraded.map_err(|error| Error::at(root, error))?;
            tracing::info!(
                "upgraded {} to format version {}",
                root.display(),
                position.version as u32
            );
        }
        let [before, after] = [&view.parts, &parts]
            .map(|parts| parts.iter().filter(|part| part.is_outdated()).count());
        self.is_rewriting = 0 < after && after < before;
        (self.journal, self.position) = (Some(journal), position);
        lock(&self.view).commit(parts, mark);
        Ok(())
    }

    pub fn tidy(&self, replaced: Replaced) -> Result<(), Error> {
        // A rename that reports an I/O error may have happened, and its files must then stay.
        let on_disk = Checkpoint::open(&self.root).map(|checkpoint| checkpoint.position);
        if on_disk.is_ok_and(|on_disk| on_disk.generation > self.position.generation) {
            let why = "a checkpoint that seemed to fail is in place; restart the process";
            return Err(Error::at(&self.root, why));
        }
        let parts = lock(&self.view).parts.clone();
        tidy::tidy(&self.disk, &self.root, self.position, &parts, replaced)
            .map_err(|error| Error::at(&self.root, error))
    }
}
