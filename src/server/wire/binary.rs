//! Values in PostgreSQL's binary format, both ways.
//!
//! The `postgres-protocol` crate has neither `numeric` nor `interval`, and would save nothing on
//! the types that are one call here.

use bytes::{Buf, BufMut, BytesMut};

use crate::pg::{Float, Interval, SqlError, SqlResult, Type, Value, code};

/// PostgreSQL counts from the year 2000.
const EPOCH_DAYS: i64 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS * 86_400_000_000;
const JSON: u32 = 114;
const NUMERIC_NEGATIVE: u16 = 0x4000;

/// Writes a value with its length in front, or -1 for NULL.
pub(super) fn encode_cell(value: &Value, ty: &Type, out: &mut BytesMut) {
    let start = out.len();
    out.put_i32(-1);
    match (value, ty) {
        (Value::Null, _) => return,
        (Value::Bool(value), _) => out.put_u8((*value).into()),
        (Value::Int(value), Type::Int2) => out.put_i16(*value as i16),
        (Value::Int(value), Type::Int4 | Type::Oid) => out.put_i32(*value as i32),
        (Value::Int(days), Type::Date) => out.put_i32((days - EPOCH_DAYS) as i32),
        (Value::Int(micros), Type::Timestamp | Type::TimestampTz) => {
            out.put_i64(micros.saturating_sub(EPOCH_MICROS))
        }
        (Value::Int(value), _) => out.put_i64(*value),
        (Value::Float(value), Type::Float4) => out.put_f32(value.0 as f32),
        (Value::Float(value), _) => out.put_f64(value.0),
        (Value::Numeric(..), _) => encode_numeric(&value.to_text(ty).unwrap_or_default(), out),
        (Value::Text(text), _) => {
            out.extend((*ty == Type::Jsonb).then_some(1));
            out.put_slice(text.as_bytes());
        }
        (Value::Bytes(bytes), _) => out.put_slice(bytes),
        (Value::Interval(interval), _) => {
            out.put_i64(interval.micros);
            out.put_i32(interval.days);
            out.put_i32(interval.months);
        }
        (Value::Array(items), _) => encode_array(items, ty.scalar(), out),
    }
    let length = (out.len() - start - 4) as i32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

fn encode_array(items: &[Value], ty: &Type, out: &mut BytesMut) {
    let (mut lengths, mut cells): (_, Vec<_>) = (vec![items.len()], items.iter().collect());
    while let Some(Value::Array(first)) = cells.first() {
        lengths.push(first.len());
        // PostgreSQL's arrays are rectangular; a ragged one is cut or padded to its first row.
        let rows =
            cells.iter().map(|cell| if let Value::Array(row) = cell { &row[..] } else { &[] });
        cells = rows
            .flat_map(|row| row.iter().chain(std::iter::repeat(&Value::Null)).take(first.len()))
            .collect();
    }
    lengths.retain(|_| !cells.is_empty());
    let header = [lengths.len() as u32, cells.contains(&&Value::Null).into(), ty.oid()];
    header
        .into_iter()
        .chain(lengths.into_iter().flat_map(|length| [length as u32, 1]))
        .for_each(|word| out.put_u32(word));
    cells.into_iter().for_each(|cell| encode_cell(cell, ty, out));
}

/// Writes decimal text as digits of base 10,000.
fn encode_numeric(text: &str, out: &mut BytesMut) {
    let unsigned = text.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let (before, after) = (whole.len().next_multiple_of(4), fraction.len().next_multiple_of(4));
    let padded = format!("{whole:0>before$}{fraction:0<after$}");
    let groups: Vec<u16> =
        (0..padded.len()).step_by(4).map(|at| padded[at..at + 4].parse().unwrap_or(0)).collect();
    let sign = if text.starts_with('-') { NUMERIC_NEGATIVE } else { 0 };
    let header = [groups.len() as u16, (before / 4) as u16 - 1, sign, fraction.len() as u16];
    header.into_iter().chain(groups).for_each(|word| out.put_u16(word));
}

pub(super) fn utf8(bytes: &[u8]) -> SqlResult<&str> {
    let text = std::str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| SqlError::new("22021", "invalid byte sequence for encoding \"UTF8\""))
}

