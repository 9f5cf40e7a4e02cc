//! Unpacks a snapshot's episodes into batches, reading only the ids and stages that are asked for.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, StringViewArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::hash_utils::create_hashes;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::repartition::REPARTITION_RANDOM_STATE;

use super::episodes;
use super::events::{PerWorker, Rows, Wanted};
use super::narrow::{stages_named, values_named};
use super::scan::{Batches, Scan};
use crate::ledger::{Episode, Population, Retention, Run};
use crate::sql::reading::Reading;

fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

pub(super) struct EpisodeScan {
    reading: Arc<Reading>,
    schema: SchemaRef,
    projection: Vec<usize>,
    per_worker: Option<(PerWorker, Wanted)>,
    /// The run that the relation shows, if it shows only one.
    run: Option<Run>,
    /// The slots to read, if not all.
    slots: Option<Vec<u32>>,
    batch_rows: usize,
    /// Partitions are by export id, as DataFusion would make them, so that it need not.
    pub by_id: bool,
    /// Each partition is in order of export id, so that grouping can forget an id once past it.
    pub sorted: bool,
}

impl EpisodeScan {
    pub fn new(
        scan: &Scan,
        reading: Arc<Reading>,
        schema: SchemaRef,
        projection: Vec<usize>,
        filters: &[Expr],
        batch_rows: usize,
    ) -> Result<Self> {
        let (mut slots, mut run, mut per_worker) = (reading.only.clone(), None, None);
        for ids in filters.iter().filter_map(|filter| values_named(filter, "export_id")) {
            let mut found: Vec<_> =
                ids.iter().flat_map(|id| reading.snapshot.slots_of(id)).collect();
            found.sort_unstable();
            found.retain(|slot| {
                slots.as_ref().is_none_or(|slots| slots.binary_search(slot).is_ok())
            });
            slots = Some(found);
        }
        if let Scan::PerWorker(kind, wanted) = scan {
            let passing =
                filters.iter().filter_map(stages_named).fold(wanted.passing, |all, set| all & set);
            per_worker = Some((*kind, Wanted { passing, ..*wanted }));
            if *kind != PerWorker::EpisodeEvents {
                run = reading.shown_run()?.cloned();
                slots = slots.filter(|_| run.is_some()).or(run.is_none().then(Vec::new));
            }
        }
        let by_id = per_worker.is_some() && schema.index_of("export_id").is_ok();
        let sorted = by_id && per_worker.is_some_and(|(_, wanted)| wanted.by_worker);
        Ok(Self { reading, schema, projection, per_worker, run, slots, batch_rows, by_id, sorted })
    }

    pub fn candidates(&self) -> u32 {
        self.slots.as_ref().map_or(self.reading.snapshot.len(), |slots| slots.len() as u32)
    }

    pub fn estimate(&self) -> usize {
        let held = Population::ALL.map(|population| self.reading.snapshot.retention(population));
        let total = |count: fn(&Retention) -> u64| held.iter().map(count).sum::<u64>() as usize;
        let (episodes, candidates) =
            (self.reading.snapshot.len().max(1) as usize, self.candidates() as usize);
        match self.per_worker {
            None => candidates,
            Some((PerWorker::Exports, _)) => {
                candidates.min(total(|held| held.live_episodes))
                    * self.run.as_ref().map_or(0, |run| run.workers() as usize)
            }
            Some(_) => total(|held| held.row_count) * candidates / episodes,
        }
    }

    /// The slots of one partition's episodes, in order.
    fn select(&self, partition: usize, count: usize) -> Result<Vec<u32>> {
        let (snapshot, all) = (&self.reading.snapshot, self.candidates() as usize);
        let range = if self.by_id {
            0..all
        } else {
            all * partition / count..all * (partition + 1) / count
        };
        let mut slots: Vec<_> =
            range.map(|at| self.slots.as_ref().map_or(at as u32, |slots| slots[at])).collect();
        if let Some(run) = &self.run {
            let live_only = matches!(self.per_worker, Some((PerWorker::Exports, _)));
            let shown = |episode: &Episode| {
                run.shows(episode) && !(live_only && episode.ended_at().is_some())
            };
            slots.retain(|slot| shown(snapshot.episode(*slot)));
        }
        if !self.by_id {
            return Ok(slots);
        }
        let ids = StringViewArray::from_iter_values(
            slots.iter().map(|slot| snapshot.episode(*slot).export_id()),
        );
        let mut hashes = vec![0; slots.len()];
        create_hashes([&ids as &dyn Array], REPARTITION_RANDOM_STATE.random_state(), &mut hashes)?;
        let own = (0..slots.len()).filter(|at| hashes[*at] % count as u64 == partition as u64);
        if !self.sorted {
            return Ok(own.map(|at| slots[at]).collect());
        }
        let mut keyed: Vec<_> = own.map(|at| (prefix(ids.value(at)), at)).collect();
        keyed.sort_unstable_by(|a, b| {
            a.0.cmp(&b.0).then_with(|| (ids.value(a.1), a.1).cmp(&(ids.value(b.1), b.1)))
        });
        Ok(keyed.into_iter().map(|(_, at)| slots[at]).collect())
    }

    pub fn batches(self: Arc<Self>, partition: usize, count: usize) -> Batches {
        let mut slots = match self.select(partition, count) {
            Ok(slots) => slots.into_iter(),
            Err(error) => return Box::new(std::iter::once(Err(error))),
        };
        Box::new(std::iter::from_fn(move || {
            let episodes = slots.by_ref().map(|slot| self.reading.snapshot.episode(slot));
            next_batch(episodes, self.per_worker, &self.schema, &self.projection, self.batch_rows)
        }))
    }
}

/// The first bytes of `id`, as a number that orders as they do.
fn prefix(id: &str) -> u64 {
    let mut bytes = [0; 8];
    bytes.iter_mut().zip(id.bytes()).for_each(|(slot, byte)| *slot = byte);
    u64::from_be_bytes(bytes)
}

/// Takes episodes until they fill a batch, or gives `None` if there are none.
pub(super) fn next_batch<'a>(
    mut source: impl Iterator<Item = &'a Episode>,
    per_worker: Option<(PerWorker, Wanted)>,
    schema: &SchemaRef,
    projection: &[usize],
    batch_rows: usize,
) -> Option<Result<RecordBatch>> {
    let Some((kind, wanted)) = per_worker else {
        let episodes: Vec<_> = source.take(batch_rows).collect();
        return (!episodes.is_empty())
            .then(|| batch(schema, episodes::arrays(&episodes, projection), episodes.len()));
    };
    let (mut episodes, mut rows) = (Vec::new(), Rows::default());
    while rows.len() < batch_rows
        && episodes.len() < batch_rows
        && let Some(episode) = source.next()
    {
        kind.unpack(episode, episodes.len() as u32, wanted, &mut rows);
        episodes.push(episode);
    }
    let count = rows.len();
    (!episodes.is_empty()).then(|| batch(schema, kind.arrays(&episodes, rows, projection)?, count))
}
