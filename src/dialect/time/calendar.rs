//! Arithmetic on instants, in microseconds from 1970, and intervals. `None` is out of range.

use chrono::{DateTime, Datelike, Months, NaiveDate};

use crate::pg::{DAY, HOUR, Interval, SECOND, SqlError, SqlResult, code};

/// PostgreSQL counts from the year 2000, which decides where a half is rounded to.
const EPOCH: i64 = 10_957 * DAY;

/// The date, and the microseconds since its midnight.
pub(super) fn split(at: i64) -> Option<(NaiveDate, i64)> {
    Some((DateTime::from_timestamp_micros(at)?.date_naive(), at.rem_euclid(DAY)))
}

pub(super) fn midnight(date: NaiveDate) -> i64 {
    i64::from(date.to_epoch_days()) * DAY
}

/// Adds months, then days, then the rest. A day that the month lacks becomes its last.
pub(super) fn add(mut at: i64, by: Interval) -> Option<i64> {
    if by.months != 0 {
        let ((date, time), months) = (split(at)?, Months::new(by.months.unsigned_abs()));
        let moved = match by.months > 0 {
            true => date.checked_add_months(months),
            false => date.checked_sub_months(months),
        };
        at = midnight(moved?) + time;
    }
    at.checked_add(i64::from(by.days).checked_mul(DAY)?)?.checked_add(by.micros)
}

pub(super) fn subtract(at: i64, by: Interval) -> Option<i64> {
    add(at, by.checked_neg()?)
}

pub(super) fn month_number(date: NaiveDate) -> i32 {
    date.year() * 12 + date.month0() as i32
}

/// The difference field by field. A month that is borrowed is as long as the earlier instant's.
pub(super) fn age(a: i64, b: i64) -> Option<Interval> {
    let ((late, late_time), (early, early_time)) = (split(a.max(b))?, split(a.min(b))?);
    let mut months = month_number(late) - month_number(early);
    let mut days = late.day() as i32 - early.day() as i32 - i32::from(late_time < early_time);
    if days < 0 {
        (months, days) = (months - 1, days + i32::from(early.num_days_in_month()));
    }
    let age = Interval { months, days, micros: (late_time - early_time).rem_euclid(DAY) };
    if a < b { age.checked_neg() } else { Some(age) }
}

/// The start of the bin that holds `at`, where bins of the length `by` follow one another `from`.
pub(super) fn bin(by: Interval, at: i64, from: i64) -> SqlResult<Option<i64>> {
    if by.length() <= 0 {
        let message = "stride must be greater than zero";
        return Err(SqlError::new(code::DATETIME_FIELD_OVERFLOW, message));
    }
    if by.months == 0 {
        let past = (i128::from(at) - i128::from(from)).rem_euclid(by.length());
        return Ok(i64::try_from(i128::from(at) - past).ok());
    }
    if (by.days, by.micros) != (0, 0) {
        return Err(SqlError::unsupported("a stride of months and smaller units together"));
    }
    let in_months = || {
        let apart = month_number(split(at)?.0) - month_number(split(from)?.0);
        let months = apart - apart.rem_euclid(by.months);
        let start = |months| add(from, Interval { months, ..Interval::default() });
        start(months).filter(|start| *start <= at).or(start(months.checked_sub(by.months)?))
    };
    Ok(in_months())
}

/// Rounds to this many digits of a second.
pub(super) fn round(at: i64, digits: i64) -> Option<i64> {
    round_span(at.checked_sub(EPOCH)?, digits)?.checked_add(EPOCH)
}

pub(super) fn round_span(micros: i64, digits: i64) -> Option<i64> {
    let step = 10i64.pow(6 - digits.clamp(0, 6) as u32);
    Some(micros.checked_add(micros.signum() * (step / 2))? / step * step)
}

/// Carries `small` into `large`, so that it is less than one `size` and has the sign of the whole.
fn carry(large: i64, small: i64, size: i64) -> Option<(i32, i64)> {
    let total = i128::from(large) * i128::from(size) + i128::from(small);
    Some((i32::try_from(total / i128::from(size)).ok()?, (total % i128::from(size)) as i64))
}

pub(super) fn justify_hours(span: Interval) -> Option<Interval> {
    let (days, micros) = carry(span.days.into(), span.micros, DAY)?;
    Some(Interval { days, micros, ..span })
}

pub(super) fn justify_days(span: Interval) -> Option<Interval> {
    let (months, days) = carry(span.months.into(), span.days.into(), 30)?;
    Some(Interval { months, days: days as i32, ..span })
}

pub(super) fn justify(span: Interval) -> Option<Interval> {
    let (days, micros) =
        carry(i64::from(span.months) * 30 + i64::from(span.days), span.micros, DAY)?;
    Some(Interval { months: days / 30, days: days % 30, micros })
}

/// In days from 1970. A year before Christ is negative, and there is no year 0.
pub(super) fn date(year: i64, month: i64, day: i64) -> Option<i64> {
    let year = i32::try_from(year).ok().filter(|year| *year != 0)?;
    let (month, day) = (month.try_into().ok()?, day.try_into().ok()?);
    Some(midnight(NaiveDate::from_ymd_opt(year + i32::from(year < 0), month, day)?) / DAY)
}

fn micros(seconds: f64) -> Option<i64> {
    Some((seconds * 1e6).round_ties_even()).filter(|own| own.abs() < 9e18).map(|own| own as i64)
}

pub(super) fn time(hour: i64, minute: i64, second: f64) -> Option<i64> {
    let fits = (0..=24).contains(&hour) && (0..60).contains(&minute);
    let second = micros(second).filter(|own| fits && (0..=60 * SECOND).contains(own))?;
    Some(hour * HOUR + minute * 60 * SECOND + second).filter(|time| *time <= DAY)
}

pub(super) fn instant([year, month, day, hour, minute]: [i64; 5], second: f64) -> Option<i64> {
    Some(date(year, month, day)? * DAY + time(hour, minute, second)?)
}

pub(super) fn interval(parts: [i64; 6], seconds: f64) -> Option<Interval> {
    let [years, months, weeks, days, hours, minutes] = parts.map(i128::from);
    let clock = (hours * 60 + minutes) * i128::from(60 * SECOND) + i128::from(micros(seconds)?);
    Some(Interval {
        months: (years * 12 + months).try_into().ok()?,
        days: (weeks * 7 + days).try_into().ok()?,
        micros: clock.try_into().ok()?,
    })
}

pub(super) fn from_epoch(seconds: f64) -> Option<i64> {
    micros(seconds - (EPOCH / SECOND) as f64)?.checked_add(EPOCH)
}
