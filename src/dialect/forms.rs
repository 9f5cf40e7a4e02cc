//! Spells the expressions that DataFusion lacks, or reads otherwise, with those that it has.
//!
//! Each function gives what should take the place of an expression, if anything.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::*;

use super::arrays::{ARRAY_OF_ROWS, QUANTIFIED};
use super::numeric::MARK;
use super::regex::{PATTERN, REPLACEMENT};
use super::series::NARROW_SERIES;
use super::time::is_strftime;
use super::tree::{
    boolean, call, cast, fold, last_name, number, plain, select, string, take, text, varies,
};
use super::type_forms::{decimal, extract, typed, unsupported_fields};
use crate::pg::{SqlError, SqlResult, Type};

const INTERVAL: DataType = DataType::Interval { fields: None, precision: None };

pub(super) fn expr(expr: &mut Expr) -> SqlResult<Option<Expr>> {
    let is_all = matches!(expr, Expr::AllOp { .. });
    Ok(Some(match expr {
        Expr::Interval(literal) => interval(literal)?,
        Expr::TypedString(TypedString { data_type, value, .. }) => {
            return typed(&mut Expr::Value(value.clone()), data_type);
        }
        Expr::Cast { expr, data_type, kind: CastKind::Cast | CastKind::DoubleColon, .. } => {
            return typed(expr, data_type);
        }
        Expr::Value(ValueWithSpan { value: Value::DollarQuotedString(own), .. }) => {
            text(&own.value)
        }
        Expr::Value(ValueWithSpan { value: Value::EscapedStringLiteral(own), .. }) => text(own),
        Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) => {
            return Ok(decimal(digits));
        }
        Expr::AtTimeZone { timestamp, time_zone } => {
            call("timezone", [take(time_zone), take(timestamp)])
        }
        Expr::Extract { field, expr, .. } => {
            extract(field.to_string().trim_matches('\''), take(expr))
        }
        // All text is ordered by its bytes.
        Expr::Collate { expr, collation }
            if ["default", "C", "POSIX"].contains(&&*last_name(collation)) =>
        {
            take(expr)
        }
        Expr::AnyOp { left, compare_op, right, .. } | Expr::AllOp { left, compare_op, right }
            if !matches!(**right, Expr::Subquery(_)) =>
        {
            call(QUANTIFIED, [take(left), take(right), text(compare_op), boolean(is_all)])
        }
        Expr::BinaryOp { left, op: BinaryOperator::PGExp, right } => {
            let typed = |side: &mut Box<Expr>| match &**side {
                Expr::Value(untyped) if !matches!(untyped.value, Value::Number(..)) => {
                    cast(take(side), DataType::DoublePrecision)
                }
                _ => take(side),
            };
            call("power", [left, right].map(typed))
        }
        Expr::BinaryOp { op, right, .. } => {
            use BinaryOperator::{PGRegexIMatch, PGRegexMatch, PGRegexNotIMatch, PGRegexNotMatch};
            *op = unqualified(op).unwrap_or_else(|| op.clone());
            if matches!(op, PGRegexMatch | PGRegexIMatch | PGRegexNotMatch | PGRegexNotIMatch) {
                **right = call(PATTERN, [take(right), text(""), boolean(false)]);
            }
            return Ok(None);
        }
        // DataFusion cannot negate a duration, and lets the least integer wrap.
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } if !matches!(**expr, Expr::Value(_)) => {
            let right = Box::new(cast(number(-1), DataType::SmallInt(None)));
            let (left, op) = (Box::new(take(expr)), BinaryOperator::Multiply);
            Expr::Nested(Box::new(Expr::BinaryOp { left, op, right }))
        }
        Expr::Like { pattern, escape_char, .. } | Expr::ILike { pattern, escape_char, .. } => {
            if let Some(escape) = escape_char.take() {
                **pattern = call("like_escape", [take(pattern), Expr::Value(escape)]);
            }
            return Ok(None);
        }
        Expr::CompoundFieldAccess { root, access_chain } => {
            for access in access_chain {
                match access {
                    AccessExpr::Dot(Expr::Identifier(member))
                        if matches!(**root, Expr::Nested(_)) =>
                    {
                        *access = AccessExpr::Dot(text(fold(member)));
                    }
                    AccessExpr::Subscript(place) => subscript(place)?,
                    AccessExpr::Dot(_) => {}
                }
            }
            return Ok(None);
        }
        Expr::Function(function) => {
            if let Some(WindowType::WindowSpec(own)) = &mut function.over {
                window(own);
            }
            return self::function(function);
        }
        _ => return Ok(None),
    }))
}

