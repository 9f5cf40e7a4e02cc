//! Works out exactly what PostgreSQL has as `numeric`: decimal literals, `extract`, `avg`, and `sum`
//! of `bigint`. Arrow has no such type, so between expressions these are floats or integers.
//!
//! In `round(100.0 * a / b, 1)`, [`class`] finds that `100.0` is no true float. The product, the
//! quotient and the rounding are then [`arithmetic`] on all the digits, and [`held`] makes a float of
//! the result. Plans are rewritten from their leaves up, so each step first takes off the holder of
//! the step before.

mod arithmetic;
mod class;
mod held;
mod sums;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::expr::{
    AggregateFunction, Cast, ScalarFunction, WindowFunctionDefinition,
};
use datafusion::logical_expr::{
    AggregateUDF, BinaryExpr, Expr, ExprSchemable, Operator, ScalarUDF, binary_expr, lit,
};

use self::arithmetic::Operation;
use self::class::Class;
pub(super) use self::class::Scope;
pub(super) use self::held::{FLOAT_DIGITS, MARK};
use self::held::{Held, Shape, WIDTH};
use super::functions::Kind;
use super::operators::WRITTEN;
use crate::pg::{SqlError, SqlResult, Type};

/// The places of a `numeric` that is read from text or from a parameter.
const DEFAULT_PLACES: i8 = 10;

/// The function that is called [`MARK`].
pub(super) fn mark() -> ScalarUDF {
    Shape::INTEGER.function(MARK.into())
}

/// What should take the expression's place, if anything. Its parts have been rewritten.
pub(super) fn rewrite(expr: &Expr, scope: &Scope) -> SqlResult<Option<Expr>> {
    match expr {
        Expr::BinaryExpr(both) => binary(both, scope),
        Expr::Cast(cast) => self::cast(cast, scope),
        Expr::ScalarFunction(call) => function(call, scope),
        Expr::AggregateFunction(call) => {
            let exact = sum(call.func.name(), &call.params.args, call.params.distinct, scope)?;
            Ok(exact.map(|func| {
                Expr::AggregateFunction(AggregateFunction { func, params: call.params.clone() })
            }))
        }
        Expr::WindowFunction(call) => {
            let exact = sum(call.fun.name(), &call.params.args, call.params.distinct, scope)?;
            Ok(exact.map(|exact| {
                let mut call = call.clone();
                call.fun = WindowFunctionDefinition::AggregateUDF(exact);
                Expr::WindowFunction(call)
            }))
        }
        _ => Ok(None),
    }
}

/// An operand of exact arithmetic.
struct Exact {
    value: Expr,
    shape: Shape,
}

impl Exact {
    fn new(expr: &Expr, scope: &Scope) -> Self {
        let with_places = |places| Shape { places, ..Shape::INTEGER };
        let (value, shape) = match (Held::of(expr), expr.get_type(scope.schema)) {
            (Some((_, [float, places])), _) => {
                let places = if is_of_date(float, scope) { &lit(0i64) } else { places };
                (
                    Operation::Round.call(vec![float.clone(), places.clone()]),
                    with_places(count(places)),
                )
            }
            (Some((shape, [value])), _) if value.as_literal().is_none() => (value.clone(), shape),
            (Some((_, [digits])), _) => (digits.clone(), with_places(places_of(digits))),
            (_, Ok(DataType::Decimal128(digits, places))) => {
                // Its zeros may only fill the default places.
                let is_spelled = digits < WIDTH || places < DEFAULT_PLACES;
                (expr.clone(), Shape { places: Some(places), is_declared: true, is_spelled })
            }
            (_, Ok(ty)) if ty.is_integer() => (expr.clone(), Shape::INTEGER),
            _ if expr.as_literal().is_some() => (expr.clone(), with_places(places_of(expr))),
            _ => (expr.clone(), Shape { places: None, is_declared: false, is_spelled: false }),
        };
        Self { value, shape }
    }

    fn apply(self, operation: Operation, more: impl IntoIterator<Item = Expr>) -> Expr {
        operation.call([self.value].into_iter().chain(more).collect())
    }
}

/// Whether it is a field of a date, which has no seconds.
fn is_of_date(field: &Expr, scope: &Scope) -> bool {
    let Expr::ScalarFunction(call) = field else { return false };
    call.args.iter().any(|arg| arg.get_type(scope.schema).is_ok_and(|ty| ty == DataType::Date32))
}

fn places_of(literal: &Expr) -> Option<i8> {
    let number = arithmetic::parse(literal.as_literal()?.to_string().trim()).ok()?;
    number.fractional_digit_count().try_into().ok()
}

fn count(literal: &Expr) -> Option<i8> {
    literal.as_literal()?.to_string().parse().ok()
}

