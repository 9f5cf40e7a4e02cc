//! Spells comparisons of rows column by column. DataFusion's own take NULL for a value.

use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::*;

use super::tree::{boolean, call, last_name, plain, take};

/// The expression without its rows, if it has a form that needs none.
pub(super) fn expr(expr: &mut Expr) -> Option<Expr> {
    use BinaryOperator::*;
    match expr {
        Expr::Function(function) => {
            let name = last_name(&function.name);
            let FunctionArguments::List(list) = &mut function.args else { return None };
            match (&*name, &mut plain(&mut list.args)?[..]) {
                ("row", items) => Some(Expr::Tuple(items.iter_mut().map(|it| take(it)).collect())),
                // Here NULLs are alike in PostgreSQL too.
                ("count", [row]) => {
                    **row = call("struct", items(row)?);
                    None
                }
                _ => None,
            }
        }
        Expr::BinaryOp { left, op: op @ (Eq | NotEq | Lt | LtEq | Gt | GtEq), right } => {
            compare(items(left)?, op, items(right)?)
        }
        Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => {
            let [left, right] = [items(left)?, items(right)?].map(|row| call("struct", row).into());
            Some(match expr {
                Expr::IsDistinctFrom(..) => Expr::IsDistinctFrom(left, right),
                _ => Expr::IsNotDistinctFrom(left, right),
            })
        }
        Expr::InList { expr, list, negated } => {
            let row = items(expr).filter(|row| row.len() * list.len() <= COMPARISONS)?;
            row.iter().all(|item| item.to_string().len() <= COPIED_BYTES).then_some(())?;
            let each = list.iter_mut().map(|other| compare(row.clone(), &Eq, items(other)?));
            let any = joined(each.collect::<Option<_>>()?, Or);
            Some(if *negated {
                Expr::UnaryOp { op: UnaryOperator::Not, expr: any.into() }
            } else {
                any
            })
        }
        _ => None,
    }
}

/// The most that one `IN` becomes.
const COMPARISONS: usize = 4096;
/// The most text in a column that it copies into each.
const COPIED_BYTES: usize = 128;
/// The most columns in a row.
const COLUMNS: usize = 32;

/// A copy of a row's columns, if each is a name or a constant. Copies of others could nest, and double
/// at each level.
fn items(row: &mut Expr) -> Option<Vec<Expr>> {
    fn is_simple(item: &Expr) -> bool {
        match item {
            Expr::Cast { expr, .. } | Expr::UnaryOp { expr, .. } => is_simple(expr),
            _ => matches!(item, Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Value(_)),
        }
    }
    if matches!(row, Expr::Function(function) if last_name(&function.name) == "row") {
        *row = expr(row)?;
    }
    let Expr::Tuple(items) = row else { return None };
    ((1..=COLUMNS).contains(&items.len()) && items.iter().all(is_simple)).then(|| items.clone())
}

fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::Nested(Expr::BinaryOp { left: left.into(), op, right: right.into() }.into())
}

/// As a balanced tree, since a chain would be too deep.
fn joined(mut all: Vec<Expr>, op: BinaryOperator) -> Expr {
    if all.len() < 2 {
        return all.pop().unwrap_or(boolean(false));
    }
    let later = all.split_off(all.len() / 2);
    binary(joined(all, op.clone()), op.clone(), joined(later, op))
}

fn compare(left: Vec<Expr>, op: &BinaryOperator, right: Vec<Expr>) -> Option<Expr> {
    use BinaryOperator::*;
    let mut pairs = (left.len() == right.len()).then(|| left.into_iter().zip(right))?;
    if matches!(op, Eq | NotEq) {
        let each = pairs.map(|(left, right)| binary(left, op.clone(), right));
        return Some(joined(each.collect(), if *op == Eq { And } else { Or }));
    }
    // The first pair that is not equal decides.
    let strict = if matches!(op, Lt | LtEq) { Lt } else { Gt };
    let last = pairs.next_back().map(|(left, right)| binary(left, op.clone(), right))?;
    Some(pairs.rfold(last, |rest, (left, right)| {
        let is_equal = binary(left.clone(), Eq, right.clone());
        Expr::Case {
            case_token: AttachedToken::empty(),
            end_token: AttachedToken::empty(),
            operand: None,
            conditions: vec![CaseWhen { condition: is_equal, result: rest }],
            else_result: Some(binary(left, strict.clone(), right).into()),
        }
    }))
}
