//! Makes a directory's files match its committed checkpoint. Safe to repeat after a crash.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::directory::{Position, Version, children, is_journal};
use super::disk::{DRAFT, Disk};
use super::part::{Aside, HISTORY, Part};
use crate::ledger::Timestamp;

/// How long a replaced file stays for the queries that began before it was replaced.
const RETIREMENT: Duration = Duration::from_secs(600);

/// What becomes of Parquet files that have been replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Replaced {
    KeepAWhile,
    Remove,
}

/// Removes what the checkpoint at `position` has no use for, and publishes its `parts`.
pub(super) fn tidy(
    disk: &Disk,
    root: &Path,
    position: Position,
    parts: &[Part],
    replaced: Replaced,
) -> io::Result<()> {
    // Until the commit is durable, a crash could bring back a checkpoint that needs all of it.
    disk.sync_folder(root)?;
    let others = Version::ALL.into_iter().filter(|version| *version != position.version);
    let mut spent: Vec<_> = others.map(|version| version.checkpoint(root)).collect();
    let drafted = Version::ALL.map(|version| version.checkpoint(root));
    let drafted = drafted.into_iter().chain(super::in_progress::paths(root));
    spent.extend(drafted.map(|path| path.with_added_extension(DRAFT)));
    for path in children(root) {
        if spent.contains(&path) || is_journal(&path) && path != position.journal(root) {
            disk.remove(&path)?;
        }
    }
    publish(disk, root, parts)?;
    let emptied: HashSet<_> = parts.iter().map(|part| part.aside(root, Aside::Expired)).collect();
    for path in children(&root.join(HISTORY)) {
        let is_spent = match Aside::of(&path) {
            Some(Aside::Pending) => true,
            Some(Aside::Expired) => !emptied.contains(&path),
            Some(Aside::Retired) => {
                let age = path.metadata()?.modified()?.elapsed().unwrap_or_default();
                replaced == Replaced::Remove || age > RETIREMENT
            }
            None => false,
        };
        if is_spent {
            disk.remove(&path)?;
        }
    }
    Ok(())
}

/// Leaves exactly `parts` in the days' folders.
fn publish(disk: &Disk, root: &Path, parts: &[Part]) -> io::Result<()> {
    let listed: HashSet<_> = parts.iter().map(|part| part.path(root)).collect();
    let datasets = children(&root.join(HISTORY));
    let days: Vec<_> = datasets.iter().flat_map(|dataset| children(dataset)).collect();
    // A day's renames are made together, since other tools see too few rows between them.
    let mut renames = BTreeMap::<&Path, Vec<(PathBuf, PathBuf)>>::new();
    for day in &days {
        for path in children(day).into_iter().filter(|path| !listed.contains(path)) {
            // Format version 1 kept pending and retired files in the day's folder.
            let own_place = path.with_extension("");
            match Aside::of(&path) {
                Some(Aside::Pending) if listed.contains(&own_place) => {
                    renames.entry(day).or_default().push((path, own_place));
                }
                Some(_) => disk.remove(&path)?,
                None if path.extension().is_some_and(|extension| extension == "parquet") => {
                    File::options().append(true).open(&path)?.set_modified(SystemTime::now())?;
                    let retired = Aside::Retired.path(root, &path);
                    renames.entry(day).or_default().push((path, retired));
                }
                None => {}
            }
        }
    }
    for path in &listed {
        let pending = Aside::Pending.path(root, path);
        if let Some(day) = path.parent().filter(|_| pending.exists()) {
            disk.make_folder(day)?;
            renames.entry(day).or_default().push((pending, path.clone()));
        }
    }
    for (day, renames) in renames {
        renames.iter().try_for_each(|(from, to)| disk.rename(from, to))?;
        // The day's folder, its dataset's and then `history/`, which the new file has just left.
        day.ancestors().take(3).try_for_each(|folder| disk.sync_folder(folder))?;
    }
    let mut empty = days.iter().filter(|day| day.is_dir() && children(day).is_empty());
    empty.try_for_each(|day| disk.remove(day))
}

/// Frees the space of published files that have expired, though a checkpoint still lists them.
///
/// This needs no space itself. The empty file that stays tells a missing one from damage.
pub(super) fn empty_expired(
    disk: &Disk,
    root: &Path,
    parts: &[Part],
    horizon: Timestamp,
) -> io::Result<()> {
    for part in parts.iter().filter(|part| part.is_expired(horizon)) {
        let (path, emptied) = (part.path(root), part.aside(root, Aside::Expired));
        if path.exists() {
            disk.rename(&path, &emptied)?;
        }
        // Somebody may have deleted it already.
        if emptied.metadata().map_or(true, |file| file.len() > 0) {
            disk.make_folder(&root.join(HISTORY))?;
            disk.sync_folder(&root.join(HISTORY))?;
            path.parent()
                .filter(|day| day.exists())
                .map(|day| disk.sync_folder(day))
                .transpose()?;
            disk.open(&emptied, 0)?;
        }
    }
    Ok(())
}
