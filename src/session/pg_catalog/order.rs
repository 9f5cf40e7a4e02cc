//! Lists a relation's columns in their order, where a query asks for none.
//!
//! PostgreSQL promises no order either, but its plans nearly always give this one, and clients have
//! come to rely on that. A hash join would sort them by whatever it probes with.

use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Projection};

/// Sorts a plain selection from `pg_attribute`, joined or not.
pub(in crate::session) fn order_attributes(plan: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Projection(Projection { input, expr, schema, .. }) = &plan else {
        return Ok(plan);
    };
    let column = |name| input.schema().columns_with_unqualified_name(name).into_iter().next();
    let (Some(relation), Some(number)) = (column("attrelid"), column("attnum")) else {
        return Ok(plan);
    };
    if plan.exists(|node| Ok(matches!(node, LogicalPlan::Sort(_))))? {
        return Ok(plan);
    }
    let sorted = LogicalPlanBuilder::new_from_arc(input.clone())
        .sort_by([relation, number].map(Expr::Column))?
        .build()?;
    Projection::try_new_with_schema(expr.clone(), sorted.into(), schema.clone())
        .map(LogicalPlan::Projection)
}
