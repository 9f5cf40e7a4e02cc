//! Reads events from delimited text: CSV, TSV, and tables as psql prints them.

use std::borrow::Cow;

use super::record::{Field, Reader, Record};
use super::{LINE_BYTES, LineError};
use crate::ledger::Event;

/// How many lines may stand above the header.
const TITLE_LINES: usize = 100;

struct Header {
    /// Lines and bytes above it.
    skipped: (usize, usize),
    delimiter: u8,
    columns: Vec<Option<Field>>,
}

impl Header {
    fn has(&self, field: Field) -> bool {
        self.columns.contains(&Some(field))
    }

    fn score(&self) -> usize {
        Field::REQUIRED.into_iter().filter(|field| self.has(*field)).count()
    }
}

/// The first line that names the most required columns, under any delimiter.
fn find_header(text: &str, reader: &Reader) -> Result<Header, LineError> {
    let (mut best, mut offset) = (None::<Header>, 0);
    for (above, line) in text.split_inclusive('\n').take(TITLE_LINES).enumerate() {
        for delimiter in *b",\t;|" {
            let columns = line.split(char::from(delimiter)).map(Field::named).collect();
            let header = Header { skipped: (above, offset), delimiter, columns };
            if header.score() > best.as_ref().map_or(1, Header::score) {
                best = Some(header);
            }
        }
        offset += line.len();
    }
    let required = Field::REQUIRED.into_iter().filter(|field| reader.needs(*field));
    let missing = required.filter(|field| !best.as_ref().is_some_and(|header| header.has(*field)));
    let missing = missing.map(Field::name).collect::<Vec<_>>().join(", ");
    match best {
        Some(header) if missing.is_empty() => Ok(header),
        Some(header) => Err(LineError {
            line: header.skipped.0 + 1,
            cause: format!("the header has no column {missing}"),
        }),
        None => Err(LineError {
            line: 1,
            cause: format!("expected a JSON object on each line, or a header with {missing}"),
        }),
    }
}

pub(super) fn read(text: &str, reader: &mut Reader) -> Result<Vec<Event>, LineError> {
    let header = find_header(text, reader)?;
    let body = &text[header.skipped.1..];
    // PostgreSQL's `COPY` marks NULL so, and escapes with backslashes instead of quoting.
    let copy_format = header.delimiter == b'\t' && body.contains("\t\\N");
    let mut rows = csv::ReaderBuilder::new()
        .delimiter(header.delimiter)
        .has_headers(false)
        .flexible(true)
        .quoting(!copy_format)
        .trim(csv::Trim::All)
        .from_reader(body.as_bytes());
    let (mut events, mut row) = (Vec::new(), csv::StringRecord::new());
    loop {
        let start = rows.position().byte() as usize;
        let fail = |cause| {
            let content = body.len() - body[start..].trim_start_matches('\n').len();
            LineError { line: header.skipped.0 + body[..content].matches('\n').count() + 1, cause }
        };
        if !rows.read_record(&mut row).map_err(|error| fail(error.to_string()))? {
            return Ok(events);
        }
        if !is_decoration(&row, &header) {
            let record = record(&row, &header, copy_format);
            events.push(record.and_then(|record| reader.event(&record)).map_err(fail)?);
        }
    }
}

/// Whether the row is blank, a comment, a header, a rule or psql's row count.
fn is_decoration(row: &csv::StringRecord, header: &Header) -> bool {
    let mut cells = row.iter().filter(|cell| !cell.is_empty());
    let is_note = |cell: &str| {
        cell.starts_with('#')
            || cell.starts_with('(') && (cell.ends_with(" rows)") || cell == "(1 row)")
    };
    let names_event = |(cell, column): (&str, &Option<Field>)| {
        *column == Some(Field::Event) && Field::named(cell) == Some(Field::Event)
    };
    cells.clone().all(|cell| cell.bytes().all(|byte| b"-+=:".contains(&byte)))
        || (cells.next().is_some_and(is_note) && cells.count() + 1 < Field::REQUIRED.len() - 1)
        || row.iter().zip(&header.columns).any(names_event)
}

fn record<'a>(
    row: &'a csv::StringRecord,
    header: &Header,
    copy_format: bool,
) -> Result<Record<'a>, String> {
    if row.as_slice().len() > LINE_BYTES {
        return Err(format!("the row has more than {LINE_BYTES} bytes; is a quote left open?"));
    }
    if row.iter().skip(header.columns.len()).any(|cell| !cell.is_empty()) {
        return Err(format!(
            "the row has {} fields, but the header has {}; quote a value that contains `{}`",
            row.len(),
            header.columns.len(),
            char::from(header.delimiter).escape_default()
        ));
    }
    let mut record = Record::default();
    for (cell, field) in row.iter().zip(&header.columns) {
        let Some(field) = *field else { continue };
        let is_free_text = matches!(field, Field::ExportId | Field::Name | Field::Replica);
        let value = match cell {
            "\\N" => Cow::Borrowed(""),
            "NULL" | "null" | "<null>" | "NA" | "N/A" | "NaN" if !is_free_text => Cow::Borrowed(""),
            _ if copy_format && cell.contains('\\') => Cow::Owned(unescape(cell)),
            _ => Cow::Borrowed(unguard(cell)),
        };
        record.set(field, value)?;
    }
    Ok(record)
}

/// Removes the apostrophe that keeps a spreadsheet from reading text as a formula.
fn unguard(cell: &str) -> &str {
    let guarded =
        |rest: &&str| rest.trim_start_matches('\'').starts_with(['=', '+', '-', '@', '\t', '\r']);
    cell.strip_prefix('\'').filter(guarded).unwrap_or(cell)
}

fn unescape(cell: &str) -> String {
    let parts = cell
        .split("\\\\")
        .map(|p| p.replace("\\t", "\t").replace("\\n", "\n").replace("\\r", "\r"));
    parts.collect::<Vec<_>>().join("\\")
}
