//! Recognises the filters that name replicas, runs, export ids or stages.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Operator};

use crate::insight::history::Selection;
use crate::ledger::Stage;

/// A longer list of ids is cheaper to check row by row than to look up.
const LIST: usize = 400;

fn text(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Literal(value, _) => value.try_as_str()?,
        Expr::Cast(cast) if cast.field.data_type().is_string() => text(&cast.expr),
        _ => None,
    }
}

pub(super) fn is_column(expr: &Expr, name: &str) -> bool {
    matches!(expr, Expr::Column(column) if column.name == name)
}

/// The strings, if `filter` says exactly that `column` is one of them.
pub(super) fn values_named<'a>(filter: &'a Expr, column: &str) -> Option<BTreeSet<&'a str>> {
    match filter {
        Expr::BinaryExpr(e) if e.op == Operator::Eq && is_column(&e.left, column) => {
            Some([text(&e.right)?].into())
        }
        Expr::BinaryExpr(e) if e.op == Operator::Eq && is_column(&e.right, column) => {
            Some([text(&e.left)?].into())
        }
        Expr::BinaryExpr(e) if e.op == Operator::Or => {
            Some(&values_named(&e.left, column)? | &values_named(&e.right, column)?)
        }
        Expr::InList(e) if !e.negated && e.list.len() <= LIST && is_column(&e.expr, column) => {
            e.list.iter().map(text).collect()
        }
        _ => None,
    }
}

/// The set of stages, if `filter` says exactly that `event` is one of them.
pub(super) fn stages_named(filter: &Expr) -> Option<u8> {
    let stages = values_named(filter, "event")?.into_iter().filter_map(Stage::from_name);
    Some(stages.fold(0, |set, stage| set | stage.bit()))
}

/// The number, if `filter` says that `run` is that.
fn run_named(filter: &Expr) -> Option<u64> {
    let Expr::BinaryExpr(e) = filter else { return None };
    let sides = [(&e.left, &e.right), (&e.right, &e.left)];
    let (_, number) =
        sides.into_iter().find(|(column, _)| e.op == Operator::Eq && is_column(column, "run"))?;
    let &ScalarValue::Int64(Some(number)) = number.as_literal()? else { return None };
    number.try_into().ok()
}

/// The episodes that a scan's filters let through, as far as they name them.
pub(super) fn selection(filters: &[Expr]) -> Selection {
    let named = |column| filters.iter().find_map(|filter| values_named(filter, column));
    Selection {
        replicas: named("replica").map(|names| names.into_iter().map(Arc::from).collect()),
        run_numbers: filters.iter().find_map(run_named).map(|number| [number].into()),
        ids: named("export_id").map(|ids| ids.into_iter().map(Arc::from).collect()),
        keys: None,
    }
}
