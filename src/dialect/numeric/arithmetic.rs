//! PostgreSQL's arithmetic on `numeric`, with its rules for how many places a result has.
//!
//! A result is passed on as text, which keeps every digit. A float stands for the shortest decimal
//! that reads back as it.

use std::sync::Arc;

use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};
use datafusion::logical_expr::{Expr, Volatility};

use crate::dialect::arrays::no_buckets;
use crate::dialect::casts::out_of_range;
use crate::dialect::computed::{self, Form, as_given};
use crate::pg::{SqlError, SqlResult, Type, Value, code};

/// The most digits that a number may have, which bounds the work for a row.
const DIGITS: u64 = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
    Abs,
    Ceil,
    Floor,
    /// To the places that a second argument gives, or to none.
    Round,
    Trunc,
    /// The number itself.
    Read,
    /// A float's first so many digits.
    Shorten,
    /// To a type's places and digits.
    Fit,
    /// -1, 0 or 1, as the first is less than, equal to or greater than the second.
    Compare,
    /// As `width_bucket`.
    Bucket,
}

impl Operation {
    /// The call that gives its result as text.
    pub fn call(self, args: Vec<Expr>) -> Expr {
        let evaluate = move |args: &[&Value]| {
            let numbers = args.iter().map(|arg| read(arg)).collect::<SqlResult<Vec<_>>>()?;
            let mut result = self.apply(&numbers)?;
            if args.iter().zip(&numbers).any(|(arg, number)| is_cut_short(arg, number)) {
                result = without_noise(result);
            }
            Ok(Value::Text(Arc::from(bounded(result)?.to_plain_string())))
        };
        let form = move |given: &_| Some(Form::new(as_given(given), &Type::Text, evaluate));
        computed::function(format!("numeric {self:?}"), Volatility::Immutable, form).call(args)
    }

    fn apply(self, args: &[BigDecimal]) -> SqlResult<BigDecimal> {
        use RoundingMode::{Ceiling, Down, Floor, HalfUp};
        let count = |number: &BigDecimal| {
            number.to_i64().filter(|count| count.unsigned_abs() <= DIGITS).ok_or_else(too_long)
        };
        let places = |rest: &[BigDecimal]| rest.first().map_or(Ok(0), count);
        let scale = BigDecimal::fractional_digit_count;
        Ok(match (self, args) {
            (Self::Add, [a, b]) => (a + b).with_scale(scale(a).max(scale(b))),
            (Self::Subtract, [a, b]) => (a - b).with_scale(scale(a).max(scale(b))),
            (Self::Multiply, [a, b]) => (a * b).with_scale(scale(a) + scale(b)),
            (Self::Divide, [a, b]) => quotient(a, b)?,
            (Self::Remainder, [a, b]) => (a % not_zero(b)?).with_scale(scale(a).max(scale(b))),
            (Self::Power, [base, exponent]) => power(base, exponent)?,
            (Self::Abs, [a]) => a.abs(),
            (Self::Ceil, [a]) => a.with_scale_round(0, Ceiling),
            (Self::Floor, [a]) => a.with_scale_round(0, Floor),
            (Self::Round, [a, rest @ ..]) => a.with_scale_round(places(rest)?, HalfUp),
            (Self::Trunc, [a, rest @ ..]) => a.with_scale_round(places(rest)?, Down),
            (Self::Read, [a]) => a.clone(),
            (Self::Shorten, [a, digits]) => {
                let (float, places) = (a.to_f64().unwrap_or(0.0), count(digits)? as usize - 1);
                parse(&format!("{float:.places$e}"))?.normalized()
            }
            (Self::Fit, [a, places, digits]) => {
                let fitted = a.with_scale_round(count(places)?, HalfUp);
                if fitted.digits() as i64 > count(digits)? {
                    return Err(out_of_range(&Type::Numeric));
                }
                fitted
            }
            (Self::Compare, [a, b]) => BigDecimal::from(a.cmp(b) as i8),
            (Self::Bucket, [value, low, high, count]) if count.is_positive() && low != high => {
                let share = quotient(&((value - low) * count), &(high - low))?;
                share.with_scale_round(0, Floor).clamp((-1).into(), count.clone()) + 1
            }
            (Self::Bucket, _) => return Err(no_buckets()),
            _ => return Err(SqlError::unsupported(format!("{self:?} with these arguments"))),
        })
    }
}

/// Whether it is a float that could not hold a longer fraction. An epoch fills one too, but whole.
fn is_cut_short(value: &Value, number: &BigDecimal) -> bool {
    matches!(value, Value::Float(_)) && number.digits() > 15 && number.fractional_digit_count() > 6
}

