//! What names an episode, wherever it is: in the ledger, in a sender, in history or in JSON.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::event::{Event, RunId};

/// Begins the export id of a dataflow that its host did not name. Its number follows.
pub(crate) const UNNAMED_DATAFLOW: &str = "dataflow-";

/// The name of one episode. Keys sort by replica, run, export id and dataflow id.
///
/// In JSON it is four members, and its numbers are text, since JavaScript would round them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "KeyAsText", try_from = "KeyAsText")]
pub(crate) struct EpisodeKey {
    pub run: Arc<RunId>,
    pub export_id: Arc<str>,
    pub dataflow_id: u64,
}

impl EpisodeKey {
    pub fn new(run: &Arc<RunId>, export_id: &str, dataflow_id: u64) -> Self {
        Self { run: run.clone(), export_id: export_id.into(), dataflow_id }
    }

    /// The key with the same run and export id, and this dataflow id.
    pub fn with_dataflow(&self, dataflow_id: u64) -> Self {
        Self { dataflow_id, ..self.clone() }
    }
}

impl Event {
    /// The episode that the event is about.
    pub(crate) fn key(&self) -> EpisodeKey {
        let Self { run, export_id, dataflow_id, .. } = self;
        EpisodeKey { run: run.clone(), export_id: export_id.clone(), dataflow_id: *dataflow_id }
    }
}

#[derive(Serialize, Deserialize)]
struct KeyAsText {
    replica: Arc<str>,
    export_id: Arc<str>,
    run: String,
    dataflow_id: String,
}

impl From<EpisodeKey> for KeyAsText {
    fn from(EpisodeKey { run, export_id, dataflow_id }: EpisodeKey) -> Self {
        let (replica, dataflow_id) = (run.replica.clone(), dataflow_id.to_string());
        Self { replica, export_id, run: run.run.to_string(), dataflow_id }
    }
}

impl TryFrom<KeyAsText> for EpisodeKey {
    type Error = std::num::ParseIntError;

    fn try_from(text: KeyAsText) -> Result<Self, Self::Error> {
        let run = Arc::new(RunId { replica: text.replica, run: text.run.parse()? });
        Ok(Self { run, export_id: text.export_id, dataflow_id: text.dataflow_id.parse()? })
    }
}

/// An export's id, less the `#N` that tells it from earlier exports of its name.
pub(crate) fn lasting_id<'a>(export_id: &'a str, name: Option<&str>) -> &'a str {
    match export_id.rsplit_once('#') {
        Some((stem, number)) if name == Some(stem) && number.parse::<u64>().is_ok() => stem,
        _ => export_id,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_survives_json_with_numbers_that_javascript_would_round() {
        let key = EpisodeKey::new(&Arc::new(RunId::new("blue", (1 << 53) + 1)), "u\"1", 7);
        let json = serde_json::to_string(&key).unwrap();
        assert_eq!(
            json,
            r#"{"replica":"blue","export_id":"u\"1","run":"9007199254740993","dataflow_id":"7"}"#
        );
        assert_eq!(serde_json::from_str::<EpisodeKey>(&json).unwrap(), key);
        assert!(serde_json::from_str::<EpisodeKey>(&json.replace("\"7\"", "\"x\"")).is_err());
    }
}
