//! Intervals that compare, scale, read and print as PostgreSQL's do.
//!
//! The `pg_interval` crate does not: it pads fractions with zeros, and has no unit below a second.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Lengths in microseconds.
pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const HOUR: i64 = 3600 * SECOND;
pub(crate) const DAY: i64 = 24 * HOUR;

/// Months, days and microseconds, kept apart. Intervals of the same length are equal, counting
/// 24 hours to the day and 30 days to the month.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Interval {
    /// Whole months.
    pub months: i32,
    /// Whole days.
    pub days: i32,
    /// The rest.
    pub micros: i64,
}

impl Interval {
    /// The difference of two instants `micros` apart: whole days, and less than a day.
    pub fn from_micros(micros: i64) -> Self {
        Self { months: 0, days: (micros / DAY) as i32, micros: micros % DAY }
    }

    /// Its length in microseconds.
    pub fn length(self) -> i128 {
        (i128::from(self.months) * 30 + i128::from(self.days)) * i128::from(DAY)
            + i128::from(self.micros)
    }

    pub(crate) fn checked_add(self, other: Self) -> Option<Self> {
        Some(Self {
            months: self.months.checked_add(other.months)?,
            days: self.days.checked_add(other.days)?,
            micros: self.micros.checked_add(other.micros)?,
        })
    }

    pub(crate) fn checked_neg(self) -> Option<Self> {
        let (months, days) = (self.months.checked_neg()?, self.days.checked_neg()?);
        Some(Self { months, days, micros: self.micros.checked_neg()? })
    }

    /// Multiplies or divides each part, and passes fractions down to the smaller parts.
    pub(crate) fn scale(self, by: impl Fn(f64) -> f64) -> Option<Self> {
        let micro = |value: f64| (value * 1e6).round_ties_even() / 1e6;
        let (months, days) = (by(self.months.into()), by(self.days.into()));
        let month_days = micro(months.fract() * 30.0);
        let seconds = micro((days.fract() + month_days.fract()) * 86_400.0);
        let days = days.trunc() + month_days.trunc() + (seconds / 86_400.0).trunc();
        let micros = (by(self.micros as f64) + seconds % 86_400.0 * 1e6).round_ties_even();
        let fits = months.abs() < 2e9 && days.abs() < 2e9 && micros.abs() < 9e18;
        fits.then_some(Self { months: months as i32, days: days as i32, micros: micros as i64 })
    }

