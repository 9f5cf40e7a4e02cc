//! Values in PostgreSQL's text format, both ways.

use std::fmt::Write;

use chrono::{DateTime, Datelike, Timelike};

use super::interval::{DAY, write_clock};
use super::{Float, Interval, SqlError, SqlResult, Type, Value, code};
use crate::events::parse_time;

impl Value {
    /// The value as PostgreSQL prints one of type `ty`; `None` for NULL.
    pub fn to_text(&self, ty: &Type) -> Option<String> {
        let mut text = String::new();
        self.write_text(ty, &mut text);
        (*self != Self::Null).then_some(text)
    }

    pub(crate) fn write_text(&self, ty: &Type, out: &mut String) {
        let _ = match (self, ty) {
            (Self::Null, _) => Ok(()),
            (Self::Bool(value), _) => out.write_char(if *value { 't' } else { 'f' }),
            (Self::Int(days), Type::Date) => write_instant(days.saturating_mul(DAY), ty, out),
            (Self::Int(micros), Type::Timestamp | Type::TimestampTz) => {
                write_instant(*micros, ty, out)
            }
            (Self::Int(micros), Type::Time) => write_clock(out, micros.unsigned_abs()),
            (Self::Int(value), _) => write!(out, "{value}"),
            (Self::Float(value), Type::Float4) => write_float(value.0 as f32, 6, out),
            (Self::Float(value), _) => write_float(value.0, 15, out),
            (Self::Numeric(digits, scale), _) => write_numeric(*digits, *scale, out),
            (Self::Text(text), _) => out.write_str(text),
            (Self::Bytes(bytes), _) => {
                out.push_str("\\x");
                bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}"))
            }
            (Self::Interval(interval), _) => write!(out, "{interval}"),
            (Self::Array(items), _) => write_array(items, ty.scalar(), out),
        };
    }

    /// Reads a value of type `ty` as PostgreSQL would.
    pub fn parse(text: &str, ty: &Type) -> SqlResult<Self> {
        let trimmed = text.trim();
        let is_word = |word: &&str| trimmed.trim_start_matches('-').eq_ignore_ascii_case(word);
        let special = ["infinity", "now", "today", "tomorrow", "yesterday", "allballs"];
        if ty.is_temporal() && special.iter().any(is_word) {
            return Err(SqlError::unsupported(format!("\"{trimmed:.20}\" as a {ty}")));
        }
        let value = match ty {
            Type::Text => Some(Self::Text(text.into())),
            Type::Bool => {
                // Any start of a word will do, if it is of one word alone.
                let start = trimmed.to_ascii_lowercase();
                let is_among = |words: [&str; 4]| words.iter().any(|word| word.starts_with(&start));
                let is_true = is_among(["true", "yes", "on", "1"]);
                (is_true != is_among(["false", "no", "off", "0"])).then_some(Self::Bool(is_true))
            }
            Type::Int2 | Type::Int4 | Type::Int8 | Type::Oid => trimmed.parse().ok().map(Self::Int),
            Type::Float4 | Type::Float8 if trimmed.to_ascii_lowercase().contains("0x") => {
                return Err(SqlError::unsupported("a float in hexadecimal"));
            }
            Type::Float4 | Type::Float8 => {
                trimmed.parse().ok().map(|value| Self::Float(Float(value)))
            }
            Type::Numeric => {
                let (whole, fraction) = trimmed.split_once('.').unwrap_or((trimmed, ""));
                let digits = format!("{whole}{fraction}").parse().ok();
                digits
                    .zip(i8::try_from(fraction.len()).ok())
                    .map(|(d, scale)| Self::Numeric(d, scale))
            }
            Type::Jsonb => match serde_json::from_str(text) {
                Ok(json) => check_numbers(text).map(|()| Some(Self::jsonb(&json)))?,
                Err(_) => None,
            },
            Type::Bytea if text.contains('\\') && !text.starts_with("\\x") => {
                return Err(SqlError::unsupported("bytea with escapes")
                    .hint("Write it as \\x and hex digits."));
            }
            Type::Bytea => match text.strip_prefix("\\x") {
                Some(hex) => {
                    let byte = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
                    (0..hex.len()).step_by(2).map(byte).collect::<Option<_>>().map(Self::Bytes)
                }
                None => Some(Self::Bytes(text.as_bytes().into())),
            },
            Type::Date => {
                instant(without_zone(trimmed)).map(|micros| Self::Int(micros.div_euclid(DAY)))
            }
            Type::Time if ["24:00", "24:00:00"].contains(&trimmed) => Some(Self::Int(DAY)),
            Type::Time => instant(without_zone(&format!("1970-01-01 {trimmed}")))
                .or_else(|| {
                    Some(instant(without_zone(trimmed))?.rem_euclid(DAY))
                        .filter(|_| trimmed.contains(':'))
                })
                .map(Self::Int),
            Type::Timestamp => instant(without_zone(trimmed)).map(Self::Int),
            Type::TimestampTz => instant(trimmed).map(Self::Int),
            Type::Interval => Interval::parse(text).map(Self::Interval),
            Type::Array(item) => {
                let parse =
                    |cell: Option<String>| cell.map_or(Ok(Self::Null), |c| Self::parse(&c, item));
                let items =
                    split_array(trimmed).map(|cells| cells.into_iter().map(parse).collect());
                items.transpose()?.map(Self::Array)
            }
        };
        value.ok_or_else(|| {
            let code = if ty.is_temporal() {
                code::INVALID_DATETIME_FORMAT
            } else {
                code::INVALID_TEXT_REPRESENTATION
            };
            SqlError::new(code, format!("invalid input syntax for type {ty}: \"{text:.200}\""))
        })
    }

    /// The `jsonb` value that holds `json`.
    pub(crate) fn jsonb(json: &serde_json::Value) -> Self {
        let mut text = String::new();
        crate::ledger::write_jsonb(json, &mut text);
        Self::Text(text.into())
    }
}