/// Whether the operands meet as `numeric`. Text in quotes takes the type of the others.
fn are_numeric(operands: &[&Expr], scope: &Scope) -> SqlResult<bool> {
    let mut greatest = Class::Integer;
    for operand in operands {
        let is_array = operand.get_type(scope.schema).is_ok_and(|ty| ty.is_nested());
        match scope.class(operand).filter(|_| !is_array) {
            Some(class) => greatest = greatest.max(class),
            None if operand.as_literal().is_some_and(|it| it.data_type().is_string()) => {}
            None => return Ok(false),
        }
    }
    if greatest == Class::Unknown {
        let error =
            SqlError::unsupported("arithmetic on a fraction from an outer query or a recursion");
        return Err(error.hint("Cast it to double precision."));
    }
    Ok(greatest == Class::Numeric)
}

fn is_integer(expr: &Expr, scope: &Scope) -> bool {
    expr.get_type(scope.schema).is_ok_and(|ty| ty.is_integer())
}

fn binary(both: &BinaryExpr, scope: &Scope) -> SqlResult<Option<Expr>> {
    use Operator::*;
    let operands = [&*both.left, &*both.right];
    let operation = match both.op {
        Divide => Operation::Divide,
        _ if operands.iter().all(|operand| is_integer(operand, scope)) => return Ok(None),
        Plus => Operation::Add,
        Minus => Operation::Subtract,
        Multiply => Operation::Multiply,
        Modulo => Operation::Remainder,
        Eq | NotEq | Lt | LtEq | Gt | GtEq if operands.into_iter().any(is_finer_than_a_float) => {
            Operation::Compare
        }
        _ => return Ok(None),
    };
    if !are_numeric(&operands, scope)? {
        return Ok(None);
    }
    let [left, right] = operands.map(|operand| Exact::new(operand, scope));
    let places = left.shape.places.zip(right.shape.places);
    let shape = Shape {
        places: places.and_then(|(left, right)| match operation {
            Operation::Divide => None,
            Operation::Multiply => left.checked_add(right),
            _ => Some(left.max(right)),
        }),
        is_declared: left.shape.is_declared || right.shape.is_declared,
        is_spelled: left.shape.is_spelled && right.shape.is_spelled,
    };
    // Floats are compared where one side has been cut short to a float already, and where they may be
    // a join's key that has no endless fraction.
    let is_key =
        both.op == Eq && places.is_some() && operands.iter().all(|it| it.any_column_refs());
    if operation == Operation::Compare && (!shape.is_spelled || is_key) {
        return Ok(None);
    }
    let value = left.apply(operation, [right.value]);
    Ok(Some(match operation {
        Operation::Compare => {
            binary_expr(Kind::Cast(DataType::Int64).call(vec![value]), both.op, lit(0i64))
        }
        _ => shape.hold(value),
    }))
}

fn is_finer_than_a_float(expr: &Expr) -> bool {
    let Some((_, [value])) = Held::of(expr) else { return false };
    value.as_literal().is_none_or(|digits| digits.to_string().len() > FLOAT_DIGITS)
}

fn cast(cast: &Cast, scope: &Scope) -> SqlResult<Option<Expr>> {
    let (value, to) = (&*cast.expr, cast.field.data_type());
    if to.is_string() && Type::of(to) == Type::Text {
        return spell(value, scope);
    }
    if to.is_floating()
        && cast.field.name() == WRITTEN
        && let Some((shape, [exact])) = Held::of(value)
    {
        let rounded = Shape { places: None, ..shape }.hold(exact.clone());
        return Ok(Some(Expr::Cast(Cast { expr: Box::new(rounded), field: cast.field.clone() })));
    }
    if to.is_integer() && !is_integer(value, scope) && are_numeric(&[value], scope)? {
        let whole = Exact::new(value, scope).apply(Operation::Round, []);
        let held = Shape { is_declared: true, ..Shape::INTEGER }.hold(whole);
        return Ok(Some(Kind::Cast(to.clone()).call(vec![held])));
    }
    let (&DataType::Decimal128(digits, places), Ok(from)) = (to, value.get_type(scope.schema))
    else {
        return Ok(None);
    };
    let mut exact = Exact::new(value, scope);
    match (Type::of(&from), scope.class(value)) {
        _ if from.is_null() || matches!(value, Expr::Placeholder(_)) => return Ok(None),
        (ty, Some(Class::Float | Class::Unknown)) => {
            let digits = if ty == Type::Float4 { 6 } else { FLOAT_DIGITS as i64 };
            exact.value = Operation::Shorten.call(vec![value.clone(), lit(digits)]);
            exact.shape = Shape { places: None, ..Shape::INTEGER };
        }
        (Type::Text | Type::Jsonb, _) if value.as_literal().is_none() => {
            exact.shape = Shape { places: Some(DEFAULT_PLACES), ..Shape::INTEGER };
        }
        (Type::Text, _) | (_, Some(_)) => {}
        _ => return Ok(None),
    }
    let declared = Shape { is_declared: true, ..exact.shape };
    Ok(Some(if cast.field.name() == WRITTEN {
        declared.hold(exact.apply(Operation::Read, []))
    } else {
        let fitted = exact.apply(Operation::Fit, [lit(i64::from(places)), lit(i64::from(digits))]);
        let held = Shape { places: Some(places.max(0)), ..declared }.hold(fitted);
        Expr::Cast(Cast { expr: Box::new(held), field: cast.field.clone() })
    }))
}

