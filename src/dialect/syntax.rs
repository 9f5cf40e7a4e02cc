//! Rewrites a statement's tree: PostgreSQL's column names, and forms that DataFusion lacks.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::*;

/// Separates a column's name from the number that keeps it unique for DataFusion.
const UNIQUE: char = '\u{1f}';

/// A result column's name as the client should see it.
pub(crate) fn shown_name(name: &str) -> &str {
    name.split(UNIQUE).next().unwrap_or(name)
}

/// An identifier as PostgreSQL folds it.
pub(crate) fn fold(ident: &Ident) -> String {
    if ident.quote_style.is_some() { ident.value.clone() } else { ident.value.to_lowercase() }
}

fn last_name(name: &ObjectName) -> String {
    name.0.last().and_then(ObjectNamePart::as_ident).map(fold).unwrap_or_default()
}

/// Answers a function of the session, such as `current_user`, given its name and first argument.
pub(crate) type SessionFunctions<'a> = &'a dyn Fn(&str, Option<&str>) -> Option<Value>;

pub(crate) fn rewrite(statement: &mut Statement, functions: SessionFunctions) {
    let outermost =
        matches!(statement, Statement::Query(query) if matches!(*query.body, SetExpr::Select(_)));
    let _ = VisitMut::visit(statement, &mut Rewriter { functions, outermost, depth: 0 });
}

struct Rewriter<'a> {
    functions: SessionFunctions<'a>,
    /// Whether the statement is a `SELECT`, whose names nothing else refers to.
    outermost: bool,
    depth: usize,
}

impl VisitorMut for Rewriter<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        name_columns(&mut select.projection, self.outermost && self.depth == 1);
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
        // A function in `FROM` names its one column after its alias, or else itself.
        if let TableFactor::Table { name, alias, args: Some(_), .. } = factor
            && last_name(name) == "generate_series"
        {
            let name = Ident::new("generate_series");
            let alias = alias.get_or_insert(TableAlias {
                explicit: true,
                name,
                columns: Vec::new(),
                at: None,
            });
            if alias.columns.is_empty() {
                alias
                    .columns
                    .push(TableAliasColumnDef { name: alias.name.clone(), data_type: None });
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Some(new) = self.rewrite_expr(expr) {
            *expr = new;
        }
        ControlFlow::Continue(())
    }
}

impl Rewriter<'_> {
    fn rewrite_expr(&self, expr: &mut Expr) -> Option<Expr> {
        match expr {
            Expr::Interval(Interval { value, leading_field, last_field: None, .. }) => {
                let text = string(value)?;
                let unit = leading_field.as_ref().filter(|_| text.trim().parse::<f64>().is_ok());
                let text = unit.map_or(text.to_owned(), |unit| format!("{text} {unit}"));
                let interval = DataType::Interval { fields: None, precision: None };
                Some(cast(Expr::value(Value::SingleQuotedString(text)), interval))
            }
            Expr::Value(ValueWithSpan { value: Value::DollarQuotedString(text), .. }) => {
                Some(Expr::value(Value::SingleQuotedString(text.value.clone())))
            }
            Expr::Identifier(ident)
                if ident.quote_style.is_none() && fold(ident).starts_with("current_") =>
            {
                (self.functions)(&fold(ident), None).map(Expr::value)
            }
            Expr::BinaryOp { left, op: BinaryOperator::PGExp, right } => {
                let float = |side: &Expr| cast(side.clone(), DataType::DoublePrecision);
                Some(call("power", vec![float(left), float(right)]))
            }
            // DataFusion cannot negate a duration, and lets the least integer wrap.
            Expr::UnaryOp { op: UnaryOperator::Minus, expr }
                if !matches!(**expr, Expr::Value(_)) =>
            {
                let factor = Expr::value(Value::Number("-1".into(), false));
                let right = Box::new(cast(factor, DataType::SmallInt(None)));
                let (left, op) = (expr.clone(), BinaryOperator::Multiply);
                Some(Expr::Nested(Box::new(Expr::BinaryOp { left, op, right })))
            }
            Expr::Function(function) => self.rewrite_call(function),
            _ => None,
        }
    }

    fn rewrite_call(&self, function: &mut Function) -> Option<Expr> {
        let name = last_name(&function.name);
        if function.name.0.len() == 2 {
            function.name.0.remove(0);
        }
        let first = match &function.args {
            FunctionArguments::List(list) => list.args.first(),
            _ => None,
        };
        let first = first.and_then(|arg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => string(expr),
            _ => None,
        });
        if let Some(value) = (self.functions)(&name, first) {
            return Some(Expr::value(value));
        }
        match (name.as_str(), &mut function.within_group[..]) {
            // Its result would otherwise pass for `jsonb`.
            ("string_agg", _) => {
                let view = Expr::value(Value::SingleQuotedString("Utf8View".into()));
                Some(call("arrow_cast", vec![Expr::Function(function.clone()), view]))
            }
            // DataFusion interpolates numbers only. `min` carries the argument's type across.
            ("percentile_cont", [key]) => {
                let ordered = key.expr.clone();
                key.expr = call("hydralog_magnitude", vec![ordered.clone()]);
                let args = vec![Expr::Function(function.clone()), call("min", vec![ordered])];
                Some(call("hydralog_magnitude_like", args))
            }
            _ => None,
        }
    }
}

fn string(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(text), .. }) => Some(text),
        _ => None,
    }
}

fn cast(expr: Expr, data_type: DataType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: Box::new(expr), data_type, array: false, format: None }
}

fn call(name: &str, args: Vec<Expr>) -> Expr {
    let args =
        args.into_iter().map(|arg| FunctionArg::Unnamed(FunctionArgExpr::Expr(arg))).collect();
    Expr::Function(Function {
        name: Ident::new(name).into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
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
