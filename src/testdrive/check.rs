//! Compares what a statement gave with what its command expects.

use std::collections::BTreeMap;

use md5::{Digest, Md5};
use regex::Regex;

use super::cells;
use super::parse::{Command, Kind, Line};
use super::variables::Variables;
use crate::client::ClientError;
use crate::pg::Table;

/// Lines of a difference that are shown.
const DIFF_LINES: usize = 200;

/// What a statement gave.
#[derive(Debug)]
pub(super) enum Answer {
    Rows(Table),
    Error(ClientError),
    TimedOut,
}

/// `set-regex`: rewrites actual cells and messages.
#[derive(Debug, Default)]
pub(super) struct Mask(pub Option<(Regex, String)>);

impl Mask {
    fn apply(&self, text: &str) -> String {
        self.0
            .as_ref()
            .map_or(text.into(), |(regex, replacement)| regex.replace_all(text, replacement).into())
    }

    pub fn rows(&self, table: &Table) -> Vec<Vec<String>> {
        let mut rows = cells::of(table);
        if self.0.is_some() {
            rows.iter_mut().flatten().for_each(|cell| *cell = self.apply(cell));
        }
        rows.sort();
        rows
    }
}

#[derive(Debug)]
pub(super) enum Expected {
    Rows { names: Option<Vec<String>>, rows: Vec<Vec<String>> },
    Hash { count: usize, md5: String },
    Text(String),
    Error { message: Regex, detail: Vec<String>, hint: Vec<String> },
    Timeout,
}

/// How an answer differs.
#[derive(Debug)]
pub(super) struct Mismatch {
    pub message: String,
    /// The body that would match, if that is an update rather than hiding a failure.
    pub body: Option<Vec<NewLine>>,
}

/// A line of a rewritten body.
#[derive(Debug)]
pub(super) enum NewLine {
    /// This line of the old body, as it is written.
    Keep(usize),
    Write(String),
}

impl Expected {
    pub fn of(command: &Command, variables: &Variables) -> Result<Self, String> {
        let lines = || {
            command
                .body
                .iter()
                .map(|line| variables.expand(&line.text))
                .collect::<Result<Vec<_>, _>>()
        };
        match command.kind {
            Kind::Error(_) => Self::error(&command.body, variables),
            Kind::Text(_) => Ok(Self::Text(lines()?.join("\n"))),
            _ => Self::rows(&command.body, variables),
        }
    }

    fn rows(lines: &[Line], variables: &Variables) -> Result<Self, String> {
        if let [line] = lines
            && let Some((count, md5)) = line.text.split_once(" values hashing to ")
            && let Ok(count) = variables.expand(count)?.parse()
        {
            return Ok(Self::Hash { count, md5: variables.expand(md5.trim())?.to_lowercase() });
        }
        let split = |line: &Line| cells::split(&line.text, |name| variables.value(name));
        let named = lines.get(1).is_some_and(|line| cells::is_rule(&line.text));
        let rows =
            lines[if named { 2 } else { 0 }..].iter().map(split).collect::<Result<_, _>>()?;
        Ok(Self::Rows { names: named.then(|| split(&lines[0])).transpose()?, rows })
    }

    fn error(body: &[Line], variables: &Variables) -> Result<Self, String> {
        let literal = |text: &str| variables.expand(text.trim()).map(|text| regex::escape(&text));
        let pattern = match body.first().and_then(|line| line.text.split_once(':')) {
            Some(("contains", text)) => literal(text)?,
            Some(("exact", text)) => format!("^{}$", literal(text)?),
            Some((_, pattern)) => variables.expand_with(pattern.trim(), regex::escape)?,
            None => return Ok(Self::Timeout),
        };
        let field = |prefix| {
            let texts = body.iter().filter_map(|line| line.text.strip_prefix(prefix));
            texts.map(|text| variables.expand(text.trim())).collect::<Result<_, _>>()
        };
        let message = Regex::new(&pattern).map_err(|error| format!("bad regex\n{error}"))?;
        Ok(Self::Error { message, detail: field("detail:")?, hint: field("hint:")? })
    }

    pub fn check(&self, answer: &Answer, mask: &Mask, written: &[Line]) -> Result<(), Mismatch> {
        let fail = |message: String| Err(Mismatch { message, body: None });
        let wanted = || written.iter().map(|line| format!("\n- {}", line.text)).collect::<String>();
        match (self, answer) {
            (Self::Timeout, Answer::TimedOut) => Ok(()),
            (_, Answer::TimedOut) => fail("the statement timed out, and was cancelled".into()),
            (Self::Error { .. } | Self::Timeout, Answer::Rows(_)) => {
                fail(format!("the statement succeeded, but it was expected to fail{}", wanted()))
            }
            (Self::Error { message, detail, hint }, Answer::Error(error))
                if error.code.is_some() =>
            {
                let has = |field: &Option<String>, texts: &[String]| {
                    texts.iter().all(|text| {
                        field.as_ref().is_some_and(|field| mask.apply(field).contains(text))
                    })
                };
                let (said, same_fields) = (
                    mask.apply(&error.message),
                    has(&error.detail, detail) && has(&error.hint, hint),
                );
                if message.is_match(&said) && same_fields {
                    return Ok(());
                }
                let first = |text: &str| {
                    text.lines()
                        .next()
                        .unwrap_or_default()
                        .split("${")
                        .next()
                        .unwrap_or_default()
                        .to_owned()
                };
                let fields = [("detail", &error.detail), ("hint", &error.hint)].into_iter();
                let fields = fields.filter_map(|(name, text)| {
                    Some(format!("{name}:{}", first(&mask.apply(text.as_ref()?))))
                });
                let fields = fields.filter(|_| !detail.is_empty() || !hint.is_empty());
                let lines: Vec<_> =
                    [format!("contains:{}", first(&said))].into_iter().chain(fields).collect();
                let message = format!(
                    "the statement failed with another error{}\n+ {}",
                    wanted(),
                    lines.join("\n+ ")
                );
                Err(Mismatch {
                    message,
                    body: Some(lines.into_iter().map(NewLine::Write).collect()),
                })
            }
            (_, Answer::Error(error)) => fail(describe(error)),
            (Self::Rows { names, rows }, Answer::Rows(table)) => {
                check_rows(names.as_deref(), rows, table, mask)
            }
            (Self::Hash { count, md5 }, Answer::Rows(table)) => {
                let rows = mask.rows(table);
                let digest =
                    rows.iter().flatten().fold(Md5::new(), Digest::chain_update).finalize();
                let hex: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
                let line = format!("{} values hashing to {hex}", rows.len());
                let message = format!("the hash of the rows differs{}\n+ {line}", wanted());
                if (rows.len(), &hex) == (*count, md5) {
                    Ok(())
                } else {
                    Err(Mismatch { message, body: Some(vec![NewLine::Write(line)]) })
                }
            }
            (Self::Text(text), Answer::Rows(table)) => match &mask.rows(table)[..] {
                [row] if row.len() == 1 => check_text(text, &row[0]),
                rows => fail(format!(
                    "expected one value, but got {} rows of {} columns",
                    rows.len(),
                    table.columns.len()
                )),
            },
        }
    }
}

