//! What a sender and a collector say to each other: events, heartbeats and live state.

use serde::{Deserialize, Serialize};

use super::notes::Members;
use crate::ledger::{Heartbeat, Input, Sender};

/// The header in which each side states its protocol version.
pub(crate) const VERSION_HEADER: &str = "hydralog-protocol";
pub(crate) const VERSION: &str = "1";
pub(crate) const PATH: &str = "/v1/events";
pub(crate) const CONTENT_TYPE: &str = "application/x-ndjson";

/// The member in which a heartbeat carries a note. A collector of version 1 may not know the note's
/// own kind of line, and would refuse the whole request for it.
const NOTE: &str = "process_note";

/// The collector's answer to a request that it took.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub accepted: u64,
    pub repeated: u64,
    pub refused: u64,
    /// The collector wants the sender's live state.
    pub resync: bool,
    /// The longest that a sender of heartbeats should wait between them.
    pub heartbeat_ms: u64,
    /// What a person at the sender's end should know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// It changes when the collector starts again, and has forgotten the observations.
    #[serde(default)]
    pub instance: u64,
}

#[cfg(any(test, feature = "server"))]
impl Reply {
    /// The answer to a request that had this receipt. `replicas` is who sent it.
    pub fn new(
        receipt: crate::ledger::Receipt,
        settings: &crate::ledger::Settings,
        replicas: &str,
    ) -> Self {
        let crate::ledger::Receipt { accepted, repeated, refused, resync, name_clash, limits } =
            receipt;
        let clash = name_clash.then(|| {
            format!(
                "two programs report as the replica {replicas} at the same time, so the older \
                 reads as lost; give each its own name with Builder::replica or the field replica"
            )
        });
        let heartbeat_ms = settings.heartbeat_timeout().as_millis() as u64 / 4;
        let warnings =
            clash.into_iter().chain(limits.iter().map(|limit| limit.to_string())).collect();
        Self { accepted, repeated, refused, resync, heartbeat_ms, warnings, instance: 0 }
    }
}

/// Reads a request's body: all of it, or none.
#[cfg(any(test, feature = "server"))]
pub(crate) fn read(text: &str) -> Result<Vec<Input>, crate::events::LineError> {
    use crate::events::record::{Field, Reader, Record};

    fn sender(reader: &mut Reader, record: &Record) -> Result<Sender, String> {
        let process = record.small_number(Field::Process)?.unwrap_or(0);
        Ok(Sender { run: reader.run(record)?, process })
    }

    fn carried(line: &str) -> Option<Members> {
        if !line.contains(NOTE) {
            return None;
        }
        let mut line: serde_json::Value = serde_json::from_str(line).ok()?;
        serde_json::from_value(line.get_mut(NOTE)?.take()).ok()
    }

    let mut reader = Reader::new(None);
    super::each_line(text.trim_start_matches('\u{feff}'), |line, record| {
        match record.text(Field::Event) {
            Some("heartbeat") if record.text(Field::Goodbye) == Some("true") => {
                sender(&mut reader, record).map(Input::Goodbye)
            }
            Some("heartbeat") => match carried(line) {
                Some(note) => note.into_input(record, &mut reader),
                None => Ok(Input::Heartbeat(Heartbeat {
                    sender: sender(&mut reader, record)?,
                    workers: record.small_number(Field::Workers)?,
                    shed: record.number(Field::Shed)?.unwrap_or(0),
                    has_backlog: record.text(Field::Backlog) == Some("true"),
                    // A heartbeat counts whatever its time says.
                    sent_at: record
                        .text(Field::OccurredAt)
                        .and_then(|at| crate::events::parse_time(at).ok()),
                })),
            },
            Some("sync_begin") => Ok(Input::SyncBegin {
                sender: sender(&mut reader, record)?,
                worker_ids: serde_json::from_str(record.required(Field::WorkerIds)?)
                    .map_err(|_| "worker_ids is not an array of worker numbers")?,
                id: record.number(Field::SyncId)?,
            }),
            Some("sync_end") => Ok(Input::SyncEnd {
                sender: sender(&mut reader, record)?,
                through: record.number(Field::Through)?,
                id: record.number(Field::SyncId)?,
            }),
            _ => super::observations::read(line, record, &mut reader)
                .unwrap_or_else(|| reader.event(record).map(Input::Event)),
        }
    })
}

/// Appends the line for `input`. Inputs that no sender may give have none.
#[cfg(feature = "report")]
pub(crate) fn write(input: &Input, out: &mut String) {
    use serde_json::json;

    let noting;
    let (event, Sender { run, process }, mut line) = match input {
        Input::Event(event) => return super::write_line(event, out),
        Input::Heartbeat(Heartbeat { sender, workers, shed, sent_at, has_backlog }) => {
            let at = sent_at.map(|at| at.to_string());
            (
                "heartbeat",
                sender,
                json!({ "workers": workers, "shed": shed, "occurred_at": at, "backlog": has_backlog }),
            )
        }
        Input::Goodbye(sender) => ("heartbeat", sender, json!({ "goodbye": true })),
        Input::Note(note) => {
            noting = Sender { run: note.run.clone(), process: note.process };
            ("heartbeat", &noting, json!({ NOTE: Members::of(note) }))
        }
        Input::SyncBegin { sender, worker_ids, id } => {
            ("sync_begin", sender, json!({ "worker_ids": worker_ids, "sync_id": id }))
        }
        Input::SyncEnd { sender, through, id } => {
            ("sync_end", sender, json!({ "through": through, "sync_id": id }))
        }
        other => return super::observations::write_observation(other, out),
    };
    line["event"] = json!(event);
    line["replica"] = json!(run.replica);
    line["run"] = json!(run.run);
    line["process"] = json!(process);
    out.push_str(&format!("{line}\n"));
}