    /// Reads `1 day 02:00:00`, `1.5h`, `3 mons ago`, `PT5M` and the like.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.trim().trim_start_matches('@').to_ascii_lowercase();
        let (text, ago) = text.strip_suffix("ago").map_or((&*text, false), |rest| (rest, true));
        let (mut rest, iso) =
            text.strip_prefix('p').map_or((text.trim(), false), |rest| (rest, true));
        let (mut total, mut in_date) = (None::<Self>, iso);
        while !rest.is_empty() {
            if iso && let Some(time) = rest.strip_prefix('t') {
                (rest, in_date) = (time, false);
            }
            let sign = usize::from(rest.starts_with(['+', '-']));
            let digits = rest[sign..].find(|c: char| !c.is_ascii_digit() && !".:-".contains(c));
            let (number, after) = rest.split_at(digits.map_or(rest.len(), |end| end + sign));
            let after = after.trim_start();
            let letters = after.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(after.len());
            let (unit, after) = after.split_at(if iso { letters.min(1) } else { letters });
            rest = after.trim_start_matches([' ', ',']);
            let part = match unit {
                "" if iso => return None,
                "" if number.contains(':') => Self::clock(number)?,
                "" if number[sign..].contains('-') => Self::years_and_months(number)?,
                "" if rest.is_empty() => Self::quantity(number, "s")?,
                "" if rest.split(' ').next()?.contains(':') => Self::quantity(number, "d")?,
                "m" if in_date => Self::quantity(number, "mon")?,
                _ => Self::quantity(number, unit)?,
            };
            total = Some(total.unwrap_or_default().checked_add(part)?);
        }
        if ago { total?.checked_neg() } else { total }
    }

    fn quantity(number: &str, unit: &str) -> Option<Self> {
        let (months, days, micros) = match unit {
            "millennium" | "millennia" => (12_000, 0, 0),
            "century" | "centuries" => (1200, 0, 0),
            "decade" | "decades" => (120, 0, 0),
            "y" | "yr" | "yrs" | "year" | "years" => (12, 0, 0),
            "mon" | "mons" | "month" | "months" => (1, 0, 0),
            "w" | "week" | "weeks" => (0, 7, 0),
            "d" | "day" | "days" => (0, 1, 0),
            "h" | "hr" | "hrs" | "hour" | "hours" => (0, 0, HOUR),
            "m" | "min" | "mins" | "minute" | "minutes" => (0, 0, 60 * SECOND),
            "s" | "sec" | "secs" | "second" | "seconds" => (0, 0, SECOND),
            "ms" | "msec" | "msecs" | "millisecond" | "milliseconds" => (0, 0, 1000),
            "us" | "usec" | "usecs" | "microsecond" | "microseconds" => (0, 0, 1),
            _ => return None,
        };
        let number: f64 = number.parse().ok()?;
        // A part of a year is rounded to months.
        let whole = |part: f64| if months > 1 { part.round_ties_even() } else { part };
        Self { months, days, micros }.scale(|part| whole(part * number))
    }

    /// Reads `1-2`.
    fn years_and_months(text: &str) -> Option<Self> {
        let (years, months) = text.rsplit_once('-')?;
        let months = months.parse::<i32>().ok().filter(|months| *months < 12)?;
        let all = years.parse::<i32>().ok()?.checked_abs()?.checked_mul(12)?.checked_add(months)?;
        Some(Self { months: if years.starts_with('-') { -all } else { all }, ..Self::default() })
    }

    fn clock(text: &str) -> Option<Self> {
        let (unsigned, negative) =
            text.strip_prefix('-').map_or((text, false), |rest| (rest, true));
        let parts: Vec<_> = unsigned.split(':').collect();
        let units = match parts[..] {
            [_, last] if last.contains('.') => &["m", "s"][..],
            [_, _] | [_, _, _] => &["h", "m", "s"][..],
            _ => return None,
        };
        let add =
            |sum: Self, (part, unit): (&&str, &&str)| sum.checked_add(Self::quantity(part, unit)?);
        let time = parts.iter().zip(units).try_fold(Self::default(), add)?;
        if negative { time.checked_neg() } else { Some(time) }
    }
}

/// Writes microseconds as `HH:MM:SS`, with a fraction if there is one.
pub(crate) fn write_clock(f: &mut impl fmt::Write, micros: u64) -> fmt::Result {
    let (seconds, fraction) = (micros / 1_000_000, micros % 1_000_000);
    write!(f, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
    if fraction == 0 {
        Ok(())
    } else {
        f.write_str(format!(".{fraction:06}").trim_end_matches('0'))
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut space, mut after_negative) = ("", false);
        for (count, unit) in
            [(self.months / 12, "year"), (self.months % 12, "mon"), (self.days, "day")]
        {
            if count != 0 {
                let sign = if after_negative && count > 0 { "+" } else { "" };
                write!(f, "{space}{sign}{count} {unit}{}", if count == 1 { "" } else { "s" })?;
                (space, after_negative) = (" ", count < 0);
            }
        }
        if self.micros != 0 || space.is_empty() {
            let sign = if self.micros < 0 {
                "-"
            } else if after_negative {
                "+"
            } else {
                ""
            };
            write!(f, "{space}{sign}")?;
            write_clock(f, self.micros.unsigned_abs())?;
        }
        Ok(())
    }
}

impl Ord for Interval {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.length().cmp(&other.length())
    }
}

impl PartialOrd for Interval {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Interval {
    fn eq(&self, other: &Self) -> bool {
        self.length() == other.length()
    }
}

impl Eq for Interval {}

impl std::hash::Hash for Interval {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.length().hash(state);
    }
}
