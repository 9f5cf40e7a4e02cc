//! Streams a snapshot's episodes to DataFusion, reading only the ids and stages that it asks for.

use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringViewArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::hash_utils::create_hashes;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::expressions::col;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::repartition::REPARTITION_RANDOM_STATE;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, Partitioning};

use super::events::{PerWorker, Rows, Wanted};
use super::narrow::{stages_named, values_named};
use super::{episodes, history};
use crate::Hydralog;
use crate::history::Dataset;
use crate::ledger::{Episode, Run};
use crate::sql::dialect::BATCH_ROWS;
use crate::sql::reading::Reading;
use crate::sync::lock;

/// Fewer episodes than this are not worth another partition.
const PARALLEL_EPISODES: u32 = 2048;

/// Gives every scan of one statement the same [`Reading`].
#[derive(Debug)]
pub(crate) struct Source {
    hydralog: Hydralog,
    /// For a host's own `SessionContext`: the readings that its plans still hold, by session and
    /// statement start.
    in_use: Mutex<Vec<(String, Weak<Reading>)>>,
}

impl Source {
    pub fn new(hydralog: Hydralog) -> Self {
        Self { hydralog, in_use: Mutex::default() }
    }

    async fn reading(&self, state: &dyn Session) -> Result<Arc<Reading>> {
        if let Some(reading) = state.config().get_extension::<Reading>() {
            return Ok(reading);
        }
        let fresh = Arc::new(Reading::take(&self.hydralog, None, Default::default()).await?);
        let key = format!(
            "{} {:?}",
            state.session_id(),
            state.execution_props().query_execution_start_time
        );
        let mut in_use = lock(&self.in_use);
        in_use.retain(|(_, reading)| reading.strong_count() > 0);
        let earlier =
            in_use.iter().find(|(own, _)| *own == key).and_then(|(_, reading)| reading.upgrade());
        Ok(earlier.unwrap_or_else(|| {
            in_use.push((key, Arc::downgrade(&fresh)));
            fresh
        }))
    }
}

type Build = Arc<dyn Fn(&Reading) -> Vec<ArrayRef> + Send + Sync>;

/// How a relation's rows are made.
#[derive(Clone)]
pub(super) enum Scan {
    Small(Build),
    Episodes,
    PerWorker(PerWorker, Wanted),
    History(Dataset),
}

#[derive(Clone)]
pub(super) struct Table {
    pub schema: SchemaRef,
    pub source: Arc<Source>,
    pub scan: Scan,
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").finish_non_exhaustive()
    }
}

pub(super) type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Makes the batches of one partition, given its number and the number of partitions.
pub(super) type Partitions = Arc<dyn Fn(usize, usize) -> Batches + Send + Sync>;

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match self.scan {
            Scan::History(_) => TableProviderFilterPushDown::Inexact,
            Scan::Small(_) => TableProviderFilterPushDown::Unsupported,
            _ if values_named(filter, "export_id").is_some() || stages_named(filter).is_some() => {
                TableProviderFilterPushDown::Exact
            }
            _ => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let reading = self.source.reading(state).await?;
        let projection =
            projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let schema = Arc::new(self.schema.project(&projection)?);
        let (mut count, mut by_id) = (state.config().target_partitions(), None);
        let rows = state.config().batch_size().min(BATCH_ROWS);
        let partitions: Partitions = match &self.scan {
            Scan::Small(build) => {
                count = 1;
                let batch = RecordBatch::try_new(self.schema.clone(), build(&reading))?
                    .project(&projection)?;
                Arc::new(move |_, _| {
                    // The closure holds the reading, so that the statement's other scans find it.
                    let _ = &reading;
                    Box::new(std::iter::once(Ok(batch.clone())))
                })
            }
            Scan::History(dataset) => {
                history::partitions(*dataset, reading, schema.clone(), projection, filters)
            }
            Scan::Episodes | Scan::PerWorker(..) => {
                let scan = EpisodeScan::new(
                    &self.scan,
                    reading,
                    schema.clone(),
                    projection,
                    filters,
                    rows,
                )?;
                count = if scan.candidates() < PARALLEL_EPISODES { 1 } else { count };
                by_id = scan
                    .by_id
                    .then(|| col("export_id", &schema).map(|id| (id, scan.sorted)))
                    .transpose()?;
                let scan = Arc::new(scan);
                Arc::new(move |partition, count| scan.clone().batches(partition, count))
            }
        };
        let stream = |number| -> Arc<dyn PartitionStream> {
            Arc::new(Partition {
                schema: schema.clone(),
                partitions: partitions.clone(),
                number,
                count,
            })
        };
        let order = by_id.iter().filter(|(_, sorted)| *sorted);
        let order = LexOrdering::new(
            order.map(|(id, _)| PhysicalSortExpr::new_default(id.clone()).nulls_last()),
        );
        let mut exec = StreamingTableExec::try_new(
            schema.clone(),
            (0..count).map(stream).collect(),
            None,
            order,
            false,
            limit,
        )?;
        if let Some((id, _)) = by_id.filter(|_| count > 1) {
            exec = exec.with_output_partitioning(Partitioning::Hash(vec![id], count))?;
        }
        Ok(Arc::new(exec))
    }
}

struct Partition {
    schema: SchemaRef,
    partitions: Partitions,
    number: usize,
    count: usize,
}

impl fmt::Debug for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Partition({} of {})", self.number, self.count)
    }
}

impl PartitionStream for Partition {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        // Nothing is read until the stream is polled, on the task that owns this partition.
        let (partitions, number, count) = (self.partitions.clone(), self.number, self.count);
        let batches = std::iter::once_with(move || partitions(number, count)).flatten();
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), futures::stream::iter(batches)))
    }
}

pub(super) fn batch(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

struct EpisodeScan {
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
    by_id: bool,
    /// Each partition is in order of export id, so that grouping can forget an id once past it.
    sorted: bool,
}

impl EpisodeScan {
    fn new(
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

    fn candidates(&self) -> u32 {
        self.slots.as_ref().map_or(self.reading.snapshot.len(), |slots| slots.len() as u32)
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
        create_hashes(
            [&ids as &dyn datafusion::arrow::array::Array],
            REPARTITION_RANDOM_STATE.random_state(),
            &mut hashes,
        )?;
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

    fn batches(self: Arc<Self>, partition: usize, count: usize) -> Batches {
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
