//! Reads instants as programs, psql and spreadsheets print them, and never guesses.

use chrono::{NaiveDate, NaiveTime};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::ledger::Timestamp;

/// Why a time could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("\"{text:.80}\" {cause}; write it like 2026-03-01T09:00:00.25Z")]
pub struct TimeError {
    text: String,
    cause: &'static str,
}

const UNREADABLE: &str = "is not a date and time";
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// Reads a date with an optional time of day and zone. No zone means UTC.
///
/// ```
/// use hydralog::events::parse_time;
///
/// assert_eq!(parse_time("2026-03-01 10:00:00.5+01"), parse_time("2026-03-01T09:00:00.500Z"));
/// assert!(parse_time("03/01/2026 09:00").is_err(), "March or January?");
/// ```
pub fn parse_time(text: &str) -> Result<Timestamp, TimeError> {
    let micros = match chrono::DateTime::parse_from_rfc3339(text) {
        Ok(time) => Ok(time.timestamp_micros()),
        Err(_) => parse_loosely(&text.trim().to_lowercase()),
    };
    let in_range = |micros| match Timestamp::from_micros(micros) {
        at if at.micros() == micros => Ok(at),
        _ => Err("is outside the years 1 to 9999"),
    };
    micros.and_then(in_range).map_err(|cause| TimeError { text: text.into(), cause })
}

fn parse_loosely(text: &str) -> Result<i64, &'static str> {
    if text.parse::<f64>().is_ok() {
        return Err("is a bare number, which could count seconds, milliseconds or days");
    }
    let Some(colon) = text.find(':') else {
        return Ok(date(text)?.and_time(NaiveTime::MIN).and_utc().timestamp_micros());
    };
    let before = text[..colon].trim_end_matches(|c: char| c.is_ascii_digit());
    let rest = &text[before.len()..];
    let after = rest.trim_start_matches(|c: char| c.is_ascii_digit() || ":.,".contains(c));
    let clock = &rest[..rest.len() - after.len()];
    let dated = |text: &&str| text.ends_with(|c: char| c.is_ascii_digit());
    let mut day = before.strip_suffix('t').filter(dated).unwrap_or(before).to_owned();
    let (mut afternoon, mut offset) = (None, 0);
    for word in after.split_whitespace() {
        let signed = word.trim_start_matches("utc").trim_start_matches("gmt");
        match word {
            "am" | "pm" => afternoon = Some(word == "pm"),
            "z" | "utc" | "gmt" => {}
            _ if signed.starts_with(['+', '-']) => {
                offset = zone_seconds(signed).ok_or(UNREADABLE)?
            }
            _ if word.len() == 4 && word.parse::<u32>().is_ok() => day = format!("{day} {word}"),
            _ => return Err("names a time zone, and such names are ambiguous"),
        }
    }
    if day.trim().is_empty() {
        return Err("has no date");
    }
    let local = date(&day)?.and_time(time_of_day(clock, afternoon).ok_or(UNREADABLE)?);
    Ok(local.and_utc().timestamp_micros() - offset * 1_000_000)
}

fn date(text: &str) -> Result<NaiveDate, &'static str> {
    let names = |list: &[&str], word: &str| {
        list.iter().position(|name| word.len() >= 3 && name.starts_with(word))
    };
    let (mut numbers, mut month) = (Vec::new(), None);
    for word in text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        if let Ok(number) = word.parse::<u32>() {
            numbers.push((number, word.len()));
        } else if let Some(index) = names(&MONTHS, word) {
            month = Some(index as u32 + 1);
        } else if names(&WEEKDAYS, word).is_none() && word != "at" {
            return Err(UNREADABLE);
        }
    }
    let (year, month, day) = match (month, &numbers[..]) {
        (None, &[(year, 4), (month, _), (day, _)]) => (year, month, day),
        (Some(month), &[(day, ..=2), (year, 4)] | &[(year, 4), (day, _)]) => (year, month, day),
        // Dotted dates put the day first wherever they are written.
        (None, &[(a, _), (b, _), (year, 4)]) if text.contains('.') || a > 12 || a == b => {
            (year, b, a)
        }
        (None, &[(a, _), (b, _), (year, 4)]) if b > 12 => (year, a, b),
        (None, &[_, _, (_, 4)]) => return Err("could have the day or the month first"),
        (None, [_, _, _]) | (Some(_), [_, _]) => return Err("has no four-digit year"),
        _ => return Err(UNREADABLE),
    };
    NaiveDate::from_ymd_opt(year as i32, month, day).ok_or("is not a day of the calendar")
}

fn time_of_day(clock: &str, afternoon: Option<bool>) -> Option<NaiveTime> {
    let (whole, fraction) = clock.split_once(['.', ',']).unwrap_or((clock, ""));
    let parts: Vec<u32> = whole.split(':').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let (hour, minute, second) = match parts[..] {
        [hour, minute] if fraction.is_empty() => (hour, minute, 0),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    let hour = match afternoon {
        Some(afternoon) if (1..=12).contains(&hour) => hour % 12 + 12 * u32::from(afternoon),
        Some(_) => return None,
        None => hour,
    };
    NaiveTime::from_hms_micro_opt(hour, minute, second, format!("{fraction:0<6.6}").parse().ok()?)
}

/// Reads `+01`, `-0530` or `+05:30:15`.
fn zone_seconds(text: &str) -> Option<i64> {
    let digits = text[1..].replace(':', "");
    let digits = if digits.len() % 2 == 1 { format!("0{digits}") } else { digits };
    let padded = Some(format!("{digits:0<6}")).filter(|d| d.len() == 6 && !digits.is_empty())?;
    let number = i64::from(padded.parse::<u32>().ok()?);
    let (hours, minutes, seconds) = (number / 10_000, number / 100 % 100, number % 100);
    let sign = if text.starts_with('-') { -1 } else { 1 };
    (hours < 24 && minutes < 60 && seconds < 60)
        .then_some(sign * (hours * 3600 + minutes * 60 + seconds))
}

/// As RFC 3339.
impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

/// In any form that [`parse_time`] reads.
impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        parse_time(&String::deserialize(from)?).map_err(de::Error::custom)
    }
}
