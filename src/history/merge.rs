//! Turns departed episodes into Parquet files, and keeps each day's files few and current.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::TimestampMicrosecondType;

use super::disk::Disk;
use super::part::Aside;
use super::{Dataset, HistoryView, Part};
use crate::Error;
use crate::columns::layout::BATCH_ROWS;
use crate::insight::history::Selection;
use crate::ledger::Timestamp;
use crate::pg::DAY;

/// A file with this many rows is not merged into a larger one. A checkpoint also stops rewriting
/// outdated files after this many rows, since the journal waits for it.
const FULL_ROWS: u64 = 1 << 20;

/// How much a checkpoint does to the files that are already there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effort {
    /// It merges small files and rewrites outdated ones, which needs room for both copies.
    Compact,
    /// It rewrites only those that may hold an episode that has returned.
    Least,
}

/// One dataset's files for one day, and its rows that are in none yet.
#[derive(Default)]
struct Day {
    parts: Vec<Part>,
    fresh: Vec<RecordBatch>,
}

/// Writes pending files for what `view` holds in memory, and gives the new list of all files.
///
/// New rows take in a day's smaller files, so each file is at least twice the size of the next
/// and a row is rewritten a logarithmic number of times.
pub(super) fn write_parquet(
    disk: &Disk,
    view: &HistoryView,
    generation: u64,
    horizon: Timestamp,
    effort: Effort,
) -> Result<Vec<Part>, Error> {
    let days = by_day(view, horizon).map_err(|error| Error::at(&view.root, error))?;
    let (returned, mut all, mut rewritten) = (view.returned(), Vec::new(), 0);
    for (number, ((dataset, day), Day { mut parts, fresh })) in (0..).zip(days) {
        let (schema, mut readers) = (dataset.schema(), Vec::new());
        let columns = Vec::from_iter(0..schema.fields().len());
        let mut merged_rows: u64 = fresh.iter().map(|batch| batch.num_rows() as u64).sum();
        parts.sort_by_key(|part| part.rows);
        for part in parts {
            let is_small = part.rows < FULL_ROWS.min(2 * merged_rows);
            let is_outdated = part.is_outdated() && rewritten < FULL_ROWS;
            let is_due = effort == Effort::Compact && (is_small || is_outdated)
                || returned.keys().any(|key| part.may_hold(key));
            match is_due.then(|| view.read(&part, &columns, horizon, &Selection::ALL)) {
                None => all.push(part),
                Some(Ok(reader)) => {
                    readers.push(reader);
                    merged_rows += part.rows;
                    rewritten += if is_outdated { part.rows } else { 0 };
                }
                // It stays listed, so that every query that needs it says so.
                Some(Err(error)) => {
                    tracing::error!("{error}");
                    all.push(part);
                }
            }
        }
        if merged_rows > 0 {
            let old = readers.into_iter().rev().flatten().map(|batch| Ok(batch?));
            let mut part = Part::new(dataset, day, generation, number);
            part.write(disk, &view.root, schema, old.chain(fresh.into_iter().map(Ok)))
                .map_err(|error| Error::at(&part.aside(&view.root, Aside::Pending), error))?;
            all.extend((part.rows > 0).then_some(part));
        }
    }
    Ok(all)
}

/// The files and the rows in memory that have not expired.
fn by_day(
    view: &HistoryView,
    horizon: Timestamp,
) -> datafusion::error::Result<BTreeMap<(Dataset, i64), Day>> {
    let mut days = BTreeMap::<_, Day>::new();
    for part in view.parts.iter() {
        // An emptied file stays gone, even if the retention period has grown since.
        if !part.is_expired(horizon) && !part.aside(&view.root, Aside::Expired).exists() {
            days.entry((part.dataset, part.day)).or_default().parts.push(part.clone());
        }
    }
    // With a run's rows together, a question about it reads few others.
    let mut departed = Vec::from_iter(view.not_in_files().filter(|e| e.ended_at() > Some(horizon)));
    departed.sort_by_key(|episode| episode.run());
    for dataset in [Dataset::Episodes, Dataset::Events] {
        let (schema, layout) = (dataset.schema(), dataset.layout());
        let columns = Vec::from_iter(0..schema.fields().len());
        let mut fresh = departed.iter().map(|episode| &***episode);
        while let Some(batch) = layout.next_batch(&mut fresh, &schema, &columns, BATCH_ROWS) {
            let batch = batch?;
            let times = batch.column(schema.index_of(dataset.partitioned_by())?);
            let times = times.as_primitive::<TimestampMicrosecondType>().values();
            let of_row = || times.iter().map(|at| at.div_euclid(DAY));
            for day in of_row().collect::<BTreeSet<_>>() {
                let rows: BooleanArray = of_row().map(|own| Some(own == day)).collect();
                days.entry((dataset, day))
                    .or_default()
                    .fresh
                    .push(filter_record_batch(&batch, &rows)?);
            }
        }
    }
    Ok(days)
}
