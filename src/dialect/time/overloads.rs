//! Each operator and function for times and durations, with the types that it takes and gives.

use arrow::error::ArrowError;

use super::fields::{self, Unit};
use super::{calendar, format};
use crate::dialect::zones::Zone;
use crate::pg::{DAY, Float, Interval, SqlError, SqlResult, Type, Value};

pub(super) struct Overload {
    pub name: &'static str,
    pub takes: &'static [Type],
    pub gives: Type,
    /// `None` if the result is out of range.
    pub evaluate: fn(&[&Value]) -> SqlResult<Option<Value>>,
}

/// The pattern for a value of an SQL type, or the value itself from what Rust computed.
macro_rules! value {
    (Interval, $($inner:tt)*) => { Value::Interval($($inner)*) };
    (Float8, $($inner:tt)*) => { Value::Float(Float($($inner)*)) };
    (Bool, $($inner:tt)*) => { Value::Bool($($inner)*) };
    (Text, $name:ident) => { Value::Text(ref $name) };
    (Text, $text:expr) => { Value::Text($text.into()) };
    ($integer:ident, $($inner:tt)*) => { Value::Int($($inner)*) };
}

macro_rules! overloads {
    ($($name:literal ($($arg:ident: $ty:ident),*) -> $gives:ident = $result:expr;)*) => {
        &[$(Overload {
            name: $name,
            takes: &[$(Type::$ty),*],
            gives: Type::$gives,
            evaluate: |args| match *args {
                [$(&value!($ty, $arg)),*] => Ok($result.map(|result| value!($gives, { result }))),
                _ => Ok(None),
            },
        }),*]
    };
}

