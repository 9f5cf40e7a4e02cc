//! Time zones by PostgreSQL's names for them. Instants and local times count microseconds from 1970.

use chrono::{DateTime, Datelike, NaiveDateTime, Offset, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};

use crate::pg::{DAY, HOUR, SECOND, SqlError, SqlResult};

/// To PostgreSQL these are fixed offsets, even where a zone with summer time has the same name.
const ABBREVIATIONS: [(&str, i64); 20] = [
    ("UTC", 0),
    ("UCT", 0),
    ("GMT", 0),
    ("Z", 0),
    ("ZULU", 0),
    ("WET", 0),
    ("BST", 1),
    ("CET", 1),
    ("CEST", 2),
    ("EET", 2),
    ("EEST", 3),
    ("JST", 9),
    ("EST", -5),
    ("EDT", -4),
    ("CST", -6),
    ("CDT", -5),
    ("MST", -7),
    ("MDT", -6),
    ("PST", -8),
    ("PDT", -7),
];

/// The library's rules for summer time end here. A later year has those of one with its calendar.
const RULES_END: i32 = 2100;

#[derive(Clone, Copy, Debug)]
pub(super) enum Zone {
    /// So many microseconds ahead of UTC.
    Fixed(i64),
    Named(Tz),
}

impl Zone {
    pub fn named(name: &str) -> SqlResult<Self> {
        let is_it = |own: &str| own.eq_ignore_ascii_case(name);
        let zone = if name.contains('/') {
            let search = || TZ_VARIANTS.iter().copied().find(|zone| is_it(zone.name()));
            name.parse().ok().or_else(search).map(Self::Named)
        } else {
            let known = ABBREVIATIONS.iter().find(|own| is_it(own.0)).map(|own| own.1 * HOUR);
            known.or_else(|| posix_offset(name)).map(Self::Fixed)
        };
        zone.ok_or_else(|| {
            SqlError::unsupported(format!("the time zone \"{name:.100}\""))
                .hint("Name one such as UTC or Europe/Berlin.")
        })
    }

    /// What its clocks show at `instant`.
    pub fn local(self, instant: i64) -> SqlResult<i64> {
        Ok(instant.saturating_add(self.offset(instant)?))
    }

    /// When its clocks show `local`. Of a time that they show twice, the later; for one that they
    /// skip, the offset from before.
    pub fn instant(self, local: i64) -> SqlResult<i64> {
        let before = self.offset(local.saturating_sub(DAY))?;
        let after = self.offset(local.saturating_add(DAY))?;
        let is_after = self.offset(local.saturating_sub(after))? == after;
        Ok(local.saturating_sub(if is_after { after } else { before }))
    }

    fn offset(self, instant: i64) -> SqlResult<i64> {
        let zone = match self {
            Self::Fixed(offset) => return Ok(offset),
            Self::Named(zone) => zone,
        };
        let at = DateTime::from_timestamp_micros(instant).map(|at| at.naive_utc());
        let mut at = at.ok_or_else(|| SqlError::unsupported("a named time zone at such a time"))?;
        if at.year() >= RULES_END {
            let mut earlier =
                (RULES_END - 40..RULES_END).rev().filter_map(|year| at.with_year(year));
            let is_alike = |own: &NaiveDateTime| {
                (own.weekday(), own.ordinal()) == (at.weekday(), at.ordinal())
            };
            at = earlier.find(is_alike).unwrap_or(at);
        }
        Ok(i64::from(zone.offset_from_utc_datetime(&at).fix().local_minus_utc()) * SECOND)
    }
}

/// Reads `+05:30` or `UTC-3`, whose sign counts towards the west.
fn posix_offset(name: &str) -> Option<i64> {
    let name = name.to_ascii_uppercase();
    let name = name.strip_prefix("UTC").or(name.strip_prefix("GMT")).unwrap_or(&name);
    let sign = if name.starts_with('-') { 1 } else { -1 };
    let digits = name.strip_prefix(['+', '-'])?;
    let (hours, minutes) = digits.split_once(':').unwrap_or((digits, "0"));
    let number = |text: &str, below| text.parse::<u8>().ok().filter(|own| *own < below);
    let minutes = i64::from(number(hours, 24)?) * 60 + i64::from(number(minutes, 60)?);
    Some(sign * minutes * 60 * SECOND)
}
