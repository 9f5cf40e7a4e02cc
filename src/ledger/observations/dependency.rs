//! The exports that an episode reads.

use serde::{Deserialize, Serialize};

use super::facts::Fact;
use crate::ledger::limits;

/// The most that one episode has.
const DEPENDENCIES: usize = 64;
/// The most that the ids of one observation take as JSON.
const JSON_BYTES: usize = 4096;

/// An export that an episode reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Dependency {
    /// Its id.
    pub export_id: String,
    /// Which of that id's episodes. Default: the current one, once there is one.
    pub dataflow_id: Option<u64>,
}

impl Dependency {
    /// A dependency on the current episode of `export_id`.
    pub fn on(export_id: impl Into<String>) -> Self {
        Self { export_id: export_id.into(), dataflow_id: None }
    }
}

impl Fact for Vec<Dependency> {
    fn bound(&mut self) {
        let mut json_bytes = 0;
        self.truncate(DEPENDENCIES);
        self.retain(|Dependency { export_id, .. }| {
            // JSON spells a control character in six bytes.
            let growth = if export_id.contains(char::is_control) { 6 } else { 1 };
            json_bytes += growth * export_id.len();
            (1..=limits::ID_BYTES).contains(&export_id.len()) && json_bytes <= JSON_BYTES
        });
    }

    fn heap_bytes(&self) -> usize {
        self.iter().map(|on| size_of::<Dependency>() + on.export_id.len()).sum()
    }
}

/// Adds the ids that are new, and returns whether anything changed. An id is listed once, and keeps
/// the first dataflow id that it is given.
pub(super) fn add_by_id(held: &mut Vec<Dependency>, later: Vec<Dependency>) -> bool {
    let mut is_change = false;
    for dependency in later {
        match held.iter().position(|known| known.export_id == dependency.export_id) {
            Some(at) if held[at].dataflow_id.is_none() && dependency.dataflow_id.is_some() => {
                held[at] = dependency;
            }
            None if held.len() < DEPENDENCIES => held.push(dependency),
            _ => continue,
        }
        is_change = true;
    }
    is_change
}
