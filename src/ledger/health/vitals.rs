//! What an alert needs to know of each replica.

use std::collections::BTreeMap;

use crate::ledger::runs::run::Tally;
use crate::ledger::{Episode, Health, RunTrouble, Snapshot, Timestamp};

/// The live exports of one population on one replica.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ExportVitals {
    /// In the order of [`Health::ALL`].
    pub by_health: [u64; Health::ALL.len()],
    /// The longest that one has not been ready, with the time for which earlier runs tried in vain.
    pub not_ready_micros: i64,
    /// The largest `lag` or `wallclock_lag`, if any is known.
    pub lag_micros: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Vitals {
    /// By population.
    pub exports: [ExportVitals; 2],
    pub tally: Tally,
    /// Those of its newest run.
    pub troubles: Vec<RunTrouble>,
}

impl Snapshot {
    /// By replica.
    pub(crate) fn vitals(&self) -> BTreeMap<&str, Vitals> {
        let mut all = BTreeMap::new();
        for (name, replica) in &self.state.replicas.0 {
            let Some(run) = replica.runs.back() else { continue };
            let troubles = self.troubles_of(run);
            all.insert(&**name, Vitals { tally: replica.tally, troubles, ..Vitals::default() });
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
                let age = age.saturating_add(run.roster.micros_tried_before(episode));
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
