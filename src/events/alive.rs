//! The file beside an event file, in which each writer says until when it was alive.
//!
//! A run's writer appends a line and rewrites it in place, under a shared lock that dies with its
//! process. So a line that does not say `exited`, in a file that nobody has locked, is a kill.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::parse_time;
use crate::ledger::{RunId, Timestamp};

fn beside(events: &Path) -> PathBuf {
    events.with_added_extension("alive")
}

/// One writer's line.
pub(crate) struct AliveLine {
    path: PathBuf,
    file: File,
    offset: u64,
    pub run: Arc<RunId>,
}

impl AliveLine {
    pub fn add(events: &Path, run: Arc<RunId>, now: Timestamp) -> io::Result<Self> {
        let (path, text) = (beside(events), line(&run, now, false));
        let mut appending = File::options().create(true).append(true).open(&path)?;
        let file = File::options().write(true).open(&path)?;
        file.lock_shared()?;
        appending.write_all(text.as_bytes())?;
        let offset = appending.stream_position()?.saturating_sub(text.len() as u64);
        Ok(Self { path, file, offset, run })
    }

    pub fn update(&mut self, now: Timestamp, exited: bool) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(self.offset))?;
        self.file.write_all(line(&self.run, now, exited).as_bytes())
    }

    /// Says that the run has exited, and removes the file if that leaves it nothing to tell.
    pub fn close(mut self, now: Timestamp) -> io::Result<()> {
        self.update(now, true)?;
        self.file.unlock()?;
        if self.file.try_lock().is_ok() && unfinished(&fs::read(&self.path)?).next().is_none() {
            fs::remove_file(&self.path)?;
        }
        Ok(())
    }

    /// Removes what is left beside an event file that has been emptied or removed.
    pub fn clear(events: &Path) {
        if File::open(beside(events)).is_ok_and(|file| file.try_lock().is_ok()) {
            let _ = fs::remove_file(beside(events));
        }
    }
}

/// Each of a run's lines is as long as any other.
fn line(RunId { replica, run }: &RunId, now: Timestamp, exited: bool) -> String {
    let replica = serde_json::to_string(replica).unwrap_or_default();
    format!(
        "{{\"replica\":{replica},\"run\":{run},\"alive_until\":\"{now}\",\"exited\":{exited:5}}}\n"
    )
}

/// A writer that has not exited.
#[derive(Clone, Debug)]
pub(super) struct Writer {
    pub run: RunId,
    pub alive_until: Timestamp,
    pub was_killed: bool,
}

/// The writers of an event file that have not exited. The file beside it is only evidence, so
/// whatever cannot be read of it says nothing.
pub(super) fn writers(events: &Path) -> Vec<Writer> {
    // The lock is tried first, or a writer that exits meanwhile would read as killed.
    let was_killed = File::open(beside(events)).is_ok_and(|file| file.try_lock().is_ok());
    let bytes = fs::read(beside(events)).unwrap_or_default();
    unfinished(&bytes).map(|(run, alive_until)| Writer { run, alive_until, was_killed }).collect()
}

fn unfinished(bytes: &[u8]) -> impl Iterator<Item = (RunId, Timestamp)> {
    #[derive(serde::Deserialize)]
    struct Line {
        replica: String,
        run: u64,
        alive_until: String,
        exited: bool,
    }
    bytes.split(|byte| *byte == b'\n').filter_map(|line| {
        let line = serde_json::from_slice::<Line>(line).ok().filter(|line| !line.exited)?;
        Some((RunId::new(&line.replica, line.run), parse_time(&line.alive_until).ok()?))
    })
}
