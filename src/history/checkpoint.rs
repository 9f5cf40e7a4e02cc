//! Writes the checkpoint, and rebuilds the ledger from it and the journal that follows it.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;

use super::journal::{self, Frames};
use super::{HistoryView, Part, directory};
use crate::Error;
use crate::ledger::{Input, Ledger, SavedLedger, Snapshot, Timestamp};

const NAME: &str = "checkpoint";

/// Where the journal goes on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Position {
    /// How many checkpoints there have been.
    pub generation: u64,
    pub offset: u64,
}

/// Commits `snapshot` and `parts`; the journal of `generation` follows them. Gives the file's size.
pub(super) fn write(
    root: &Path,
    generation: u64,
    parts: &[Part],
    snapshot: &Snapshot,
) -> Result<u64, Error> {
    let (path, mut bytes) = (root.join(NAME), Vec::new());
    journal::encode(&generation, &mut bytes)
        .and_then(|()| journal::encode(&(parts, snapshot.save()), &mut bytes))
        .and_then(|()| directory::replace(&path, &bytes))
        .map_err(|error| Error::at(&path, error))?;
    Ok(bytes.len() as u64)
}

/// Up to `limit` bytes of a file, if it exists.
fn read(path: &Path, limit: u64) -> Result<Option<Vec<u8>>, Error> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)) {
        Ok(_) => Ok(Some(bytes)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::at(path, error)),
    }
}

/// The generation of the committed checkpoint; zero if there is none.
pub(super) fn generation(root: &Path) -> Result<u64, Error> {
    let path = root.join(NAME);
    let Some(bytes) = read(&path, 64)? else { return Ok(0) };
    let mut frames = Frames { path: &path, bytes: &bytes, offset: 0 };
    frames.next()?.ok_or_else(|| frames.damaged("it is cut short"))
}

pub(super) fn recover(root: &Path) -> Result<(Ledger, HistoryView, Position), Error> {
    let path = root.join(NAME);
    let (generation, parts, mut ledger) = match read(&path, u64::MAX)? {
        Some(bytes) => {
            let mut frames = Frames { path: &path, bytes: &bytes, offset: 0 };
            let saved = frames.next::<u64>()?.zip(frames.next::<(Vec<Part>, SavedLedger)>()?);
            let (generation, (parts, ledger)) =
                saved.ok_or_else(|| frames.damaged("it is cut short"))?;
            (generation, parts, ledger.into())
        }
        None => (0, Vec::new(), Ledger::new()),
    };
    parts.iter().try_for_each(|part| part.open(root).map(drop))?;
    ledger.take_departures();
    let journal = journal::path(root, generation);
    let bytes = match read(&journal, u64::MAX)? {
        Some(bytes) => bytes,
        None if generation > 0 => return Err(Error::at(&journal, "missing")),
        None if has_journal(root) => return Err(Error::at(&path, "missing")),
        None => Vec::new(),
    };
    let mut frames = Frames { path: &journal, bytes: &bytes, offset: 0 };
    while let Some((now, inputs)) = frames.next::<(Timestamp, Vec<Input>)>()? {
        for input in &inputs {
            ledger.apply(now, input);
        }
        ledger.advance(now);
    }
    let recent = vec![Arc::new(ledger.take_departures())];
    let view = HistoryView { root: Arc::new(root.into()), parts: Arc::new(parts), recent };
    Ok((ledger, view, Position { generation, offset: frames.offset as u64 }))
}

fn has_journal(root: &Path) -> bool {
    let mut entries = fs::read_dir(root).into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name().to_string_lossy().starts_with("journal-"))
}
