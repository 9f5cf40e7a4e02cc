//! What an opened episode says besides its times: why, what it reads, and what it cost.

use serde::{Deserialize, Serialize};

use crate::insight::evidence::OperatorTotal;
use crate::insight::why::Background;
use crate::ledger::EpisodeKey;

/// How many operators, and how many earlier hydrations, are given.
const SHOWN: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Explanation {
    /// The lines of `hydralog why`.
    pub why: Vec<String>,
    pub dependencies: Vec<Dependency>,
    /// The costliest first.
    pub operators: Vec<OperatorTotal>,
    /// The latest first.
    pub earlier: Vec<EarlierHydration>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Dependency {
    pub export_id: String,
    /// `None` if no episode of it is known.
    pub episode: Option<EpisodeKey>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct EarlierHydration {
    episode: EpisodeKey,
    hydrated_at: i64,
    took_micros: i64,
}

impl Explanation {
    /// About the memory that it takes.
    pub(super) fn bytes(&self) -> usize {
        let parts: usize = self.operators.iter().map(|total| total.workers.len()).sum();
        let items = self.dependencies.len() + self.operators.len() + self.earlier.len();
        self.why.iter().map(String::len).sum::<usize>() + 128 * items + 16 * parts
    }

    /// `None` unless `background` was read for `key`.
    pub(super) fn new(background: &Background, key: &EpisodeKey) -> Option<Self> {
        let evidence = background.evidence(key);
        let dependencies = evidence.depends_on.iter().map(|on| Dependency {
            export_id: on.export_id.clone(),
            episode: background.resolve(key, on),
        });
        let earlier = background.hydrations.earlier(background.episodes.get(key)?).iter().rev();
        let earlier = earlier.take(SHOWN).map(|hydration| EarlierHydration {
            episode: hydration.key.clone(),
            hydrated_at: hydration.hydrated_at.micros(),
            took_micros: hydration.micros,
        });
        Some(Self {
            why: background.explain(key)?,
            dependencies: dependencies.collect(),
            operators: evidence.operators.iter().take(SHOWN).cloned().collect(),
            earlier: earlier.collect(),
        })
    }
}
