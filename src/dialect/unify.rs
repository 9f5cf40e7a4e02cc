//! Gives values that are compared, or that fill one column, the type in which PostgreSQL has them.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::binary::binary_numeric_coercion;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Subquery, Values, cast};

use super::operators::{Operand, WRITTEN, keyed_type, meeting_type, need_lengths};
use crate::pg::Type;

pub(super) fn operands<'a>(
    exprs: impl IntoIterator<Item = &'a Expr>,
    schema: &DFSchema,
) -> Option<Vec<Operand<'a>>> {
    exprs.into_iter().map(|expr| Operand::new(expr, schema)).collect()
}

/// The operands as things that compare rightly, if they do not already.
pub(super) fn comparable<'a>(
    exprs: impl IntoIterator<Item = &'a Expr>,
    schema: &DFSchema,
) -> Option<Vec<Expr>> {
    make_comparable(&operands(exprs, schema)?)
}

fn make_comparable(operands: &[Operand]) -> Option<Vec<Expr>> {
    match meeting_type(operands) {
        Some(ty) => Some(operands.iter().map(|operand| operand.to(&ty.arrow())).collect()),
        None => keyed_type(operands).map(|ty| operands.iter().map(|it| it.key(&ty)).collect()),
    }
}

/// Alternatives for one result, all as the one type, if they are times, intervals or `jsonb` and
/// differ, or some are in quotes.
pub(super) fn unified<'a>(
    exprs: impl IntoIterator<Item = &'a Expr>,
    schema: &DFSchema,
) -> Option<Vec<Expr>> {
    unify(&operands(exprs, schema)?)
}

fn unify(operands: &[Operand]) -> Option<Vec<Expr>> {
    let is_jsonb = |operand: &Operand| operand.ty == Type::Jsonb || operand.is_unknown();
    let is_quoted = |operand: &Operand| {
        operand.is_unknown() && operand.ty == Type::Text && !operand.arrow.is_null()
    };
    let ty = match operands.iter().find(|operand| !operand.is_unknown())?.ty {
        Type::Interval if need_lengths(operands) => Type::Interval,
        Type::Jsonb if operands.iter().all(is_jsonb) => Type::Jsonb,
        // DataFusion would make text of them all.
        ref ty if (ty.is_number() || *ty == Type::Bool) && operands.iter().any(is_quoted) => {
            let known = operands.iter().filter(|operand| !operand.is_unknown());
            let to = &known
                .max_by_key(|operand| (!operand.ty.is_integer(), operand.arrow.primitive_width()))?
                .arrow;
            return Some(
                operands
                    .iter()
                    .map(|it| it.to(if is_quoted(it) { to } else { &it.arrow }))
                    .collect(),
            );
        }
        _ => meeting_type(operands)?,
    };
    Some(operands.iter().map(|operand| operand.to(&ty.arrow())).collect())
}

/// Numbers as the one type that holds them all.
fn widest(operands: &[Operand]) -> Option<Vec<Expr>> {
    let mut types = operands.iter().map(|operand| operand.ty.is_number().then_some(&operand.arrow));
    let first = types.next()??.clone();
    let to = types.try_fold(first, |so_far, next| match next? {
        next if next.is_floating() || so_far.is_floating() => Some(DataType::Float64),
        next => binary_numeric_coercion(&so_far, next),
    })?;
    Some(operands.iter().map(|operand| cast(operand.to(&operand.arrow), to.clone())).collect())
}

