//! The latest observations of live exports, and signs of life of their runs, in files that are replaced.
//!
//! They change too often for the journal. But a ledger in a host dies with it, before it can store
//! how its episodes ended, and a reader of the directory must not take a lagging export for ready.
//!
//! Activity and samples are large, and decide nothing. So they have a file of their own, which is
//! written at a bounded rate. Only the export that holds most of a process has its activity in both.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::disk::Disk;
use super::format::frames::Frames;
use super::format::{inputs, v2};
use crate::Error;
use crate::ledger::{Facts, Input, Ledger, Timestamp};
use crate::sync::lock;

/// The least time between two versions of the file. Where one takes long to put together, it is 200
/// times that.
const INTERVAL: Duration = Duration::from_secs(1);

/// What the file of usage may take of the disk, on average.
const USAGE_BYTES_PER_SECOND: f64 = 200_000.0;

/// That of usage comes first, since the other is never older.
pub(super) fn paths(root: &Path) -> [PathBuf; 2] {
    ["usage", "observations"].map(|name| root.join(name))
}

/// What the ledger's thread has for the writer's. A slow disk only skips versions.
#[derive(Debug, Default)]
pub(super) struct InProgress {
    usage: Mutex<State>,
    observations: Mutex<State>,
}

/// One file.
#[derive(Debug, Default)]
struct State {
    has_changed: bool,
    due: Option<Instant>,
    unwritten: Option<Vec<Input>>,
}

impl State {
    fn update(&mut self, has_changed: bool, version: impl FnOnce() -> Vec<Input>) {
        self.has_changed |= has_changed;
        if self.has_changed && self.due.is_none_or(|due| due <= Instant::now()) {
            let (began, unwritten) = (Instant::now(), Some(version()));
            let due = Some(began + INTERVAL.max(200 * began.elapsed()));
            *self = Self { has_changed: false, due, unwritten };
        }
    }
}

/// Writes the version that waits, if one does, and returns its size.
fn write(state: &Mutex<State>, disk: &Disk, path: &Path) -> io::Result<u64> {
    let Some(all) = lock(state).unwritten.take() else { return Ok(0) };
    let mut bytes = Vec::new();
    all.chunks(256).try_for_each(|some| inputs::write(Timestamp::MIN, some, &mut bytes))?;
    disk.replace(path, |file| file.write_all(&bytes))
}

impl InProgress {
    /// `changed` are the facts that have been observed since the last call. With `has_news`, something
    /// else has changed.
    pub fn update(&self, ledger: &Ledger, changed: Facts, has_news: bool) {
        let bulky = Facts::USAGE & !Facts::PROCESSES;
        lock(&self.usage).update(changed.overlaps(bulky), || ledger.live_observations(|_| bulky));
        lock(&self.observations).update(has_news || changed != Facts::NONE, || {
            let mut all = ledger.live_silences();
            all.extend(ledger.live_observations(|episode| match episode.processes().next() {
                Some(_) => !bulky | Facts::ACTIVITY,
                None => !bulky,
            }));
            all.extend(ledger.live_signs(ledger.state.now));
            all
        });
    }

    /// Has the next [`Self::update`] make its versions, however recent the last are.
    pub fn hurry(&self) {
        for state in [&self.usage, &self.observations] {
            lock(state).due = None;
        }
    }

    pub fn write(&self, disk: &Disk, root: &Path) -> io::Result<()> {
        let [usage, observations] = paths(root);
        write(&self.observations, disk, &observations)?;
        let bytes = write(&self.usage, disk, &usage)?;
        if bytes > 0 {
            let rest = Duration::from_secs_f64(bytes as f64 / USAGE_BYTES_PER_SECOND);
            let mut state = lock(&self.usage);
            state.due = state.due.max(Some(Instant::now() + rest));
        }
        Ok(())
    }
}

/// Adds the files' observations to a ledger that has been recovered.
pub(super) fn restore(root: &Path, ledger: &mut Ledger) -> Result<(), Error> {
    let mut take = |body: &[u8]| {
        for input in minicbor::decode::<v2::Turn>(body)?.inputs {
            ledger.restore_live(&inputs::restore(input)?);
        }
        Ok(())
    };
    for path in paths(root) {
        let Some(mut frames) = Frames::open(&path)? else { continue };
        while frames.next(&mut take)?.is_some() {}
    }
    Ok(())
}
