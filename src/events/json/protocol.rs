//! What a sender and a collector say to each other: events, heartbeats and live state.

use serde::{Deserialize, Serialize};

use crate::ledger::{Input, Sender};

/// The header in which each side states its protocol version.
pub(crate) const VERSION_HEADER: &str = "hydralog-protocol";
pub(crate) const VERSION: &str = "1";
pub(crate) const PATH: &str = "/v1/events";
pub(crate) const CONTENT_TYPE: &str = "application/x-ndjson";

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
}

/// Reads a request's body: all of it, or none.
#[cfg(feature = "server")]
pub(crate) fn read(text: &str) -> Result<Vec<Input>, crate::events::LineError> {
    use crate::events::record::{Field, Reader, Record};

    fn sender(reader: &mut Reader, record: &Record) -> Result<Sender, String> {
        let process = record.small_number(Field::Process)?.unwrap_or(0);
        Ok(Sender { run: reader.run(record)?, process })
    }

    let mut reader = Reader::new(None);
    super::each_line(text.trim_start_matches('\u{feff}'), |record| {
        match record.text(Field::Event) {
            Some("heartbeat") => Ok(Input::Heartbeat {
                sender: sender(&mut reader, record)?,
                workers: record.small_number(Field::Workers)?,
                shed: record.number(Field::Shed)?.unwrap_or(0),
            }),
            Some("sync_begin") => Ok(Input::SyncBegin {
                sender: sender(&mut reader, record)?,
                worker_ids: serde_json::from_str(record.required(Field::WorkerIds)?)
                    .map_err(|_| "worker_ids is not an array of worker numbers")?,
            }),
            Some("sync_end") => Ok(Input::SyncEnd {
                sender: sender(&mut reader, record)?,
                through: record.number(Field::Through)?,
            }),
            _ => reader.event(record).map(Input::Event),
        }
    })
}

/// Appends the line for `input`. Inputs that no sender may give have none.
#[cfg(feature = "report")]
pub(crate) fn write(input: &Input, out: &mut String) {
    use serde_json::json;

    let (event, Sender { run, process }, mut line) = match input {
        Input::Event(event) => return super::write_line(event, out),
        Input::Heartbeat { sender, workers, shed } => {
            ("heartbeat", sender, json!({ "workers": workers, "shed": shed }))
        }
        Input::SyncBegin { sender, worker_ids } => {
            ("sync_begin", sender, json!({ "worker_ids": worker_ids }))
        }
        Input::SyncEnd { sender, through } => ("sync_end", sender, json!({ "through": through })),
        _ => return,
    };
    line["event"] = json!(event);
    line["replica"] = json!(run.replica);
    line["run"] = json!(run.run);
    line["process"] = json!(process);
    out.push_str(&format!("{line}\n"));
}
