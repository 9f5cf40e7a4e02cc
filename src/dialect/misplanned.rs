//! Refuses the plans that DataFusion would run to another answer than PostgreSQL's.

use datafusion::common::Column;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, JoinConstraint, LogicalPlan, Projection, Sort};

use super::misread;
use crate::pg::{SqlError, SqlResult, Type};

/// The functions that give another value at each call.
pub(super) const VOLATILE: [&str; 3] = ["random", "rand", "uuid"];

/// For a plan as it comes from the statement.
pub(super) fn check(plan: &LogicalPlan) -> SqlResult<()> {
    plan.apply_with_subqueries(|node| {
        match node {
            LogicalPlan::Sort(sort) => order(sort)?,
            LogicalPlan::Projection(projection) => all_columns(projection)?,
            LogicalPlan::Union(union) => {
                for at in 0..union.schema.fields().len() {
                    let types =
                        union.inputs.iter().map(|input| input.schema().field(at).data_type());
                    if types.clone().any(|ty| ty.is_string())
                        && types.clone().any(|ty| Type::of(ty).is_number())
                    {
                        return Err(SqlError::unsupported("a UNION of text and numbers")
                            .hint("Cast one of them.")
                            .into());
                    }
                }
            }
            // It may turn one order round to share the other.
            LogicalPlan::Aggregate(groups) => {
                let calls = groups.aggr_expr.iter().filter_map(|call| match call {
                    Expr::AggregateFunction(call) => Some(&call.params),
                    _ => None,
                });
                let ordered = calls.filter(|call| !call.order_by.is_empty());
                let distinct = ordered.clone().find(|call| call.distinct);
                if distinct.is_some_and(|first| {
                    ordered.clone().any(|call| call.order_by != first.order_by)
                }) {
                    return Err(SqlError::unsupported(
                        "an ordered DISTINCT aggregate beside another order",
                    )
                    .into());
                }
            }
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(())
}

/// In an expression of `ORDER BY`, PostgreSQL takes a name for the input's column. DataFusion takes
/// it for the output's.
fn order(sort: &Sort) -> SqlResult<()> {
    let LogicalPlan::Projection(output) = &*sort.input else { return Ok(()) };
    let keys = sort.expr.iter().filter(|key| !matches!(key.expr, Expr::Column(_)));
    for Column { name, .. } in
        keys.flat_map(|key| key.expr.column_refs()).filter(|it| it.relation.is_none())
    {
        let is_other = |expr: &Expr| match expr {
            Expr::Alias(alias) if alias.name == *name => {
                alias.expr.try_as_col().is_none_or(|it| it.name != *name)
            }
            _ => false,
        };
        if output.expr.iter().any(is_other)
            && output.input.schema().has_column_with_unqualified_name(name)
        {
            return Err(SqlError::unsupported(format!(
                "an expression in ORDER BY of \"{name}\", which names both an output and an input,"
            ))
            .hint("Give the output another name."));
        }
    }
    Ok(())
}

/// Of `*` over a join with `USING`, PostgreSQL gives the merged columns first, from the left side.
fn all_columns(projection: &Projection) -> SqlResult<()> {
    let mut input = &*projection.input;
    while let LogicalPlan::Filter(_) | LogicalPlan::Window(_) = input {
        input = input.inputs()[0];
    }
    let LogicalPlan::Join(join) = input else { return Ok(()) };
    let given = Vec::from_iter(
        projection.expr.iter().filter_map(Expr::try_as_col).filter(|it| join.schema.has_column(it)),
    );
    let is_all = given.len() + join.on.len() == join.schema.fields().len()
        && join
            .on
            .iter()
            .flat_map(|(left, right)| [left, right])
            .filter(|key| key.try_as_col().is_some_and(|key| given.contains(&key)))
            .count()
            == join.on.len();
    let leads =
        join.on.iter().zip(&given).all(|((left, _), given)| left.try_as_col() == Some(given));
    if join.join_constraint == JoinConstraint::Using && is_all && !leads {
        Err(misread::merging())
    } else {
        Ok(())
    }
}

/// How often the plan works out a value that differs each time.
pub(crate) fn volatile_calls(plan: &LogicalPlan) -> SqlResult<usize> {
    let is_call =
        |expr: &Expr| matches!(expr, Expr::ScalarFunction(call) if VOLATILE.contains(&call.name()));
    let mut count = 0;
    plan.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            expr.apply(|expr| {
                let is_repeated = match expr {
                    Expr::Between(between) => between.expr.exists(|part| Ok(is_call(part)))?,
                    _ => false,
                };
                count += usize::from(is_call(expr) || is_repeated);
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    Ok(count)
}

/// Refuses a plan that has more of those than `before`, as when a `WITH` query is named twice.
pub(crate) fn check_volatile_calls(plan: &LogicalPlan, before: usize) -> SqlResult<()> {
    if before > 0 && volatile_calls(plan)? > before {
        return Err(SqlError::unsupported("using one value of random() twice in this way")
            .hint("Select it in a subquery in FROM, and name that once."));
    }
    Ok(())
}
