//! The fields of instants and intervals, for `extract` and `date_trunc`. `None` is out of range.

use chrono::{Datelike, NaiveDate};

use super::calendar::{midnight, month_number, split};
use crate::pg::{DAY, HOUR, Interval, SECOND, SqlError, SqlResult};

/// The Julian day of 1 January 1970.
pub(super) const JULIAN_EPOCH: i64 = 2_440_588;

/// Those up to `Millennium` are in the order of their lengths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Unit {
    Nanosecond,
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
    Decade,
    Century,
    Millennium,
    Epoch,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    IsoYear,
    Julian,
    Zone,
}

impl Unit {
    pub fn named(name: &str) -> SqlResult<Self> {
        Ok(match &*name.to_ascii_lowercase() {
            "nanosecond" | "nanoseconds" => Self::Nanosecond,
            "microsecond" | "microseconds" | "us" | "usec" | "usecs" => Self::Microsecond,
            "millisecond" | "milliseconds" | "ms" | "msec" | "msecs" => Self::Millisecond,
            "second" | "seconds" | "s" | "sec" | "secs" => Self::Second,
            "minute" | "minutes" | "m" | "min" | "mins" => Self::Minute,
            "hour" | "hours" | "h" | "hr" | "hrs" => Self::Hour,
            "day" | "days" | "d" => Self::Day,
            "week" | "weeks" | "w" => Self::Week,
            "month" | "months" | "mon" | "mons" => Self::Month,
            "quarter" | "qtr" => Self::Quarter,
            "year" | "years" | "y" | "yr" | "yrs" => Self::Year,
            "decade" | "decades" => Self::Decade,
            "century" | "centuries" => Self::Century,
            "millennium" | "millennia" => Self::Millennium,
            "epoch" => Self::Epoch,
            "dow" => Self::DayOfWeek,
            "isodow" => Self::IsoDayOfWeek,
            "doy" => Self::DayOfYear,
            "isoyear" => Self::IsoYear,
            "julian" => Self::Julian,
            "timezone" | "timezone_hour" | "timezone_minute" => Self::Zone,
            _ => return Err(unsupported(name, "any time")),
        })
    }

    /// Its microseconds, up to a day.
    fn micros(self) -> Option<i64> {
        [1, 1, 1000, SECOND, 60 * SECOND, HOUR, DAY].get(self as usize).copied()
    }

    /// Its months, from a month on.
    fn months(self) -> Option<i32> {
        let at = (self as usize).checked_sub(Self::Month as usize)?;
        [1, 3, 12, 120, 1200, 12_000].get(at).copied()
    }

    /// Its field of a clock that reads `micros`.
    fn on_clock(self, micros: i64) -> Option<f64> {
        let within_minute = (micros % (60 * SECOND)) as f64;
        Some(match self {
            Self::Nanosecond => within_minute * 1e3,
            Self::Microsecond => within_minute,
            Self::Millisecond => within_minute / 1e3,
            Self::Second => within_minute / 1e6,
            Self::Minute => (micros / (60 * SECOND) % 60) as f64,
            Self::Hour => (micros / HOUR) as f64,
            _ => return None,
        })
    }
}

fn unsupported(unit: &str, of: &str) -> SqlError {
    SqlError::unsupported(format!("the unit \"{unit:.100}\" of {of}"))
}

/// Counts periods of `size` years as people do: the first starts with year 1, and none is number 0.
pub(super) fn ordinal(year: i32, size: i32) -> i32 {
    let before = (year - 1).div_euclid(size);
    before + i32::from(before >= 0)
}

pub(super) fn of_instant(name: &str, at: i64, has_zone: bool) -> SqlResult<Option<f64>> {
    let (unit, Some((date, time))) = (Unit::named(name)?, split(at)) else { return Ok(None) };
    Ok(Some(f64::from(match unit {
        Unit::Day => date.day() as i32,
        Unit::Week => date.iso_week().week() as i32,
        Unit::Month => date.month() as i32,
        Unit::Quarter => date.quarter() as i32,
        Unit::Year => ordinal(date.year(), 1),
        Unit::Decade => date.year().div_euclid(10),
        Unit::Century => ordinal(date.year(), 100),
        Unit::Millennium => ordinal(date.year(), 1000),
        Unit::DayOfWeek => date.weekday().num_days_from_sunday() as i32,
        Unit::IsoDayOfWeek => date.weekday().number_from_monday() as i32,
        Unit::DayOfYear => date.ordinal() as i32,
        Unit::IsoYear => ordinal(date.iso_week().year(), 1),
        Unit::Zone if has_zone => 0,
        Unit::Zone => return Err(unsupported(name, "a timestamp without a time zone")),
        Unit::Epoch => return Ok(Some(at as f64 / 1e6)),
        Unit::Julian => return Ok(Some(JULIAN_EPOCH as f64 + at as f64 / DAY as f64)),
        _ => return Ok(unit.on_clock(time)),
    })))
}

pub(super) fn of_time(name: &str, time: i64) -> SqlResult<Option<f64>> {
    match Unit::named(name)? {
        Unit::Epoch => Ok(Some(time as f64 / 1e6)),
        unit => unit.on_clock(time).map(Some).ok_or_else(|| unsupported(name, "a time of day")),
    }
}

pub(super) fn of_interval(name: &str, span: Interval) -> SqlResult<Option<f64>> {
    let (unit, years, months) = (Unit::named(name)?, span.months / 12, span.months % 12);
    let field = match unit {
        Unit::Epoch => {
            let days = f64::from(years) * 365.25 + f64::from(months) * 30.0 + f64::from(span.days);
            Some(days * 86_400.0 + span.micros as f64 / 1e6)
        }
        Unit::Day => Some(span.days.into()),
        Unit::Month => Some(months.into()),
        Unit::Quarter => Some((months / 3 + 1).into()),
        _ => unit.months().map(|size| (span.months / size).into()).or(unit.on_clock(span.micros)),
    };
    field.map(Some).ok_or_else(|| unsupported(name, "an interval"))
}

pub(super) fn truncate(name: &str, at: i64) -> SqlResult<Option<i64>> {
    let unit = Unit::named(name)?;
    if let Some(size) = unit.micros() {
        return Ok(at.checked_sub(at.rem_euclid(size)));
    }
    let Some((date, _)) = split(at) else { return Ok(None) };
    if unit == Unit::Week {
        return Ok(Some(midnight(date) - i64::from(date.weekday().num_days_from_monday()) * DAY));
    }
    let size = unit.months().ok_or_else(|| unsupported(name, "date_trunc"))?;
    // Centuries and millennia start with their year 1.
    let first = if unit >= Unit::Century { 12 } else { 0 };
    let month = month_number(date);
    let month = month - (month - first).rem_euclid(size);
    let start = NaiveDate::from_ymd_opt(month.div_euclid(12), month.rem_euclid(12) as u32 + 1, 1);
    Ok(start.map(midnight))
}

pub(super) fn truncate_interval(name: &str, span: Interval) -> SqlResult<Option<Interval>> {
    let unit = Unit::named(name)?;
    Ok(Some(match (unit.micros(), unit.months()) {
        _ if unit == Unit::Day => Interval { micros: 0, ..span },
        (Some(size), _) => Interval { micros: span.micros - span.micros % size, ..span },
        (_, Some(size)) => {
            Interval { months: span.months - span.months % size, days: 0, micros: 0 }
        }
        _ => return Err(unsupported(name, "an interval")),
    }))
}
