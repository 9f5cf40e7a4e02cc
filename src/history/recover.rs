//! Rebuilds the ledger from the checkpoint and the journal that follows it. Changes no file.

use std::path::Path;

use super::HistoryView;
use super::checkpoint::Checkpoint;
use super::directory::{Position, Version, WAY_BACK, children, is_journal};
use super::format::frames::{Frames, Unreadable};
use super::format::restore::Restored;
use super::format::{inputs, v1, v2};
use crate::Error;
use crate::ledger::Ledger;

/// What a data directory holds.
pub(super) struct Recovered {
    pub ledger: Ledger,
    pub view: HistoryView,
    pub position: Position,
    /// Where the journal's last whole frame ends.
    pub journal_bytes: u64,
}

/// Reads a directory that nothing else is writing to.
pub(super) fn recover(root: &Path) -> Result<Recovered, Error> {
    let checkpoint = Checkpoint::open(root)?;
    let position = checkpoint.position;
    let Restored { mut ledger, parts, .. } = checkpoint.read()?;
    parts.iter().try_for_each(|part| part.open(root).map(drop))?;
    ledger.take_departures();
    ledger.ignore_shares(true);
    let journal = position.journal(root);
    let journal_bytes = match Frames::open(&journal)? {
        Some(mut frames) => {
            let mut next = || frames.next(|body| replay(&mut ledger, position.version, body));
            match std::iter::from_fn(|| next().transpose()).collect::<Result<(), _>>() {
                Ok(()) => frames.offset,
                Err(error) if frames.is_damaged => {
                    return Err(Error::Storage(format!("{error}{WAY_BACK}")));
                }
                Err(error) => return Err(error),
            }
        }
        None if position.generation > 0 => {
            return Err(Error::at(&journal, format!("missing{WAY_BACK}")));
        }
        None if children(root).iter().any(|path| is_journal(path)) => {
            return Err(Error::at(&position.version.checkpoint(root), "missing"));
        }
        None => 0,
    };
    super::in_progress::restore(root, &mut ledger)?;
    ledger.ignore_shares(false);
    let mut view = HistoryView::new(root, parts);
    view.add(ledger.take_departures());
    Ok(Recovered { ledger, view, position, journal_bytes })
}

/// As [`recover`], beside a writer, which may commit a checkpoint and remove what it replaces.
pub(super) fn recover_beside_writer(root: &Path) -> Result<Recovered, Error> {
    let position = || Checkpoint::open(root).map(|checkpoint| checkpoint.position).ok();
    loop {
        let (before, recovered) = (position(), recover(root));
        if position() == before {
            return recovered;
        }
    }
}

fn replay(ledger: &mut Ledger, version: Version, body: &[u8]) -> Result<(), Unreadable> {
    let v2::Turn { now, inputs } = match version {
        Version::V1 => postcard::from_bytes::<v1::Turn>(body)?.into(),
        Version::V2 => minicbor::decode(body)?,
    };
    for input in inputs {
        ledger.apply(now.into(), &inputs::restore(input)?);
    }
    ledger.advance(now.into());
    ledger.take_settled_observations().for_each(drop);
    ledger.hold_back_signs(&mut Vec::new(), false);
    Ok(())
}
