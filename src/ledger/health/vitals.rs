//! What an alert needs to know of each replica.

use std::collections::BTreeMap;

use crate::ledger::runs::run::Tally;
use crate::ledger::{EndedBy, Episode, Health, Snapshot, Timestamp};

/// The live exports of one population on one replica.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ExportVitals {
    /// In the order of [`Health::ALL`].
    pub by_health: [u64; Health::ALL.len()],
    /// The longest that one has not been ready, in this run.
    pub not_ready_micros: i64,
    /// The largest `lag` or `wallclock_lag`, if any is known.
    pub lag_micros: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Vitals {
    /// By population.
    pub exports: [ExportVitals; 2],
    pub tally: Tally,
    /// Its newest run fell silent, or exited after a panic, and has not been retired.
    pub is_dead: bool,
}

impl Snapshot {
    /// By replica.
    pub(crate) fn vitals(&self) -> BTreeMap<&str, Vitals> {
        let mut all = BTreeMap::new();
        for (name, replica) in &self.state.replicas.0 {
            let Some(run) = replica.runs.back() else { continue };
            let is_dead = match run.ended_by {
                _ if run.is_dismissed => false,
                Some(EndedBy::Exit) => !run.panicked.is_empty(),
                other => other == Some(EndedBy::Silence),
            };
            all.insert(&**name, Vitals { tally: replica.tally, is_dead, ..Vitals::default() });
        }
        for (episode, health, since) in self.statuses() {
            let run = self.state.replicas.get(&episode.run);
            let Some((run, vitals)) = run.zip(all.get_mut(&*episode.run.replica)) else { continue };
            let (exports, freshness) =
                (&mut vitals.exports[episode.population() as usize], self.freshness(episode));
            exports.by_health[health as usize] += 1;
            exports.lag_micros =
                exports.lag_micros.max(freshness.lag_micros).max(freshness.wallclock_lag_micros);
            if health != Health::Ready {
                let age = run.own_time(self.now()).micros_since(not_ready_since(episode, since));
                exports.not_ready_micros = exports.not_ready_micros.max(age);
            }
        }
        all
    }
}

/// An export that goes from `waiting` to `hydrating` to `writing` has not been ready in between.
fn not_ready_since(episode: &Episode, since: Timestamp) -> Timestamp {
    match episode.hydrated_at() {
        Some(hydrated_at) if hydrated_at < since => since,
        _ => episode.installed_at(),
    }
}
