//! Durations as people say them.

use crate::pg::{Type, Value};

/// The microseconds of an interval, as the server prints it.
pub(crate) fn interval_micros(text: &str) -> Option<i128> {
    match Value::parse(text, &Type::Interval) {
        Ok(Value::Interval(interval)) => Some(interval.length()),
        _ => None,
    }
}

/// Microseconds as people write them: `850µs`, `4ms`, `2.001s`, `5m 3s`, `2d 4h`.
pub fn human_duration(micros: i128) -> String {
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