/// Reads a parameter that the client declared with `oid`.
pub(super) fn decode(mut bytes: &[u8], ty: &Type, oid: u32) -> SqlResult<Value> {
    let invalid = || {
        SqlError::new(
            code::INVALID_BINARY_REPRESENTATION,
            format!("incorrect binary data for type {ty}"),
        )
    };
    match ty {
        Type::Jsonb if oid != JSON => {
            Value::parse(utf8(bytes.strip_prefix(&[1]).ok_or_else(invalid)?)?, ty)
        }
        Type::Text | Type::Jsonb => Value::parse(utf8(bytes)?, ty),
        Type::Bytea => Ok(Value::Bytes(bytes.into())),
        _ => decode_fixed(&mut bytes, ty).filter(|_| bytes.is_empty()).ok_or_else(invalid),
    }
}

fn decode_fixed(bytes: &mut &[u8], ty: &Type) -> Option<Value> {
    Some(match ty {
        Type::Bool => Value::Bool(bytes.try_get_u8().ok()? != 0),
        Type::Int2 => Value::Int(bytes.try_get_i16().ok()?.into()),
        Type::Int4 => Value::Int(bytes.try_get_i32().ok()?.into()),
        Type::Oid => Value::Int(bytes.try_get_u32().ok()?.into()),
        Type::Int8 | Type::Time => Value::Int(bytes.try_get_i64().ok()?),
        Type::Date => Value::Int(i64::from(bytes.try_get_i32().ok()?) + EPOCH_DAYS),
        Type::Timestamp | Type::TimestampTz => {
            Value::Int(bytes.try_get_i64().ok()?.checked_add(EPOCH_MICROS)?)
        }
        Type::Float4 => Value::Float(Float(bytes.try_get_f32().ok()?.into())),
        Type::Float8 => Value::Float(Float(bytes.try_get_f64().ok()?)),
        Type::Interval => {
            let (micros, days) = (bytes.try_get_i64().ok()?, bytes.try_get_i32().ok()?);
            Value::Interval(Interval { months: bytes.try_get_i32().ok()?, days, micros })
        }
        Type::Numeric => {
            let mut word = || bytes.try_get_i16().ok();
            let (count, weight, sign, places) = (word()?, word()?, word()? as u16, word()?);
            let digits = (0..count)
                .try_fold(0i128, |sum, _| sum.checked_mul(10_000)?.checked_add(word()?.into()))?;
            let scale = i8::try_from(4 * (i32::from(count) - 1 - i32::from(weight))).ok()?;
            // The last word is filled with zeros, and whole words of them are left out.
            let (digits, scale) = match i8::try_from(places).ok()?.checked_sub(scale)? {
                more @ 0.. => (digits.checked_mul(10i128.checked_pow(more as u32)?)?, scale + more),
                fewer => (digits / 10i128.checked_pow(fewer.unsigned_abs().into())?, scale + fewer),
            };
            [0, NUMERIC_NEGATIVE]
                .contains(&sign)
                .then_some(Value::Numeric(if sign == 0 { digits } else { -digits }, scale))?
        }
        Type::Array(item) => {
            let mut word = || bytes.try_get_u32().ok();
            let count = match (word()?, word()?, word()?) {
                (0, ..) => 0,
                (1, ..) => (word()?, word()?).0,
                _ => return None,
            };
            let cell = |_| match usize::try_from(bytes.try_get_i32().ok()?) {
                Ok(length) => decode(bytes.split_off(..length)?, item, item.oid()).ok(),
                Err(_) => Some(Value::Null),
            };
            Value::Array((0..count).map(cell).collect::<Option<_>>()?)
        }
        Type::Text | Type::Jsonb | Type::Bytea => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_numeric_keeps_its_places() {
        for text in ["1.50", "-0.00125", "20000", "3.0000"] {
            let mut sent = BytesMut::new();
            encode_numeric(text, &mut sent);
            let read = decode(&sent, &Type::Numeric, 0).unwrap();
            assert_eq!(read.to_text(&Type::Numeric).unwrap(), text);
        }
    }
}
