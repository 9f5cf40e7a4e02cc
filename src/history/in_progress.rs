//! The latest observations of live exports, and signs of life of their runs, in a file that is replaced.
//!
//! They change too often for the journal. But a ledger in a host dies with it, before it can store
//! how its episodes ended, and a reader of the directory must not take a lagging export for ready.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::disk::Disk;
use super::format::frames::Frames;
use super::format::{inputs, v2};
use crate::Error;
use crate::ledger::{Input, Ledger, Timestamp};
use crate::sync::lock;

/// The least time between two versions of the file. Where one takes long to put together, it is 200
/// times that.
const INTERVAL: Duration = Duration::from_secs(1);

pub(super) fn path(root: &Path) -> PathBuf {
    root.join("observations")
}

/// What the ledger's thread has for the writer's. A slow disk only skips versions.
#[derive(Debug, Default)]
pub(super) struct InProgress(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    has_changed: bool,
    due: Option<Instant>,
    unwritten: Option<Vec<Input>>,
}

impl InProgress {
    pub fn update(&self, ledger: &Ledger, has_changed: bool) {
        let mut state = lock(&self.0);
        state.has_changed |= has_changed;
        if state.has_changed && state.due.is_none_or(|due| due <= Instant::now()) {
            let (began, mut all) = (Instant::now(), ledger.live_observations());
            all.extend(ledger.live_signs(ledger.state.now));
            let unwritten = Some(all);
            let due = Some(began + INTERVAL.max(200 * began.elapsed()));
            *state = State { has_changed: false, due, unwritten };
        }
    }

    /// Has the next [`Self::update`] make a version, however recent the last is.
    pub fn hurry(&self) {
        lock(&self.0).due = None;
    }

    pub fn write(&self, disk: &Disk, root: &Path) -> io::Result<()> {
        let Some(all) = lock(&self.0).unwritten.take() else { return Ok(()) };
        let mut bytes = Vec::new();
        all.chunks(256).try_for_each(|some| inputs::write(Timestamp::MIN, some, &mut bytes))?;
        disk.replace(&path(root), |file| file.write_all(&bytes)).map(drop)
    }
}

/// Adds the file's observations to a ledger that has been recovered.
pub(super) fn restore(root: &Path, ledger: &mut Ledger) -> Result<(), Error> {
    let Some(mut frames) = Frames::open(&path(root))? else { return Ok(()) };
    let mut take = |body: &[u8]| {
        for input in minicbor::decode::<v2::Turn>(body)?.inputs {
            ledger.restore_live(&inputs::restore(input)?);
        }
        Ok(())
    };
    while frames.next(&mut take)?.is_some() {}
    Ok(())
}
