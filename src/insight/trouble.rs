//! The one definition of trouble, and of how bad it is. `why` and the page both rank by it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::lifecycle::Lifecycle;
use crate::ledger::{EndedBy, EpisodeKey, Fate, Health, PANIC, Snapshot};

/// A frontier that has not moved for this long stands still, and a lag over it is worth a look.
const NOTICEABLE_MICROS: i64 = 3_000_000;

/// What is, or was, the matter with an episode; the worst first. It has the first that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Concern {
    Degraded,
    NotReady,
    Panicked,
    LostUnhydrated,
    /// It had hydrated, and something held it when it was lost.
    LostWhileHeld,
    /// Its process died or hung. This is the last that counts as trouble.
    Died,
    /// A user export was dropped before it hydrated.
    GivenUp,
    /// A user export had hydrated, and something held it when it was dropped.
    DroppedWhileHeld,
    /// It is ready, but its frontier has stopped.
    StandingStill,
    Nothing,
}

impl Concern {
    pub fn of(episode: &Lifecycle, snapshot: &Snapshot) -> Self {
        let (is_lost, cause) = (episode.fate == Fate::Lost, episode.cause.as_deref());
        let is_hydrated = episode.hydrated_at.is_some();
        match episode.health() {
            Some(Health::Degraded) => Self::Degraded,
            Some(_) if !episode.is_ready() => Self::NotReady,
            _ if cause == Some(PANIC) => Self::Panicked,
            _ if is_lost && !is_hydrated => Self::LostUnhydrated,
            _ if is_lost && episode.ended_held => Self::LostWhileHeld,
            _ if is_lost && cause == Some(EndedBy::Silence.name()) => Self::Died,
            _ if episode.is_user() && !is_hydrated => Self::GivenUp,
            _ if episode.is_user() && episode.ended_held => Self::DroppedWhileHeld,
            _ if stands_still(episode, snapshot) => Self::StandingStill,
            _ => Self::Nothing,
        }
    }

    /// The episode's concern, if that is trouble now. A failure that a newer episode or a newer
    /// run has followed is over.
    pub fn trouble_of(episode: &Lifecycle, snapshot: &Snapshot) -> Option<Self> {
        let run = &*episode.key.run;
        let is_newest = snapshot.newest_run(&run.replica).is_some_and(|newest| newest.id() == run);
        let concern = Self::of(episode, snapshot);
        (concern <= Self::Died && is_newest && !episode.is_superseded).then_some(concern)
    }
}

fn stands_still(episode: &Lifecycle, snapshot: &Snapshot) -> bool {
    let Some(status) = &episode.status else { return false };
    let still_for = status.freshness.advanced_at.map(|at| snapshot.now().micros_since(at));
    !status.freshness.is_complete() && still_for > Some(NOTICEABLE_MICROS)
}

/// Finds, of the episodes that it is offered, the one that most needs explaining.
#[derive(Default)]
pub(super) struct MostTroubled {
    by_replica: BTreeMap<Arc<str>, Lifecycle>,
}

impl MostTroubled {
    pub fn offer(&mut self, episode: Lifecycle, snapshot: &Snapshot) {
        let best = self.by_replica.get(&episode.key.run.replica);
        let rank = |episode| (recency(episode), urgency(episode, snapshot));
        if best.is_none_or(|best| rank(&episode) < rank(best)) {
            self.by_replica.insert(episode.key.run.replica.clone(), episode);
        }
    }

    pub fn choice(&self, snapshot: &Snapshot) -> Option<EpisodeKey> {
        let best = self.by_replica.values().min_by_key(|episode| urgency(episode, snapshot))?;
        Some(best.key.clone())
    }
}

/// Within a replica, the newest run comes first, and in that the current episodes.
fn recency(episode: &Lifecycle) -> impl Ord + use<> {
    let superseded = episode.is_superseded.then_some(Reverse(episode.key.dataflow_id));
    (Reverse(episode.key.run.run), superseded)
}

/// Sorts the episode that most needs explaining first.
pub(super) fn urgency(episode: &Lifecycle, snapshot: &Snapshot) -> impl Ord + use<> {
    let lag = episode.status.as_ref().and_then(|status| status.freshness.lag_micros);
    (
        Concern::trouble_of(episode, snapshot).is_none(),
        Concern::of(episode, snapshot),
        episode.population,
        Reverse(lag > Some(NOTICEABLE_MICROS)),
        Reverse(episode.hydration_micros()),
        episode.since(),
        episode.key.dataflow_id,
        episode.key.export_id.clone(),
    )
}
