//! Spells the casts that DataFusion lacks, or would ignore or round otherwise, with what it has.

use bigdecimal::BigDecimal;
use datafusion::sql::sqlparser::ast::*;

use super::functions::NAME_BYTES;
use super::numeric::{FLOAT_DIGITS, MARK};
use super::tree::{call, cast, last_name, number, string, take, text};
use crate::pg::{SqlError, SqlResult};

/// The types that are an `oid` and print as a name. A cast to one calls the function of that name.
pub(crate) const NAMED_OIDS: [&str; 6] =
    ["regclass", "regnamespace", "regproc", "regprocedure", "regrole", "regtype"];

pub(super) fn unsupported_fields() -> SqlError {
    SqlError::unsupported("an interval type with these fields")
        .hint("Use interval, and date_trunc.")
}

/// A cast of `value` to `ty`.
pub(super) fn typed(value: &mut Expr, ty: &mut DataType) -> SqlResult<Option<Expr>> {
    let scalar = match &*ty {
        DataType::Array(ArrayElemTypeDef::SquareBracket(item, _)) => item,
        scalar => scalar,
    };
    let name = match scalar {
        DataType::Custom(name, _) => last_name(name),
        DataType::Regclass => "regclass".into(),
        _ => String::new(),
    };
    if NAMED_OIDS.contains(&&*name) {
        return Ok(Some(call(&name, [take(value)])));
    }
    if let Some(length) = characters(scalar, value)? {
        if scalar != ty {
            return Err(SqlError::unsupported(format!("the type {ty}")));
        }
        return Ok(Some(call("left", [cast(take(value), DataType::Text), number(length)])));
    }
    if name == "name" && scalar == ty && string(value).is_none_or(|text| text.len() > NAME_BYTES) {
        return Ok(Some(call("hydralog_name", [take(value)])));
    }
    if matches!(ty, DataType::Float(ExactNumberInfo::Precision(..=24))) {
        return Ok(Some(cast(take(value), DataType::Real)));
    }
    let digits = match ty {
        DataType::Interval { fields: Some(_), .. } => return Err(unsupported_fields()),
        DataType::Interval { precision, .. }
        | DataType::Timestamp(precision, _)
        | DataType::Time(precision, _) => precision.take(),
        _ => None,
    };
    Ok(digits.map(|digits| call("hydralog_round", [cast(take(value), ty.clone()), number(digits)])))
}

/// The most that a type of text holds, if there is a limit. Those that pad with spaces are refused,
/// but for the single letters that clients compare with `pg_catalog`.
fn characters(ty: &DataType, value: &Expr) -> SqlResult<Option<u64>> {
    use CharacterLength::IntegerLength;
    use DataType::{Char, CharVarying, Character, CharacterVarying, Custom, Varchar};
    match ty {
        Varchar(Some(IntegerLength { length, .. }))
        | CharacterVarying(Some(IntegerLength { length, .. }))
        | CharVarying(Some(IntegerLength { length, .. })) => Ok(Some(*length)),
        Custom(name, limit) if limit.is_empty() && last_name(name) != "char" => Ok(None),
        Char(None) | Character(None) | Custom(..)
            if !ty.to_string().contains('(') && string(value).is_some_and(|it| it.len() == 1) =>
        {
            Ok(Some(1))
        }
        Char(_) | Character(_) | Custom(..) => {
            Err(SqlError::unsupported(format!("the type {ty:.100}"))
                .hint("Use text, and rpad or left."))
        }
        _ => Ok(None),
    }
}

/// Marks a decimal literal, unless the float that DataFusion makes of it has the same digits.
pub(super) fn decimal(digits: &str) -> Option<Expr> {
    let is_kept = digits.parse::<u128>().is_ok()
        || digits.len() <= FLOAT_DIGITS
            && digits.parse::<f64>().is_ok_and(|float| float.to_string() == digits);
    let plain = digits.parse::<BigDecimal>().ok().filter(|_| !is_kept)?;
    // That of a huge exponent would be long, and is refused when it is read.
    let is_short = plain.fractional_digit_count().abs() < 400;
    Some(call(MARK, [text(if is_short { plain.to_plain_string() } else { digits.into() })]))
}

/// `extract`, which is `date_part` as a `numeric`.
pub(super) fn extract(field: &str, from: Expr) -> Expr {
    let places = match field.to_lowercase().as_str() {
        "epoch" | "s" | "sec" | "secs" | "second" | "seconds" => 6,
        "ms" | "msec" | "msecs" | "millisecond" | "milliseconds" => 3,
        "julian" => 20,
        _ => 0,
    };
    call(MARK, [call("date_part", [text(field), from]), number(places)])
}
