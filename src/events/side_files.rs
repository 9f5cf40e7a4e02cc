//! The folder beside an event file, in which each writer keeps the facts that keep changing.
//!
//! Those, such as frontiers, are lines in a file that is replaced. A clean exit removes it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

fn beside(events: &Path) -> PathBuf {
    events.with_added_extension("frontiers")
}

/// One writer's file.
pub(crate) struct SideFile(PathBuf);

impl SideFile {
    pub fn new(events: &Path) -> Self {
        Self(beside(events).join(format!("{:016x}.jsonl", fastrand::u64(..))))
    }

    /// With no lines it removes the file, and the folder if that was the last.
    pub fn replace(&self, lines: &str) -> io::Result<()> {
        let (folder, draft) = (self.0.parent().unwrap_or(&self.0), self.0.with_extension("new"));
        if lines.is_empty() {
            return fs::remove_file(&self.0).and_then(|()| fs::remove_dir(folder));
        }
        fs::create_dir_all(folder)?;
        fs::write(&draft, lines).and_then(|()| fs::rename(&draft, &self.0))
    }

    /// Removes what is left beside an event file that has been emptied or removed.
    pub fn clear(events: &Path) {
        files(events).for_each(|path| drop(fs::remove_file(path)));
        let _ = fs::remove_dir(beside(events));
    }
}

pub(super) fn files(events: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = fs::read_dir(beside(events)).into_iter().flatten().flatten().map(|own| own.path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "jsonl"))
}
