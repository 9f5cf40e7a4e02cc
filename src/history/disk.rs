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
pub(super) struct Disk(pub Option<Arc<Observer>>);

impl Disk {
    fn before(&self, step: Step) -> io::Result<()> {
        self.0.as_ref().map_or(Ok(()), |observer| observer(step))
    }

    /// Opens a file, made if need be, to append after its first `keep` bytes.
    pub fn open(&self, path: &Path, keep: u64) -> io::Result<Appender> {
        self.before(Step::Create(path))?;
        let file = File::options().create(true).write(true).truncate(false).open(path)?;
        let mut appender = Appender { disk: self.clone(), path: path.into(), file, length: keep };
        appender.truncate(keep).map(|()| appender)
    }

    /// Adds `bytes` to a file, and does not make them durable.
    pub fn append(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.before(Step::Write(bytes.len()))?;
        File::options().append(true).open(path)?.write_all(bytes)
    }

    pub fn make_folder(&self, path: &Path) -> io::Result<()> {
        self.before(Step::CreateFolder).and_then(|()| fs::create_dir_all(path))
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
