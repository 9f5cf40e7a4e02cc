//! Lets through only the subqueries that DataFusion turns into joins rightly.
//!
//! Its joins know whether a row has a match, but not whether that is unknown. A filter needs no
//! more: `x IN (rows)` is true if some `x = row` is true, and false if every one is false.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue, SchemaError};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::expr::{Exists, SetQuantifier};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Expr, ExprSchemable, Filter, JoinType, LogicalPlan, Operator, Subquery, binary_expr, not,
};

use super::arrays::ARRAY_OF_ROWS;
use crate::pg::SqlError;

/// For a plan that is typed, and not yet optimized.
pub(crate) fn rewrite(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|node| {
        node.apply_expressions(|expr| expr.apply(check))?;
        if !matches!(node, LogicalPlan::Filter(_)) {
            node.apply_expressions(|expr| expr.apply(refuse_comparison))?;
        }
        match node {
            LogicalPlan::Join(ref join) => require(is_lateral(&join.right))?,
            LogicalPlan::Filter(Filter { predicate, input, .. }) => {
                let predicate = tell_truth(predicate, true, true, input.schema())?;
                return Ok(Transformed::yes(LogicalPlan::Filter(Filter::try_new(
                    predicate, input,
                )?)));
            }
            _ => {}
        }
        Ok(Transformed::no(node))
    });
    Ok(rewritten?.data)
}

/// For an error after every name has been found: one that is missing now was lost with a subquery.
pub(crate) fn blame_if_lost(error: DataFusionError) -> SqlError {
    match error.find_root() {
        DataFusionError::SchemaError(cause, _)
            if matches!(**cause, SchemaError::FieldNotFound { .. }) =>
        {
            refusal()
        }
        _ => error.into(),
    }
}

fn refusal() -> SqlError {
    SqlError::unsupported("this subquery").hint(
        "Write it as a join. A subquery may name the outer query's columns in its WHERE, and IN, \
         EXISTS, ANY and ALL may stand in the outer WHERE or HAVING.",
    )
}

fn require(holds: bool) -> Result<()> {
    if holds { Ok(()) } else { Err(refusal().into()) }
}

fn check(expr: &Expr) -> Result<TreeNodeRecursion> {
    require(match expr {
        Expr::Exists(exists) => match &*exists.subquery.subquery {
            LogicalPlan::Limit(limit) if limit.skip.is_none() && is_positive(&limit.fetch) => {
                is_plain(&limit.input, false)
            }
            rows => is_plain(rows, false),
        },
        Expr::InSubquery(within) => is_plain(&within.subquery.subquery, false),
        Expr::SetComparison(comparison) => is_plain(&comparison.subquery.subquery, false),
        Expr::ScalarSubquery(value) => !is_correlated(&value.subquery) || is_total(&value.subquery),
        Expr::ScalarFunction(call) => call.name() != ARRAY_OF_ROWS,
        _ => true,
    })?;
    Ok(TreeNodeRecursion::Continue)
}

fn refuse_comparison(expr: &Expr) -> Result<TreeNodeRecursion> {
    require(!matches!(expr, Expr::InSubquery(_) | Expr::SetComparison(_)))?;
    Ok(TreeNodeRecursion::Continue)
}

fn is_positive(count: &Option<Box<Expr>>) -> bool {
    matches!(count.as_deref(), Some(Expr::Literal(ScalarValue::Int64(Some(1..)), _)))
}

/// Whether it names a column of a query around it.
fn is_correlated(plan: &LogicalPlan) -> bool {
    !matches!(plan, LogicalPlan::Subquery(_))
        && (plan.contains_outer_reference() || plan.inputs().into_iter().any(is_correlated))
}