/// Reads an instant as event files have it, less the forms that mean another one to PostgreSQL.
fn instant(text: &str) -> Option<i64> {
    let lower = text.to_ascii_lowercase();
    let first = lower.split(['.', ' ']).next()?;
    let is_day_first = first.len() <= 2 && lower[first.len()..].starts_with('.');
    if is_day_first || ["utc+", "utc-", "gmt+", "gmt-"].iter().any(|zone| lower.contains(zone)) {
        return None;
    }
    let fraction = lower.rsplit_once('.').map_or("", |(_, after)| after);
    let digits = fraction.split(|c: char| !c.is_ascii_digit()).next()?;
    let micros = format!("0.{digits}0").parse::<f64>().ok()? * 1e6;
    let rounds_up = digits.len() > 6 && micros.round_ties_even() > digits[..6].parse().ok()?;
    if lower == "epoch" {
        Some(0)
    } else {
        Some(parse_time(text).ok()?.micros() + i64::from(rounds_up))
    }
}

/// A type without a time zone ignores one in its input.
fn without_zone(text: &str) -> &str {
    let clock = text.find(':').unwrap_or(text.len());
    &text[..text[clock..].find(['+', '-']).map_or(text.len(), |sign| clock + sign)]
}

fn write_instant(micros: i64, ty: &Type, out: &mut String) -> std::fmt::Result {
    let Some(time) = DateTime::from_timestamp_micros(micros) else {
        return out.write_str(if micros < 0 { "-infinity" } else { "infinity" });
    };
    let (is_common_era, year) = time.year_ce();
    write!(out, "{year:04}-{:02}-{:02}", time.month(), time.day())?;
    if *ty != Type::Date {
        out.push(' ');
        let seconds = u64::from(time.num_seconds_from_midnight());
        write_clock(out, seconds * 1_000_000 + u64::from(time.timestamp_subsec_micros()))?;
    }
    out.push_str(if *ty == Type::TimestampTz { "+00" } else { "" });
    out.write_str(if is_common_era { "" } else { " BC" })
}

/// The shortest digits that read back the same, with an exponent from `10^plain_below` up.
fn write_float<F>(value: F, plain_below: i32, out: &mut String) -> std::fmt::Result
where
    F: std::fmt::Display + std::fmt::LowerExp,
{
    let scientific = format!("{value:e}");
    match scientific
        .split_once('e')
        .map(|(digits, power)| (digits, power.parse::<i32>().unwrap_or(0)))
    {
        None => out.write_str(&scientific.replace("inf", "Infinity")),
        Some((_, power)) if (-4..plain_below).contains(&power) => write!(out, "{value}"),
        Some((digits, power)) => write!(out, "{digits}e{power:+03}"),
    }
}

