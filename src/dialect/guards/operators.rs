//! Puts a checkpoint on every input of every operator of a plan, and within its joins.

use std::fmt;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{
    HashJoinExec, NestedLoopJoinExec, NestedLoopJoinExecBuilder,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};

use super::allowance::{Allowance, checkpoint};
use super::edges::{Edge, Use};

/// How the names of the operators begin that gather no rows without counting them.
const PASSING: [&str; 7] =
    ["Aggregate", "Coalesce", "Cooperative", "GlobalLimit", "Projection", "Sort", "Union"];

/// `plan`, whose batches have up to `rows` rows, made to answer to `allowance`.
pub(crate) fn guard(
    plan: Arc<dyn ExecutionPlan>,
    allowance: &Arc<Allowance>,
    rows: usize,
) -> Result<Arc<dyn ExecutionPlan>> {
    let checked = |input, to, arrays, partitions| -> Arc<dyn ExecutionPlan> {
        let (allowance, batches) = (allowance.clone(), (rows, partitions));
        let edge = Arc::new(Edge { allowance, to, arrays, batches, taken: 0.into() });
        Arc::new(Checked { input, edge })
    };
    let guarded = plan.transform_up(|node| {
        let (arrays, node) = (arrays_made(&*node)?, check_matches(node)?);
        let partitions = node.output_partitioning().partition_count();
        let inputs = node.children().into_iter().enumerate();
        let inputs =
            inputs.map(|(at, own)| checked(own.clone(), use_of(&*node, at), arrays, partitions));
        replace_children_if_necessary(node.clone(), inputs.collect()).map(Transformed::yes)
    })?;
    Ok(checked(guarded.data, Use::Send, 0, 1))
}

/// What `node` does with the rows of one of its inputs.
fn use_of(node: &dyn ExecutionPlan, input: usize) -> Use {
    if let Some(unnest) = node.downcast_ref::<UnnestExec>() {
        let lists = unnest.list_column_indices().iter();
        return Use::Unnest(lists.map(|list| list.index_in_input_schema).collect());
    }
    match node.name() {
        name if name.ends_with("JoinExec") && input == 0 => Use::Repeat,
        name if name.ends_with("JoinExec") => Use::Probe,
        name if name.ends_with("WindowAggExec") => Use::Keep,
        // Its first input is the query, and the rest are the subqueries.
        "ScalarSubqueryExec" if input > 0 => Use::Repeat,
        name if PASSING.iter().any(|start| name.starts_with(start)) => Use::Pass,
        _ => Use::Gather,
    }
}

/// How many arrays `node` makes from each batch.
fn arrays_made(node: &dyn ExecutionPlan) -> Result<usize> {
    let mut count = 0;
    node.apply_expressions(&mut |expr| {
        expr.apply(|expr| {
            count += usize::from(!expr.children().is_empty());
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    let keys = node.downcast_ref::<AggregateExec>().map(AggregateExec::group_expr);
    let sets =
        keys.map_or(0, |keys| keys.groups().len().saturating_sub(1) * (keys.expr().len() + 8));
    Ok(count + sets)
}

/// Gives a join a checkpoint for each chunk of matches, unless every match gives a row.
fn check_matches(node: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let needs_one = |filter: Option<&JoinFilter>, kind: &JoinType| {
        filter.is_some() || !(kind.is_outer() || *kind == JoinType::Inner)
    };
    if let Some(join) = node.downcast_ref::<HashJoinExec>()
        && needs_one(join.filter(), join.join_type())
    {
        return join.builder().with_filter(Some(with_checkpoint(join.filter()))).build_exec();
    }
    if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>()
        && needs_one(join.filter(), join.join_type())
    {
        let filter = Some(with_checkpoint(join.filter()));
        return Ok(Arc::new(NestedLoopJoinExecBuilder::from(join).with_filter(filter).build()?));
    }
    Ok(node)
}

fn with_checkpoint(filter: Option<&JoinFilter>) -> JoinFilter {
    static CHECKPOINT: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
        let pass = Arc::new(|args: &[ColumnarValue]| checkpoint().map(|()| args[0].clone()));
        let ty = DataType::Boolean;
        Arc::new(create_udf("checkpoint", vec![ty.clone()], ty, Volatility::Volatile, pass))
    });
    let always = JoinFilter::new(lit(true), Vec::new(), Arc::new(Schema::empty()));
    let filter = filter.unwrap_or(&always);
    let (args, result) =
        (vec![filter.expression().clone()], Field::new("", DataType::Boolean, true));
    let call = ScalarFunctionExpr::new(
        "checkpoint",
        CHECKPOINT.clone(),
        args,
        result.into(),
        Arc::default(),
    );
    JoinFilter::new(Arc::new(call), filter.column_indices().to_vec(), filter.schema().clone())
}

#[derive(Debug)]
struct Checked {
    input: Arc<dyn ExecutionPlan>,
    edge: Arc<Edge>,
}

impl DisplayAs for Checked {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Checked {
    fn name(&self) -> &str {
        "Checked"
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
        Ok(Arc::new(Self { input, edge: self.edge.clone() }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let batches = self.edge.clone().carry(self.input.execute(partition, context)?)?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
