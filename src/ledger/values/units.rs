//! Reads and spells durations and sizes, the way settings write them.

use std::time::Duration;

pub(in crate::ledger) const SECOND: u64 = 1_000_000;
pub(in crate::ledger) const MINUTE: u64 = 60 * SECOND;
pub(in crate::ledger) const DAY: u64 = 24 * 60 * MINUTE;

/// Units from large to small; the first name of each is the one printed.
pub(in crate::ledger) type Units = &'static [(u64, &'static [&'static str])];

pub(in crate::ledger) const TIME: Units = &[
    (DAY, &["d", "day", "days"]),
    (60 * MINUTE, &["h", "hr", "hrs", "hour", "hours"]),
    (MINUTE, &["min", "m", "mins", "minute", "minutes"]),
    (SECOND, &["s", "sec", "secs", "second", "seconds"]),
    (1000, &["ms", "millisecond", "milliseconds"]),
    (1, &["us", "µs", "microsecond", "microseconds"]),
];

pub(in crate::ledger) const SIZE: Units = &[
    (1 << 40, &["TB", "TiB"]),
    (1 << 30, &["GB", "GiB"]),
    (1 << 20, &["MB", "MiB"]),
    (1 << 10, &["kB", "KiB"]),
    (1, &["B", "bytes", ""]),
];

pub(in crate::ledger) const COUNT: Units = &[(1, &[""])];

/// Reads a duration such as `500ms`, `5 min`, `1.5s` or `1h 30m`. Only zero may omit its unit.
pub fn parse_duration(text: &str) -> Option<Duration> {
    parse(text, TIME).map(Duration::from_micros)
}

/// Reads a size in bytes, such as `64kB` or `1.5 GB`. The units are binary.
pub fn parse_size(text: &str) -> Option<u64> {
    parse(text, SIZE)
}

/// Reads a sum of quantities, exactly: what overflows or is not whole is unreadable.
pub(in crate::ledger) fn parse(text: &str, units: Units) -> Option<u64> {
    let mut rest = text.trim();
    if rest == "0" {
        return Some(0);
    }
    let mut total = None::<u64>;
    while !rest.is_empty() {
        let (number, after) = split(rest, |c| c.is_ascii_digit() || c == '.');
        let (unit, after) = split(after, char::is_alphabetic);
        if unit.is_empty() && (total.is_some() || !after.is_empty()) {
            return None;
        }
        let named = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(unit));
        let (scale, _) = units.iter().find(|(_, names)| named(names))?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let scaled = digits.checked_mul(u128::from(*scale))?;
        let divisor = 10u128.checked_pow(u32::try_from(fraction.len()).ok()?)?;
        let value = u64::try_from(scaled / divisor).ok().filter(|_| scaled % divisor == 0)?;
        total = Some(total.unwrap_or(0).checked_add(value)?);
        rest = after;
    }
    total
}

fn split(text: &str, keep: fn(char) -> bool) -> (&str, &str) {
    let (head, tail) = text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()));
    (head, tail.trim_start())
}

/// Spells `value` in the largest unit that divides it.
pub(in crate::ledger) fn spell(value: u64, units: Units) -> String {
    match units.iter().find(|(scale, _)| value != 0 && value.is_multiple_of(*scale)) {
        Some((scale, names)) => format!("{}{}", value / scale, names[0]),
        None => "0".into(),
    }
}

/// The size of a span of microseconds, rounded for a message: `39 days`, `60 minutes`.
pub(crate) fn spell_micros(micros: i64) -> String {
    let micros = micros.unsigned_abs();
    let units = [(DAY, "days"), (60 * MINUTE, "hours"), (MINUTE, "minutes")];
    let (unit, name) =
        units.into_iter().find(|(unit, _)| micros >= 2 * unit).unwrap_or((SECOND, "seconds"));
    format!("{} {name}", (micros + unit / 2) / unit)
}