/// Makes a value and a subquery's column compare rightly. The column gets a name of its own:
/// DataFusion takes it for the outer query's if they share one.
pub(super) fn comparable_with(
    value: &mut Expr,
    subquery: &mut Subquery,
    schema: &DFSchema,
) -> Option<()> {
    let inner = subquery.subquery.clone();
    let column = Expr::Column(inner.schema().columns().into_iter().next()?);
    let both = [Operand::new(value, schema)?, Operand::new(&column, inner.schema())?];
    let made = make_comparable(&both).and_then(|both| both.try_into().ok());
    let [outer, column] = made.unwrap_or_else(|| [value.clone(), column.clone()]);
    let named = LogicalPlanBuilder::new_from_arc(inner).project([column.alias("compared")]);
    // DataFusion cannot lift a condition on the outer row through a relation's name.
    let plan = match subquery.outer_ref_columns.is_empty() {
        true => named.ok()?.alias("subquery of a comparison").ok()?.build().ok()?,
        false => named.ok()?.build().ok()?,
    };
    (*value, subquery.subquery) = (outer, Arc::new(plan));
    Some(())
}

/// The inputs of a set operation with one type for each column of times or numbers, if they differ in any.
pub(super) fn inputs(all: &[Arc<LogicalPlan>]) -> Result<Option<Vec<Arc<LogicalPlan>>>> {
    let columns = |input: &Arc<LogicalPlan>| input.schema().columns().into_iter().map(Expr::Column);
    let old = Vec::from_iter(all.iter().map(|input| Vec::from_iter(columns(input))));
    let mut new = old.clone();
    for at in 0..old.first().map_or(0, Vec::len) {
        let column =
            old.iter().zip(all).map(|(own, input)| Operand::new(own.get(at)?, input.schema()));
        let differ = |own: &Vec<Operand>| own.iter().any(|one| one.arrow != own[0].arrow);
        let column = column.collect::<Option<_>>().filter(differ);
        let unified = column.and_then(|column| unify(&column).or_else(|| widest(&column)));
        for ((exprs, input), unified) in new.iter_mut().zip(all).zip(unified.into_iter().flatten())
        {
            let (qualifier, field) = input.schema().qualified_field(at);
            exprs[at] = unified.alias_qualified(qualifier.cloned(), field.name());
        }
    }
    let project = |(input, exprs): (&Arc<LogicalPlan>, Vec<Expr>)| {
        LogicalPlanBuilder::new_from_arc(input.clone()).project(exprs)?.build().map(Arc::new)
    };
    (new != old).then(|| all.iter().zip(new).map(project).collect()).transpose()
}

/// `VALUES` anew, if DataFusion has had dates and instants meet in nanoseconds or in no zone, or if a
/// number's type has changed.
pub(super) fn values(old: &Values) -> Result<Option<LogicalPlan>> {
    let is_guess = |ty: &DataType| {
        matches!(ty, DataType::Timestamp(TimeUnit::Nanosecond, _) | DataType::Timestamp(_, None))
    };
    let mut rows = None;
    for (at, _) in old.schema.fields().iter().enumerate().filter(|own| is_guess(own.1.data_type()))
    {
        // A cell that has been rewritten has its old name as an alias.
        let cells = old.values.iter().map(|row| match &row[at] {
            Expr::Alias(alias) => &*alias.expr,
            cell => cell,
        });
        let bare = cells.map(|cell| match cell {
            Expr::Cast(cast)
                if is_guess(cast.field.data_type()) && cast.field.name() != WRITTEN =>
            {
                &*cast.expr
            }
            other => other,
        });
        let Some(column) = unified(bare, &DFSchema::empty()) else { continue };
        let rows = rows.get_or_insert_with(|| old.values.clone());
        rows.iter_mut().zip(column).for_each(|(row, cell)| row[at] = cell);
    }
    for (at, field) in old.schema.fields().iter().enumerate() {
        let cells = operands(old.values.iter().map(|row| &row[at]), DFSchema::empty_ref());
        let is_changed = |cell: &Operand| cell.ty.is_number() && cell.arrow != *field.data_type();
        let changed = cells.filter(|cells| cells.iter().any(is_changed));
        let Some(column) = changed.and_then(|cells| widest(&cells)) else { continue };
        let rows = rows.get_or_insert_with(|| old.values.clone());
        rows.iter_mut().zip(column).for_each(|(row, cell)| row[at] = cell);
    }
    rows.map(|rows| LogicalPlanBuilder::values(rows)?.build()).transpose()
}
