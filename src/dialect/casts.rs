//! Converts a value to another type, through PostgreSQL's spellings and rounding.

use super::zones::Zone;
use crate::pg::{DAY, Float, Interval, SqlError, SqlResult, Type, Value, code};

pub(crate) fn out_of_range(ty: &Type) -> SqlError {
    let code = if ty.is_temporal() {
        code::DATETIME_FIELD_OVERFLOW
    } else {
        code::NUMERIC_VALUE_OUT_OF_RANGE
    };
    SqlError::new(code, format!("{ty} out of range"))
}

pub(crate) fn convert(value: &Value, from: &Type, to: &Type) -> SqlResult<Value> {
    Ok(match (value, from, to) {
        (Value::Null, ..) => Value::Null,
        _ if from == to || from.is_instant() && to.is_instant() => value.clone(),
        (Value::Int(_), ..) if from.is_integer() && to.is_integer() => value.clone(),
        (Value::Bool(value), _, Type::Text) => Value::Text(value.to_string().into()),
        (Value::Float(Float(number)), ..) if to.is_integer() => match number.round_ties_even() {
            whole if whole.abs() < i64::MAX as f64 => Value::Int(whole as i64),
            _ => return Err(out_of_range(to)),
        },
        (&Value::Numeric(digits, scale @ 0..=37), ..) if to.is_integer() => {
            let unit = 10i128.pow(scale as u32);
            let rounded = digits / unit + digits % unit * 2 / unit;
            Value::Int(i64::try_from(rounded).map_err(|_| out_of_range(to))?)
        }
        (Value::Text(text), Type::Jsonb, _) if to.is_integer() && text.contains('.') => {
            convert(&Value::parse(text, &Type::Numeric)?, &Type::Numeric, to)?
        }
        (_, _, Type::Float8) if from.is_number() => {
            value.as_f64().map_or(Value::Null, |number| Value::Float(Float(number)))
        }
        (Value::Int(days), Type::Date, _) if to.is_instant() => {
            Value::Int(days.checked_mul(DAY).ok_or_else(|| out_of_range(to))?)
        }
        (&Value::Int(micros), Type::Time, Type::Interval) => {
            Value::Interval(Interval { micros, ..Interval::default() })
        }
        (Value::Interval(interval), _, Type::Time) => Value::Int(interval.micros.rem_euclid(DAY)),
        (Value::Array(items), Type::Array(from), Type::Array(to)) => {
            let items = items.iter().map(|item| convert(item, from, to));
            Value::Array(items.collect::<SqlResult<_>>()?)
        }
        (Value::Text(text), ..) if to.is_instant() => Value::parse(text, to)
            .or_else(|error| with_named_zone(text, to).unwrap_or(Err(error)))?,
        _ => Value::parse(&value.to_text(from).unwrap_or_default(), to)?,
    })
}

/// Reads `2026-03-01 09:00 Europe/Berlin`. A type without a time zone ignores it.
fn with_named_zone(text: &str, to: &Type) -> Option<SqlResult<Value>> {
    let (local, zone) = text.trim().rsplit_once(' ')?;
    let Ok(Value::Int(local)) = Value::parse(local, &Type::Timestamp) else { return None };
    let instant = |zone: Zone| if *to == Type::Timestamp { Ok(local) } else { zone.instant(local) };
    zone.starts_with(char::is_alphabetic)
        .then(|| Zone::named(zone).and_then(instant).map(Value::Int))
}
