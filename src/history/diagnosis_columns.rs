//! An episode's diagnosis as three columns of its row in history's files.

use super::format::v2;
use crate::insight::evidence::{ByWorker, observations_of};
use crate::ledger::{Blocker, Dependency, Episode, Facts, Observation};
use crate::pg::{SqlError, SqlResult, code};

/// They are apart because blockers are few and usage is large, and one is often all that is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DiagnosisColumn {
    Blockers,
    Profile,
    Usage,
}

impl DiagnosisColumn {
    pub const fn column(self) -> &'static str {
        match self {
            Self::Blockers => "blockers",
            Self::Profile => "profile",
            Self::Usage => "usage",
        }
    }

    /// Those of an episode that has ended.
    pub fn of(self, episode: &Episode) -> ByWorker {
        match self {
            Self::Blockers => Self::of_blockers(episode.blockers_from(episode.diagnosis())),
            Self::Profile => observations_of(episode, Facts::PROFILE),
            Self::Usage => observations_of(episode, Facts::USAGE),
        }
    }

    pub fn of_blockers(blockers: Vec<(Option<u32>, Blocker)>) -> ByWorker {
        let alone = |blocker| Observation { blockers: Some(vec![blocker]), ..Default::default() };
        blockers.into_iter().map(|(id, blocker)| (id, alone(blocker))).collect()
    }

    pub(super) fn encode(self, episode: &Episode) -> Option<Vec<u8>> {
        let stored = self.of(episode).into_iter().map(|(id, facts)| v2::Observation::of(id, facts));
        (stored.len() > 0).then(|| minicbor::to_vec(Vec::from_iter(stored)).ok())?
    }

    pub fn decode(bytes: &[u8]) -> SqlResult<ByWorker> {
        let stored: Vec<v2::Observation> = minicbor::decode(bytes).map_err(unreadable)?;
        Ok(stored.into_iter().map(v2::Observation::restore).collect())
    }

    /// Those in a [`Self::Profile`]. Every worker has them all, so this reads only the first.
    pub(super) fn decode_dependencies(bytes: &[u8]) -> SqlResult<Vec<Dependency>> {
        let mut workers = minicbor::Decoder::new(bytes);
        let first: v2::Dependencies =
            workers.array().and_then(|_| workers.decode()).map_err(unreadable)?;
        let dependency = |(export_id, dataflow_id)| Dependency { export_id, dataflow_id };
        Ok(first.depends_on.into_iter().map(dependency).collect())
    }
}

fn unreadable(error: minicbor::decode::Error) -> SqlError {
    SqlError::new(code::DATA_CORRUPTED, format!("a stored diagnosis cannot be read: {error}"))
}
