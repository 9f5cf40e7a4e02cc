//! Checks the input of operators that copy or keep rows out of the memory pool's sight.
//!
//! A join, a scalar subquery and `unnest` each copy one value into many rows, and a window keeps
//! the rows that it has read. A failed allocation ends the process, so they are stopped before it.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::StreamExt;

use super::BATCH_ROWS;
use crate::sql::error::{SqlError, code};

/// Bytes in a value that may be copied into every row of a batch.
const REPEATED_BYTES: usize = 64 << 10;
/// Bytes that the copies of one constant may take up in a batch.
const CONSTANT_BYTES: usize = 16 << 20;
const GROWING: [&str; 2] = ["array_agg", "string_agg"];
/// Bytes in a cell that holds no text or list of its own.
const CELL_BYTES: usize = 16;

/// What is about to happen to the rows.
#[derive(Clone, Debug)]
enum Use {
    Repeat,
    /// These columns are lists to expand; the others are repeated for each item.
    Unnest(Vec<usize>),
    Keep,
}

fn each_expr(plan: &LogicalPlan, mut visit: impl FnMut(&Expr) -> Result<()>) -> Result<()> {
    let mut visit = |expr: &Expr| visit(expr).map(|()| TreeNodeRecursion::Continue);
    plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut visit)))
        .map(drop)
}

/// Refuses a window function whose value for each row grows with the number of rows.
pub(crate) fn check_windows(plan: &LogicalPlan) -> Result<()> {
    each_expr(plan, |expr| match expr {
        Expr::WindowFunction(call) if GROWING.contains(&call.fun.name()) => {
            Err(SqlError::unsupported(format!("{} as a window function", call.fun.name())).into())
        }
        _ => Ok(()),
    })
}

/// The most rows in a batch of an optimized plan: each of its constants is copied into all of them.
pub(crate) fn batch_rows(plan: &LogicalPlan) -> Result<usize> {
    let mut largest = 1;
    each_expr(plan, |expr| {
        largest = largest.max(expr.as_literal().map_or(0, |value| value.size()));
        Ok(())
    })?;
    Ok((CONSTANT_BYTES / largest).clamp(1, BATCH_ROWS))
}

/// Puts a check under each such operator of an optimized plan.
pub(crate) fn meter(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let metered = plan.transform_up(|node| {
        let (to, unchecked) = match (node.name(), node.downcast_ref::<UnnestExec>()) {
            (_, Some(unnest)) => {
                let lists = unnest.list_column_indices().iter();
                (Use::Unnest(lists.map(|list| list.index_in_input_schema).collect()), 0)
            }
            (name, _) if name.ends_with("JoinExec") => (Use::Repeat, 0),
            (name, _) if name.ends_with("WindowAggExec") => (Use::Keep, 0),
            // Its first child is the query, and the rest are the subqueries.
            ("ScalarSubqueryExec", _) => (Use::Repeat, 1),
            _ => return Ok(Transformed::no(node)),
        };
        let mut children: Vec<_> = node.children().into_iter().cloned().collect();
        for child in children.iter_mut().skip(unchecked) {
            *child = Arc::new(Metered { input: child.clone(), to: to.clone() });
        }
        replace_children_if_necessary(node, children).map(Transformed::yes)
    })?;
    Ok(metered.data)
}

fn longest_list(array: &ArrayRef) -> usize {
    array.as_list_opt::<i32>().and_then(|lists| lists.offsets().lengths().max()).unwrap_or(0)
}

/// About how many bytes the array's largest value has.
fn widest(array: &ArrayRef) -> usize {
    let mean = |array: &ArrayRef| {
        array.to_data().get_slice_memory_size().unwrap_or(0) / array.len().max(1)
    };
    let bytes = match array.data_type() {
        ty if ty.is_primitive() => None,
        DataType::Utf8View if array.as_string_view().data_buffers().is_empty() => None,
        DataType::Utf8View => array.as_string_view().lengths().max().map(|bytes| bytes as usize),
        DataType::Utf8 => array.as_string::<i32>().offsets().lengths().max(),
        DataType::LargeUtf8 => array.as_string::<i64>().offsets().lengths().max(),
        DataType::Binary => array.as_binary::<i32>().offsets().lengths().max(),
        DataType::List(_) => Some(longest_list(array) * mean(array.as_list::<i32>().values())),
        _ => Some(mean(array)),
    };
    bytes.unwrap_or(0).max(CELL_BYTES)
}

/// One partition's check.
struct Gauge {
    to: Use,
    rows: usize,
    widest_row: usize,
    kept: MemoryReservation,
}

impl Gauge {
    fn check(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns = batch.columns().iter();
        let copied = match &self.to {
            Use::Repeat => columns.map(widest).max().unwrap_or(0) * BATCH_ROWS,
            Use::Unnest(lists) => {
                let copies = lists.iter().map(|at| longest_list(batch.column(*at))).max();
                let others = columns.enumerate().filter(|(at, _)| !lists.contains(at));
                let row: usize = others.map(|(_, column)| widest(column)).sum();
                row.saturating_mul(copies.unwrap_or(0).max(BATCH_ROWS))
            }
            // A window may give any row's value to all the others.
            Use::Keep => {
                self.rows += batch.num_rows();
                self.widest_row = self.widest_row.max(columns.map(widest).sum());
                return self
                    .kept
                    .try_resize(self.rows.saturating_mul(self.widest_row + CELL_BYTES));
            }
        };
        if copied <= REPEATED_BYTES * BATCH_ROWS {
            return Ok(());
        }
        let message = "a value is too large to repeat in a join, a subquery or unnest";
        Err(SqlError::new(code::OUT_OF_MEMORY, message).hint("The limit is 64kB.").into())
    }
}

#[derive(Debug)]
struct Metered {
    input: Arc<dyn ExecutionPlan>,
    to: Use,
}

impl DisplayAs for Metered {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Metered {
    fn name(&self) -> &str {
        "Metered"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let input = children.pop().unwrap_or_else(|| self.input.clone());
        Ok(Arc::new(Self { input, to: self.to.clone() }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let kept = MemoryConsumer::new("window").register(context.memory_pool());
        let mut gauge = Gauge { to: self.to.clone(), rows: 0, widest_row: 0, kept };
        let batches = self.input.execute(partition, context)?;
        let checked = batches.map(move |batch| batch.and_then(|b| gauge.check(&b).map(|()| b)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), checked)))
    }
}
