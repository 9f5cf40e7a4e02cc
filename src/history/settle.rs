//! Turns departed episodes into Parquet files, and keeps each day's files few and current.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use datafusion::arrow::array::{AsArray, BooleanArray, RecordBatch, TimestampMicrosecondArray};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::TimestampMicrosecondType;

use super::directory::suffixed;
use super::parts::{DAY_MICROS, PENDING, RETIRED};
use super::{Dataset, HistoryView, Part};
use crate::Error;
use crate::ledger::{Episode, Timestamp};
use crate::sql::relations::episodes;
use crate::sql::relations::events::{PerWorker, Rows, Wanted};
use crate::sql::types::UTC;

/// A file with this many rows is not merged into a larger one.
const FULL_ROWS: u64 = 1 << 20;
/// How long a replaced file stays for the queries that began before it was replaced.
const RETIREMENT: Duration = Duration::from_secs(600);

/// Writes pending files for what `view` holds in memory, and gives the new list of all files.
///
/// New rows take in a day's smaller files, so each file is at least twice the size of the next
/// and a row is rewritten a logarithmic number of times.
pub(super) fn settle(
    view: &HistoryView,
    generation: u64,
    horizon: Timestamp,
) -> Result<Vec<Part>, Error> {
    let mut days = BTreeMap::<(Dataset, i64), (Vec<Part>, Vec<RecordBatch>)>::new();

    for part in view.parts.iter().filter(|part| !part.is_expired(horizon)) {
        days.entry((part.dataset, part.day)).or_default().0.push(part.clone());
    }
    let fresh: Vec<_> =
        view.unsettled().map(|e| &**e).filter(|e| e.ended_at() > Some(horizon)).collect();
    for dataset in [Dataset::Episodes, Dataset::Events] {
        for episodes in fresh.chunks(1024) {
            for (day, batch) in
                by_day(dataset, episodes).map_err(|error| Error::at(&view.root, error))?
            {
                days.entry((dataset, day)).or_default().1.push(batch);
            }
        }
    }
    let (returned, mut all) = (view.returned(), Vec::new());
    for (number, (day, (mut parts, batches))) in (0..).zip(days) {
        let mut merged: Vec<_> =
            parts.extract_if(.., |part| returned.keys().any(|key| part.may_hold(key))).collect();
        let mut rows = batches.iter().map(|batch| batch.num_rows() as u64).sum::<u64>();
        parts.sort_by_key(|part| std::cmp::Reverse(part.rows));
        while let Some(part) = parts.pop_if(|part| part.rows < FULL_ROWS.min(2 * rows)) {
            rows += part.rows;
            merged.push(part);
        }
        if rows > 0 || !merged.is_empty() {
            let columns: Vec<_> = (0..day.0.file_schema().fields().len()).collect();
            let mut readers = Vec::new();
            for part in merged.into_iter().rev() {
                match view.read(&part, &columns, horizon) {
                    Ok(reader) => readers.push(reader),
                    // It stays listed, so that every query that needs it says so.
                    Err(error) => {
                        tracing::error!("{error}");
                        parts.push(part);
                    }
                }
            }
            let old = readers.into_iter().flatten().map(|batch| Ok(batch?));
            parts.extend(Part::write(
                &view.root,
                day,
                (generation, number),
                old.chain(batches.into_iter().map(Ok)),
            )?);
        }
        all.append(&mut parts);
    }
    Ok(all)
}

/// The dataset's rows for `episodes`, split by day.
fn by_day(
    dataset: Dataset,
    episodes: &[&Episode],
) -> datafusion::error::Result<Vec<(i64, RecordBatch)>> {
    let schema = dataset.file_schema();
    let projection: Vec<_> = (0..schema.fields().len() - 1).collect();
    let ended = |episode: &Episode| episode.ended_at().map(Timestamp::micros);
    let (mut columns, ended, time): (_, TimestampMicrosecondArray, _) = match dataset {
        Dataset::Episodes => (
            episodes::arrays(episodes, &projection),
            episodes.iter().map(|e| ended(e)).collect(),
            "installed_at",
        ),
        Dataset::Events => {
            let kind = PerWorker::EpisodeEvents;
            let mut rows = Rows::new(kind, &projection, 0);
            (0..)
                .zip(episodes)
                .for_each(|(index, episode)| kind.unpack(episode, index, Wanted::ALL, &mut rows));
            let ended =
                rows.episodes().iter().map(|index| ended(episodes[*index as usize])).collect();
            (kind.arrays(episodes, rows, &projection)?, ended, "occurred_at")
        }
    };
    columns.push(Arc::new(ended.with_timezone(UTC.clone())));
    let batch = RecordBatch::try_new(schema.clone(), columns)?;
    let times = batch.column(schema.index_of(time)?).as_primitive::<TimestampMicrosecondType>();
    let days: Vec<_> = times.values().iter().map(|at| at.div_euclid(DAY_MICROS)).collect();
    let rows_of = |day: i64| {
        let mask: BooleanArray = days.iter().map(|own| Some(*own == day)).collect();
        Ok((day, filter_record_batch(&batch, &mask)?))
    };
    days.iter().copied().collect::<HashSet<_>>().into_iter().map(rows_of).collect()
}

/// Makes the files under `history/` match the committed list. Safe to repeat after a crash.
pub(super) fn publish(root: &Path, parts: &[Part], keep_retired: bool) -> std::io::Result<()> {
    let listed: HashSet<_> = parts.iter().map(|part| part.path(root)).collect();
    let children =
        |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    for day in children(root.join("history")).flat_map(children) {
        let mut pending = Vec::new();
        for path in children(day.clone()) {
            let (name, bare) = (path.to_string_lossy(), path.with_extension(""));
            if name.ends_with(PENDING) && listed.contains(&bare) {
                pending.push((path.clone(), bare));
            } else if name.ends_with(".parquet") && !listed.contains(&path) && keep_retired {
                fs::File::options().append(true).open(&path)?.set_modified(SystemTime::now())?;
                fs::rename(&path, suffixed(&path, RETIRED))?;
            } else if name.ends_with(RETIRED) {
                if !keep_retired
                    || path.metadata()?.modified()?.elapsed().is_ok_and(|age| age > RETIREMENT)
                {
                    fs::remove_file(&path)?;
                }
            } else if name.ends_with(PENDING)
                || name.ends_with(".parquet") && !listed.contains(&path)
            {
                fs::remove_file(&path)?;
            }
        }
        pending.into_iter().try_for_each(|(from, to)| fs::rename(from, to))?;
        // Succeeds only once the day is empty.
        let _ = fs::remove_dir(day);
    }
    Ok(())
}
