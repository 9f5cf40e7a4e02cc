//! The line in which a process says which program it is, and how it ended.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::events::record::{Field, Reader, Record};
use crate::ledger::{Input, News, Note, Program, Timestamp};

/// The line's `event`.
pub(super) const KIND: &str = "process";

/// What such a line has besides its run and its process.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Members {
    #[serde(skip_serializing_if = "Option::is_none")]
    occurred_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    executable: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    panic: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    left_out: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    exited: bool,
}

impl Members {
    pub fn of(note: &Note) -> Self {
        let members = Self { occurred_at: note.at, ..Self::default() };
        match note.news.clone() {
            News::Began(Program { executable, host, pid }) => {
                Self { executable, host, pid, ..members }
            }
            News::Panicked(words) => Self { panic: Some(words), ..members },
            News::LeftOut => Self { left_out: true, ..members },
            News::Exited => Self { exited: true, ..members },
        }
    }

    /// `record` has the line's run and its process.
    pub fn into_input(self, record: &Record, reader: &mut Reader) -> Result<Input, String> {
        let Self { occurred_at: at, executable, host, pid, panic, left_out, exited } = self;
        let news = match panic {
            _ if exited => News::Exited,
            _ if left_out => News::LeftOut,
            Some(words) => News::Panicked(words),
            None => News::Began(Program { executable, host, pid }),
        };
        let process = record.small_number(Field::Process)?.unwrap_or(0);
        Ok(Input::Note(Box::new(Note { run: reader.run(record)?, process, at, news })))
    }
}

pub(super) fn read(line: &str, record: &Record, reader: &mut Reader) -> Result<Input, String> {
    let bad = |error: serde_json::Error| format!("bad {KIND}: {error}").replace(" line 1", "");
    let mut members: Members = serde_json::from_str(line).map_err(bad)?;
    members.occurred_at = Some(reader.time(record)?);
    members.into_input(record, reader)
}

/// `None` if a reader would refuse it.
pub(super) fn line(note: &Note) -> Option<Value> {
    let mut line = serde_json::to_value(Members::of(note)).ok()?;
    (line["event"], line["process"]) = (json!(KIND), json!(note.process));
    (line["replica"], line["run"]) =
        (json!(note.run.replica), json!(i64::try_from(note.run.run).ok()?));
    Some(line)
}
