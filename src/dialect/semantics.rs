//! Rewrites a typed plan wherever DataFusion's result would differ from PostgreSQL's.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, NullEquality};
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::expr::{Sort, WindowFunctionDefinition};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Expr, ExprFunctionExt, ExprSchemable, Join, JoinType, LogicalPlan, LogicalPlanBuilder, cast,
    lit,
};

use super::functions::{Kind, length};
use super::operators::{Operand, binary, need_lengths};
use super::{aggregates, hunger};
use crate::sql::types::Type;

/// Rewrites casts, comparisons, orderings and aggregates, in subqueries too.
pub(crate) fn rewrite(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut retyped = false;
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let mut schema = merge_schema(&node.inputs());
        if let LogicalPlan::TableScan(scan) = &node {
            schema.merge(&scan.projected_schema);
        }
        let names = NamePreserver::new(&node);
        let node = node.map_expressions(|expr| {
            let name = names.save(&expr);
            let rewritten = expr.transform_up(|expr| {
                let new = rewrite_expr(&expr, &schema);
                retyped |= new
                    .as_ref()
                    .is_some_and(|new| new.get_type(&schema).ok() != expr.get_type(&schema).ok());
                Ok(new.map_or(Transformed::no(expr), Transformed::yes))
            })?;
            Ok(rewritten.update_data(|expr| name.restore(expr)))
        })?;
        let mut node = if retyped { node.data.recompute_schema()? } else { node.data };
        if let LogicalPlan::Sort(sort) = &mut node {
            order_by_length(&mut sort.expr, &schema);
        }
        Ok(Transformed::yes(node))
    })?;
    Ok(rewritten.data)
}

fn order_by_length(keys: &mut [Sort], schema: &DFSchema) {
    for key in
        keys.iter_mut().filter(|key| matches!(key.expr.get_type(schema), Ok(DataType::Interval(_))))
    {
        key.expr = length(std::mem::take(&mut key.expr));
    }
}

fn operands<'a>(
    exprs: impl IntoIterator<Item = &'a Expr>,
    schema: &DFSchema,
) -> Option<Vec<Operand<'a>>> {
    exprs.into_iter().map(|expr| Operand::new(expr, schema)).collect()
}

/// The operands as things that compare rightly, if they do not already.
fn comparable<'a>(
    exprs: impl IntoIterator<Item = &'a Expr>,
    schema: &DFSchema,
) -> Option<Vec<Expr>> {
    let operands = operands(exprs, schema).filter(|operands| need_lengths(operands))?;
    Some(operands.iter().map(Operand::length).collect())
}

/// Alternatives for one result, all as the one type, if they are intervals or `jsonb` and differ.
fn unified<'a>(exprs: impl IntoIterator<Item = &'a Expr>, schema: &DFSchema) -> Option<Vec<Expr>> {
    let operands = operands(exprs, schema)?;
    let ty = &operands.iter().find(|operand| !operand.is_unknown())?.ty;
    let needed = match ty {
        Type::Interval => need_lengths(&operands),
        Type::Jsonb => operands.iter().all(|operand| operand.ty == *ty || operand.is_unknown()),
        _ => false,
    };
    needed.then(|| operands.iter().map(|operand| operand.to(&ty.arrow())).collect())
}

