//! Says in plain words what holds an export back, or where its time went.
//!
//! `choice` picks an episode or a run, [`Background`] gathers what is known of it, `answer` decides
//! what to say, and `words`, `usage` and `runs` have the sentences.

mod answer;
mod background;
mod choice;
pub(super) mod runs;
mod usage;
pub(super) mod words;

pub(super) use self::background::Background;
use self::choice::{Choice, Subject};
use super::history::Answer;
use super::records::Records;
use crate::ledger::RunTrouble;

/// The question that `hydralog why` asks: put it to [`Hydralog::explain`](crate::Hydralog::explain)
/// or, with the feature `client`, to a server.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Why {
    pub(crate) replica: Option<String>,
    pub(crate) export: Option<String>,
}

impl Why {
    /// Looks only at this replica.
    pub fn replica(self, name: impl Into<String>) -> Self {
        Self { replica: Some(name.into()), ..self }
    }

    /// Explains the export with this id or name. Default: the one in most trouble.
    pub fn export(self, export: impl Into<String>) -> Self {
        Self { export: Some(export.into()), ..self }
    }

    /// What to say if the question has no answer.
    pub fn nothing_recorded(&self) -> String {
        let place = self.replica.as_ref().map(|name| format!(" on the replica \"{name}\""));
        let place = place.unwrap_or_default();
        match &self.export {
            Some(export) => {
                format!(
                    "no export \"{export}\" is recorded{place}; `hydralog report` shows what is"
                )
            }
            None => format!(
                "no export is recorded{place}. Check that the program calls watch_all before it \
                 builds its dataflows, and where its events go"
            ),
        }
    }

    /// The lines of the answer; `None` if there is no such export.
    pub(crate) fn lines(&self, records: &Records) -> Answer<Option<Vec<String>>> {
        let choice = Choice::make(records, self.export.as_deref(), self.replica.as_deref())?;
        let (Some(choice), snapshot) = (choice, records.snapshot) else { return Ok(None) };
        let mut troubles =
            snapshot.run(choice.run()).map(|run| snapshot.troubles_of(run)).unwrap_or_default();
        let mut lines = match &choice.subject {
            Subject::Episode(key) => {
                // The episode's own explanation says as much.
                troubles.retain(|trouble| trouble.export() != Some(&key.export_id));
                Background::read(records, std::slice::from_ref(key))?
                    .explain(key)
                    .unwrap_or_default()
            }
            Subject::Run(run) if troubles.is_empty() => {
                vec![format!("{} has no export.", run.replica)]
            }
            Subject::Run(run) => vec![format!("{} is in trouble.", run.replica)],
        };
        // How the run ended is said with which it is.
        troubles.retain(|trouble| *trouble != RunTrouble::Dead);
        lines.push(format!("  {}", runs::identify(choice.run(), snapshot)));
        lines.extend(
            runs::troubles(&troubles).iter().map(|clause| format!("  The program {clause}.")),
        );
        lines.extend(choice.others(snapshot));
        Ok(Some(lines))
    }
}
