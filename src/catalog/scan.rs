//! Presents a relation to DataFusion as a table, whose scans in one statement share a snapshot.

use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::expressions::col;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, Partitioning};

use super::diagnosis_scan::DiagnosisScan;
use super::episode_scan::EpisodeScan;
use super::estimated::Estimated;
use super::filters::{selection, stages_named, values_named};
use super::history;
use super::snapshot::StatementSnapshot;
use crate::Hydralog;
use crate::columns::layout::{BATCH_ROWS, Layout, Partitions};
use crate::history::Dataset;
use crate::insight::history::Selection;
use crate::ledger::Population;
use crate::pg::SqlResult;
use crate::sync::lock;

/// Fewer episodes than this are not worth another partition.
const PARALLEL_EPISODES: u32 = 2048;

/// Gives every scan of one statement the same [`StatementSnapshot`].
#[derive(Debug)]
pub(super) struct Source {
    hydralog: Hydralog,
    /// For a host's own `SessionContext`: the snapshots that its plans still hold, by session and
    /// statement start.
    in_use: Mutex<Vec<(String, Weak<StatementSnapshot>)>>,
}

impl Source {
    pub fn new(hydralog: Hydralog) -> Self {
        Self { hydralog, in_use: Mutex::default() }
    }

    async fn snapshot(&self, state: &dyn Session) -> Result<Arc<StatementSnapshot>> {
        if let Some(snapshot) = state.config().get_extension::<StatementSnapshot>() {
            return Ok(snapshot);
        }
        let fresh =
            Arc::new(StatementSnapshot::take(&self.hydralog, || None, Default::default()).await?);
        let key = format!(
            "{} {:?}",
            state.session_id(),
            state.execution_props().query_execution_start_time
        );
        let mut in_use = lock(&self.in_use);
        in_use.retain(|(_, snapshot)| snapshot.strong_count() > 0);
        let earlier =
            in_use.iter().find(|(own, _)| *own == key).and_then(|(_, snapshot)| snapshot.upgrade());
        Ok(earlier.unwrap_or_else(|| {
            in_use.push((key, Arc::downgrade(&fresh)));
            fresh
        }))
    }
}

type Build = Arc<dyn Fn(&StatementSnapshot) -> Vec<ArrayRef> + Send + Sync>;

type BuildLate = fn(&Arc<StatementSnapshot>, &[usize]) -> Result<RecordBatch>;

pub(super) type BuildAnswer =
    Arc<dyn Fn(&StatementSnapshot, &Selection) -> SqlResult<Vec<ArrayRef>> + Send + Sync>;

/// How a relation's rows are made.
#[derive(Clone)]
pub(super) enum Scan {
    Small(Build),
    /// One batch, with a row for each live episode. Only the given columns are worked out.
    Live(BuildLate),
    /// One batch, worked out when it is first read. It may leave out what is not selected.
    Answer(BuildAnswer),
    Ledger(Layout),
    History(Dataset),
    Diagnosis(DiagnosisScan),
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
            Scan::History(_) | Scan::Diagnosis(_) | Scan::Answer(_) => {
                TableProviderFilterPushDown::Inexact
            }
            Scan::Small(_) | Scan::Live(_) => TableProviderFilterPushDown::Unsupported,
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
        let snapshot = self.source.snapshot(state).await?;
        let projection =
            projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let schema = Arc::new(self.schema.project(&projection)?);
        let (mut count, mut by_id) = (state.config().target_partitions(), None);
        let rows = state.config().batch_size().min(BATCH_ROWS);
        let estimate;
        let partitions: Partitions = match &self.scan {
            Scan::Small(build) => {
                count = 1;
                let batch = RecordBatch::try_new(self.schema.clone(), build(&snapshot))?
                    .project(&projection)?;
                estimate = batch.num_rows();
                Arc::new(move |_, _| {
                    // The closure holds the snapshot, so that the statement's other scans find it.
                    let _ = &snapshot;
                    Box::new(std::iter::once(Ok(batch.clone())))
                })
            }
            &Scan::Live(build) => {
                let live = |own| snapshot.ledger.retention(own).live_episodes as usize;
                (count, estimate) = (1, Population::ALL.map(live).iter().sum());
                Arc::new(move |_, _| Box::new(std::iter::once(build(&snapshot, &projection))))
            }
            Scan::Answer(build) => {
                (count, estimate) = (1, 1);
                let (build, whole, chosen) =
                    (build.clone(), self.schema.clone(), selection(filters));
                let batch = move || {
                    Ok(RecordBatch::try_new(whole.clone(), build(&snapshot, &chosen)?)?
                        .project(&projection)?)
                };
                Arc::new(move |_, _| Box::new(std::iter::once(batch())))
            }
            Scan::History(dataset) => {
                estimate = history::estimate(*dataset, &snapshot);
                history::partitions(*dataset, snapshot, schema.clone(), projection, filters)
            }
            Scan::Diagnosis(scan) => {
                (count, estimate) = (1, history::estimate(Dataset::Episodes, &snapshot));
                scan.partitions(snapshot, projection, filters)
            }
            Scan::Ledger(layout) => {
                let scan =
                    EpisodeScan::new(*layout, snapshot, schema.clone(), projection, filters, rows)?;
                count = if scan.candidates() < PARALLEL_EPISODES { 1 } else { count };
                by_id = scan.by_id.then(|| col("export_id", &schema)).transpose()?;
                estimate = scan.estimate();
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
        let order = LexOrdering::new(
            by_id.clone().map(|id| PhysicalSortExpr::new_default(id).nulls_last()),
        );
        let mut exec = StreamingTableExec::try_new(
            schema.clone(),
            (0..count).map(stream).collect(),
            None,
            order,
            false,
            limit,
        )?;
        if let Some(id) = by_id.filter(|_| count > 1) {
            exec = exec.with_output_partitioning(Partitioning::Hash(vec![id], count))?;
        }
        Ok(Arc::new(Estimated { scan: exec, rows: estimate }))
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