/// Whether its conditions on the outer row can be applied last. Through a grouping only equalities
/// can.
fn is_plain(plan: &LogicalPlan, is_grouped: bool) -> bool {
    let is_equality = |condition: &&Expr| match condition {
        Expr::BinaryExpr(both) if both.op == Operator::Eq => {
            [(&both.left, &both.right), (&both.right, &both.left)].iter().any(|(inner, outer)| {
                matches!(***inner, Expr::Column(_)) && !outer.any_column_refs()
            })
        }
        _ => false,
    };
    match plan {
        _ if !is_correlated(plan) => true,
        LogicalPlan::Filter(filter) => {
            let mut outer = split_conjunction(&filter.predicate);
            outer.retain(|condition| condition.contains_outer());
            (!is_grouped || outer.iter().all(is_equality)) && is_plain(&filter.input, is_grouped)
        }
        _ if plan.contains_outer_reference() => false,
        LogicalPlan::Aggregate(groups) => {
            !groups.group_expr.is_empty()
                && !matches!(groups.group_expr[0], Expr::GroupingSet(_))
                && is_plain(&groups.input, true)
        }
        LogicalPlan::Join(join) if join.join_type == JoinType::Inner => {
            is_plain(&join.left, is_grouped) && is_plain(&join.right, is_grouped)
        }
        LogicalPlan::Projection(projection) => is_plain(&projection.input, is_grouped),
        LogicalPlan::Distinct(datafusion::logical_expr::Distinct::All(input)) => {
            is_plain(input, true)
        }
        _ => false,
    }
}

/// Whether it is one row of aggregates, over rows that equal the outer row in some columns.
fn is_total(plan: &LogicalPlan) -> bool {
    let LogicalPlan::Projection(projection) = plan else { return false };
    let LogicalPlan::Aggregate(total) = &*projection.input else { return false };
    total.group_expr.is_empty()
        && !plan.contains_outer_reference()
        && !projection.input.contains_outer_reference()
        && is_plain(&total.input, true)
}

/// Whether the right side of a join is fit to be one, if it is `LATERAL`.
fn is_lateral(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Subquery(rows) => is_plain(&rows.subquery, false) || is_total(&rows.subquery),
        LogicalPlan::SubqueryAlias(alias) => is_lateral(&alias.input),
        LogicalPlan::Projection(renamed) => is_lateral(&renamed.input),
        _ => true,
    }
}

/// A condition that is `wanted` exactly where this one is, with `EXISTS` for its comparisons with
/// rows. With `is_alone`, nothing but `AND` is around it.
fn tell_truth(condition: Expr, wanted: bool, is_alone: bool, input: &DFSchema) -> Result<Expr> {
    Ok(match condition {
        Expr::BinaryExpr(both) if matches!(both.op, Operator::And | Operator::Or) => {
            let is_alone = is_alone && both.op == Operator::And;
            let [left, right] =
                [both.left, both.right].map(|it| tell_truth(*it, wanted, is_alone, input));
            binary_expr(left?, both.op, right?)
        }
        Expr::Not(inner) => not(tell_truth(*inner, !wanted, false, input)?),
        // DataFusion has a join for this one that minds NULLs.
        Expr::InSubquery(within)
            if is_alone
                && within.expr.any_column_refs()
                && !is_correlated(&within.subquery.subquery) =>
        {
            Expr::InSubquery(within)
        }
        Expr::InSubquery(within) => {
            let any =
                some(*within.expr, Operator::Eq, within.subquery, wanted != within.negated, input)?;
            if within.negated { not(any) } else { any }
        }
        Expr::SetComparison(it) if it.quantifier == SetQuantifier::Any => {
            some(*it.expr, it.op, it.subquery, wanted, input)?
        }
        Expr::SetComparison(it) => {
            not(some(*it.expr, it.op.negate().ok_or_else(refusal)?, it.subquery, !wanted, input)?)
        }
        other => other.apply(refuse_comparison).map(|_| other)?,
    })
}

/// `value op ANY (rows)`, with the other of true and false than `wanted` where that is unknown.
fn some(
    value: Expr,
    op: Operator,
    mut rows: Subquery,
    wanted: bool,
    input: &DFSchema,
) -> Result<Expr> {
    let outer = value.transform_up(|part| match part {
        Expr::Column(ref column) => {
            let outer = Expr::OuterReferenceColumn(part.to_field(input)?.1, column.clone());
            rows.outer_ref_columns.push(outer.clone());
            Ok(Transformed::yes(outer))
        }
        Expr::OuterReferenceColumn(..) | Expr::ScalarSubquery(_) | Expr::Exists(_) => {
            Err(refusal().into())
        }
        _ => require(!part.is_volatile_node()).map(|()| Transformed::no(part)),
    })?;
    let column = rows.subquery.schema().columns().into_iter().next().ok_or_else(refusal)?;
    let holds = binary_expr(outer.data, op, Expr::Column(column));
    let kept = Filter::try_new(if wanted { holds } else { holds.is_not_false() }, rows.subquery)?;
    rows.subquery = Arc::new(LogicalPlan::Filter(kept));
    Ok(Expr::Exists(Exists::new(rows, false)))
}
