//! Rewrites a typed plan wherever DataFusion's result would differ from PostgreSQL's.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, NullEquality, ScalarValue};
use datafusion::error::Result;
use datafusion::functions::unicode::expr_fn::left;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::expr::{Sort, WindowFunctionDefinition};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Distinct, Expr, ExprFunctionExt, ExprSchemable, Join, JoinType, LogicalPlan,
    LogicalPlanBuilder, Union, cast, lit, when,
};

use super::arrays::QUANTIFIED;
use super::functions::{Kind, length, unchecked};
use super::guards::allowance::checkpoint;
use super::guards::calls;
use super::numeric::{self, Scope};
use super::operators::{Operand, binary};
use super::unify::{self, comparable, comparable_with, operands, unified};
use super::{aggregates, computed, frames, misevaluated, misplanned};
use crate::columns::types::UTC;
use crate::pg::{Type, Value};

/// Rewrites casts, comparisons, orderings and aggregates, in subqueries too.
pub(crate) fn rewrite(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut retyped = false;
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let mut schema = merge_schema(&node.inputs());
        if let LogicalPlan::TableScan(scan) = &node {
            schema.merge(&scan.projected_schema);
        }
        let is_inner = match &node {
            LogicalPlan::Join(join) => join.join_type == JoinType::Inner,
            other => matches!(other, LogicalPlan::Filter(_)),
        };
        let inputs = Vec::from_iter(node.inputs().into_iter().cloned());
        let scope = Scope::new(&schema, inputs.iter().collect());
        let node = map_keeping_names(node, |expr| {
            expr.transform_up(|expr| {
                let mut new = rewrite_in(&expr, &scope)?;
                new =
                    misevaluated::guard(new.as_ref().unwrap_or(&expr), &schema, is_inner)?.or(new);
                if let Some(Expr::WindowFunction(call)) = &mut new {
                    frames::rewrite(&mut call.params, &schema)?;
                }
                let kind = |expr: &Expr| {
                    let field = expr.to_field(&schema).ok()?.1;
                    Some((field.data_type().clone(), field.metadata().clone()))
                };
                retyped |= new.as_ref().is_some_and(|new| kind(new) != kind(&expr));
                Ok(new.map_or(Transformed::no(expr), Transformed::yes))
            })
        })?;
        if retyped {
            misplanned::check_types_kept(&node.data, &schema)?;
        }
        let mut node = if retyped { node.data.recompute_schema()? } else { node.data };
        match &mut node {
            LogicalPlan::Sort(sort) => order_by_keys(&mut sort.expr, &schema),
            LogicalPlan::Distinct(Distinct::On(distinct)) => {
                distinct.on_expr.iter_mut().for_each(|key| to_key(key, &schema));
                distinct.sort_expr.iter_mut().for_each(|keys| order_by_keys(keys, &schema));
            }
            LogicalPlan::Union(union) => {
                let unified = unify::inputs(&union.inputs)?;
                if let Some(inputs) = unified.or_else(|| retyped.then(|| union.inputs.clone())) {
                    (*union, retyped) = (Union::try_new_with_loose_types(inputs)?, true);
                }
            }
            LogicalPlan::Join(join) if is_set_operation(join) => {
                if let Some([left, right]) =
                    unify::inputs(&[join.left.clone(), join.right.clone()])?.as_deref()
                {
                    (join.left, join.right, retyped) = (left.clone(), right.clone(), true);
                    node = node.recompute_schema()?;
                }
            }
            LogicalPlan::Values(values) => {
                if let Some(new) = unify::values(values)? {
                    (node, retyped) = (new, true);
                }
            }
            _ => {}
        }
        Ok(Transformed::yes(node))
    })?;
    Ok(rewritten.data)
}

/// Rewrites each of the node's own expressions, and keeps the names by which others refer to them.
pub(crate) fn map_keeping_names(
    node: LogicalPlan,
    mut rewrite: impl FnMut(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&node);
    node.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(rewrite(expr)?.update_data(|expr| name.restore(expr)))
    })
}

/// Rewrites an expression that reads no column.
pub(super) fn rewrite_constant(expr: Expr) -> Result<Expr> {
    let scope = Scope::new(DFSchema::empty_ref(), Vec::new());
    let rewritten = expr.transform_up(|expr| {
        Ok(rewrite_in(&expr, &scope)?.map_or(Transformed::no(expr), Transformed::yes))
    });
    Ok(rewritten?.data)
}

