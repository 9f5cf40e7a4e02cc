//! Gives up what a data directory has lost, so that the rest opens again.
//!
//! A server never does this by itself: the files may be on a disk that is not mounted yet.

use std::io;
use std::path::{Path, PathBuf};

use super::checkpoint::Checkpoint;
use super::dataset::ENDED_AT;
use super::directory;
use super::disk::Disk;
use super::format::frames::Frames;
use super::part::{Aside, HISTORY};
use super::recover::recover;
use super::{Dataset, Part, in_progress};
use crate::ledger::Timestamp;
use crate::{Error, Hydralog};

/// Added to the name under which a damaged file is kept.
const DAMAGED: &str = "damaged";

impl Hydralog {
    /// Makes a data directory open again without its files that are missing or damaged, and says
    /// what is lost with each. It deletes nothing: a damaged file is kept with `.damaged` after its
    /// name. No server may be using the directory.
    pub fn repair_data_dir(path: impl AsRef<Path>) -> Result<Vec<String>, Error> {
        let (root, mut disk) = (path.as_ref(), Disk::default());
        // Claiming would make a data directory of any empty folder.
        directory::Version::of(root)?;
        let _claim = directory::claim(&mut disk, root)?;
        let checkpoint = Checkpoint::open(root)?;
        let position = checkpoint.position;
        let restored = checkpoint.read()?;
        let (mut losses, failed) = (Vec::new(), |error| Error::at(root, error));
        for part in &restored.parts {
            losses.extend(give_up_part(&disk, root, part).map_err(failed)?);
        }
        let (journal, saved_at) = (position.journal(root), restored.ledger.state.now);
        if position.generation > 0 && !journal.exists() {
            disk.open(&journal, 0).map_err(failed)?;
            let journal = journal.display();
            losses.push(format!("{journal} is missing: whatever came after {saved_at} is lost"));
        } else if let Some((kept, length)) = cut_at_damage(&disk, &journal)? {
            losses.push(format!(
                "{} is damaged: the last {} of its {length} bytes are lost, which came after \
                 {saved_at}",
                journal.display(),
                length - kept,
            ));
        }
        for path in in_progress::paths(root) {
            if cut_at_damage(&disk, &path)?.is_some() {
                let path = path.display();
                losses
                    .push(format!("{path} is damaged: some observations of live exports are lost"));
            }
        }
        if !losses.is_empty() && directory::was_stopped(root) {
            directory::unmark_stopped(&disk, root).map_err(failed)?;
        }
        disk.sync_folder(root).map_err(failed)?;
        recover(root).map(|_| losses)
    }
}

/// Leaves the mark of an emptied file in the place of one that is missing or damaged.
fn give_up_part(disk: &Disk, root: &Path, part: &Part) -> io::Result<Option<String>> {
    let path = part.path(root);
    let fault = match part.open(root) {
        Ok(None) => return Ok(None),
        Ok(Some(file)) if part.verify(&file).is_ok() => return Ok(None),
        _ => {
            let places = [path.clone(), part.aside(root, Aside::Pending)];
            match places.iter().find(|place| place.try_exists().unwrap_or(true)) {
                // One that cannot be read at all, for want of permission, is not known to be damaged.
                Some(place) => std::fs::File::open(place)
                    .and_then(|_| {
                        disk.rename(place, &damaged_name(&part.aside(root, Aside::Pending)))
                    })
                    .map(|()| "damaged")?,
                None => "missing",
            }
        }
    };
    disk.make_folder(&root.join(HISTORY))?;
    disk.open(&part.aside(root, Aside::Expired), 0)?;
    disk.sync_folder(&root.join(HISTORY))?;
    let (relation, more) = match part.dataset {
        Dataset::Episodes => ("history", " and what diagnosis had found"),
        Dataset::Events => ("history_events", ""),
    };
    let period = part.range(ENDED_AT.name).map(|(first, last)| {
        let [first, last] = [first, last].map(Timestamp::from_micros);
        format!(", of episodes that ended from {first} to {last}")
    });
    let (path, count, period) = (path.display(), part.rows, period.unwrap_or_default());
    let rows = if count == 1 { "row" } else { "rows" };
    Ok(Some(format!("{path} is {fault}: {relation} loses {count} {rows}{more}{period}")))
}

fn damaged_name(path: &Path) -> PathBuf {
    path.with_extension(DAMAGED)
}

/// Keeps a copy of a file of frames that is damaged, and cuts the file short of that. Gives its new
/// length and its old one.
fn cut_at_damage(disk: &Disk, path: &Path) -> Result<Option<(u64, u64)>, Error> {
    let Some(mut frames) = Frames::open(path)? else { return Ok(None) };
    loop {
        match frames.next(|_| Ok(())) {
            Ok(Some(())) => {}
            Ok(None) => return Ok(None),
            Err(_) if frames.is_damaged => break,
            Err(error) => return Err(error),
        }
    }
    let cut = || {
        let length = std::fs::copy(path, damaged_name(path))?;
        disk.open(path, frames.offset)?.sync().map(|()| Some((frames.offset, length)))
    };
    cut().map_err(|error: io::Error| Error::at(path, error))
}