/// DataFusion counts a place below 1 from the end.
fn subscript(subscript: &mut Subscript) -> SqlResult<()> {
    let is_count = |bound: &Expr| match bound {
        Expr::Value(count) => count.to_string().parse().is_ok_and(|count: u64| count > 0),
        _ => false,
    };
    match subscript {
        Subscript::Index { index } if string(index).is_some() => {
            Err(SqlError::unsupported("a subscript that is text").hint("Use ->."))
        }
        Subscript::Index { index } => {
            *index = call("greatest", [cast(take(index), DataType::BigInt(None)), number(0)]);
            Ok(())
        }
        Subscript::Slice { lower_bound, upper_bound, .. }
            if lower_bound.iter().chain(&*upper_bound).all(is_count) =>
        {
            Ok(())
        }
        Subscript::Slice { .. } => {
            Err(SqlError::unsupported("a slice whose bounds are not numbers from 1"))
        }
    }
}

/// Writes a frame's offsets as literals again, the one form that DataFusion takes there.
pub(super) fn window(window: &mut WindowSpec) {
    let Some(frame) = &mut window.window_frame else { return };
    for bound in [&mut frame.start_bound].into_iter().chain(&mut frame.end_bound) {
        let (WindowFrameBound::Preceding(Some(offset)) | WindowFrameBound::Following(Some(offset))) =
            bound
        else {
            continue;
        };
        let written = match &**offset {
            Expr::Cast { expr, data_type: DataType::Interval { .. }, .. } => string(expr),
            Expr::Function(marked) if last_name(&marked.name) == MARK => {
                let FunctionArguments::List(list) = &marked.args else { continue };
                let [digits] = &list.args[..] else { continue };
                **offset = number(digits.to_string().trim_matches('\''));
                continue;
            }
            bare => string(bare),
        };
        if let Some(value) = written.map(text).map(Box::new) {
            let (leading_field, leading_precision, last_field, fractional_seconds_precision) =
                Default::default();
            **offset = Expr::Interval(Interval {
                value,
                leading_field,
                leading_precision,
                last_field,
                fractional_seconds_precision,
            });
        }
    }
}

/// The operator of `OPERATOR(pg_catalog.~)`.
fn unqualified(op: &BinaryOperator) -> Option<BinaryOperator> {
    use BinaryOperator::*;
    let PGCustomBinaryOperator(name) = op else { return None };
    let matches = [PGRegexMatch, PGRegexIMatch, PGRegexNotMatch, PGRegexNotIMatch, PGLikeMatch];
    let others = [Eq, NotEq, Lt, LtEq, Gt, GtEq, Plus, Minus, Multiply, Divide, StringConcat];
    matches.into_iter().chain(others).find(|own| name.last() == Some(&own.to_string()))
}

fn interval(literal: &mut Interval) -> SqlResult<Expr> {
    let precision = literal.leading_precision.or(literal.fractional_seconds_precision);
    if literal.last_field.is_some() || precision.is_some() {
        return Err(unsupported_fields());
    }
    let mut value = take(&mut literal.value);
    let written = match &value {
        Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) => Some(&**digits),
        other => string(other),
    };
    let Some(unit) = &literal.leading_field else {
        return Ok(cast(written.map(text).unwrap_or(value), INTERVAL));
    };
    let is_whole = written.is_some_and(|own| own.trim().parse::<i64>().is_ok());
    if let Some(count) = written.filter(|own| own.trim().parse::<f64>().is_ok()) {
        value = text(format!("{count} {unit}"));
    }
    // What is smaller than the unit is cut off.
    use DateTimeField::{Day, Hour, Minute, Month, Year};
    let (whole, cuts) = (cast(value, INTERVAL), matches!(unit, Year | Month | Day | Hour | Minute));
    Ok(if cuts && !is_whole { call("date_trunc", [text(unit), whole]) } else { whole })
}