/// An error as a failure's message.
pub(super) fn describe(error: &ClientError) -> String {
    let fields =
        [("\nSQLSTATE", &error.code), ("\ndetail", &error.detail), ("\nhint", &error.hint)];
    let fields =
        fields.into_iter().filter_map(|(name, text)| Some(format!("{name}: {}", text.as_ref()?)));
    format!("the statement failed: {error}{}", fields.collect::<String>())
}

fn check_rows(
    names: Option<&[String]>,
    expected: &[Vec<String>],
    table: &Table,
    mask: &Mask,
) -> Result<(), Mismatch> {
    let actual_names: Vec<_> = table.columns.iter().map(|(name, _)| name.clone()).collect();
    let (mut diff, mut body) = (Vec::new(), Vec::new());
    match names {
        Some(names) if names == actual_names => body.extend([NewLine::Keep(0), NewLine::Keep(1)]),
        Some(names) => {
            diff.extend([
                format!("- {}", cells::join(names)),
                format!("+ {}", cells::join(&actual_names)),
            ]);
            body.extend([NewLine::Write(cells::join(&actual_names)), NewLine::Keep(1)]);
        }
        None => {}
    }
    let (what, first_row) = (if diff.is_empty() { "rows" } else { "column names" }, body.len());
    let mut unmatched = BTreeMap::<_, usize>::new();
    mask.rows(table).into_iter().for_each(|row| *unmatched.entry(row).or_default() += 1);
    let mut missing = Vec::new();
    for (index, row) in expected.iter().enumerate() {
        match unmatched.get_mut(row).filter(|count| **count > 0) {
            Some(count) => *count -= 1,
            None => missing.push(index),
        }
    }
    diff.extend(missing.iter().map(|index| format!("- {}", cells::join(&expected[*index]))));
    let extra: Vec<_> =
        unmatched.iter().flat_map(|(row, count)| vec![cells::join(row); *count]).collect();
    diff.extend(extra.iter().map(|line| format!("+ {line}")));
    if diff.is_empty() {
        return Ok(());
    }
    // New rows take the places of missing ones, so that comments stay beside their rows.
    let mut extra = extra.into_iter().map(NewLine::Write);
    for index in 0..expected.len() {
        body.extend(if missing.binary_search(&index).is_ok() {
            extra.next()
        } else {
            Some(NewLine::Keep(first_row + index))
        });
    }
    body.extend(extra);
    let counts = format!("expected {}, got {}", expected.len(), table.rows.len());
    Err(Mismatch {
        message: format!(
            "the {what} differ ({counts}; - missing, + unexpected)\n{}",
            shorten(diff)
        ),
        body: Some(body),
    })
}

fn check_text(expected: &str, actual: &str) -> Result<(), Mismatch> {
    // A script's trailing spaces mean nothing, so neither can the answer's.
    let lines = |text: &str| {
        text.trim_end().lines().map(|line| line.trim_end().to_owned()).collect::<Vec<_>>()
    };
    let (expected, actual) = (lines(expected), lines(actual));
    if expected == actual {
        return Ok(());
    }
    let escape = |(index, line): (usize, &String)| {
        let misleading = line.starts_with(['>', '!', '?', '$', '#', '\\'])
            || index == 0 && (line.is_empty() || line.starts_with("  "));
        format!("{}{line}", if misleading { "\\" } else { "" })
    };
    let body: Vec<_> = actual.iter().enumerate().map(escape).collect();
    let diff = expected
        .iter()
        .map(|line| format!("- {line}"))
        .chain(body.iter().map(|line| format!("+ {line}")));
    let message = format!("the text differs\n{}", shorten(diff.collect()));
    let writable = !body.iter().any(|line| line.contains("${"));
    Err(Mismatch {
        message,
        body: writable.then(|| body.into_iter().map(NewLine::Write).collect()),
    })
}

pub(super) fn shorten(mut lines: Vec<String>) -> String {
    let more = lines.len().saturating_sub(DIFF_LINES);
    lines.truncate(DIFF_LINES);
    lines.extend((more > 0).then(|| format!("and {more} more lines")));
    lines.join("\n")
}