/// A `numeric` as text.
fn spell(value: &Expr, scope: &Scope) -> SqlResult<Option<Expr>> {
    let is_array = value.get_type(scope.schema).is_ok_and(|ty| ty.is_nested())
        && scope.class(value) == Some(Class::Numeric);
    if !is_array && (is_integer(value, scope) || !are_numeric(&[value], scope)?) {
        return Ok(None);
    }
    let exact = Exact::new(value, scope);
    if !exact.shape.is_spelled {
        let error = SqlError::unsupported("text of a number whose decimal places are not known");
        return Err(error.hint("Round it here, or cast it to double precision."));
    }
    Ok(Some(exact.apply(Operation::Read, [])))
}

fn function(call: &ScalarFunction, scope: &Scope) -> SqlResult<Option<Expr>> {
    let operation = match (call.name(), &call.args[..]) {
        (name, [value]) if name == Kind::cast_name(&Type::Text.arrow()) => {
            return spell(value, scope);
        }
        ("concat" | "concat_ws" | "array_to_string" | "hydralog_name", args) => {
            let spelled =
                args.iter().map(|arg| Ok(spell(arg, scope)?.unwrap_or_else(|| arg.clone())));
            return Ok(Some(call.func.call(spelled.collect::<SqlResult<_>>()?)));
        }
        ("width_bucket", args @ [value, low, high, count])
            if are_numeric(&[value, low, high], scope)? && is_integer(count, scope) =>
        {
            let args = args.iter().map(|arg| Exact::new(arg, scope).value);
            return Ok(Some(
                Kind::Cast(DataType::Int32).call(vec![Operation::Bucket.call(args.collect())]),
            ));
        }
        ("abs", [value]) if !is_integer(value, scope) => Operation::Abs,
        ("ceil", [_]) => Operation::Ceil,
        ("floor", [_]) => Operation::Floor,
        ("round", [_] | [_, _]) => Operation::Round,
        ("trunc", [_] | [_, _]) => Operation::Trunc,
        ("power", [base, exponent]) if are_numeric(&[base, exponent], scope)? => {
            let value = Exact::new(base, scope)
                .apply(Operation::Power, [Exact::new(exponent, scope).value]);
            return Ok(Some(
                Shape { places: None, is_declared: false, is_spelled: false }.hold(value),
            ));
        }
        _ => return Ok(None),
    };
    let (value, rest) = (&call.args[0], &call.args[1..]);
    let makes_numeric =
        is_integer(value, scope) && matches!(operation, Operation::Round | Operation::Trunc);
    if !makes_numeric && !are_numeric(&[value], scope)? {
        return Ok(None);
    }
    let mut exact = Exact::new(value, scope);
    exact.shape.is_declared |= makes_numeric && !rest.is_empty();
    let places = rest.first().map_or(Some(0), |places| count(places).map(|count| count.max(0)));
    let shape = match operation {
        Operation::Abs => exact.shape,
        _ => Shape { places, is_spelled: true, ..exact.shape },
    };
    let rest =
        rest.iter().map(|places| datafusion::logical_expr::cast(places.clone(), DataType::Int64));
    Ok(Some(shape.hold(exact.apply(operation, rest))))
}

/// The aggregate that should take the place of the one called `name`, if any.
fn sum(
    name: &str,
    args: &[Expr],
    is_distinct: bool,
    scope: &Scope,
) -> SqlResult<Option<Arc<AggregateUDF>>> {
    let ("sum" | "avg", [value]) = (name, args) else { return Ok(None) };
    let is_inexact = |ty: DataType| ty.is_floating() || ty.is_decimal() && name == "avg";
    if !value.get_type(scope.schema).is_ok_and(is_inexact) || !are_numeric(&[value], scope)? {
        return Ok(None);
    }
    if is_distinct {
        let error = SqlError::unsupported(format!("{name} of DISTINCT fractions"));
        return Err(error.hint("Cast them to double precision."));
    }
    Ok(Some(sums::function(name == "avg")))
}
