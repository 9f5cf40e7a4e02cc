//! Refuses what the parser or DataFusion would take, and then ignore or read otherwise than
//! PostgreSQL does.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::*;

use super::tree::{fold, last_name};
use crate::pg::{SqlError, SqlResult};

fn refuse<T>(what: &str, hint: &str) -> SqlResult<T> {
    Err(SqlError::unsupported(what).hint(hint))
}

/// Looks at an expression before its parts, and after [`super::rows`] has had it.
pub(super) fn expr(expr: &Expr) -> SqlResult<()> {
    use BinaryOperator::*;
    match expr {
        Expr::SimilarTo { .. } => refuse("SIMILAR TO", "Use LIKE, or ~ with ^ and $."),
        Expr::Tuple(items) if !items.is_empty() => {
            refuse("a row of values here", "Name its columns one by one.")
        }
        Expr::IsDistinctFrom(_, right) | Expr::IsNotDistinctFrom(_, right)
            if matches!(**right, Expr::BinaryOp { op: And | Or, .. }) =>
        {
            refuse("AND or OR after IS DISTINCT FROM", "Put the comparison in parentheses.")
        }
        Expr::BinaryOp {
            op: PGRegexMatch | PGRegexIMatch | PGRegexNotMatch | PGRegexNotIMatch,
            right,
            ..
        } if matches!(**right, Expr::BinaryOp { op: StringConcat, .. }) => {
            refuse("|| after ~", "Put the pattern in parentheses.")
        }
        Expr::UnaryOp { op: UnaryOperator::Minus, expr }
            if matches!(**expr, Expr::BinaryOp { op: PGExp, .. }) =>
        {
            refuse("a minus sign before ^", "Say with parentheses which comes first.")
        }
        Expr::Value(ValueWithSpan { value: Value::HexStringLiteral(_), .. }) => {
            refuse("a bit string", "Write bytes as '\\x1f'::bytea.")
        }
        Expr::Substring { substring_from: Some(from), .. }
            if super::tree::string(from).is_some() =>
        {
            refuse("substring with a pattern", "Use regexp_match.")
        }
        Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. })
            if digits.parse::<u128>().is_ok_and(|number| number > 1 << 63)
                || digits.parse().is_ok_and(f64::is_infinite) =>
        {
            refuse("so large a number", "An integer has 64 bits. Write a larger one as a float.")
        }
        Expr::Function(function) => call(function),
        _ => Ok(()),
    }
}

/// DataFusion plans an array's items as if there were no `WITH`.
pub(super) fn within_with(expr: &Expr) -> SqlResult<()> {
    match expr {
        Expr::Array(items) if visit_relations(items, |_| ControlFlow::Break(())).is_break() => {
            refuse("a subquery in ARRAY[...] under WITH", "Select its value first.")
        }
        _ => Ok(()),
    }
}

fn call(function: &Function) -> SqlResult<()> {
    let name = last_name(&function.name);
    if ["array_dims", "array_ndims"].contains(&&*name) {
        return refuse(&name, "Use cardinality.");
    }
    if let FunctionArguments::List(list) = &function.args {
        let is_row = |arg: &FunctionArg| {
            matches!(arg, FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(_)))
        };
        if list.args.iter().any(is_row) {
            return refuse("a whole row as an argument", "Name one of its columns.");
        }
        let is_numbered = |clause: &FunctionArgumentClause| {
            let FunctionArgumentClause::OrderBy(keys) = clause else { return false };
            keys.iter().any(|key| matches!(key.expr, Expr::Value(_)))
        };
        if list.clauses.iter().any(is_numbered) {
            return refuse("a constant in an aggregate's ORDER BY", "Name the column.");
        }
    }
    match &function.over {
        Some(WindowType::WindowSpec(own)) => window(own),
        _ => Ok(()),
    }
}

pub(super) fn window(window: &WindowSpec) -> SqlResult<()> {
    match window.window_name {
        Some(_) => refuse("adding to a named window", "Write the whole window out."),
        None => Ok(()),
    }
}

pub(super) fn table(factor: &TableFactor) -> SqlResult<()> {
    match factor {
        TableFactor::Table { sample: Some(_), .. }
        | TableFactor::Derived { sample: Some(_), .. } => {
            refuse("TABLESAMPLE", "Filter on random().")
        }
        TableFactor::Table { with_ordinality: true, .. }
        | TableFactor::Function { with_ordinality: true, .. } => {
            refuse("WITH ORDINALITY", "Use row_number().")
        }
        _ => Ok(()),
    }
}

/// The columns that the joins of `select` merge. DataFusion takes each from the left side, so one of a
/// right or a full join must not be named in `scope`, which has `select` in it.
pub(super) fn merged_columns(select: &Select, scope: &impl Visit) -> SqlResult<Vec<String>> {
    use JoinOperator::*;
    let (mut lists, mut joins) = (Vec::from_iter(&select.from), Vec::new());
    while let Some(list) = lists.pop() {
        joins.extend(&list.joins);
        for relation in list.joins.iter().map(|join| &join.relation).chain([&list.relation]) {
            if let TableFactor::NestedJoin { table_with_joins, .. } = relation {
                lists.push(table_with_joins);
            }
        }
    }
    let has_all = select.projection.iter().any(|item| matches!(item, SelectItem::Wildcard(_)));
    let (mut merged, mut from_right) = (Vec::new(), HashSet::new());
    for join in &joins {
        let (constraint, keeps_right) = match &join.join_operator {
            Join(it) | Inner(it) | Left(it) | LeftOuter(it) => (it, false),
            Right(it) | RightOuter(it) | FullOuter(it) => (it, true),
            _ => continue,
        };
        let names = match constraint {
            JoinConstraint::Using(names) => Vec::from_iter(names.iter().map(last_name)),
            JoinConstraint::Natural if keeps_right => return Err(merging()),
            JoinConstraint::Natural => Vec::new(),
            _ => continue,
        };
        // The plan shows where `*` puts the columns of a single join.
        if has_all && (keeps_right || select.from.len() + joins.len() > 2) {
            return Err(merging());
        }
        from_right.extend(names.iter().filter(|_| keeps_right).cloned());
        merged.extend(names);
    }
    let is_merged_again =
        merged.iter().filter(|name| from_right.contains(*name)).count() > from_right.len();
    if !from_right.is_empty() && (is_merged_again || mentions(scope, &from_right)) {
        Err(merging())
    } else {
        Ok(merged)
    }
}

/// Whether one of `names` stands in `node` with no relation before it.
fn mentions(node: &impl Visit, names: &HashSet<String>) -> bool {
    let found = visit_expressions(node, |expr| match expr {
        Expr::Identifier(name) if names.contains(&fold(name)) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    found.is_break()
}

pub(super) fn merging() -> SqlError {
    SqlError::unsupported("this use of a column that USING or NATURAL merges")
        .hint("Name each column with its relation, and merge them with coalesce.")
}
