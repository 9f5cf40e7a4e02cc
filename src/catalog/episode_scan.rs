//! Unpacks a snapshot's episodes into batches, reading only the ids and stages that are asked for.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, StringViewArray};
use arrow::datatypes::SchemaRef;
use datafusion::common::hash_utils::create_hashes;
use datafusion::error::{DataFusionError, Result, SharedResult};
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::repartition::REPARTITION_RANDOM_STATE;

use super::filters::{stages_named, values_named};
use super::snapshot::StatementSnapshot;
use crate::columns::layout::{Batches, Layout};
use crate::ledger::{Episode, PerWorker, Population, Retention, Run};

pub(super) struct EpisodeScan {
    snapshot: Arc<StatementSnapshot>,
    schema: SchemaRef,
    projection: Vec<usize>,
    layout: Layout,
    /// The run that the relation shows, if it shows only one.
    run: Option<Run>,
    /// The slots to read, if not all.
    slots: Option<Vec<u32>>,
    batch_rows: usize,
    /// Partitions are by export id, as DataFusion would make them, so that it need not. Each is
    /// in order of id, so that grouping can forget an id once past it.
    pub by_id: bool,
    partitioned: OnceLock<Vec<OnceLock<SharedResult<Partitioned>>>>,
}

/// For each partition, the [`prefix`] and the slot of some of its episodes.
type Partitioned = Vec<Vec<(u64, u32)>>;

impl EpisodeScan {
    pub fn new(
        mut layout: Layout,
        snapshot: Arc<StatementSnapshot>,
        schema: SchemaRef,
        projection: Vec<usize>,
        filters: &[Expr],
        batch_rows: usize,
    ) -> Result<Self> {
        let (mut slots, mut run) = (snapshot.only.clone(), None);
        for ids in filters.iter().filter_map(|filter| values_named(filter, "export_id")) {
            let mut found: Vec<_> =
                ids.iter().flat_map(|id| snapshot.ledger.slots_of(id)).collect();
            found.sort_unstable();
            found.retain(|slot| {
                slots.as_ref().is_none_or(|slots| slots.binary_search(slot).is_ok())
            });
            slots = Some(found);
        }
        if let Layout::Workers(_, kind, wanted) = &mut layout {
            filters.iter().filter_map(stages_named).for_each(|set| wanted.passing &= set);
            if *kind != PerWorker::EpisodeEvents {
                run = snapshot.shown_run()?.cloned();
                if run.is_none() {
                    slots = Some(Vec::new());
                }
            }
        }
        let by_id = matches!(layout, Layout::Workers(..)) && schema.index_of("export_id").is_ok();
        let partitioned = OnceLock::new();
        Ok(Self {
            snapshot,
            schema,
            projection,
            layout,
            run,
            slots,
            batch_rows,
            by_id,
            partitioned,
        })
    }

    pub fn candidates(&self) -> u32 {
        self.slots.as_ref().map_or(self.snapshot.ledger.len(), |slots| slots.len() as u32)
    }

    pub fn estimate(&self) -> usize {
        let held = Population::ALL.map(|population| self.snapshot.ledger.retention(population));
        let total = |count: fn(&Retention) -> u64| held.iter().map(count).sum::<u64>() as usize;
        let (episodes, candidates) =
            (self.snapshot.ledger.len().max(1) as usize, self.candidates() as usize);
        match self.layout {
            Layout::Episodes(_) => candidates,
            Layout::Workers(_, PerWorker::Exports, _) => {
                candidates.min(total(|held| held.live_episodes))
                    * self.run.as_ref().map_or(0, |run| run.workers() as usize)
            }
            Layout::Workers(..) => total(|held| held.row_count) * candidates / episodes,
        }
    }

    /// The episodes in one of `count` shares of the candidates, with their slots.
    fn share(&self, share: usize, count: usize) -> impl Iterator<Item = (u32, &Episode)> {
        let all = self.candidates() as usize;
        (all * share / count..all * (share + 1) / count)
            .map(|at| self.slots.as_ref().map_or(at as u32, |slots| slots[at]))
            .map(|slot| (slot, self.snapshot.ledger.episode(slot)))
            .filter(|(_, episode)| match self.layout {
                Layout::Episodes(_) => true,
                Layout::Workers(_, relation, _) => relation.includes(self.run.as_ref(), episode),
            })
    }

    /// Divides a share among the `count` partitions, by DataFusion's hash of each id.
    fn hash_partition(&self, share: usize, count: usize) -> Result<Partitioned> {
        let (mut partitioned, episodes) =
            (vec![Vec::new(); count], Vec::from_iter(self.share(share, count)));
        let ids = episodes.iter().map(|(_, episode)| episode.export_id());
        let (ids, mut hashes) = (StringViewArray::from_iter_values(ids), vec![0; episodes.len()]);
        create_hashes([&ids as &dyn Array], REPARTITION_RANDOM_STATE.random_state(), &mut hashes)?;
        for (at, (hash, (slot, _))) in hashes.into_iter().zip(episodes).enumerate() {
            partitioned[(hash % count as u64) as usize].push((prefix(ids.value(at)), slot));
        }
        Ok(partitioned)
    }

    /// The slots of one partition's episodes, in order.
    fn select(&self, partition: usize, count: usize) -> Result<Vec<u32>> {
        if !self.by_id {
            return Ok(self.share(partition, count).map(|(slot, _)| slot).collect());
        }
        let shares = self.partitioned.get_or_init(|| vec![OnceLock::new(); count]);
        let mut own = Vec::new();
        // Each partition starts with another share, so that they divide the work.
        for share in (partition..count).chain(0..partition) {
            let partitioned =
                shares[share].get_or_init(|| self.hash_partition(share, count).map_err(Arc::new));
            own.extend(&partitioned.as_ref().map_err(DataFusionError::from)?[partition]);
        }
        let id = |slot: u32| (self.snapshot.ledger.episode(slot).export_id(), slot);
        own.sort_by(|a: &(u64, u32), b| a.0.cmp(&b.0).then_with(|| id(a.1).cmp(&id(b.1))));
        Ok(own.into_iter().map(|(_, slot)| slot).collect())
    }

    pub fn batches(self: Arc<Self>, partition: usize, count: usize) -> Batches {
        let mut slots = match self.select(partition, count) {
            Ok(slots) => slots.into_iter(),
            Err(error) => return Box::new(std::iter::once(Err(error))),
        };
        Box::new(std::iter::from_fn(move || {
            let episodes = slots.by_ref().map(|slot| self.snapshot.ledger.episode(slot));
            self.layout.next_batch(episodes, &self.schema, &self.projection, self.batch_rows)
        }))
    }
}

/// The first bytes of `id`, as a number that orders as they do.
fn prefix(id: &str) -> u64 {
    let mut bytes = [0; 8];
    bytes.iter_mut().zip(id.bytes()).for_each(|(slot, byte)| *slot = byte);
    u64::from_be_bytes(bytes)
}
