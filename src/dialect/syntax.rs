//! Walks a statement's tree, to give it PostgreSQL's column names and the session's own values.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::*;

use super::misplanned::VOLATILE;
use super::tree::{call, fold, last_name, number, plain, string, take, varies};
use super::{forms, misread, rows};
use crate::pg::{SqlError, SqlResult};

/// Separates a column's name from the number that keeps it unique for DataFusion.
const UNIQUE: char = '\u{1f}';

/// A result column's name as the client should see it.
pub(crate) fn shown_name(name: &str) -> &str {
    name.split(UNIQUE).next().unwrap_or(name)
}

/// Answers a function of the session, such as `current_user`, given its name and first argument.
pub(super) type SessionFunctions<'a> = &'a dyn Fn(&str, Option<&str>) -> Option<Value>;

/// What a statement's plan no longer shows of how it was written.
#[derive(Default)]
pub(crate) struct Written {
    /// The columns that `USING` names.
    pub merged: HashSet<String>,
    pub volatile_calls: usize,
}

pub(crate) fn rewrite(
    statement: &mut Statement,
    functions: SessionFunctions,
) -> SqlResult<Written> {
    let outermost =
        matches!(statement, Statement::Query(query) if matches!(*query.body, SetExpr::Select(_)));
    let mut rewriter =
        Rewriter { functions, outermost, depth: 0, has_with: false, written: Written::default() };
    let outcome = VisitMut::visit(statement, &mut rewriter);
    outcome.break_value().map_or(Ok(rewriter.written), Err)
}

struct Rewriter<'a> {
    functions: SessionFunctions<'a>,
    /// Whether the statement is a `SELECT`, whose names nothing else refers to.
    outermost: bool,
    depth: usize,
    has_with: bool,
    written: Written,
}