fn rewrite_expr(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    match expr {
        Expr::BinaryExpr(e) => binary(&e.left, e.op, &e.right, schema),
        Expr::Cast(e) => {
            let (from, to) = (Operand::new(&e.expr, schema)?, Type::of(e.field.data_type()));
            let ours = match (&from.ty, &to) {
                _ if from.arrow.is_null() => false,
                (Type::Interval, Type::Interval) => true,
                _ if from.ty == to => false,
                (Type::Text, Type::Numeric) => false,
                (Type::Float4 | Type::Float8, _) if to.is_integer() => true,
                (Type::Text | Type::Jsonb, _) | (_, Type::Text | Type::Jsonb) => true,
                _ => false,
            };
            ours.then(|| Kind::Cast(e.field.data_type().clone()).call(vec![(*e.expr).clone()]))
        }
        Expr::Between(e) => {
            let [value, low, high] =
                comparable([&*e.expr, &e.low, &e.high], schema)?.try_into().ok()?;
            Some(if e.negated { value.not_between(low, high) } else { value.between(low, high) })
        }
        Expr::InList(e) => {
            let mut list = comparable(e.list.iter().chain([&*e.expr]), schema)?;
            Some(list.pop()?.in_list(list, e.negated))
        }
        Expr::Case(e) => {
            let results =
                e.when_then_expr.iter().map(|(_, then)| &**then).chain(e.else_expr.as_deref());
            let (mut results, mut case) = (unified(results, schema)?.into_iter(), e.clone());
            let slots =
                case.when_then_expr.iter_mut().map(|(_, then)| then).chain(&mut case.else_expr);
            slots.zip(&mut results).for_each(|(slot, result)| **slot = result);
            Some(Expr::Case(case))
        }
        Expr::ScalarFunction(e) => match e.name() {
            "coalesce" | "nvl" => Some(e.func.call(unified(&e.args, schema)?)),
            "greatest" | "least" => Some(
                Kind::Extreme { greatest: e.name() == "greatest" }.call(unified(&e.args, schema)?),
            ),
            "date_part" if Operand::new(e.args.get(1)?, schema)?.ty == Type::Interval => {
                Some(Kind::IntervalPart.call(e.args.clone()))
            }
            // DataFusion's seconds have no fraction.
            "date_part" => {
                let Expr::Literal(field, _) = e.args.first()? else { return None };
                let field = field.try_as_str()??.to_ascii_lowercase();
                let units = [("second", 1e6), ("millisecond", 1e3)];
                let (_, micros) =
                    units.into_iter().find(|unit| unit.0 == field.trim_end_matches('s'))?;
                let whole = e.func.call(vec![lit("microsecond"), e.args.get(1)?.clone()]);
                Some(cast(whole, DataType::Float64) / lit(micros))
            }
            "concat" | "concat_ws" => {
                let as_text = |operand: &Operand| operand.to(&Type::Text.arrow());
                Some(e.func.call(operands(&e.args, schema)?.iter().map(as_text).collect()))
            }
            "now" => Some(cast(expr.clone(), Type::TimestampTz.arrow())),
            _ => Some(hunger::guard(&e.func)?.call(e.args.clone())),
        },
        Expr::AggregateFunction(e) => {
            let mut call = e.clone();
            order_by_length(&mut call.params.order_by, schema);
            let arg = e.params.args.first()?.get_type(schema).ok()?;
            // DataFusion does not count the text behind string views that `array_agg` keeps.
            if e.func.name() == "array_agg" && arg == DataType::Utf8View {
                let (view, owned) = (
                    call.params.args[0].clone(),
                    cast(call.params.args[0].clone(), DataType::Utf8),
                );
                let keys = call.params.order_by.iter_mut().map(|key| &mut key.expr);
                keys.chain(&mut call.params.args)
                    .filter(|expr| **expr == view)
                    .for_each(|expr| *expr = owned.clone());
            }
            let ours = aggregates::replacement(e.func.name(), &arg).filter(|_| !e.params.distinct);
            call.func = ours.unwrap_or(call.func);
            (call != *e).then_some(Expr::AggregateFunction(call))
        }
        Expr::WindowFunction(e) => {
            let mut call = e.clone();
            order_by_length(&mut call.params.order_by, schema);
            // Ours cannot take values back, so it serves only frames that never shed any.
            if let Some(Ok(arg)) = e.params.args.first().map(|arg| arg.get_type(schema))
                && e.params.window_frame.is_ever_expanding()
                && let Some(ours) = aggregates::replacement(e.fun.name(), &arg)
            {
                call.fun = WindowFunctionDefinition::AggregateUDF(ours);
            }
            (call != *e).then_some(Expr::WindowFunction(call))
        }
        _ => None,
    }
}

/// Whether `join` is how the planner wrote `EXCEPT` or `INTERSECT`.
pub(crate) fn is_set_operation(join: &Join) -> bool {
    matches!(join.join_type, JoinType::LeftAnti | JoinType::LeftSemi)
        && join.null_equality == NullEquality::NullEqualsNull
}

/// Makes `EXCEPT ALL` and `INTERSECT ALL` match copies of a row one to one, by numbering them.
pub(crate) fn count_copies(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::Join(join)
            if is_set_operation(&join) && !matches!(*join.left, LogicalPlan::Distinct(_)) =>
        {
            let numbered = |side: &Arc<LogicalPlan>, keys: Vec<Expr>, name: &str| {
                let number = row_number().partition_by(keys).build()?.alias(name);
                LogicalPlanBuilder::new_from_arc(side.clone())
                    .window([number])?
                    .build()
                    .map(Arc::new)
            };
            let (left_keys, right_keys) = join.on.iter().cloned().unzip();
            let left = numbered(&join.left, left_keys, "left copy")?;
            let right = numbered(&join.right, right_keys, "right copy")?;
            let mut on = join.on;
            on.push((
                datafusion::prelude::ident("left copy"),
                datafusion::prelude::ident("right copy"),
            ));
            let columns = join.schema.columns().into_iter().map(Expr::Column);
            let Join { join_type, join_constraint, null_equality, .. } = join;
            let join = Join::try_new(
                left,
                right,
                on,
                None,
                join_type,
                join_constraint,
                null_equality,
                false,
            )?;
            Ok(Transformed::yes(
                LogicalPlanBuilder::from(LogicalPlan::Join(join)).project(columns)?.build()?,
            ))
        }
        other => Ok(Transformed::no(other)),
    })?;
    Ok(rewritten.data)
}
