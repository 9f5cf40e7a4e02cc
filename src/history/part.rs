//! One Parquet file of history, as the checkpoint lists it, and the names that it goes by.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::dataset::{Dataset, ENDED_AT};
use super::directory::WAY_BACK;
use super::remembered::{LastRead, Lifecycles};
use super::run_index::RunIndex;
use crate::Error;
use crate::insight::findings::Kind;
use crate::insight::history::StoredEvent;
use crate::ledger::{Dependency, EpisodeKey, Timestamp};
use crate::pg::DAY;

/// The folder of all Parquet files.
pub(super) const HISTORY: &str = "history";

/// Why a file is not in its day's folder, where other tools would count its rows. It then lies
/// directly in [`HISTORY`], with this for its extension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Aside {
    /// Its checkpoint has not committed yet, or only just.
    Pending,
    /// It has been replaced, but queries may still read it.
    Retired,
    /// It was emptied to make room, or given up as lost, while a checkpoint still lists it.
    Expired,
}

impl Aside {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Retired => "retired",
            Self::Expired => "expired",
        }
    }

    pub fn of(path: &Path) -> Option<Self> {
        let all = [Self::Pending, Self::Retired, Self::Expired];
        all.into_iter().find(|aside| path.extension().is_some_and(|own| own == aside.extension()))
    }

    /// Where the file whose own place is `path` lies meanwhile.
    pub fn path(self, root: &Path, path: &Path) -> PathBuf {
        let name = path.file_name().unwrap_or_default();
        root.join(HISTORY).join(name).with_extension(self.extension())
    }

    /// Where a server of format version 1 puts it.
    pub fn path_in_version_1(self, path: &Path) -> PathBuf {
        path.with_added_extension(self.extension())
    }
}

/// One file. No other in the directory has its `generation` and `number`.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub dataset: Dataset,
    /// Days since 1970.
    pub(super) day: i64,
    /// The checkpoint that wrote it.
    pub(super) generation: u64,
    pub(super) number: u32,
    pub rows: u64,
    pub(super) bytes: u64,
    pub(super) checksum: u32,
    /// The least and the greatest value of each time and integer column.
    pub(super) ranges: Vec<(String, i64, i64)>,
    /// How many columns its dataset had when it was written.
    pub(super) columns: u32,
    pub(super) learned: Arc<Learned>,
}

/// What has been found out by reading a file, which never changes.
#[derive(Debug, Default)]
pub(super) struct Learned {
    /// Set once the checksum has been found right.
    pub verified: OnceLock<()>,
    pub runs: OnceLock<RunIndex>,
    pub lifecycles: OnceLock<Option<Lifecycles>>,
    pub dependencies: LastRead<(EpisodeKey, Vec<Dependency>)>,
    pub events: LastRead<StoredEvent>,
    pub finding_kinds: LastRead<(EpisodeKey, Vec<Kind>)>,
}

impl Part {
    /// A file with no rows yet.
    pub(super) fn new(dataset: Dataset, day: i64, generation: u64, number: u32) -> Self {
        let (rows, bytes, checksum, ranges, learned) = Default::default();
        let columns = dataset.schema().fields().len() as u32;
        Self { dataset, day, generation, number, rows, bytes, checksum, ranges, columns, learned }
    }

    pub(super) fn path(&self, root: &Path) -> PathBuf {
        let Self { dataset, day, generation, number, .. } = self;
        let day = Timestamp::from_micros(day * DAY).to_chrono().date_naive();
        let name = format!("day={day}/{generation:010}-{number}.parquet");
        root.join(HISTORY).join(dataset.folder()).join(name)
    }

    pub(super) fn aside(&self, root: &Path, aside: Aside) -> PathBuf {
        aside.path(root, &self.path(root))
    }

    /// The least and the greatest value of a column, if known.
    pub fn range(&self, column: &str) -> Option<(i64, i64)> {
        self.ranges.iter().find(|range| range.0 == column).map(|range| (range.1, range.2))
    }

    /// Whether every episode in the file ended by `horizon`.
    pub fn is_expired(&self, horizon: Timestamp) -> bool {
        self.range(ENDED_AT.name).is_some_and(|(_, last)| last <= horizon.micros())
    }

    /// Whether any episode in the file ended by `horizon`.
    pub(super) fn has_expired_rows(&self, horizon: Timestamp) -> bool {
        self.range(ENDED_AT.name).is_some_and(|(first, _)| first <= horizon.micros())
    }

    /// Whether it lacks a column of newer files. Other tools want one schema in all of them.
    pub(super) fn is_outdated(&self) -> bool {
        (self.columns as usize) < self.dataset.layout().headings().len()
    }

    /// Whether the file could hold this episode.
    pub(super) fn may_hold(&self, key: &EpisodeKey) -> bool {
        let within = |column, id: u64| {
            self.range(column).is_none_or(|(low, high)| (low..=high).contains(&(id as i64)))
        };
        within("run", key.run.run) && within("dataflow_id", key.dataflow_id)
    }

    /// Opens the file under whichever name it has by now; `None` if it was emptied as expired.
    pub(super) fn open(&self, root: &Path) -> Result<Option<File>, Error> {
        let path = self.path(root);
        let [pending, retired] = [Aside::Pending, Aside::Retired]
            .map(|aside| [aside.path(root, &path), aside.path_in_version_1(&path)]);
        // In the order in which a file takes them, so that a rename meanwhile cannot hide it.
        let found =
            pending.iter().chain([&path]).chain(&retired).map(File::open).find(|file| {
                !file.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
            });
        let file = match found {
            Some(file) => file.map_err(|error| Error::at(&path, error))?,
            None if self.aside(root, Aside::Expired).exists() => return Ok(None),
            None => return Err(Error::at(&path, format!("missing{WAY_BACK}"))),
        };
        match file.metadata().map_err(|error| Error::at(&path, error))?.len() {
            bytes if bytes == self.bytes => Ok(Some(file)),
            bytes => Err(Error::at(
                &path,
                format!("damaged: it has {bytes} bytes, not {}{WAY_BACK}", self.bytes),
            )),
        }
    }
}
