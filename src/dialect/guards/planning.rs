//! Bounds what the optimizer can make of a plan, and puts checkpoints into it and into its result.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::expr::WindowFunctionDefinition;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlan;

use super::allowance::checkpoint;
use super::statement_size::too_complex;
use super::{calls, windows};
use crate::columns::layout::BATCH_ROWS;

/// Operators, calls and column references in a plan, once its conditions are written out in terms
/// of the relations that it reads.
const TERMS: f64 = 50_000.0;
/// Joins and windows on top of one another. Some rules take them all in one step, in cubic time.
const JOINS_AND_WINDOWS: usize = 100;
/// Bytes that the copies of a plan's constants may take up in a batch.
const CONSTANT_BYTES: usize = 16 << 20;
/// Rows in a batch of a plan with `jsonb` or arrays, whose values are copied wherever they go.
const WIDE_BATCH_ROWS: usize = 1024;
/// The bound on memory for each of those rows: room for 32 copies of the largest `details`.
const WIDE_ROW_BYTES: usize = 512 << 10;

/// Refuses a plan that the optimizer could blow up. It moves a condition below a projection by
/// copying the projection's expressions into it, which can double it at every level.
pub(crate) fn check_size(plan: &LogicalPlan) -> Result<()> {
    check_chains(plan, 0)?;
    weigh_columns(plan, &mut 0.0).map(drop)
}

/// Refuses too many joins and windows on top of one another, of which `above` are above `plan`.
fn check_chains(plan: &LogicalPlan, above: usize) -> Result<TreeNodeRecursion> {
    let count = above + usize::from(matches!(plan, LogicalPlan::Join(_) | LogicalPlan::Window(_)));
    if count > JOINS_AND_WINDOWS {
        return Err(too_complex("the limit on chained joins and windows", JOINS_AND_WINDOWS).into());
    }
    plan.apply_subqueries(|own| check_chains(own, count))?;
    plan.apply_children(|own| check_chains(own, count))
}

/// Adds the plan's terms to `total`, and gives the terms that each of its columns stands for.
fn weigh_columns(plan: &LogicalPlan, total: &mut f64) -> Result<Vec<f64>> {
    let inputs = plan.inputs();
    let weights = inputs.iter().map(|input| weigh_columns(input, total));
    let weights = weights.collect::<Result<Vec<_>>>()?;
    plan.apply_subqueries(|own| weigh_columns(own, total).map(|_| TreeNodeRecursion::Continue))?;
    let written_out = |column: &Column| {
        checkpoint()?;
        let mut sides = inputs.iter().zip(&weights);
        let found =
            sides.find_map(|(input, all)| all.get(input.schema().maybe_index_of_column(column)?));
        Ok(found.copied().unwrap_or(1.0))
    };
    let before = *total;
    plan.apply_expressions(|expr| {
        match plan {
            LogicalPlan::Filter(_) | LogicalPlan::Join(_) => *total += weigh(expr, &written_out)?,
            // Its rows are worked out one at a time.
            LogicalPlan::Values(_) => *total = total.max(before + weigh(expr, &|_| Ok(1.0))?),
            _ => *total += weigh(expr, &|_| Ok(1.0))?,
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    if *total > TERMS {
        return Err(too_complex("the limit on terms, with conditions written out,", TERMS).into());
    }
    let each = |exprs: &[Expr]| exprs.iter().map(|expr| weigh(expr, &written_out)).collect();
    match plan {
        LogicalPlan::Projection(projection) => each(&projection.expr),
        LogicalPlan::Aggregate(aggregate) => each(&aggregate.group_expr),
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
            let add = |a: Vec<f64>, b: Vec<f64>| a.iter().zip(b).map(|(a, b)| a + b).collect();
            Ok(weights.iter().cloned().reduce(add).unwrap_or_default())
        }
        _ => plan.schema().columns().iter().map(written_out).collect(),
    }
}

fn weigh(expr: &Expr, of_column: &dyn Fn(&Column) -> Result<f64>) -> Result<f64> {
    // The optimizer writes the operands of some twice.
    let copies = match expr {
        Expr::Column(column) => return of_column(column),
        Expr::Alias(alias) => return weigh(&alias.expr, of_column),
        Expr::Literal(value, _) => return Ok(value.size() as f64 / 1024.0),
        Expr::ScalarFunction(call) if call.func.short_circuits() => 2.0,
        Expr::Between(_) => 2.0,
        Expr::InList(within) if within.list.len() <= 3 => within.list.len() as f64,
        _ => 1.0,
    };
    let mut sum = 1.0;
    expr.apply_children(|child| {
        sum += copies * weigh(child, of_column)?;
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(sum)
}

/// Guards the windows of an optimized plan, and any calls that the optimizer has added.
pub(crate) fn guard_functions(plan: LogicalPlan) -> Result<LogicalPlan> {
    let guard = |mut expr: Expr| {
        match &mut expr {
            Expr::ScalarFunction(call) => {
                call.func = calls::guard(&call.func).unwrap_or_else(|| call.func.clone())
            }
            Expr::WindowFunction(call) => {
                if let WindowFunctionDefinition::AggregateUDF(function) = &mut call.fun {
                    *function = windows::guard(function)?;
                }
            }
            _ => return Ok(Transformed::no(expr)),
        }
        Ok(Transformed::yes(expr))
    };
    let guard_all = |node: LogicalPlan| node.map_expressions(|expr| expr.transform_up(guard));
    Ok(plan.transform_up_with_subqueries(guard_all)?.data)
}

/// The most rows in a batch of an optimized plan, where all statements have `memory` bytes. Each of
/// its constants may be copied into all.
pub(crate) fn batch_rows(plan: &LogicalPlan, memory: usize) -> Result<usize> {
    let (mut most, mut constants) = (BATCH_ROWS, 1);
    plan.apply_with_subqueries(|node| {
        let is_wide = |ty: &DataType| *ty == DataType::LargeUtf8 || ty.is_nested();
        if node.schema().fields().iter().any(|field| is_wide(field.data_type())) {
            most = (memory / WIDE_ROW_BYTES).clamp(1, WIDE_BATCH_ROWS);
        }
        if matches!(node, LogicalPlan::Values(_)) {
            return Ok(TreeNodeRecursion::Continue);
        }
        node.apply_expressions(|expr| {
            expr.apply(|expr| {
                let size = expr.as_literal().map_or(0, |value| value.size());
                constants += size.saturating_sub(size_of::<datafusion::common::ScalarValue>());
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    Ok((CONSTANT_BYTES / constants).clamp(1, most))
}

/// A rule with a checkpoint before each use.
#[derive(Debug)]
struct Checked<R: ?Sized>(Arc<R>);

/// DataFusion's logical rules.
pub(crate) fn rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    Optimizer::new().rules.into_iter().map(|rule| Arc::new(Checked(rule)) as _).collect()
}

/// DataFusion's physical rules.
pub(crate) fn physical_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    PhysicalOptimizer::new().rules.into_iter().map(|rule| Arc::new(Checked(rule)) as _).collect()
}

impl OptimizerRule for Checked<dyn OptimizerRule + Send + Sync> {
    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        checkpoint()?;
        self.0.rewrite(plan, config)
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }
}

impl PhysicalOptimizerRule for Checked<dyn PhysicalOptimizerRule + Send + Sync> {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        checkpoint()?;
        self.0.optimize(plan, config)
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}
