//! Guards or refuses the typed expressions that DataFusion would work out, or simplify, to another
//! value than PostgreSQL's.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr::{AggregateFunction, InList};
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, binary_expr};

use super::functions::{Kind, opaque};
use crate::pg::{SqlError, SqlResult, Type};

/// Outside their domains these give NaN or an infinity, where PostgreSQL fails.
const PARTIAL: [&str; 10] =
    ["acos", "acosh", "asin", "atanh", "exp", "ln", "log", "log10", "power", "sqrt"];

/// The functions that give a `real` for one in PostgreSQL too.
const KEEP_REAL: [&str; 12] = [
    "abs",
    "coalesce",
    "first_value",
    "greatest",
    "lag",
    "last_value",
    "lead",
    "least",
    "max",
    "min",
    "nth_value",
    "nullif",
];

/// What should take the expression's place, if anything. With `joins_inner`, it may become a
/// condition of an inner join.
pub(super) fn guard(expr: &Expr, schema: &DFSchema, joins_inner: bool) -> SqlResult<Option<Expr>> {
    let type_of = |expr: &Expr| expr.get_type(schema).ok().map(|ty| Type::of(&ty));
    let first = |args: &[Expr]| args.first().and_then(type_of);
    let is_float = |expr: &Expr| type_of(expr) == Some(Type::Float8);
    let hidden = |expr: &Expr| opaque(expr.clone(), DataType::Boolean);
    let (name, args) = match expr {
        // The optimizer merges lists as if they were sets of values, and NULL none.
        Expr::InList(within) if within.list.iter().any(may_be_null) => {
            return Ok(Some(hidden(expr)));
        }
        Expr::BinaryExpr(both) => {
            return Ok(match (&*both.left, both.op, &*both.right) {
                (left, Operator::And | Operator::Or, right) if merges(left, both.op, right) => {
                    Some(binary_expr((*both.left).clone(), both.op, hidden(&both.right)))
                }
                // As a join's key, it would have NULLs equal in the other keys too.
                (left, Operator::IsNotDistinctFrom, right)
                    if joins_inner && left.any_column_refs() && right.any_column_refs() =>
                {
                    Some(hidden(expr))
                }
                // PostgreSQL's literal has 32 bits, and ours 64.
                (Expr::Literal(value, _), Operator::BitwiseShiftLeft, places)
                    if is_narrow(value) && !stays_narrow(value, places) =>
                {
                    let error = SqlError::unsupported("a shift that may pass 31 bits");
                    return Err(error.hint("Cast the number to bigint."));
                }
                (_, Operator::Divide, divisor)
                    if divisor.as_literal().is_none_or(is_zero) && is_float(expr) =>
                {
                    Some(Kind::Finite.call(vec![expr.clone()]))
                }
                _ => None,
            });
        }
        // They panic at a negative length, unless it is a constant.
        Expr::ScalarFunction(call)
            if ["lpad", "rpad"].contains(&call.name())
                && call.args.get(1).is_some_and(Expr::any_column_refs) =>
        {
            let mut call = call.clone();
            call.args[1] = Kind::NotNegative.call(vec![std::mem::take(&mut call.args[1])]);
            return Ok(Some(Expr::ScalarFunction(call)));
        }
        Expr::ScalarFunction(call)
            if call.name() == "chr" && first(&call.args).is_some_and(|ty| ty.is_integer()) =>
        {
            return Ok(Some(call.func.call(vec![Kind::NotNul.call(call.args.clone())])));
        }
        // Such values compare by a key, and cannot be sorted by that here.
        Expr::AggregateFunction(AggregateFunction { params, .. })
            if params.distinct
                && params
                    .order_by
                    .first()
                    .is_some_and(|key| params.args.first() != Some(&key.expr)) =>
        {
            return Err(SqlError::unsupported("DISTINCT in this aggregate")
                .hint("Use SELECT DISTINCT in a subquery."));
        }
        Expr::ScalarFunction(call) => (call.name(), &call.args[..]),
        Expr::AggregateFunction(call) => (call.func.name(), &call.params.args[..]),
        Expr::WindowFunction(call) => (call.fun.name(), &call.params.args[..]),
        _ => return Ok(None),
    };
    match (name, first(args)) {
        // Its answer for a constant column is another.
        ("regr_r2", _) => Err(SqlError::unsupported(name).hint("Square corr.")),
        ("to_hex", _)
            if args
                .first()
                .and_then(Expr::as_literal)
                .is_some_and(|it| it.to_string().starts_with('-')) =>
        {
            Err(SqlError::unsupported("to_hex of a negative literal").hint("Cast it to bigint."))
        }
        (_, Some(Type::Float4))
            if type_of(expr) == Some(Type::Float4)
                && !KEEP_REAL.contains(&name)
                && !name.starts_with("to ") =>
        {
            Err(SqlError::unsupported(format!("{name} of real"))
                .hint("Cast it to double precision."))
        }
        _ if PARTIAL.contains(&name) && is_float(expr) => {
            Ok(Some(Kind::Finite.call(vec![expr.clone()])))
        }
        ("round", Some(Type::Float8)) if args.len() == 1 => {
            Ok(Some(Kind::RoundEven.call(args.into())))
        }
        ("greatest" | "least" | "min" | "max", Some(ty @ Type::Jsonb))
        | ("overlay" | "string_agg", Some(ty @ Type::Bytea))
        | ("sum", Some(ty @ Type::Float4))
        | ("to_hex", Some(ty @ (Type::Int2 | Type::Int4))) => {
            Err(SqlError::unsupported(format!("{name} of {ty}")).hint("Cast it."))
        }
        ("nth_value" | "lag" | "lead", _)
            if args.get(1).is_some_and(|place| {
                let is_low =
                    place.as_literal().is_some_and(|it| it.to_string().starts_with(['-', '0']));
                may_be_null(place) && !matches!(place, Expr::Placeholder(_))
                    || name == "nth_value" && is_low
            }) =>
        {
            Err(SqlError::unsupported(format!("{name} of this place")))
        }
        ("array_element", Some(Type::Array(item))) if matches!(*item, Type::Array(_)) => {
            Err(SqlError::unsupported("a subscript of an array of several dimensions"))
        }
        ("hydralog_mode" | "hydralog_percentile_disc", Some(Type::Array(item)))
            if *item == Type::Jsonb =>
        {
            Err(SqlError::unsupported("WITHIN GROUP of jsonb"))
        }
        _ => Ok(None),
    }
}