fn rewrite_in(expr: &Expr, scope: &Scope) -> Result<Option<Expr>> {
    checkpoint()?;
    let plain = unchecked(expr, scope.schema);
    let exact = numeric::rewrite(plain.as_ref().unwrap_or(expr), scope)?.or(plain);
    Ok(rewrite_expr(exact.as_ref().unwrap_or(expr), scope.schema).or(exact))
}

/// Makes an interval or a `jsonb` into that by which it compares.
pub(super) fn to_key(key: &mut Expr, schema: &DFSchema) {
    match key.get_type(schema) {
        Ok(DataType::Interval(_)) => *key = length(std::mem::take(key)),
        Ok(DataType::LargeUtf8) => *key = Kind::JsonOrder.call(vec![std::mem::take(key)]),
        _ => {}
    }
}

fn order_by_keys(keys: &mut [Sort], schema: &DFSchema) {
    keys.iter_mut().for_each(|key| to_key(&mut key.expr, schema));
}

/// `x = ANY (constants)` as a list, which a scan can use.
fn as_list(args: &[Expr], schema: &DFSchema) -> Option<Expr> {
    let [value, array, op, is_all] = args else { return None };
    let is_negated = [(lit("="), lit(false)), (lit("<>"), lit(true))]
        .iter()
        .position(|form| (&form.0, &form.1) == (op, is_all))?
        == 1;
    let text = match array {
        Expr::ScalarFunction(cast)
            if cast.name() == Kind::cast_name(&array.get_type(schema).ok()?) =>
        {
            cast.args.first()?
        }
        bare => bare,
    };
    let of_text = Type::Array(Box::new(Type::Text));
    let array = Operand::new(array, schema).filter(|own| own.ty == of_text || own.is_unknown());
    array.zip(Operand::new(value, schema).filter(|own| own.ty == Type::Text))?;
    let Ok(Value::Array(items)) = Value::parse(text.as_literal()?.try_as_str()??, &of_text) else {
        return None;
    };
    let list = items.iter().map(|item| lit(ScalarValue::Utf8(item.to_text(&Type::Text))));
    (!items.is_empty()).then(|| value.clone().in_list(list.collect(), is_negated))
}

