//! Groups rows that come in order of export id, a few ids at a time.
//!
//! No group spans two ids, so the table of groups holds one id's and stays in the processor's
//! cache. Every row is still read and compared, and the aggregates are DataFusion's own.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, concat_batches, take};
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::{StreamExt, TryStreamExt};

use super::groups::Groups;

/// Puts [`GroupById`] in the place of each aggregation of an optimized plan that it can serve.
pub(crate) fn group_by_id(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let replaced = plan.transform_up(|node| {
        Ok(match node.downcast_ref().and_then(GroupById::new) {
            Some(ours) => Transformed::yes(Arc::new(ours) as _),
            None => Transformed::no(node),
        })
    })?;
    Ok(replaced.data)
}

#[derive(Clone, Debug)]
struct GroupById {
    /// What to compute; its own input is never run.
    aggregate: Arc<AggregateExec>,
    input: Arc<dyn ExecutionPlan>,
    /// The id's place among the keys, and among the input's columns.
    id_key: usize,
    id_column: usize,
}

impl GroupById {
    fn new(aggregate: &AggregateExec) -> Option<Self> {
        let (input, keys) = (aggregate.input(), aggregate.group_expr().input_exprs());
        let type_of = |key: &Arc<dyn PhysicalExpr>| key.data_type(&input.schema()).ok();
        let plain =
            matches!(aggregate.mode(), AggregateMode::Single | AggregateMode::SinglePartitioned)
                && aggregate.group_expr().is_single()
                && aggregate.limit_options().is_none()
                && keys
                    .iter()
                    .all(|key| type_of(key).is_some_and(|ty| ty.is_string() || ty.is_integer()))
                && aggregate
                    .aggr_expr()
                    .iter()
                    .all(|call| call.groups_accumulator_supported() && call.order_bys().is_empty());
        let (id_key, id_column) = keys.iter().enumerate().find_map(|(at, key)| {
            let column = key.downcast_ref::<Column>().filter(|key| key.name() == "export_id")?;
            let order = PhysicalSortExpr::new_default(key.clone()).nulls_last();
            let sorted = input.equivalence_properties().ordering_satisfy([order]).ok()?;
            (sorted && type_of(key)? == DataType::Utf8View).then_some((at, column.index()))
        })?;
        plain.then(|| Self {
            aggregate: Arc::new(aggregate.clone()),
            input: input.clone(),
            id_key,
            id_column,
        })
    }

    /// The groups of `rows`, which holds all the rows of its ids.
    fn compute(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let values =
            |expr: &Arc<dyn PhysicalExpr>| expr.evaluate(rows)?.into_array(rows.num_rows());
        let keys = self.aggregate.group_expr().input_exprs();
        let mut columns = keys.iter().map(values).collect::<Result<Vec<_>>>()?;
        let Groups { of_row, first_rows } = Groups::find(columns.clone(), self.id_key)?;
        let firsts = UInt32Array::from(first_rows);
        if firsts.len() < rows.num_rows() {
            for column in &mut columns {
                *column = take(column, &firsts, None)?;
            }
        }
        for (call, filter) in self.aggregate.aggr_expr().iter().zip(self.aggregate.filter_expr()) {
            let args = call.expressions().iter().map(values).collect::<Result<Vec<_>>>()?;
            let filter = filter.as_ref().map(values).transpose()?;
            let filter = filter.as_ref().map(|filter| filter.as_boolean());
            let mut accumulator = call.create_groups_accumulator()?;
            accumulator.update_batch(&args, &of_row, filter, firsts.len())?;
            columns.push(accumulator.evaluate(EmitTo::All)?);
        }
        Ok(RecordBatch::try_new(self.schema(), columns)?)
    }
}

/// Cuts a stream anew, so that all the rows of an id are in one batch.
struct WholeIds {
    column: usize,
    /// The rows so far of the last id seen.
    open: Vec<RecordBatch>,
    memory: MemoryReservation,
}

impl WholeIds {
    /// The batches that `next` completes; `None` is the end of the stream.
    fn take(&mut self, next: Option<RecordBatch>) -> Result<Vec<RecordBatch>> {
        let Some(mut batch) = next else { return Ok(Vec::from_iter(self.close()?)) };
        let continuing = self
            .open
            .last()
            .map_or(Ok(0), |open| self.count_like(open, 0, &batch, 0..batch.num_rows()))?;
        self.keep(batch.slice(0, continuing))?;
        batch = batch.slice(continuing, batch.num_rows() - continuing);
        let Some(last) = batch.num_rows().checked_sub(1) else { return Ok(Vec::new()) };
        let (closed, trailing) =
            (self.close()?, self.count_like(&batch, last, &batch, (0..=last).rev())?);
        let whole = batch.slice(0, batch.num_rows() - trailing);
        self.keep(batch.slice(whole.num_rows(), trailing))?;
        Ok(closed.into_iter().chain([whole]).filter(|batch| batch.num_rows() > 0).collect())
    }

    /// How many of `rows` in `batch`, from the first on, have the id of `row` in `of`.
    fn count_like(
        &self,
        of: &RecordBatch,
        row: usize,
        batch: &RecordBatch,
        rows: impl Iterator<Item = usize>,
    ) -> Result<usize> {
        let (left, right) = (of.column(self.column), batch.column(self.column));
        let compare = make_comparator(left, right, SortOptions::default())?;
        Ok(rows.take_while(|other| compare(row, *other).is_eq()).count())
    }

    fn keep(&mut self, rows: RecordBatch) -> Result<()> {
        if rows.num_rows() > 0 {
            // The rows are copied once more when the id is closed.
            self.memory.try_grow(2 * rows.get_array_memory_size())?;
            self.open.push(rows);
        }
        Ok(())
    }

    fn close(&mut self) -> Result<Option<RecordBatch>> {
        self.memory.free();
        let open = std::mem::take(&mut self.open);
        Ok(open.first().map(|first| concat_batches(first.schema_ref(), &open)).transpose()?)
    }
}

impl DisplayAs for GroupById {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("GroupById, for ")?;
        self.aggregate.fmt_as(format, f)
    }
}

impl ExecutionPlan for GroupById {
    fn name(&self) -> &str {
        "GroupById"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.aggregate.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.aggregate.apply_expressions(visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let input = children.pop().unwrap_or_else(|| self.input.clone());
        Ok(Arc::new(Self { input, ..(*self).clone() }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let memory = MemoryConsumer::new(self.name()).register(context.memory_pool());
        let (own, mut ids) =
            (self.clone(), WholeIds { column: self.id_column, open: Vec::new(), memory });
        let most = context.session_config().batch_size();
        let input = self.input.execute(partition, context)?.map_ok(Some);
        let groups = input.chain(futures::stream::iter([Ok(None)])).map(move |next| {
            let mut output = Vec::new();
            for rows in ids.take(next?)? {
                let groups = own.compute(&rows)?;
                let starts = (0..groups.num_rows()).step_by(most);
                output.extend(
                    starts.map(|at| Ok(groups.slice(at, most.min(groups.num_rows() - at)))),
                );
            }
            Result::<_>::Ok(futures::stream::iter(output))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), groups.try_flatten())))
    }
}