/// Whether the optimizer would merge the two as lists of one value. It makes a list of `a = 1 OR a = 2`.
fn merges(left: &Expr, op: Operator, right: &Expr) -> bool {
    fn listed(expr: &Expr, is_within_or: bool) -> Option<&Expr> {
        match expr {
            Expr::InList(within) => Some(&within.expr),
            Expr::Not(inner) => listed(inner, false),
            Expr::BinaryExpr(both) if both.op == Operator::Or => listed(&both.right, true),
            Expr::BinaryExpr(both) if both.op == Operator::Eq && is_within_or => Some(&both.left),
            _ => None,
        }
    }
    let is_negated =
        |expr: &Expr| matches!(expr, Expr::Not(_) | Expr::InList(InList { negated: true, .. }));
    listed(left, false).is_some_and(|value| listed(right, false) == Some(value))
        && (op == Operator::And || is_negated(left) || is_negated(right))
}

fn may_be_null(item: &Expr) -> bool {
    match item {
        Expr::Literal(value, _) => value.is_null(),
        Expr::Cast(cast) => may_be_null(&cast.expr),
        Expr::ScalarFunction(call) => call.args.iter().any(may_be_null),
        _ => true,
    }
}

fn is_narrow(value: &ScalarValue) -> bool {
    value.cast_to(&DataType::Int32).is_ok()
}

fn stays_narrow(value: &ScalarValue, places: &Expr) -> bool {
    // The places are hidden from the optimizer by now.
    let Expr::ScalarFunction(hidden) = places else { return false };
    let number = |value: &ScalarValue| value.to_string().parse::<i64>().ok();
    let places = hidden.args.first().and_then(Expr::as_literal).and_then(number);
    let places = places.filter(|places| (0..32).contains(places));
    number(value).zip(places).is_some_and(|(value, places)| is_narrow(&(value << places).into()))
}

fn is_zero(value: &ScalarValue) -> bool {
    value.cast_to(&DataType::Float64).is_ok_and(|number| number == 0f64.into())
}