fn function(function: &mut Function) -> SqlResult<Option<Expr>> {
    let name = last_name(&function.name);
    let rename = |function: &mut Function, to: &str| function.name = Ident::new(to).into();
    let mut none = Vec::new();
    let list = match &mut function.args {
        FunctionArguments::Subquery(query) if name == "array" => {
            let rows = std::mem::replace(query, select(number(0), Ident::new("_"))?);
            return Ok(Some(call(ARRAY_OF_ROWS, [Expr::Subquery(rows)])));
        }
        FunctionArguments::List(list) => &mut list.args,
        _ => &mut none,
    };
    if name == "make_interval" {
        return make_interval(list).map(Some);
    }
    let Some(mut args) = plain(list) else { return Ok(None) };
    let now = || call("now", []);
    Ok(Some(match (&*name, &mut args[..], &mut function.within_group[..]) {
        ("clock_timestamp" | "statement_timestamp" | "transaction_timestamp", [], _) => now(),
        ("current_timestamp", [digits], _) => call("hydralog_round", [now(), take(digits)]),
        ("localtimestamp", [], _) => cast(now(), DataType::Timestamp(None, TimezoneInfo::None)),
        ("localtime", [], _) => cast(now(), DataType::Time(None, TimezoneInfo::None)),
        ("age", [at], _) => call("age", [cast(now(), DataType::Date), take(at)]),
        ("to_char", [value, pattern], _) if string(pattern).is_some_and(is_foreign_pattern) => {
            call("date_format", [take(value), take(pattern)])
        }
        ("to_timestamp" | "to_date", [_, pattern, ..], _)
            if !string(pattern).is_none_or(is_strftime) =>
        {
            let error = SqlError::unsupported(format!("{name} with PostgreSQL's patterns"));
            return Err(error.hint("Cast the text, or give a pattern of strftime, as %Y-%m-%d."));
        }
        ("to_timestamp", all @ [_, _, ..], _) => {
            call("to_timestamp_micros", all.iter_mut().map(|arg| take(arg)))
        }
        ("regexp_like" | "regexp_match", [value, pattern, flags @ ..], _)
            if flags.len() < 2
                && flags.iter().all(|flags| string(flags).is_some_and(|it| !it.contains('g'))) =>
        {
            let (flags, is_test) =
                (flags.first_mut().map_or(text(""), |it| take(it)), name == "regexp_like");
            let (value, pattern) =
                (take(value), call(PATTERN, [take(pattern), flags, boolean(!is_test)]));
            match is_test {
                true => Expr::Nested(
                    Expr::BinaryOp {
                        left: value.into(),
                        op: BinaryOperator::PGRegexMatch,
                        right: pattern.into(),
                    }
                    .into(),
                ),
                false => call(&name, [value, pattern]),
            }
        }
        ("regexp_count" | "regexp_instr", [value, pattern], _) => {
            call(&name, [take(value), call(PATTERN, [take(pattern), text("g"), boolean(true)])])
        }
        ("regexp_replace", [value, pattern, replacement, flags @ ..], _)
            if flags.len() < 2 && flags.iter().all(|flags| string(flags).is_some()) =>
        {
            let flags = flags.first().and_then(|flags| string(flags)).unwrap_or_default();
            let pattern = call(PATTERN, [take(pattern), text(flags), boolean(true)]);
            let all = flags.contains('g').then(|| text("g"));
            call(
                &name,
                [take(value), pattern, call(REPLACEMENT, [take(replacement)])]
                    .into_iter()
                    .chain(all),
            )
        }
        _ if name.starts_with("regexp_") => {
            return Err(SqlError::unsupported(format!("{name} with these arguments")));
        }
        // DataFusion counts in unsigned integers, and has those meet signed ones as decimals.
        ("row_number" | "rank" | "dense_rank", [], _) => {
            cast(whole(function), DataType::BigInt(None))
        }
        ("array_position" | "cardinality" | "ntile", ..) => {
            cast(whole(function), DataType::Int(None))
        }
        ("array_length", [_, _], _) => {
            cast(call("nullif", [whole(function), number(0)]), DataType::Int(None))
        }
        ("generate_subscripts", [array, _], _) => {
            let places = call("generate_series", [number(1), call("cardinality", [take(array)])]);
            call("unnest", [places])
        }
        ("_pg_expandarray", [array], _) => {
            call("unnest", [call("hydralog_numbered", [take(array)])])
        }
        // Its result would otherwise pass for `jsonb`.
        ("string_agg", ..) => call("arrow_cast", [whole(function), text("Utf8View")]),
        ("json_agg" | "jsonb_agg", [_], _) => {
            rename(function, "array_agg");
            call("to_jsonb", [whole(function)])
        }
        ("json_object_agg" | "jsonb_object_agg", [key, value], _) => {
            let member = call("jsonb_build_object", [take(key), take(value)]);
            call("hydralog_merge", [gathered(function, member)])
        }
        ("percentile_cont" | "percentile_disc" | "mode", fraction @ ([] | [_]), [key]) => {
            let is_descending = boolean(key.options.asc == Some(false));
            let (fraction, key) = (fraction.first_mut().map(|own| take(own)), take(&mut key.expr));
            let args = [gathered(function, key), is_descending].into_iter().chain(fraction);
            call(&format!("hydralog_{name}"), args)
        }
        _ => return Ok(None),
    }))
}

