//! Makes every change to a data directory, so that a test can watch each one, or fail it.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A change that is about to be made.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(test), expect(dead_code))]
pub(super) enum Step<'a> {
    /// A file is made, unless it is there.
    Create(&'a Path),
    CreateFolder,
    /// This many bytes are appended.
    Write(usize),
    Truncate(&'a Path, u64),
    /// A file's contents, or a folder's names, become durable.
    Sync(&'a Path),
    Rename(&'a Path, &'a Path),
    Remove(&'a Path),
}

type Observer = dyn Fn(Step) -> io::Result<()> + Send + Sync;

/// The file system. An observer's error stands in for that of the step.
#[derive(Clone, Default)]
pub(super) struct Disk {
    pub observer: Option<Arc<Observer>>,
    /// The directory lets everybody in, and is not ours to close. So each thing in it is closed.
    pub is_exposed: bool,
}

impl Disk {
    fn before(&self, step: Step) -> io::Result<()> {
        self.observer.as_ref().map_or(Ok(()), |observer| observer(step))
    }

    /// Opens a file, made if need be, to append after its first `keep` bytes.
    pub fn open(&self, path: &Path, keep: u64) -> io::Result<Appender> {
        self.before(Step::Create(path))?;
        let mut options = File::options();
        #[cfg(unix)]
        if self.is_exposed {
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o660);
        }
        let file = options.create(true).write(true).truncate(false).open(path)?;
        let mut appender = Appender { disk: self.clone(), path: path.into(), file, length: keep };
        appender.truncate(keep).map(|()| appender)
    }

    /// Adds `bytes` to a file, and does not make them durable.
    pub fn append(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.before(Step::Write(bytes.len()))?;
        File::options().append(true).open(path)?.write_all(bytes)
    }

    pub fn make_folder(&self, path: &Path) -> io::Result<()> {
        self.before(Step::CreateFolder)?;
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        if self.is_exposed {
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o770);
        }
        builder.recursive(true).create(path)
    }

    /// Makes the names in a folder durable.
    pub fn sync_folder(&self, path: &Path) -> io::Result<()> {
        self.before(Step::Sync(path))?;
        if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
    }

    pub fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.before(Step::Rename(from, to)).and_then(|()| fs::rename(from, to))
    }

    /// Removes a file, or an empty folder.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        self.before(Step::Remove(path))?;
        if path.is_dir() { fs::remove_dir(path) } else { fs::remove_file(path) }
    }

    /// Gives `path` what `fill` writes, whole or not at all, and says how much that was. It is
    /// durable once its folder is synced.
    pub fn replace(
        &self,
        path: &Path,
        fill: impl FnOnce(&mut Appender) -> io::Result<()>,
    ) -> io::Result<u64> {
        let draft = path.with_added_extension(DRAFT);
        let mut file = self.open(&draft, 0)?;
        fill(&mut file).and_then(|()| file.sync())?;
        self.rename(&draft, path).map(|()| file.length)
    }
}

/// The extension of a file that [`Disk::replace`] has not finished.
pub(super) const DRAFT: &str = "new";

/// A file that is written at its end.
pub(super) struct Appender {
    disk: Disk,
    path: PathBuf,
    file: File,
    length: u64,
}

impl Appender {
    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.disk.before(Step::Truncate(&self.path, length))?;
        self.file.set_len(length)?;
        self.length = self.file.seek(SeekFrom::End(0))?;
        Ok(())
    }

    /// Makes the contents durable.
    pub fn sync(&self) -> io::Result<()> {
        self.disk.before(Step::Sync(&self.path)).and_then(|()| self.file.sync_data())
    }
}

impl Write for Appender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.disk.before(Step::Write(bytes.len()))?;
        self.file.write(bytes).inspect(|written| self.length += *written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn what_is_made_in_an_exposed_directory_is_closed_to_others() {
        let (root, disk) =
            (tempfile::tempdir().unwrap(), Disk { is_exposed: true, observer: None });
        disk.make_folder(&root.path().join("history/episodes")).unwrap();
        disk.replace(&root.path().join("checkpoint"), |_| Ok(())).unwrap();
        for name in ["history", "checkpoint"] {
            let mode = root.path().join(name).metadata().unwrap().permissions().mode();
            assert_eq!(mode & 0o007, 0, "{name}");
        }
    }
}
