//! Refuses the plans that DataFusion would run to another answer than PostgreSQL's.

use arrow::datatypes::Field;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, ExprSchema};
use datafusion::logical_expr::expr::AggregateFunction;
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
                    Expr::AggregateFunction(call) => Some(call),
                    _ => None,
                });
                let keys = calls.clone().flat_map(|call| &call.params.order_by);
                let ordered = calls.clone().filter(|call| !call.params.order_by.is_empty());
                let clashes = |call: &AggregateFunction| match &call.params.order_by[..] {
                    // It will be given a rising order.
                    [] => call.func.name().ends_with("_agg") && keys.clone().any(|key| !key.asc),
                    order => ordered.clone().any(|other| other.params.order_by != order),
                };
                if calls.filter(|call| call.params.distinct).any(clashes) {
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

/// A recursion, and a subquery that names a column of `input`, are planned for the types that numbers
/// had before they were rewritten.
pub(super) fn check_types_kept(node: &LogicalPlan, input: &DFSchema) -> SqlResult<()> {
    let differ = |old: &Field, new: &Field| {
        old.data_type().is_numeric() && old.data_type() != new.data_type()
    };
    let mut is_changed = false;
    if let LogicalPlan::RecursiveQuery(query) = node {
        let fields = |term: &LogicalPlan| term.schema().fields().clone();
        let terms = [fields(&query.static_term), fields(&query.recursive_term)];
        let planned = node.schema().fields();
        is_changed =
            terms.iter().any(|term| planned.iter().zip(term).any(|(old, new)| differ(old, new)));
    }
    node.apply_subqueries(|subquery| {
        let LogicalPlan::Subquery(subquery) = subquery else {
            return Ok(TreeNodeRecursion::Continue);
        };
        for named in &subquery.outer_ref_columns {
            if let Expr::OuterReferenceColumn(old, column) = named {
                is_changed |= input.field_from_column(column).is_ok_and(|new| differ(old, new));
            }
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    if is_changed {
        return Err(SqlError::unsupported("this number in a recursion, or named by a subquery,")
            .hint("Cast it, where it is made, to bigint, double precision or numeric(38, n)."));
    }
    Ok(())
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
