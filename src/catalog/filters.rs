//! Recognises the filters that name export ids or stages.

use std::collections::BTreeSet;

use datafusion::logical_expr::{Expr, Operator};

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

/// The export ids that a scan's filters let through, as far as one of them says.
pub(super) struct Ids(Option<BTreeSet<String>>);

impl Ids {
    pub fn named(filters: &[Expr]) -> Self {
        let ids = filters.iter().find_map(|filter| values_named(filter, "export_id"));
        Self(ids.map(|ids| ids.into_iter().map(String::from).collect()))
    }

    pub fn admit(&self, id: &str) -> bool {
        self.0.as_ref().is_none_or(|ids| ids.contains(id))
    }
}
