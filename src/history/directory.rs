//! A data directory's format version, its one writer, and writes that survive a crash.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::Error;

const VERSION: u32 = 1;
const FORMAT: &str = "FORMAT";
const LOCK: &str = "LOCK";
const BANNER: &str = "hydralog data directory, format ";

/// The right to write to a directory, until this is dropped or the process dies.
#[derive(Debug)]
pub(super) struct Claim {
    pub root: PathBuf,
    _lock: File,
}

pub(super) fn check_format(root: &Path) -> Result<(), Error> {
    let text = fs::read_to_string(root.join(FORMAT)).map_err(|error| match error.kind() {
        ErrorKind::NotFound if root.is_dir() => {
            Error::at(root, "not a hydralog data directory: it has no FORMAT file")
        }
        _ => Error::at(root, error),
    })?;
    match text.trim().strip_prefix(BANNER).and_then(|version| version.parse::<u32>().ok()) {
        Some(VERSION) => Ok(()),
        Some(version) => Err(Error::at(
            root,
            format!(
                "its format version is {version}, and this release reads up to version \
                 {VERSION}; use a newer hydralog"
            ),
        )),
        None => Err(Error::at(&root.join(FORMAT), "damaged: it names no format version")),
    }
}

/// Locks a directory of this format, or makes one of an empty directory. Any other is left
/// untouched.
pub(super) fn claim(root: &Path) -> Result<Claim, Error> {
    let at_root = |error| Error::at(root, error);
    fs::create_dir_all(root).map_err(at_root)?;
    let leftovers = [LOCK, "FORMAT.new", "lost+found"];
    let mut entries = fs::read_dir(root).map_err(at_root)?.flatten();
    let fresh = entries.all(|entry| leftovers.iter().any(|name| entry.file_name() == *name));
    if !fresh {
        check_format(root)?;
    }
    let lock = File::options().create(true).append(true).open(root.join(LOCK)).map_err(at_root)?;
    // A reader holds the lock for an instant, to see whether there is a writer.
    for attempt in 0.. {
        match lock.try_lock() {
            Ok(()) => break,
            Err(TryLockError::WouldBlock) if attempt < 20 => {
                std::thread::sleep(Duration::from_millis(10))
            }
            Err(TryLockError::WouldBlock) => {
                return Err(Error::at(root, "already in use: another process is writing to it"));
            }
            Err(TryLockError::Error(error)) => return Err(at_root(error)),
        }
    }
    if fresh {
        replace(&root.join(FORMAT), format!("{BANNER}{VERSION}\n").as_bytes()).map_err(at_root)?;
    }
    Ok(Claim { root: root.into(), _lock: lock })
}

pub(super) fn has_writer(root: &Path) -> bool {
    File::open(root.join(LOCK))
        .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// `path` with `suffix` added.
pub(super) fn suffixed(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Gives `path` these contents durably, or leaves it as it was.
pub(super) fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let new = suffixed(path, ".new");
    let written = File::create(&new)
        .and_then(|mut file| file.write_all(contents).and_then(|()| file.sync_all()));
    written.inspect_err(|_| drop(fs::remove_file(&new)))?;
    fs::rename(&new, path)?;
    sync_parent(path)
}

/// Makes the name of `path` durable.
pub(super) fn sync_parent(path: &Path) -> io::Result<()> {
    match path.parent() {
        Some(parent) if cfg!(unix) => File::open(parent)?.sync_all(),
        _ => Ok(()),
    }
}