/// Where several fit equally well, the first is taken.
pub(super) static ALL: &[Overload] = overloads! {
    "+"(a: Interval, b: Interval) -> Interval = a.checked_add(b);
    "+"(at: TimestampTz, by: Interval) -> TimestampTz = calendar::add(at, by);
    "+"(by: Interval, at: TimestampTz) -> TimestampTz = calendar::add(at, by);
    "+"(at: Timestamp, by: Interval) -> Timestamp = calendar::add(at, by);
    "+"(by: Interval, at: Timestamp) -> Timestamp = calendar::add(at, by);
    "+"(day: Date, by: Interval) -> Timestamp = calendar::add(day * DAY, by);
    "+"(by: Interval, day: Date) -> Timestamp = calendar::add(day * DAY, by);
    "+"(day: Date, days: Int8) -> Date = day.checked_add(days);
    "+"(days: Int8, day: Date) -> Date = day.checked_add(days);
    "+"(time: Time, by: Interval) -> Time = Some((time + by.micros % DAY).rem_euclid(DAY));
    "+"(by: Interval, time: Time) -> Time = Some((time + by.micros % DAY).rem_euclid(DAY));
    "+"(day: Date, time: Time) -> Timestamp = Some(day * DAY + time);
    "+"(time: Time, day: Date) -> Timestamp = Some(day * DAY + time);

    "-"(a: Interval, b: Interval) -> Interval = b.checked_neg().and_then(|b| a.checked_add(b));
    "-"(at: TimestampTz, by: Interval) -> TimestampTz = calendar::subtract(at, by);
    "-"(at: Timestamp, by: Interval) -> Timestamp = calendar::subtract(at, by);
    "-"(day: Date, by: Interval) -> Timestamp = calendar::subtract(day * DAY, by);
    "-"(time: Time, by: Interval) -> Time = Some((time - by.micros % DAY).rem_euclid(DAY));
    "-"(day: Date, days: Int8) -> Date = day.checked_sub(days);
    "-"(a: TimestampTz, b: TimestampTz) -> Interval = a.checked_sub(b).map(Interval::from_micros);
    "-"(a: Timestamp, b: Timestamp) -> Interval = a.checked_sub(b).map(Interval::from_micros);
    "-"(a: Date, b: Date) -> Int4 = Some(a - b);
    "-"(a: Time, b: Time) -> Interval = Some(Interval { micros: a - b, ..Interval::default() });

    "*"(span: Interval, by: Float8) -> Interval = span.scale(|part| part * by);
    "*"(by: Float8, span: Interval) -> Interval = span.scale(|part| part * by);
    "/"(span: Interval, by: Float8) -> Interval = divide(span, by)?;

    "age"(a: TimestampTz, b: TimestampTz) -> Interval = calendar::age(a, b);
    "age"(a: Timestamp, b: Timestamp) -> Interval = calendar::age(a, b);

    "date_bin"(by: Interval, at: TimestampTz, from: TimestampTz) -> TimestampTz =
        calendar::bin(by, at, from)?;
    "date_bin"(by: Interval, at: Timestamp, from: Timestamp) -> Timestamp =
        calendar::bin(by, at, from)?;
    "date_bin"(by: Interval, at: TimestampTz) -> TimestampTz = calendar::bin(by, at, 0)?;
    "date_bin"(by: Interval, at: Timestamp) -> Timestamp = calendar::bin(by, at, 0)?;

    "date_part"(unit: Text, at: TimestampTz) -> Float8 = fields::of_instant(unit, at, true)?;
    "date_part"(unit: Text, at: Timestamp) -> Float8 = fields::of_instant(unit, at, false)?;
    "date_part"(unit: Text, day: Date) -> Float8 = fields::of_instant(unit, day * DAY, false)?;
    "date_part"(unit: Text, time: Time) -> Float8 = fields::of_time(unit, time)?;
    "date_part"(unit: Text, span: Interval) -> Float8 = fields::of_interval(unit, span)?;

    "date_trunc"(unit: Text, at: TimestampTz) -> TimestampTz = fields::truncate(unit, at)?;
    "date_trunc"(unit: Text, at: Timestamp) -> Timestamp = fields::truncate(unit, at)?;
    "date_trunc"(unit: Text, span: Interval) -> Interval = fields::truncate_interval(unit, span)?;
    "date_trunc"(unit: Text, at: TimestampTz, zone: Text) -> TimestampTz =
        truncate_in(unit, at, Zone::named(zone)?)?;

    "hydralog_round"(at: TimestampTz, digits: Int8) -> TimestampTz = calendar::round(at, digits);
    "hydralog_round"(at: Timestamp, digits: Int8) -> Timestamp = calendar::round(at, digits);
    "hydralog_round"(time: Time, digits: Int8) -> Time = calendar::round_span(time, digits);
    "hydralog_round"(span: Interval, digits: Int8) -> Interval =
        calendar::round_span(span.micros, digits).map(|micros| Interval { micros, ..span });

    "isfinite"(_at: TimestampTz) -> Bool = Some(true);
    "isfinite"(_span: Interval) -> Bool = Some(true);

    "justify_hours"(span: Interval) -> Interval = calendar::justify_hours(span);
    "justify_days"(span: Interval) -> Interval = calendar::justify_days(span);
    "justify_interval"(span: Interval) -> Interval = calendar::justify(span);

    "make_date"(year: Int8, month: Int8, day: Int8) -> Date = calendar::date(year, month, day);
    "make_time"(h: Int8, m: Int8, s: Float8) -> Time = calendar::time(h, m, s);
    "make_timestamp"(y: Int8, mon: Int8, d: Int8, h: Int8, m: Int8, s: Float8) -> Timestamp =
        calendar::instant([y, mon, d, h, m], s);
    "make_timestamptz"(y: Int8, mon: Int8, d: Int8, h: Int8, m: Int8, s: Float8) -> TimestampTz =
        calendar::instant([y, mon, d, h, m], s);
    "make_interval"(y: Int8, mon: Int8, w: Int8, d: Int8, h: Int8, m: Int8, s: Float8) -> Interval =
        calendar::interval([y, mon, w, d, h, m], s);

    "timezone"(zone: Text, at: TimestampTz) -> Timestamp = Some(Zone::named(zone)?.local(at)?);
    "timezone"(zone: Text, at: Timestamp) -> TimestampTz = Some(Zone::named(zone)?.instant(at)?);
    "timezone"(ahead: Interval, at: TimestampTz) -> Timestamp = Some(fixed(ahead)?.local(at)?);
    "timezone"(ahead: Interval, at: Timestamp) -> TimestampTz = Some(fixed(ahead)?.instant(at)?);

    "to_char"(at: TimestampTz, pattern: Text) -> Text = format::instant(at, pattern, true)?;
    "to_char"(at: Timestamp, pattern: Text) -> Text = format::instant(at, pattern, false)?;
    "to_char"(span: Interval, pattern: Text) -> Text = Some(format::interval(span, pattern)?);

    "to_timestamp"(text: Text) -> TimestampTz = seconds_or_instant(text)?;
    "to_timestamp"(seconds: Float8) -> TimestampTz = calendar::from_epoch(seconds);
    "to_timestamp"(at: TimestampTz) -> TimestampTz = Some(at);
};

fn divide(span: Interval, by: f64) -> SqlResult<Option<Interval>> {
    if by == 0.0 { Err(ArrowError::DivideByZero.into()) } else { Ok(span.scale(|part| part / by)) }
}

fn fixed(ahead: Interval) -> SqlResult<Zone> {
    let error = || SqlError::unsupported("a time zone of months or days");
    let whole_seconds = ahead.micros - ahead.micros % 1_000_000;
    ((ahead.months, ahead.days) == (0, 0)).then_some(Zone::Fixed(whole_seconds)).ok_or_else(error)
}

fn truncate_in(unit: &str, at: i64, zone: Zone) -> SqlResult<Option<i64>> {
    let local = zone.local(at)?;
    let Some(start) = fields::truncate(unit, local)? else { return Ok(None) };
    // An hour keeps its offset, but its day may have begun with another.
    Ok(Some(if Unit::named(unit)? < Unit::Day {
        at - (local - start)
    } else {
        zone.instant(start)?
    }))
}

fn seconds_or_instant(text: &str) -> SqlResult<Option<i64>> {
    match text.trim().parse() {
        Ok(seconds) => Ok(calendar::from_epoch(seconds)),
        Err(_) => Ok(match Value::parse(text, &Type::TimestampTz)? {
            Value::Int(at) => Some(at),
            _ => None,
        }),
    }
}
