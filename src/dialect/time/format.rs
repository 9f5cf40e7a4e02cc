//! `to_char` with PostgreSQL's patterns, or with `strftime`'s if there is a `%` before a letter.

use std::fmt::Write;

use chrono::{DateTime, Datelike, NaiveDate};

use super::calendar::split;
use super::fields::{JULIAN_EPOCH, ordinal};
use crate::pg::{HOUR, Interval, SECOND, SqlError, SqlResult};

/// Each is in upper or in lower case; names may also be capitalized. Longer ones come first.
const PATTERNS: &str = "Y,YYY SSSSS MONTH A.M. P.M. A.D. B.C. HH24 HH12 SSSS YYYY IYYY IDDD FF1 FF2 \
                        FF3 FF4 FF5 FF6 YYY IYY MON DAY DDD TZH TZM HH MI SS MS US AM PM AD BC YY IY \
                        MM DY DD ID WW IW CC RM TZ OF FX Y I D W J Q";
const NAMES: [&str; 4] = ["MONTH", "MON", "DAY", "DY"];
const ROMAN: [&str; 12] =
    ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"];

enum Field {
    /// A number, and the width that zeros fill.
    Number(i64, usize),
    /// A word, and the width that spaces fill.
    Word(String, usize),
}

/// Whether `pattern` is meant for `strftime`.
pub(crate) fn is_strftime(pattern: &str) -> bool {
    let is_code = |c: char| c.is_ascii_alphanumeric() || "+-_.:".contains(c);
    pattern
        .split('"')
        .step_by(2)
        .any(|own| own.split('%').skip(1).any(|on| on.starts_with(is_code)))
}

pub(super) fn instant(at: i64, pattern: &str, has_zone: bool) -> SqlResult<Option<String>> {
    let Some((date, time)) = split(at) else { return Ok(None) };
    if let Some(at) = DateTime::from_timestamp_micros(at).filter(|_| is_strftime(pattern)) {
        let mut text = String::new();
        let written = write!(text, "{}", at.format(pattern));
        return written.map(|()| Some(text)).map_err(|_| SqlError::unsupported("this pattern"));
    }
    let word = |text: &str| Some(Field::Word(text.into(), 0));
    let field = |name: &str| match name {
        "TZ" => word(if has_zone { "UTC" } else { "" }),
        "TZH" | "OF" => word("+00"),
        "TZM" => word("00"),
        _ => of_clock(name, time).or_else(|| of_date(name, date)),
    };
    fill(pattern, field).map(Some)
}

pub(super) fn interval(span: Interval, pattern: &str) -> SqlResult<String> {
    if is_strftime(pattern) {
        return Err(SqlError::unsupported("a strftime pattern for an interval"));
    }
    fill(pattern, |name| match name {
        "DD" => Some(Field::Number(span.days.into(), 2)),
        "MM" => Some(signed((span.months % 12).into(), 2)),
        "YYYY" => Some(signed((span.months / 12).into(), 4)),
        _ => of_clock(name, span.micros),
    })
}

/// A number whose sign does not count towards its width.
fn signed(number: i64, width: usize) -> Field {
    Field::Number(number, width + usize::from(number < 0))
}

fn of_clock(name: &str, micros: i64) -> Option<Field> {
    let (hour, fraction) = (micros / HOUR, micros % SECOND);
    let half = |words: [&str; 2]| Field::Word(words[usize::from(hour % 24 >= 12)].into(), 0);
    Some(match name {
        "HH24" => signed(hour, 2),
        "HH" | "HH12" => {
            Field::Number(if hour % 12 == 0 { 12 } else { hour % 12 }, 2 + usize::from(hour < 0))
        }
        "MI" => signed(micros / (60 * SECOND) % 60, 2),
        "SS" => signed(micros / SECOND % 60, 2),
        "SSSS" | "SSSSS" => Field::Number(micros / SECOND, 0),
        "AM" | "PM" => half(["AM", "PM"]),
        "A.M." | "P.M." => half(["A.M.", "P.M."]),
        _ => {
            let digits = match name {
                "MS" => 3,
                "US" => 6,
                _ => name.strip_prefix("FF")?.parse().ok()?,
            };
            Field::Number(fraction / 10i64.pow(6 - digits), digits as usize)
        }
    })
}

