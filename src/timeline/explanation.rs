//! What an opened episode says besides its times: why, what it reads, and what it cost.

use serde::Serialize;

use crate::why::{Facts, Key, Row};

/// How many operators, and how many earlier hydrations, are given.
const SHOWN: usize = 8;

#[derive(Clone, Debug, Serialize)]
pub(super) struct Explanation {
    /// The lines of `hydralog why`.
    pub why: Vec<String>,
    pub dependencies: Vec<Dependency>,
    /// The costliest first.
    pub operators: Vec<Operator>,
    /// The latest first.
    pub earlier: Vec<Hydration>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Dependency {
    pub export_id: String,
    /// `None` if no episode of it is known.
    pub episode: Option<Key>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Operator {
    operator: String,
    address: Option<String>,
    busy_micros: i64,
    /// Each worker's id, and its part of that.
    workers: Vec<(u32, i64)>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Hydration {
    episode: Key,
    hydrated_at: Option<i64>,
    took_micros: Option<i64>,
}

impl Explanation {
    /// `None` if the episode had gone by the time that `facts` were read.
    pub fn new(facts: &Facts, key: &Key) -> Option<Self> {
        let dependency = |(id, episode): (&str, _)| Dependency { export_id: id.into(), episode };
        let hydration = |row: &Row| Hydration {
            episode: row.key(),
            hydrated_at: row.micros_i64("hydrated_at"),
            took_micros: row.micros_i64("hydration_time"),
        };
        Some(Self {
            why: facts.answer(key)?,
            dependencies: facts.dependencies(key).map(dependency).collect(),
            operators: facts.operators(key).iter().take(SHOWN).map(Operator::new).collect(),
            earlier: facts.earlier(key).take(SHOWN).map(hydration).collect(),
        })
    }
}

impl Operator {
    fn new(row: &Row) -> Self {
        let part = |text: &str| {
            let (worker, micros) = text.split_once(':')?;
            worker.parse().ok().zip(micros.parse().ok())
        };
        let mut workers = Vec::from_iter(row.text("workers").split(' ').filter_map(part));
        workers.sort_unstable();
        Self {
            operator: row.text("operator").into(),
            address: row.get("address").map(String::from),
            busy_micros: row.micros_i64("busy").unwrap_or(0),
            workers,
        }
    }
}