fn write_numeric(digits: i128, scale: i8, out: &mut String) -> std::fmt::Result {
    let places = usize::from(scale.unsigned_abs());
    if scale <= 0 {
        return write!(out, "{digits}{}", "0".repeat(if digits == 0 { 0 } else { places }));
    }
    let padded = format!("{:0width$}", digits.unsigned_abs(), width = places + 1);
    let (whole, fraction) = padded.split_at(padded.len() - places);
    // A `numeric` with no scale of its own is held with ten places, which are not to be shown.
    let fraction = if scale >= 10 { fraction.trim_end_matches('0') } else { fraction };
    let (sign, point) =
        (if digits < 0 { "-" } else { "" }, if fraction.is_empty() { "" } else { "." });
    write!(out, "{sign}{whole}{point}{fraction}")
}

fn write_array(items: &[Value], ty: &Type, out: &mut String) -> std::fmt::Result {
    out.push('{');
    for (index, item) in items.iter().enumerate() {
        out.push_str(if index == 0 { "" } else { "," });
        let special = |c: char| c.is_whitespace() || "{},\"\\".contains(c);
        match item.to_text(ty) {
            None => out.push_str("NULL"),
            Some(nested) if matches!(item, Value::Array(_)) => out.push_str(&nested),
            Some(text)
                if text.is_empty()
                    || text.eq_ignore_ascii_case("null")
                    || text.contains(special) =>
            {
                write!(out, "\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))?;
            }
            Some(text) => out.push_str(&text),
        }
    }
    out.write_char('}')
}

/// The elements of `{a,"b c",NULL}`. A nested array is one element, left as it is.
pub(crate) fn split_array(text: &str) -> Option<Vec<Option<String>>> {
    let inner = text.strip_prefix('{')?.strip_suffix('}')?;
    let (mut cells, mut cell) = (Vec::new(), String::new());
    let (mut depth, mut in_quotes, mut was_quoted) = (0usize, false, false);
    let mut chars = inner.chars().chain((!inner.trim().is_empty()).then_some(','));
    while let Some(c) = chars.next() {
        match c {
            '\\' if depth > 0 => cell.extend([c, chars.next()?]),
            '\\' => cell.push(chars.next()?),
            '"' => {
                (in_quotes, was_quoted) = (!in_quotes, true);
                cell.extend((depth > 0).then_some(c));
            }
            _ if in_quotes => cell.push(c),
            ',' if depth == 0 => {
                let text = std::mem::take(&mut cell);
                cells.push(match std::mem::take(&mut was_quoted) {
                    true => Some(text),
                    false => {
                        Some(text.trim().to_owned()).filter(|t| !t.eq_ignore_ascii_case("null"))
                    }
                });
            }
            _ if c.is_whitespace() && (cell.is_empty() || was_quoted) => {}
            _ => {
                depth = (depth + usize::from(c == '{')).checked_sub(usize::from(c == '}'))?;
                cell.push(c);
            }
        }
    }
    (depth == 0 && !in_quotes).then_some(cells)
}

/// Refuses JSON with a number that would not be printed as PostgreSQL prints it. That keeps every
/// digit, where this keeps an integer of 64 bits or a float.
fn check_numbers(json: &str) -> SqlResult<()> {
    let unescaped = json.replace(r"\\", "").replace(r#"\""#, "");
    let outside_strings = unescaped.split('"').step_by(2);
    let words = outside_strings.flat_map(|part| part.split(|c: char| "[]{},: \t\r\n".contains(c)));
    for number in words.filter(|word| word.starts_with(|c: char| c == '-' || c.is_ascii_digit())) {
        let kept = serde_json::from_str(number).map(|number| Value::jsonb(&number));
        if kept.ok() != Some(Value::Text(number.into())) {
            return Err(SqlError::unsupported(format!("the number {number:.50} in jsonb"))
                .hint("Write it with no exponent, no spare zeros, and at most 17 digits."));
        }
    }
    Ok(())
}