fn rewrite_expr(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    match expr {
        Expr::BinaryExpr(e) => binary(&e.left, e.op, &e.right, schema),
        Expr::Cast(e) => {
            let (from, to) = (Operand::new(&e.expr, schema)?, Type::of(e.field.data_type()));
            let ours = match (&from.ty, &to) {
                _ if from.arrow.is_null() => false,
                (Type::Interval, Type::Interval | Type::Time) | (Type::Time, Type::Interval) => {
                    true
                }
                // A `regclass` must not stay one.
                (Type::Oid, _) => true,
                _ if from.ty == to => false,
                (Type::Float4 | Type::Float8, _) if to.is_integer() => true,
                (Type::Array(from), Type::Array(to)) => !from.is_number() || **to == Type::Numeric,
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
        Expr::InSubquery(e) => {
            let mut e = e.clone();
            comparable_with(&mut e.expr, &mut e.subquery, schema).map(|()| Expr::InSubquery(e))
        }
        Expr::SetComparison(e) => {
            let mut e = e.clone();
            comparable_with(&mut e.expr, &mut e.subquery, schema).map(|()| Expr::SetComparison(e))
        }
        Expr::Case(e) => {
            let (arms, mut case) = (&e.when_then_expr, e.clone());
            let tested = e.expr.iter().chain(arms.iter().map(|arm| &arm.0)).map(|own| &**own);
            let tested = e.expr.as_ref().and_then(|_| comparable(tested, schema));
            let slots =
                case.expr.iter_mut().chain(case.when_then_expr.iter_mut().map(|arm| &mut arm.0));
            slots.zip(tested.into_iter().flatten()).for_each(|(slot, new)| **slot = new);
            let results =
                unified(arms.iter().map(|arm| &*arm.1).chain(e.else_expr.as_deref()), schema);
            let slots =
                case.when_then_expr.iter_mut().map(|arm| &mut arm.1).chain(&mut case.else_expr);
            slots.zip(results.into_iter().flatten()).for_each(|(slot, new)| **slot = new);
            (case != *e).then_some(Expr::Case(case))
        }
        Expr::ScalarFunction(e) => match e.name() {
            "coalesce" | "nvl" | "make_array" => Some(e.func.call(unified(&e.args, schema)?)),
            "greatest" | "least" => {
                let args = unified(&e.args, schema)?;
                Some(match Operand::new(&args[0], schema)?.ty {
                    Type::Interval => Kind::Extreme { greatest: e.name() == "greatest" }.call(args),
                    _ => e.func.call(args),
                })
            }
            // It would take dates for whole days, and a time too late for its nanoseconds for NULL.
            "generate_series" if Operand::new(e.args.first()?, schema)?.ty.is_temporal() => {
                let ends = operands(e.args.get(..2)?, schema)?;
                let has = |ty| ends.iter().any(|end| end.ty == ty);
                let zone = (has(Type::TimestampTz) || !has(Type::Timestamp)).then(|| UTC.clone());
                let to = DataType::Timestamp(TimeUnit::Nanosecond, zone);
                let ends = e.args[..2].iter().map(|end| cast(end.clone(), to.clone()));
                Some(e.func.call(ends.chain(e.args[2..].iter().cloned()).collect()))
            }
            "nullif" => {
                let [a, b] = comparable(&e.args, schema)?.try_into().ok()?;
                let first = Operand::new(&e.args[0], schema)?;
                let kept = unified(&e.args, schema).filter(|_| first.is_unknown());
                let kept = kept.map_or(e.args[0].clone(), |mut both| both.swap_remove(0));
                when(a.eq(b).is_not_true(), kept).end().ok()
            }
            "concat" | "concat_ws" => {
                // Only a cast spells a boolean out.
                let as_text = |operand: &Operand| match operand.to(&Type::Text.arrow()) {
                    word if operand.ty == Type::Bool => left(word, lit(1i64)),
                    text => text,
                };
                Some(e.func.call(operands(&e.args, schema)?.iter().map(as_text).collect()))
            }
            "now" => Some(cast(expr.clone(), Type::TimestampTz.arrow())),
            name => {
                let listed = (name == QUANTIFIED).then(|| as_list(&e.args, schema)).flatten();
                let typed = || {
                    let is_parameter = |arg: &&Expr| matches!(arg, Expr::Placeholder(_));
                    e.args.iter().find(is_parameter)?;
                    let types =
                        Vec::from_iter(operands(&e.args, schema)?.into_iter().map(|o| o.arrow));
                    Some(e.func.call(computed::type_parameters(&e.func, &e.args, &types)?))
                };
                listed.or_else(typed).or_else(|| Some(calls::guard(&e.func)?.call(e.args.clone())))
            }
        },
        Expr::AggregateFunction(e) => {
            let mut call = e.clone();
            let arg = e.params.args.first()?.get_type(schema).ok()?;
            // PostgreSQL finds `DISTINCT` values by sorting them, and people rely on that order.
            if e.params.distinct && e.params.order_by.is_empty() && e.func.name().ends_with("_agg")
            {
                call.params.order_by.push(e.params.args[0].clone().sort(true, false));
            }
            order_by_keys(&mut call.params.order_by, schema);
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
            // Each distinct row or array would be kept, and counted, with its whole batch.
            if e.func.name() == "count" && e.params.distinct && arg.is_nested() {
                call.params.args[0] = Kind::Key.call(vec![call.params.args[0].clone()]);
            }
            if e.func.name() == "count" && e.params.distinct {
                to_key(&mut call.params.args[0], schema);
            }
            call.func = aggregates::decide(&e.func, &arg);
            (call != *e).then_some(Expr::AggregateFunction(call))
        }
        Expr::WindowFunction(e) => {
            let mut call = e.clone();
            order_by_keys(&mut call.params.order_by, schema);
            call.params.partition_by.iter_mut().for_each(|key| to_key(key, schema));
            if let ("lag" | "lead", [value, _, default]) = (e.fun.name(), &mut call.params.args[..])
                && let Some(Ok(both)) = unified([&*value, default], schema).map(<[_; 2]>::try_from)
            {
                [*value, *default] = both;
            }
            if let Some(Ok(arg)) = e.params.args.first().map(|arg| arg.get_type(schema))
                && let WindowFunctionDefinition::AggregateUDF(function) = &mut call.fun
            {
                *function = aggregates::decide(function, &arg);
            }
            Some(Expr::WindowFunction(call))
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
            let numbered = |side: &Arc<LogicalPlan>, mut keys: Vec<Expr>, name: &str| {
                keys.iter_mut().for_each(|key| to_key(key, side.schema()));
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
