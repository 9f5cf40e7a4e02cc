//! Unpacks a snapshot's episodes into batches, reading only the ids and stages that are asked for.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, StringViewArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::hash_utils::create_hashes;
use datafusion::error::{DataFusionError, Result, SharedResult};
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
    /// Partitions are by export id, as DataFusion would make them, so that it need not. Each is
    /// in order of id, so that grouping can forget an id once past it.
    pub by_id: bool,
    dealt: OnceLock<Vec<OnceLock<SharedResult<Dealt>>>>,
}

/// For each partition, the [`prefix`] and the slot of some of its episodes.
type Dealt = Vec<Vec<(u64, u32)>>;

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
        let dealt = OnceLock::new();
        Ok(Self { reading, schema, projection, per_worker, run, slots, batch_rows, by_id, dealt })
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

    /// The episodes in one of `count` shares of the candidates, with their slots.
    fn share(&self, share: usize, count: usize) -> impl Iterator<Item = (u32, &Episode)> {
        let all = self.candidates() as usize;
        let live_only = matches!(self.per_worker, Some((PerWorker::Exports, _)));
        (all * share / count..all * (share + 1) / count)
            .map(|at| self.slots.as_ref().map_or(at as u32, |slots| slots[at]))
            .map(|slot| (slot, self.reading.snapshot.episode(slot)))
            .filter(move |(_, episode)| {
                self.run.as_ref().is_none_or(|run| run.shows(episode))
                    && !(live_only && episode.ended_at().is_some())
            })
    }

    /// Deals a share out to the `count` partitions, by DataFusion's hash of each id.
    fn deal(&self, share: usize, count: usize) -> Result<Dealt> {
        let (mut dealt, episodes) =
            (vec![Vec::new(); count], Vec::from_iter(self.share(share, count)));
        let ids = episodes.iter().map(|(_, episode)| episode.export_id());
        let (ids, mut hashes) = (StringViewArray::from_iter_values(ids), vec![0; episodes.len()]);
        create_hashes([&ids as &dyn Array], REPARTITION_RANDOM_STATE.random_state(), &mut hashes)?;
        for (at, (hash, (slot, _))) in hashes.into_iter().zip(episodes).enumerate() {
            dealt[(hash % count as u64) as usize].push((prefix(ids.value(at)), slot));
        }
        Ok(dealt)
    }

    /// The slots of one partition's episodes, in order.
    fn select(&self, partition: usize, count: usize) -> Result<Vec<u32>> {
        if !self.by_id {
            return Ok(self.share(partition, count).map(|(slot, _)| slot).collect());
        }
        let shares = self.dealt.get_or_init(|| vec![OnceLock::new(); count]);
        let mut own = Vec::new();
        // Each partition starts with another share, so that they divide the work.
        for share in (partition..count).chain(0..partition) {
            let dealt = shares[share].get_or_init(|| self.deal(share, count).map_err(Arc::new));
            own.extend(&dealt.as_ref().map_err(DataFusionError::from)?[partition]);
        }
        let id = |slot: u32| (self.reading.snapshot.episode(slot).export_id(), slot);
        own.sort_by(|a: &(u64, u32), b| a.0.cmp(&b.0).then_with(|| id(a.1).cmp(&id(b.1))));
        Ok(own.into_iter().map(|(_, slot)| slot).collect())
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
    // The last episode takes a batch somewhat past its size.
    let capacity = source.size_hint().1.map_or(usize::MAX, |left| left * 32).min(batch_rows + 256);
    let (mut episodes, mut rows) = (Vec::new(), Rows::new(kind, projection, capacity));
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
