//! Reshapes the groups of an optimized plan: equal intervals or `jsonb` fall into one, and sums of
//! integers do not wrap. The built-in engine needs neither, so it gets its plans before this.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::functions_aggregate::min_max::min_udaf;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, LogicalPlan, Projection, Window, cast,
};

use super::aggregates;
use super::functions::Kind;
use super::semantics::to_key;
use crate::pg::SqlError;

pub(crate) fn rewrite(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let has_keyed = |plan: &LogicalPlan| {
            let mut types = plan.schema().fields().iter().map(|field| field.data_type());
            types.any(|ty| matches!(ty, DataType::Interval(_) | DataType::LargeUtf8))
        };
        let new = match &node {
            LogicalPlan::Aggregate(aggregate) => regroup(aggregate)?,
            LogicalPlan::Window(window) => {
                let mut calls = window.window_expr.clone();
                let sums = widen_sums(&mut calls, window.input.schema())?;
                let widen = || {
                    let new = LogicalPlan::Window(Window::try_new(calls, window.input.clone())?);
                    restore(new, &window.schema, window.window_expr.len(), &sums, &[])
                };
                (!sums.is_empty()).then(widen).transpose()?
            }
            LogicalPlan::Join(join) if has_keyed(&join.left) || has_keyed(&join.right) => {
                let mut join = join.clone();
                for (left, right) in &mut join.on {
                    for (key, side) in [(left, &join.left), (right, &join.right)] {
                        to_key(key, side.schema());
                    }
                }
                Some(LogicalPlan::Join(join))
            }
            _ => None,
        };
        Ok(new.map_or(Transformed::no(node), Transformed::yes))
    })?;
    Ok(rewritten.data)
}

fn regroup(old: &Aggregate) -> Result<Option<LogicalPlan>> {
    let (mut keys, mut calls) = (old.group_expr.clone(), old.aggr_expr.clone());
    let (sums, mut moved) = (widen_sums(&mut calls, old.input.schema())?, Vec::new());
    let is_interval =
        |key: &Expr| matches!(key.get_type(old.input.schema()), Ok(DataType::Interval(_)));
    for (at, key) in keys.iter_mut().enumerate() {
        if matches!(key, Expr::GroupingSet(set) if set.distinct_expr().into_iter().any(is_interval))
        {
            let hint = "Group by extract(epoch FROM ...), or by a difference of two timestamps.";
            return Err(SqlError::unsupported("this interval in grouping sets").hint(hint).into());
        }
        let any = match key.get_type(old.input.schema())? {
            DataType::LargeUtf8 => Some(min_udaf()),
            other => aggregates::replacement("min", &other),
        };
        if let Some(any) = any {
            let mut bare = key.clone().unalias();
            calls.push(any.call(vec![bare.clone()]).alias(format!("key {at}")));
            to_key(&mut bare, old.input.schema());
            *key = bare.alias(format!("order of key {at}"));
            moved.push(at);
        }
    }
    if sums.is_empty() && moved.is_empty() {
        return Ok(None);
    }
    let new = LogicalPlan::Aggregate(Aggregate::try_new(old.input.clone(), keys, calls)?);
    restore(new, &old.schema, old.aggr_expr.len(), &sums, &moved).map(Some)
}

/// Has each `sum` of `bigint`s among `calls` add decimals, and gives their places.
fn widen_sums(calls: &mut [Expr], input: &DFSchema) -> Result<Vec<usize>> {
    let mut places = Vec::new();
    for (at, call) in calls.iter_mut().enumerate() {
        let (mut new, name) = (call.clone().unalias(), call.schema_name().to_string());
        let args = match &mut new {
            Expr::AggregateFunction(own) if own.func.name() == "sum" => &mut own.params.args,
            Expr::WindowFunction(own) if own.fun.name() == "sum" => &mut own.params.args,
            _ => continue,
        };
        let [arg] = &mut args[..] else { continue };
        let source = if let Expr::Cast(own) = &*arg { &own.expr } else { &*arg };
        let is_narrow = matches!(source.get_type(input)?, DataType::Int16 | DataType::Int32);
        if arg.get_type(input)? == DataType::Int64 && !is_narrow {
            *arg = cast(std::mem::take(arg), DataType::Decimal128(28, 0));
            *call = new.alias(format!("wide {name}"));
            places.push(at);
        }
    }
    Ok(places)
}

/// Gives `new` the columns of `old` again, which end with so many `calls`. Those at `sums` among
/// them have been widened, and the columns at `moved` have been added at the end.
fn restore(
    new: LogicalPlan,
    old: &DFSchema,
    calls: usize,
    sums: &[usize],
    moved: &[usize],
) -> Result<LogicalPlan> {
    let mut columns = Vec::from_iter(new.schema().columns().into_iter().map(Expr::Column));
    let added = columns.split_off(old.fields().len());
    moved.iter().zip(added).for_each(|(at, column)| columns[*at] = column);
    for at in sums.iter().map(|at| old.fields().len() - calls + at) {
        columns[at] = Kind::Cast(DataType::Int64).call(vec![std::mem::take(&mut columns[at])]);
    }
    let named = columns.into_iter().zip(old.columns()).map(|(expr, name)| match expr {
        Expr::Column(same) if same == name => Expr::Column(same),
        other => other.alias_qualified(name.relation, name.name),
    });
    Projection::try_new(named.collect(), Arc::new(new)).map(LogicalPlan::Projection)
}
