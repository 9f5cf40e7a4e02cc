//! Says in plain words what holds an export back, or where its time went.
//!
//! [`Why`] chooses an episode, [`Background`] gathers what is known of it, `answer` decides what to
//! say, and `words` has the sentences.

mod answer;
mod background;
pub(super) mod words;

pub(super) use self::background::Background;
use super::history::{Answer, Selection};
use super::records::Records;
use super::trouble::MostTroubled;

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
                "no export is recorded{place}. If the program calls watch_all, then diagnosis is \
                 off: check its timestamp type, and that it registers no logger \"timely\" afterwards"
            ),
        }
    }

    /// The lines of the answer; `None` if there is no such export.
    pub(crate) fn lines(&self, records: &Records) -> Answer<Option<Vec<String>>> {
        let mut most_troubled = MostTroubled::default();
        records.each_lifecycle(&Selection::ALL, |episode| {
            if self.replica.as_ref().is_none_or(|name| **name == *episode.key.run.replica)
                && self.export.as_ref().is_none_or(|export| episode.is_called(export))
            {
                most_troubled.offer(episode, records.snapshot);
            }
            Ok(())
        })?;
        let Some(key) = most_troubled.choice(records.snapshot) else { return Ok(None) };
        Ok(Background::read(records, std::slice::from_ref(&key))?.explain(&key))
    }
}
