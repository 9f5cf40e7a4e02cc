//! Reads and writes events as JSON, one object to a line.

mod notes;
pub(super) mod observations;
#[cfg(any(feature = "report", feature = "server"))]
pub(crate) mod protocol;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::record::{Field, Reader, Record};
use super::{LINE_BYTES, LineError};
use crate::ledger::{Event, RunId};

/// A string that borrows from its input unless it has escapes.
#[derive(serde::Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Fills a record where it lies, since one is too large to move for every line.
struct RecordVisitor<'a, 'de>(&'a mut Record<'de>);

impl<'de> Visitor<'de> for RecordVisitor<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let record = self.0;
        while let Some((Text(key), value)) = map.next_entry::<Text, &RawValue>()? {
            let Some(field) = Field::named(&key) else { continue };
            let text = match value.get().as_bytes() {
                b"null" => Cow::Borrowed(""),
                [b'"', text @ .., _] if !text.contains(&b'\\') => {
                    Cow::Borrowed(&value.get()[1..=text.len()])
                }
                [b'"', ..] => {
                    serde_json::from_str::<Text>(value.get()).map_err(de::Error::custom)?.0
                }
                [b'{' | b'[', ..] if !matches!(field, Field::Details | Field::WorkerIds) => {
                    return Err(de::Error::custom(format!("{key} must be a string or a number")));
                }
                _ => Cow::Borrowed(value.get()),
            };
            record.set(field, text).map_err(de::Error::custom)?;
        }
        Ok(())
    }
}

fn record(line: &str) -> Result<Record<'_>, String> {
    let mut record = Record::default();
    fill(line, &mut record).map(|()| record)
}

fn fill<'a>(line: &'a str, record: &mut Record<'a>) -> Result<(), String> {
    if line.len() > LINE_BYTES {
        return Err(format!("the line has {} bytes; the limit is {LINE_BYTES}", line.len()));
    }
    let mut json = serde_json::Deserializer::from_str(line);
    json.deserialize_map(RecordVisitor(record)).and_then(|()| json.end()).map_err(|error| {
        match error.classify() {
            serde_json::error::Category::Eof => {
                "the line is cut short: its JSON does not end".into()
            }
            _ => format!(
                "bad JSON: {}",
                error.to_string().replace(" at line 1 column", " at column")
            ),
        }
    })
}

/// Reads each line that is neither blank nor a comment.
fn each_line<T>(
    text: &str,
    mut read: impl FnMut(&str, &Record) -> Result<T, String>,
) -> Result<Vec<T>, LineError> {
    let lines = (1..).zip(text.lines().map(str::trim));
    lines
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .map(|(line, text)| {
            let mut record = Record::default();
            fill(text, &mut record)
                .and_then(|()| read(text, &record))
                .map_err(|cause| LineError { line, cause })
        })
        .collect()
}

pub(super) fn read_lines(text: &str, reader: &mut Reader) -> Result<Vec<Event>, LineError> {
    let events = each_line(text, |line, record| read_object(line, record, reader));
    Ok(events?.into_iter().flatten().collect())
}

/// The event, or `None` for an observation, which `reader` keeps.
fn read_object(text: &str, record: &Record, reader: &mut Reader) -> Result<Option<Event>, String> {
    match observations::read(text, record, reader) {
        Some(input) => {
            reader.observations.push((reader.objects, input?));
            Ok(None)
        }
        None => {
            reader.objects += 1;
            reader.event(record).map(Some)
        }
    }
}

/// The run of `line`, if that is a whole line about a worker or a process.
pub(super) fn read_run(line: &[u8]) -> Option<Arc<RunId>> {
    let record = record(std::str::from_utf8(line).ok()?.trim()).ok()?;
    record.text(Field::Event).and(record.text(Field::WorkerId).or(record.text(Field::Process)))?;
    Reader::default().run(&record).ok()
}

/// Reads one JSON array of events, which is what `hydralog query --format json` prints.
pub(super) fn read_array(text: &str, reader: &mut Reader) -> Result<Vec<Event>, LineError> {
    let items: Vec<&RawValue> = serde_json::from_str(text)
        .map_err(|error| LineError { line: error.line(), cause: format!("bad JSON: {error}") })?;
    let read = |item: &RawValue| {
        record(item.get()).and_then(|record| read_object(item.get(), &record, reader)).map_err(
            |cause| {
                let offset = item.get().as_ptr().addr() - text.as_ptr().addr();
                LineError { line: text[..offset].matches('\n').count() + 1, cause }
            },
        )
    };
    items.into_iter().map(read).filter_map(Result::transpose).collect()
}

/// Appends `event` to `out` as one line of JSON, newline included.
pub fn write_line(event: &Event, out: &mut String) {
    use fmt::Write;
    let quoted = |text: &str| serde_json::to_string(text).unwrap_or_default();
    let Event { worker_id, dataflow_id, stage, occurred_at, .. } = event;
    let _ = write!(
        out,
        "{{\"export_id\":{},\"worker_id\":{worker_id},\"dataflow_id\":{dataflow_id},\
         \"event\":\"{stage}\",\"occurred_at\":\"{occurred_at}\",\"replica\":{},\"run\":{}",
        quoted(&event.export_id),
        quoted(&event.run.replica),
        event.run.run,
    );
    let optional = [
        (Field::Workers, event.workers.map(|workers| workers.to_string())),
        (Field::Reason, stage.reason().map(quoted)),
        (Field::Name, event.name.as_deref().map(quoted)),
        (Field::Population, event.population.map(|population| quoted(population.name()))),
        (Field::Details, event.details.as_ref().map(|details| details.as_str().into())),
    ];
    for (field, value) in optional {
        if let Some(value) = value {
            let _ = write!(out, ",\"{}\":{value}", field.name());
        }
    }
    out.push_str("}\n");
}