/// Whether the pattern is one that only DataFusion's `to_char` takes, which has two for durations.
fn is_foreign_pattern(pattern: &str) -> bool {
    is_strftime(pattern) || ["ISO8601", "pretty"].contains(&pattern)
}

/// Moves a call out of its place.
fn whole(function: &mut Function) -> Expr {
    let mut moved = call("", []);
    if let Expr::Function(own) = &mut moved {
        std::mem::swap(own, function);
    }
    moved
}

/// `array_agg` of `value`, over the rows that `aggregate` would take.
fn gathered(aggregate: &mut Function, value: Expr) -> Expr {
    if let FunctionArguments::List(list) = &mut aggregate.args {
        list.args = vec![FunctionArg::Unnamed(FunctionArgExpr::Expr(value))];
    }
    (aggregate.name, aggregate.within_group) = (Ident::new("array_agg").into(), Vec::new());
    whole(aggregate)
}

/// Gives it all of its arguments, in their order.
fn make_interval(given: &mut [FunctionArg]) -> SqlResult<Expr> {
    const NAMES: [&str; 7] = ["years", "months", "weeks", "days", "hours", "mins", "secs"];
    let mut all = NAMES.map(|_| number(0));
    for (place, arg) in given.iter_mut().enumerate() {
        let (place, arg) = match arg {
            FunctionArg::Unnamed(arg) => (Some(place), arg),
            FunctionArg::Named { name, arg, .. }
            | FunctionArg::ExprNamed { name: Expr::Identifier(name), arg, .. } => {
                (NAMES.iter().position(|own| *own == fold(name)), arg)
            }
            FunctionArg::ExprNamed { arg, .. } => (None, arg),
        };
        let (Some(slot), FunctionArgExpr::Expr(value)) =
            (place.and_then(|at| all.get_mut(at)), arg)
        else {
            let error = SqlError::unsupported("this argument of make_interval");
            return Err(error.hint(format!("It takes {}.", NAMES.join(", "))));
        };
        *slot = take(value);
    }
    Ok(call("make_interval", all))
}

/// Rewrites a function in `FROM`. It names its one column after its alias, or else itself.
pub(super) fn table(factor: &mut TableFactor) -> SqlResult<()> {
    let (name, written, args, alias) = match factor {
        TableFactor::Table { name, alias, args: Some(args), with_ordinality: false, .. } => {
            *name = Ident::new(last_name(name)).into();
            (last_name(name), name, plain(&mut args.args), alias)
        }
        TableFactor::UNNEST { alias, array_exprs, .. } if array_exprs.len() == 1 => {
            name_column(alias, "unnest");
            return Ok(());
        }
        _ => return Ok(()),
    };
    let gives_rows =
        ["range", "pg_get_keywords"].contains(&&*name) || name.starts_with("hydralog_");
    let Some(args) = args.filter(|_| !gives_rows) else {
        return Ok(());
    };
    let column = name_column(alias, &name);
    // DataFusion's own needs constants.
    if name == "generate_series" && !args.iter().any(|arg| varies(*arg)) {
        if !args.iter().any(|arg| has_bigint(arg)) {
            *written = Ident::new(NARROW_SERIES).into();
        }
        return Ok(());
    }
    let mut value = call(&name, args.into_iter().map(take));
    value = expr(&mut value)?.unwrap_or(value);
    if name == "generate_series" {
        value = call("unnest", [value]);
    }
    let (subquery, alias) = (select(value, column)?, alias.take());
    *factor = TableFactor::Derived { lateral: true, subquery, alias, sample: None };
    Ok(())
}

/// Whether a constant has a part that is a `bigint` in PostgreSQL.
fn has_bigint(constant: &Expr) -> bool {
    let is_bigint = |part: &Expr| match part {
        Expr::Cast { data_type, .. } => Type::named(&data_type.to_string()) == Some(Type::Int8),
        Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) => {
            digits.parse::<i32>().is_err()
        }
        _ => false,
    };
    visit_expressions(constant, |part| {
        if is_bigint(part) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })
    .is_break()
}

fn name_column(alias: &mut Option<TableAlias>, function: &str) -> Ident {
    let name = Ident::new(function);
    let alias =
        alias.get_or_insert(TableAlias { explicit: true, name, columns: Vec::new(), at: None });
    if alias.columns.is_empty() {
        alias.columns.push(TableAliasColumnDef { name: alias.name.clone(), data_type: None });
    }
    alias.columns[0].name.clone()
}
