//! A data directory through power cuts, full disks, and changes of its own format.

mod crashes;
mod evolution;
mod facts;
mod failures;
mod power;
mod remembering;
#[cfg(feature = "report")]
mod twin;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

#[cfg(feature = "report")]
pub(crate) use self::twin::Twin;
use super::diagnosis_columns::DiagnosisColumn;
use super::directory::{children, is_journal};
use super::disk::{Disk, Step};
use super::format::{inputs, save};
use super::merge::Effort;
use super::recover::{Recovered, recover};
use super::store::Store;
use super::{Dataset, HistoryView, Part};
use crate::Error;
use crate::columns::values::rows_of;
use crate::ledger::{Episode, Event, Input, Ledger, Stage, Timestamp};
use crate::sync::lock;

/// The contents of each file in a directory, by its path within it.
type Image = BTreeMap<PathBuf, Vec<u8>>;

fn image_of(root: &Path) -> Image {
    let (mut image, mut paths) = (Image::new(), children(root));
    while let Some(path) = paths.pop() {
        paths.extend(children(&path));
        image.extend(fs::read(&path).map(|bytes| (path.strip_prefix(root).unwrap().into(), bytes)));
    }
    image
}

fn folder_with(image: &Image) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (path, bytes) in image {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
    }
    folder
}

fn version_1() -> Image {
    image_of(Path::new("tests/fixtures/data-v1-killed"))
}

/// All that a directory holds, wherever it lies: the ledger's state, and history's rows.
fn contents(root: &Path) -> Vec<String> {
    let Recovered { ledger, view, .. } = recover(root).unwrap();
    [records(&ledger), history(&view)].concat()
}

fn records(ledger: &Ledger) -> Vec<String> {
    let mut lines: Vec<_> = save::records(&ledger.save(), &[]).map(|r| format!("{r:?}")).collect();
    lines.sort();
    lines
}

fn history(view: &HistoryView) -> Vec<String> {
    let mut lines = Vec::new();
    for dataset in [Dataset::Episodes, Dataset::Events] {
        let columns = Vec::from_iter(0..dataset.schema().fields().len());
        let parts = view.parts.iter().filter(|part| part.dataset == dataset);
        let stored = parts.flat_map(|part| {
            view.read(part, &columns, Timestamp::MIN, &crate::insight::history::Selection::ALL)
                .unwrap()
        });
        lines.extend(stored.flat_map(|batch| lines_of(&batch.unwrap())));
        lines.extend(rows(dataset, view.not_in_files().map(|episode| &**episode)));
    }
    lines.sort();
    lines
}

fn rows<'a>(dataset: Dataset, episodes: impl Iterator<Item = &'a Episode>) -> Vec<String> {
    let (schema, layout) = (dataset.schema(), dataset.layout());
    let batch =
        layout.next_batch(episodes, &schema, &Vec::from_iter(0..schema.fields().len()), 1 << 20);
    batch.map(|batch| lines_of(&batch.unwrap())).unwrap_or_default()
}

fn lines_of(batch: &arrow::array::RecordBatch) -> Vec<String> {
    rows_of(batch).unwrap().iter().map(|row| format!("{row:?}")).collect()
}

/// The events of an episode that begins and ends at `at`.
fn life(dataflow_id: u64, at: Timestamp) -> [Event; 3] {
    let event = |stage| Event::new(&format!("u{dataflow_id}"), dataflow_id, 0, stage, at);
    [Stage::Installed, Stage::Hydrated, Stage::Dropped].map(event)
}

/// A ledger and its directory, driven as their two threads drive them, on virtual time.
struct Driver {
    store: Store,
    ledger: Ledger,
}

impl Driver {
    fn open(root: &Path, disk: Disk) -> Result<Self, Error> {
        Store::open(root, disk).map(|(store, ledger)| Self { store, ledger })
    }

    fn apply(&mut self, now: Timestamp, all: &[Input]) -> Result<(), Error> {
        let live_runs = self.ledger.live_runs();
        all.iter().for_each(|input| _ = self.ledger.apply(now, input));
        self.ledger.advance(now);
        lock(&self.store.view).add(self.ledger.take_departures());
        let (mut all, mut frame) = (all.to_vec(), Vec::new());
        let may_wait = !all.is_empty() && self.ledger.live_runs() == live_runs;
        if self.ledger.hold_back_signs(&mut all, may_wait) {
            return Ok(());
        }
        inputs::write(now, &all, &mut frame).unwrap();
        self.store.append(&frame)
    }

    /// Ten minutes on, which is after the delay of all before it, an episode comes and goes.
    fn add_episode(&mut self, dataflow_id: u64) -> Result<(), Error> {
        let now = self.ledger.snapshot().now().max(Timestamp::default());
        let now = now.plus(std::time::Duration::from_secs(600));
        self.apply(now, &life(dataflow_id, now).map(Input::Event))
    }

    fn checkpoint(&mut self) -> Result<(), Error> {
        let mark = lock(&self.store.view).mark();
        self.store.checkpoint(&self.ledger.save(), mark, Effort::Compact)
    }

    fn parts(&self) -> Vec<Part> {
        lock(&self.store.view).parts.to_vec()
    }
}

/// A directory in which so many episodes have come and gone, and then a checkpoint was made.
fn after_episodes(count: u64) -> (tempfile::TempDir, Driver) {
    let folder = tempfile::tempdir().unwrap();
    let mut driver = Driver::open(folder.path(), Disk::default()).unwrap();
    (0..count).for_each(|dataflow_id| driver.add_episode(dataflow_id).unwrap());
    driver.checkpoint().unwrap();
    (folder, driver)
}

fn observed(observer: impl Fn(Step) -> std::io::Result<()> + Send + Sync + 'static) -> Disk {
    Disk { observer: Some(std::sync::Arc::new(observer)), ..Disk::default() }
}
