//! The folder beside an event file, in which each writer keeps what keeps changing.
//!
//! A writer has two files there: the latest facts, such as frontiers, and [its sign of life](super::alive).
//! A clean exit removes them, and the folder if they were the last.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const FOLDER: &str = "live";
/// The extension of a file of facts.
const FACTS: &str = "jsonl";
/// The extension of a sign of life. Format 2 kept all in one such file, beside the events.
pub(super) const ALIVE: &str = "alive";
/// The folder in which format 2 kept its facts.
const FORMAT_2_FOLDER: &str = "frontiers";

/// It lies beside the file itself, by whichever link that was reached.
pub(super) fn beside(events: &Path, extension: &str) -> PathBuf {
    events.canonicalize().as_deref().unwrap_or(events).with_added_extension(extension)
}

/// Whether a host keeps `path` beside an event file, which is read with that and not by itself. A
/// pattern such as `events*` takes in both.
pub fn is_side_file(path: &Path) -> bool {
    let is_side =
        |extension| [FOLDER, ALIVE, FORMAT_2_FOLDER].iter().any(|side| *side == extension);
    path.extension().is_some_and(is_side) && path.with_extension("").is_file()
}

/// A name for a new file in the folder.
pub(super) fn new_path(events: &Path, extension: &str) -> PathBuf {
    beside(events, FOLDER).join(format!("{:016x}.{extension}", fastrand::u64(..)))
}

/// Removes a file of the folder, and the folder if that was the last.
pub(super) fn remove(path: &Path) {
    let _ = fs::remove_file(path).and_then(|()| fs::remove_dir(path.parent().unwrap_or(path)));
}

/// The files with this extension.
pub(super) fn files(
    events: &Path,
    extension: &'static str,
) -> impl Iterator<Item = PathBuf> + use<> {
    let folders = [FOLDER, FORMAT_2_FOLDER].map(|folder| fs::read_dir(beside(events, folder)));
    let paths = folders.into_iter().flatten().flatten().flatten().map(|entry| entry.path());
    paths.filter(move |path| path.extension().is_some_and(|found| found == extension))
}

pub(super) fn files_of_facts(events: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    files(events, FACTS)
}

/// One writer's file of facts.
pub(crate) struct SideFile(PathBuf);

impl SideFile {
    pub fn new(events: &Path) -> Self {
        Self(new_path(events, FACTS))
    }

    /// Fails if there is no file.
    pub fn append(&self, lines: &str) -> io::Result<()> {
        fs::File::options().append(true).open(&self.0)?.write_all(lines.as_bytes())
    }

    /// With no lines it removes the file.
    pub fn replace(&self, lines: &str) -> io::Result<()> {
        if lines.is_empty() {
            remove(&self.0);
            return Ok(());
        }
        let draft = self.0.with_extension("new");
        fs::create_dir_all(self.0.parent().unwrap_or(&self.0))?;
        fs::write(&draft, lines).and_then(|()| fs::rename(&draft, &self.0))
    }

    /// Removes those that are left beside an event file that has been emptied or removed.
    pub fn clear(events: &Path) {
        for path in files_of_facts(events) {
            remove(&path);
        }
    }
}