/// Three times an average of two thirds is 2, and not 1.9999999999999998.
fn without_noise(number: BigDecimal) -> BigDecimal {
    if number.digits() <= 15 {
        return number;
    }
    let short = number.with_prec(12);
    let is_near = (&number - &short).abs() <= number.abs() * BigDecimal::new(5.into(), 16);
    if is_near { short.normalized() } else { number }
}

/// The number that a value stands for.
pub(super) fn read(value: &Value) -> SqlResult<BigDecimal> {
    match value {
        Value::Int(number) => Ok(BigDecimal::from(*number)),
        Value::Numeric(digits, places) => {
            bounded(BigDecimal::new((*digits).into(), (*places).into()))
        }
        Value::Float(number) => parse(&format!("{:e}", number.0)),
        Value::Text(text) => parse(text.trim()),
        _ => Err(SqlError::unsupported("this value as a numeric")),
    }
}

pub(super) fn parse(text: &str) -> SqlResult<BigDecimal> {
    // A float is spelled as a `numeric` is.
    match text.parse::<f64>() {
        Ok(_) if text.len() as u64 > 2 * DIGITS => Err(too_long()),
        Ok(_) => bounded(text.parse().map_err(|_| not_finite())?),
        Err(_) => Err(SqlError::new(
            code::INVALID_TEXT_REPRESENTATION,
            format!("invalid input syntax for type numeric: \"{text:.100}\""),
        )),
    }
}

/// The number with no fewer than 0 places, if it is short enough.
fn bounded(number: BigDecimal) -> SqlResult<BigDecimal> {
    let places = number.fractional_digit_count();
    if number.digits().max(places.unsigned_abs()) > DIGITS {
        return Err(too_long());
    }
    Ok(if places < 0 { number.with_scale(0) } else { number })
}

fn too_long() -> SqlError {
    SqlError::unsupported(format!("a numeric of more than {DIGITS} digits"))
        .hint("Cast its parts to double precision.")
}

fn not_finite() -> SqlError {
    SqlError::unsupported("a numeric that is infinite or no number")
}

fn not_zero(divisor: &BigDecimal) -> SqlResult<&BigDecimal> {
    if divisor.is_zero() {
        return Err(SqlError::new(code::DIVISION_BY_ZERO, "division by zero"));
    }
    Ok(divisor)
}

/// It has 16 digits or more. PostgreSQL guesses its size from the first digit of each side in base
/// 10,000, and gives it no fewer places than either has.
pub(super) fn quotient(dividend: &BigDecimal, divisor: &BigDecimal) -> SqlResult<BigDecimal> {
    let leading = |number: &BigDecimal| {
        let weight = number.order_of_magnitude().div_euclid(4);
        let digit = (number.abs() * BigDecimal::new(1.into(), 4 * weight)).with_scale(0);
        (weight, digit)
    };
    let ((weight, digit), (its_weight, its_digit)) = (leading(dividend), leading(divisor));
    let guessed = 16 - 4 * (weight - its_weight - i64::from(digit <= its_digit));
    let least = dividend.fractional_digit_count().max(divisor.fractional_digit_count());
    quotient_with(dividend, divisor, guessed.max(least))
}

fn quotient_with(
    dividend: &BigDecimal,
    divisor: &BigDecimal,
    places: i64,
) -> SqlResult<BigDecimal> {
    let (divisor, shift) = not_zero(divisor)?.as_bigint_and_exponent();
    // One more place decides the rounding.
    let (dividend, _) = dividend.with_scale(places + 1 + shift).into_bigint_and_exponent();
    Ok(BigDecimal::new(dividend / divisor, places + 1)
        .with_scale_round(places, RoundingMode::HalfUp))
}

fn power(base: &BigDecimal, exponent: &BigDecimal) -> SqlResult<BigDecimal> {
    let length = base.digits().max(base.fractional_digit_count() as u64);
    let is_short = |times: &u32| exponent.is_integer() && length * u64::from(*times) <= DIGITS;
    let Some(times) = exponent.abs().to_u32().filter(is_short) else {
        let [base, exponent] = [base, exponent].map(|side| side.to_f64().unwrap_or(f64::NAN));
        return parse(&format!("{:e}", base.powf(exponent)));
    };
    let (digits, places) = base.as_bigint_and_exponent();
    let exact = BigDecimal::new(digits.pow(times), places * i64::from(times));
    if exponent.is_negative() {
        return quotient_with(&BigDecimal::from(1), &exact, places.max(16));
    }
    Ok(exact.with_scale_round(places.max(16), RoundingMode::HalfUp))
}
