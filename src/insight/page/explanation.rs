//! What an opened episode says besides its times: its findings, why, what it reads, and what it cost.

use serde::{Deserialize, Serialize};

use super::interior::Interior;
use crate::insight::evidence::OperatorTotal;
use crate::insight::findings::Finding;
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
    /// The gravest first.
    pub findings: Vec<ShownFinding>,
    /// `None` if the timeline had no room for it.
    pub interior: Option<Interior>,
}

/// A row of `hydralog.findings`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ShownFinding {
    pub kind: String,
    pub address: Option<String>,
    pub explanation: String,
    pub advice: String,
    /// Its figures are hydration's totals.
    pub is_of_hydration: bool,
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
    /// About the memory that it takes, without its interior.
    pub(super) fn bytes(&self) -> usize {
        let parts: usize = self.operators.iter().map(|total| total.workers.len()).sum();
        let items = self.dependencies.len() + self.operators.len() + self.earlier.len();
        let texts = self.findings.iter().flat_map(|it| [&it.explanation, &it.advice]);
        texts.chain(&self.why).map(String::len).sum::<usize>() + 128 * items + 16 * parts
    }

    /// `None` unless `background` was read for `key`. It has no interior yet.
    pub(super) fn new(
        background: &Background,
        key: &EpisodeKey,
        findings: &[Finding],
    ) -> Option<Self> {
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
        let shown = |finding: &Finding| ShownFinding {
            kind: finding.kind.name().into(),
            address: finding.operator.as_ref().and_then(|name| name.address.clone()),
            explanation: finding.explanation.clone(),
            advice: finding.advice.clone(),
            is_of_hydration: finding.is_of_hydration,
        };
        Some(Self {
            findings: findings.iter().map(shown).collect(),
            interior: None,
            why: background.explain(key)?,
            dependencies: dependencies.collect(),
            operators: evidence.operators.iter().take(SHOWN).cloned().collect(),
            earlier: earlier.collect(),
        })
    }
}
