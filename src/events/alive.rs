//! The file in which a writer of events says until when it was alive.
//!
//! The writer rewrites its one line in place, under a lock that dies with its process, and removes
//! the file when it exits. So a file that nobody has locked was left by a kill.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::side_files::{self, ALIVE};
use crate::ledger::{RunId, Timestamp};

/// One process's sign of life, for one run.
pub(crate) struct SignOfLife {
    path: PathBuf,
    /// `None` while it cannot be made.
    file: Option<File>,
    pub run: Arc<RunId>,
    pub process: u32,
}

impl SignOfLife {
    pub fn new(events: &Path, run: Arc<RunId>, process: u32) -> Self {
        Self { path: side_files::new_path(events, ALIVE), file: None, run, process }
    }

    /// Makes the file again if it has gone, since the run reads as lost without it.
    pub fn update(&mut self, now: Timestamp) -> io::Result<()> {
        let mut file = match self.file.take().filter(|_| self.path.exists()) {
            Some(file) => file,
            None => {
                fs::create_dir_all(self.path.parent().unwrap_or(&self.path))?;
                let file = File::create(&self.path)?;
                // A lock on Windows would keep readers out. There, having it open is the sign.
                if !cfg!(windows) {
                    file.lock()?;
                }
                file
            }
        };
        let RunId { replica, run } = &*self.run;
        let line = Line {
            replica: replica.clone(),
            run: *run,
            process: Some(self.process),
            alive_until: now,
            exited: false,
        };
        let text = serde_json::to_string(&line)? + "\n";
        let written = file.rewind().and_then(|()| file.write_all(text.as_bytes()));
        self.file = Some(file);
        written
    }

    pub fn remove(self) {
        side_files::remove(&self.path);
    }

    /// Removes those that killed writers have left beside an event file that has been emptied.
    pub fn clear(events: &Path) {
        for (path, _) in read_all(events).filter(|(_, left)| left.was_killed) {
            let _ = fs::remove_file(&path);
            if let Some(folder) =
                path.parent().filter(|_| path != side_files::beside(events, ALIVE))
            {
                let _ = fs::remove_dir(folder);
            }
        }
    }
}

/// Each of a run's lines is as long as any other.
#[derive(serde::Serialize, serde::Deserialize)]
struct Line {
    replica: Arc<str>,
    run: u64,
    process: Option<u32>,
    alive_until: Timestamp,
    /// Format 2 kept the line of a writer that had exited.
    #[serde(default, skip_serializing)]
    exited: bool,
}

/// A writer that had not exited.
#[derive(Clone, Debug)]
pub(super) struct Writer {
    pub run: RunId,
    /// `None` in format 2.
    pub process: Option<u32>,
    pub alive_until: Timestamp,
    pub was_killed: bool,
}

/// What one file says.
struct Left {
    bytes: Vec<u8>,
    was_killed: bool,
}

#[cfg(not(windows))]
fn has_writer(file: &File, _: &Path, is_format_2: bool) -> bool {
    // Format 2's writers share their lock. With that of today, readers can share theirs.
    let lock = if is_format_2 { file.try_lock() } else { file.try_lock_shared() };
    matches!(lock, Err(fs::TryLockError::WouldBlock))
}

/// A file that is open for writing cannot be opened by one who would share it with no writer.
#[cfg(windows)]
fn has_writer(_: &File, path: &Path, _: bool) -> bool {
    use std::os::windows::fs::OpenOptionsExt;
    const SHARE_READ_AND_DELETE: u32 = 5;
    const SHARING_VIOLATION: i32 = 32;
    let opened = File::options().read(true).share_mode(SHARE_READ_AND_DELETE).open(path);
    opened.is_err_and(|error| error.raw_os_error() == Some(SHARING_VIOLATION))
}

fn read_all(events: &Path) -> impl Iterator<Item = (PathBuf, Left)> + use<> {
    let of_format_2 = side_files::beside(events, ALIVE);
    let paths = side_files::files(events, ALIVE).chain([of_format_2.clone()]);
    paths.filter_map(move |path| {
        let (mut file, mut bytes) = (File::open(&path).ok()?, Vec::new());
        let was_killed = !has_writer(&file, &path, path == of_format_2);
        file.read_to_end(&mut bytes).ok()?;
        Some((path, Left { bytes, was_killed }))
    })
}

/// The writers of an event file that had not exited. Whatever cannot be read says nothing.
pub(super) fn writers(events: &Path) -> Vec<Writer> {
    let mut writers = Vec::new();
    for (_, Left { bytes, was_killed }) in read_all(events) {
        let lines = bytes.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice::<Line>);
        for Line { replica, run, process, alive_until, .. } in lines.filter(|line| !line.exited) {
            writers.push(Writer { run: RunId { replica, run }, process, alive_until, was_killed });
        }
    }
    writers
}
