//! A data directory's format version, the names of its files, and its one writer.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::disk::Disk;
use crate::Error;

const FORMAT: &str = "FORMAT";
const LOCK: &str = "LOCK";
/// An empty file, which is there while nothing has been observed that the directory lacks.
const STOPPED: &str = "STOPPED";
const BANNER: &str = "hydralog data directory, format ";
const JOURNAL_PREFIX: &str = "journal-";

/// Follows the words for a loss that `repair` can accept.
pub(super) const WAY_BACK: &str = "; put it back, or go on without it after `hydralog repair \
                                   --data-dir DIR`, which says what is lost";

/// The format of a directory's checkpoint and journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Version {
    V1 = 1,
    V2 = 2,
}

impl Version {
    pub const ALL: [Self; 2] = [Self::V1, Self::V2];
    /// The only one that is written.
    pub const CURRENT: Self = Self::V2;

    /// What the directory says that it is.
    pub fn of(root: &Path) -> Result<Self, Error> {
        let text = fs::read_to_string(root.join(FORMAT)).map_err(|error| match error.kind() {
            ErrorKind::NotFound if root.is_dir() => {
                Error::at(root, "not a hydralog data directory: it has no FORMAT file")
            }
            _ => Error::at(root, error),
        })?;
        let number = text.trim().strip_prefix(BANNER).and_then(|text| text.parse::<u32>().ok());
        let number = number
            .ok_or_else(|| Error::at(&root.join(FORMAT), "damaged: it names no format version"))?;
        Self::ALL.into_iter().find(|version| *version as u32 == number).ok_or_else(|| {
            let newest = Self::CURRENT as u32;
            let why = format!(
                "its format version is {number}, and this release reads up to version {newest}; \
                 use a newer hydralog"
            );
            Error::at(root, why)
        })
    }

    /// Each version's checkpoint has its own name, so an upgrade overwrites nothing.
    pub fn checkpoint(self, root: &Path) -> PathBuf {
        root.join(match self {
            Self::V1 => "checkpoint",
            Self::V2 => "checkpoint-v2",
        })
    }
}

/// Which checkpoint is committed, and so which journal follows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Position {
    pub version: Version,
    /// How many checkpoints there have been.
    pub generation: u64,
}

impl Position {
    pub fn journal(self, root: &Path) -> PathBuf {
        root.join(format!("{JOURNAL_PREFIX}{:010}", self.generation))
    }
}

/// Says that the directory is in the current format. That is durable once `root` is synced.
pub(super) fn write_format(disk: &Disk, root: &Path) -> io::Result<()> {
    let text = format!("{BANNER}{}\n", Version::CURRENT as u32);
    disk.replace(&root.join(FORMAT), |file| file.write_all(text.as_bytes())).map(drop)
}

/// The right to write to a directory, until this is dropped or the process dies.
#[derive(Debug)]
pub(super) struct Claim {
    _lock: File,
}

/// Locks a directory of a known format, or makes one of an empty directory. Any other is left
/// untouched.
pub(super) fn claim(disk: &mut Disk, root: &Path) -> Result<Claim, Error> {
    let at_root = |error| Error::at(root, error);
    #[cfg(unix)]
    let is_new = !root.exists();
    disk.make_folder(root).map_err(at_root)?;
    let leftovers = [LOCK, "FORMAT.new", "lost+found"];
    let mut entries = fs::read_dir(root).map_err(at_root)?.flatten();
    let fresh = entries.all(|entry| leftovers.iter().any(|name| entry.file_name() == *name));
    if !fresh {
        Version::of(root)?;
    }
    #[cfg(unix)]
    keep_private(disk, root, is_new);
    // Windows locks no file that is open only for appending.
    let lock = File::options().create(true).write(true).truncate(false).open(root.join(LOCK));
    let lock = lock.map_err(at_root)?;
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
        write_format(disk, root).map_err(at_root)?;
        // The folder above may not be ours to read, and then we did not just add to it.
        let _ = disk.sync_folder(&root.join(".."));
    }
    Ok(Claim { _lock: lock })
}

/// Closes a directory that is new, or that lets everybody in. One that lets in a group alone was shared
/// on purpose. Its files keep the usual modes, so its own mode decides who reads them.
#[cfg(unix)]
fn keep_private(disk: &mut Disk, root: &Path, is_new: bool) {
    use std::os::unix::fs::PermissionsExt;
    const OTHERS: u32 = 0o007;
    const GROUP: u32 = 0o070;
    let mode = |path: &Path| fs::metadata(path).map_or(0, |it| it.permissions().mode());
    let close = |path: &Path, to: u32| {
        let _ = fs::set_permissions(path, fs::Permissions::from_mode(mode(path) & !to));
    };
    if !is_new && mode(root) & OTHERS == 0 {
        return;
    }
    close(root, GROUP | OTHERS);
    // A volume that is mounted for a container often belongs to another user.
    disk.is_exposed = mode(root) & OTHERS != 0;
    if disk.is_exposed {
        for child in children(root).iter().filter(|child| !child.is_symlink()) {
            close(child, OTHERS);
        }
    }
}

/// Whether its last writer stopped in good order.
pub(super) fn was_stopped(root: &Path) -> bool {
    root.join(STOPPED).exists()
}

pub(super) fn mark_stopped(disk: &Disk, root: &Path) -> io::Result<()> {
    disk.open(&root.join(STOPPED), 0).map(drop)
}

/// That is durable once `root` is synced.
pub(super) fn unmark_stopped(disk: &Disk, root: &Path) -> io::Result<()> {
    disk.remove(&root.join(STOPPED))
}

pub(super) fn has_writer(root: &Path) -> bool {
    File::open(root.join(LOCK))
        .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// What is in a folder; nothing if it is not one.
pub(super) fn children(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

pub(super) fn is_journal(path: &Path) -> bool {
    path.extension().is_none()
        && path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(JOURNAL_PREFIX))
}