fn of_date(name: &str, date: NaiveDate) -> Option<Field> {
    let number = |number: u32, width| Field::Number(number.into(), width);
    let word = |format, width| Field::Word(date.format(format).to_string(), width);
    let era = |words: [&str; 2]| Field::Word(words[usize::from(date.year() < 1)].into(), 0);
    let (week, weekday) = (date.iso_week(), date.weekday());
    let year =
        ordinal(if name.starts_with('I') { week.year() } else { date.year() }, 1).unsigned_abs();
    Some(match name {
        "YYYY" | "IYYY" => number(year, 4),
        "YYY" | "YY" | "Y" | "IYY" | "IY" | "I" => {
            number(year % 10u32.pow(name.len() as u32), name.len())
        }
        "Y,YYY" => Field::Word(format!("{},{:03}", year / 1000, year % 1000), 0),
        "AD" | "BC" => era(["AD", "BC"]),
        "A.D." | "B.C." => era(["A.D.", "B.C."]),
        "CC" => signed(ordinal(date.year(), 100).into(), 2),
        "Q" => number(date.quarter(), 0),
        "MONTH" => word("%B", 9),
        "MON" => word("%b", 0),
        "MM" => number(date.month(), 2),
        "RM" => Field::Word(ROMAN[date.month0() as usize].into(), 4),
        "WW" => number(date.ordinal0() / 7 + 1, 2),
        "IW" => number(week.week(), 2),
        "W" => number(date.day0() / 7 + 1, 0),
        "DAY" => word("%A", 9),
        "DY" => word("%a", 0),
        "DDD" => number(date.ordinal(), 3),
        "IDDD" => number(week.week0() * 7 + weekday.number_from_monday(), 3),
        "DD" => number(date.day(), 2),
        "D" => number(weekday.number_from_sunday(), 0),
        "ID" => number(weekday.number_from_monday(), 0),
        "J" => Field::Number(i64::from(date.to_epoch_days()) + JULIAN_EPOCH, 0),
        _ => return None,
    })
}

/// The pattern that `text` starts with, in upper case and as it is written.
fn pattern_at(text: &str) -> Option<(&'static str, &str)> {
    PATTERNS.split(' ').find_map(|name| {
        let written = text.get(..name.len()).filter(|own| own.eq_ignore_ascii_case(name))?;
        let first = usize::from(NAMES.contains(&name));
        let is_lower = !written[first..].contains(|c: char| c.is_ascii_uppercase());
        (written == name || is_lower).then_some((name, written))
    })
}

fn fill(mut rest: &str, field: impl Fn(&str) -> Option<Field>) -> SqlResult<String> {
    let take = |rest: &mut &str, words: [&str; 2]| {
        let at = words.iter().position(|word| rest.starts_with(word))?;
        *rest = &rest[2..];
        Some(at)
    };
    let (mut out, mut is_quoted) = (String::new(), false);
    while !rest.is_empty() {
        let is_bare = !is_quoted && take(&mut rest, ["FM", "fm"]).is_some();
        if !is_quoted && take(&mut rest, ["TM", "tm"]).is_some() {
            return Err(SqlError::unsupported("the prefix TM of to_char"));
        }
        let Some((name, written)) = pattern_at(rest).filter(|_| !is_quoted) else {
            let mut letters = rest.chars();
            match letters.next() {
                Some('"') => is_quoted = !is_quoted,
                Some('\\') if is_quoted || rest[1..].starts_with('"') => out.extend(letters.next()),
                other => out.extend(other),
            }
            rest = letters.as_str();
            continue;
        };
        rest = &rest[name.len()..];
        let case = take(&mut rest, ["TH", "th"]);
        take(&mut rest, ["SP", "SP"]);
        let is_fraction = matches!(name, "MS" | "US") || name.starts_with("FF");
        let filled = |width| if is_bare && !is_fraction { 0 } else { width };
        let _ = match field(name) {
            Some(Field::Number(number, width)) => {
                let suffix = case.map_or("", |case| ordinal_suffix(number)[case]);
                write!(out, "{number:0width$}{suffix}", width = filled(width))
            }
            Some(Field::Word(word, width)) => {
                let word = match written {
                    _ if written == name => word.to_uppercase(),
                    _ if written.starts_with(char::is_lowercase) => word.to_lowercase(),
                    _ => word,
                };
                write!(out, "{word:width$}", width = filled(width))
            }
            None if name == "FX" => Ok(()),
            None => {
                return Err(SqlError::unsupported(format!("the pattern {name} for an interval")));
            }
        };
    }
    Ok(out)
}

fn ordinal_suffix(number: i64) -> [&'static str; 2] {
    match (number.abs() % 100, number.abs() % 10) {
        (11..=13, _) => ["TH", "th"],
        (_, 1) => ["ST", "st"],
        (_, 2) => ["ND", "nd"],
        (_, 3) => ["RD", "rd"],
        _ => ["TH", "th"],
    }
}
