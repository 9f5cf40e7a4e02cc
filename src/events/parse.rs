//! Tells the formats of events apart.

use super::{LineError, json, record, table};
use crate::ledger::{Event, Timestamp};

/// Reads every event of a JSON Lines, CSV or TSV text, in the order written.
///
/// With `now`, an event may leave out `occurred_at` to mean that instant.
pub fn parse(text: &str, now: Option<Timestamp>) -> Result<Vec<Event>, LineError> {
    parse_with(text, &mut record::Reader::new(now))
}

/// As [`parse`], with the observations in their places among the events.
#[cfg(feature = "testdrive-remote")]
pub(crate) fn parse_inputs(
    text: &str,
    now: Timestamp,
) -> Result<Vec<crate::ledger::Input>, LineError> {
    let mut reader = record::Reader::new(Some(now));
    let events = parse_with(text, &mut reader)?;
    let (mut observations, mut inputs) = (reader.observations.into_iter().peekable(), Vec::new());
    for (index, event) in events.into_iter().enumerate() {
        while let Some((_, input)) = observations.next_if(|(before, _)| *before <= index) {
            inputs.push(input);
        }
        inputs.push(crate::ledger::Input::Event(event));
    }
    inputs.extend(observations.map(|(_, input)| input));
    Ok(inputs)
}

pub(super) fn parse_with(text: &str, reader: &mut record::Reader) -> Result<Vec<Event>, LineError> {
    let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
    match first.map(str::as_bytes) {
        None => Ok(Vec::new()),
        Some([b'{', ..]) => json::read_lines(text, reader),
        Some([b'['] | [b'[', b'{' | b']', ..]) => json::read_array(text, reader),
        Some(_) => table::read(text, reader),
    }
}
