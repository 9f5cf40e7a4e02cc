//! Values as people read them.

use crate::ledger::Timestamp;

/// How many items [`first_few`] names.
pub(super) const FEW: usize = 5;

/// Microseconds as people write them: `850µs`, `4ms`, `2.001s`, `5m 3s`, `2d 4h`.
pub fn human_duration(micros: impl Into<i128>) -> String {
    let micros = micros.into();
    let (sign, micros) = (if micros < 0 { "-" } else { "" }, micros.unsigned_abs());
    let decimal = |unit: u128, places: usize| {
        format!("{:.places$}", micros as f64 / unit as f64)
            .trim_end_matches('0')
            .trim_end_matches('.')
            .to_owned()
    };
    let two = |(big, big_name), (small, small_name): (u128, &str)| match micros / 1_000_000 % big
        / small
    {
        0 => format!("{}{big_name}", micros / 1_000_000 / big),
        rest => format!("{}{big_name} {rest}{small_name}", micros / 1_000_000 / big),
    };
    let text = match micros / 1_000_000 {
        0 if micros == 0 => "0s".into(),
        0 if micros < 1000 => format!("{micros}µs"),
        0 => decimal(1000, 1) + "ms",
        1..60 => decimal(1_000_000, 3) + "s",
        60..3600 => two((60, "m"), (1, "s")),
        3600..86_400 => two((3600, "h"), (60, "m")),
        _ => two((86_400, "d"), (3600, "h")),
    };
    format!("{sign}{text}")
}

/// Bytes as people write them, in powers of ten: `512 B`, `87 MB`, `2.9 GB`.
pub fn human_bytes(bytes: impl Into<i128>) -> String {
    let (mut size, mut units) = (bytes.into() as f64, ["B", "kB", "MB", "GB", "TB"].as_slice());
    while size.abs() >= 999.5 && units.len() > 1 {
        (size, units) = (size / 1000.0, &units[1..]);
    }
    let places = usize::from(size.abs() < 9.95 && units[0] != "B");
    format!("{size:.places$} {}", units[0])
}

/// `30,000`, or from ten million on, `912 million`.
pub(super) fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        1000..10_000_000 => format!("{},{:03}", count(number / 1000), number % 1000),
        _ => format!("{} million", count(number.saturating_add(500_000) / 1_000_000)),
    }
}

/// `1 record`, or `30,000 records`.
pub(super) fn records(number: u64) -> String {
    format!("{} record{}", count(number), if number == 1 { "" } else { "s" })
}

/// What is known of the two: `87 MB in 30,000 records`. Bytes are sampled, so a few say less than records.
pub(super) fn holdings(held_records: Option<u64>, bytes: Option<u64>) -> String {
    let bytes = bytes.filter(|bytes| *bytes >= 2_000_000 || held_records.is_none());
    joined(bytes.map(human_bytes).into_iter().chain(held_records.map(records)), " in ")
}

/// A span that is only roughly known: from a second on, in whole seconds.
pub(super) fn rough_duration(micros: i64) -> String {
    let unit = if micros < 1_000_000 { 1000 } else { 1_000_000 };
    human_duration((i128::from(micros.max(0)) + unit / 2) / unit * unit)
}

/// `text` with the characters that would steer a terminal, or start a line of a log, spelled out.
pub fn printable(text: &str) -> String {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| if steers(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// Each line as it is [`printable`], with a newline after it.
pub(crate) fn printable_lines(lines: &[String]) -> String {
    lines.iter().map(|line| printable(line) + "\n").collect()
}

/// To the second: `2026-03-01 09:14:07 UTC`.
pub(super) fn date(at: Timestamp) -> String {
    format!("{:.19} UTC", at.to_string().replace('T', " "))
}

/// The first few of `count` items, and how many more there are: `a, b, c and 9 more`.
pub(super) fn first_few(items: impl IntoIterator<Item: ToString>, count: usize) -> String {
    let more = count.checked_sub(FEW + 1).map(|more| format!(" and {} more", more + 1));
    joined(items.into_iter().take(FEW), ", ") + &more.unwrap_or_default()
}

/// The items, with `separator` between them.
pub(super) fn joined(items: impl IntoIterator<Item: ToString>, separator: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(separator)
}

/// `worker 3`, or `workers 0, 1`.
pub(super) fn workers(ids: &[u32]) -> String {
    format!("worker{} {}", if ids.len() == 1 { "" } else { "s" }, joined(ids, ", "))
}

/// The text in brackets after a space, or nothing.
pub(super) fn in_brackets(text: Option<&str>) -> String {
    text.map(|text| format!(" ({text})")).unwrap_or_default()
}