fn go_on(outcome: SqlResult<()>) -> ControlFlow<SqlError> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl VisitorMut for Rewriter<'_> {
    type Break = SqlError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<SqlError> {
        self.depth += 1;
        self.has_with |= query.with.is_some();
        if let Some(select) = query.body.as_select() {
            go_on(misread::merged_columns(select, &query.order_by).map(drop))?;
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<SqlError> {
        self.depth -= 1;
        if let (SetExpr::Select(select), Some(order)) = (&*query.body, &mut query.order_by) {
            order_by_outputs(order, &select.projection);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<SqlError> {
        go_on(
            misread::merged_columns(select, select).map(|names| self.written.merged.extend(names)),
        )?;
        name_columns(&mut select.projection, self.outermost && self.depth == 1);
        if let Some(Distinct::On(keys)) = &select.distinct
            && keys.iter().any(|key| matches!(key, Expr::Value(_)))
        {
            return ControlFlow::Break(SqlError::unsupported("DISTINCT ON a column's number"));
        }
        if let GroupByExpr::Expressions(keys, _) = &mut select.group_by {
            let flat = std::mem::take(keys).into_iter().flat_map(|key| match key {
                Expr::Tuple(items) if !items.is_empty() => items,
                other => vec![other],
            });
            *keys = flat.collect();
        }
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<SqlError> {
        for NamedWindowDefinition(_, window) in &mut select.named_window {
            if let NamedWindowExpr::WindowSpec(window) = window {
                go_on(misread::window(window))?;
                forms::window(window);
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<SqlError> {
        go_on(misread::table(factor).and_then(|()| forms::table(factor)))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<SqlError> {
        if let Some(new) = rows::expr(expr) {
            *expr = new;
        }
        if matches!(expr, Expr::Function(call) if VOLATILE.contains(&&*last_name(&call.name))) {
            self.written.volatile_calls += 1;
        }
        if self.has_with {
            go_on(misread::within_with(expr))?;
        }
        go_on(misread::expr(expr))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<SqlError> {
        match self.session_value(expr).map_or_else(|| forms::expr(expr), |own| Ok(Some(own))) {
            Ok(Some(new)) => *expr = new,
            Ok(None) => {}
            Err(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    }
}

/// A bare name in `ORDER BY` is an output's, also where [`name_columns`] has numbered that. An output's
/// expression becomes its number, or DataFusion would take the names in it for outputs too.
fn order_by_outputs(order: &mut OrderBy, outputs: &[SelectItem]) {
    let OrderByKind::Expressions(keys) = &mut order.kind else { return };
    let (mut aliases, mut places, mut are_counted) = (HashMap::new(), HashMap::new(), true);
    for (place, output) in (1..).zip(outputs) {
        match output {
            SelectItem::ExprWithAlias { expr, alias } => {
                aliases.entry(shown_name(&alias.value).to_owned()).or_insert(Some(alias));
                places.extend((are_counted && varies(expr)).then_some((expr, place)));
            }
            SelectItem::UnnamedExpr(column) => {
                aliases.entry(natural_name(column).unwrap_or_default()).or_insert(None);
            }
            _ => are_counted = false,
        }
    }
    for OrderByExpr { expr: key, .. } in keys {
        while let Expr::Nested(inner) = key {
            *key = take(inner);
        }
        if let Expr::Identifier(name) = key {
            if let Some(Some(alias)) = aliases.get(&fold(name)) {
                name.clone_from(alias);
            }
        } else if let Some(place) = places.get(&*key) {
            *key = number(place);
        }
    }
}

impl Rewriter<'_> {
    fn session_value(&self, expr: &mut Expr) -> Option<Expr> {
        let value = match expr {
            Expr::Identifier(ident) if ident.quote_style.is_none() => {
                let name = Some(fold(ident)).filter(|name| name.starts_with("current_"))?;
                (self.functions)(&name, None)
            }
            Expr::Function(function) => {
                if function.name.0.len() == 2 {
                    function.name.0.remove(0);
                }
                let args = match &mut function.args {
                    FunctionArguments::List(list) => plain(&mut list.args)?,
                    _ => Vec::new(),
                };
                (self.functions)(
                    &last_name(&function.name),
                    args.first().and_then(|own| string(own)),
                )
            }
            _ => None,
        };
        value.map(Expr::value)
    }
}

/// The name that PostgreSQL gives an expression in a select list.
fn natural_name(expr: &Expr) -> Option<String> {
    Some(match expr {
        Expr::Identifier(ident) => fold(ident),
        Expr::CompoundIdentifier(parts) => fold(parts.last()?),
        Expr::Function(function) => last_name(&function.name),
        Expr::Nested(inner) => natural_name(inner)?,
        Expr::Cast { expr, data_type, .. } => {
            natural_name(expr).unwrap_or_else(|| type_name(data_type))
        }
        Expr::TypedString(typed) => type_name(&typed.data_type),
        Expr::Subquery(query) => match query.body.as_select()?.projection.first()? {
            SelectItem::UnnamedExpr(expr) => natural_name(expr)?,
            SelectItem::ExprWithAlias { alias, .. } => fold(alias),
            _ => return None,
        },
        Expr::Interval(_) => "interval".into(),
        Expr::Case { .. } => "case".into(),
        Expr::Exists { .. } => "exists".into(),
        Expr::Extract { .. } => "extract".into(),
        Expr::AtTimeZone { .. } => "timezone".into(),
        Expr::Collate { expr, .. } => natural_name(expr)?,
        Expr::CompoundFieldAccess { root, access_chain } => match access_chain.last()? {
            AccessExpr::Dot(member) => natural_name(member)?,
            AccessExpr::Subscript(_) => natural_name(root)?,
        },
        Expr::Array(_) => "array".into(),
        _ => return None,
    })
}

fn type_name(ty: &DataType) -> String {
    match ty {
        DataType::Int(_) | DataType::Integer(_) => "int4".into(),
        DataType::BigInt(_) => "int8".into(),
        DataType::Boolean => "bool".into(),
        DataType::DoublePrecision => "float8".into(),
        DataType::Custom(name, _) => last_name(name),
        other => other.to_string().to_lowercase(),
    }
}

/// Gives each item PostgreSQL's name for it, numbered where DataFusion would refuse a repeat.
fn name_columns(items: &mut [SelectItem], outermost: bool) {
    let wildcard = items
        .iter()
        .any(|i| matches!(i, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)));
    let mut taken = HashSet::new();
    for (index, item) in items.iter_mut().enumerate() {
        let (expr, name, given) = match item {
            SelectItem::UnnamedExpr(expr) => {
                (&*expr, natural_name(expr).unwrap_or("?column?".into()), false)
            }
            SelectItem::ExprWithAlias { expr, alias } => (&*expr, fold(alias), true),
            _ => continue,
        };
        let is_column = matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
        // Such a name would hide the input column that `ORDER BY` and `HAVING` may mean.
        let hides_input = outermost && !given && (wildcard || matches!(expr, Expr::Cast { .. }));
        let name = match taken.insert(name.clone()) && !hides_input {
            true if is_column && !given && !name.starts_with("current_") => continue,
            true => name,
            false => format!("{name}{UNIQUE}{index}"),
        };
        let expr = match expr {
            Expr::Function(f) if last_name(&f.name) == "generate_series" => {
                call("unnest", vec![expr.clone()])
            }
            _ => expr.clone(),
        };
        *item = SelectItem::ExprWithAlias { expr, alias: Ident::with_quote('"', name) };
    }
}
