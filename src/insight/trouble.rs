//! The one definition of trouble, and of how bad it is. `why` and the page both rank by it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::evidence::absent_last;
use super::findings::Kind;
use super::lifecycle::Lifecycle;
use crate::ledger::{EndedBy, Fate, Health, NOTICEABLE, PANIC, Run, RunId, Snapshot};

/// A frontier that has not moved for this long stands still, and a lag over it is worth a look.
const NOTICEABLE_MICROS: i64 = NOTICEABLE.as_micros() as i64;
/// On different replicas, a failure that is older than this comes after any that is not.
const RECENT: Duration = Duration::from_secs(3600);

/// What is, or was, the matter with an episode; the worst first. It has the first that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Concern {
    Degraded,
    NotReady,
    /// It is within the thresholds of health, and [stalled](crate::ledger::Stall).
    Stalled,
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
            Some(_) if episode.stall().is_some() => Self::Stalled,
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

    /// The episode's concern, if that is trouble now. A failure is over once a newer episode or a
    /// newer run has followed it, or its run is retired.
    pub fn trouble_of(episode: &Lifecycle, snapshot: &Snapshot) -> Option<Self> {
        let concern = Some(Self::of(episode, snapshot)).filter(|concern| *concern <= Self::Died)?;
        let run = snapshot.run(&episode.key.run).filter(|run| snapshot.is_current(run))?;
        let is_rebuilt = episode.is_user()
            && run.is_running()
            && match concern {
                Self::Panicked => !run.awaits(episode.lasting_id()),
                _ => !episode.is_live() && snapshot.has_rebuilt(&episode.key, episode.lasting_id()),
            };
        (!episode.is_superseded && !is_rebuilt).then_some(concern)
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
    /// They are all of one export, so one that has ended has given way to one that is live.
    is_one_export: bool,
    by_replica: BTreeMap<Arc<str>, Lifecycle>,
}

impl MostTroubled {
    pub fn of_one_export() -> Self {
        Self { is_one_export: true, ..Self::default() }
    }

    /// Whether a newer run of its replica has been offered. Only the newest can be in trouble.
    pub fn has_newer_than(&self, run: &RunId) -> bool {
        self.by_replica.get(&run.replica).is_some_and(|best| best.key.run.run > run.run)
    }

    pub fn offer(&mut self, episode: &Lifecycle, snapshot: &Snapshot) {
        let best = self.by_replica.get(&episode.key.run.replica);
        // Within a replica, the newest run comes first, and in that the current episodes.
        let rank = |episode: &Lifecycle| {
            let is_past = episode.is_superseded || self.is_one_export && !episode.is_live();
            (
                Concern::trouble_of(episode, snapshot).is_none(),
                Reverse(episode.key.run.run),
                is_past.then_some(Reverse(episode.key.dataflow_id)),
                urgency(episode, snapshot),
            )
        };
        if best.is_none_or(|best| rank(episode) < rank(best)) {
            self.by_replica.insert(episode.key.run.replica.clone(), episode.clone());
        }
    }

    /// Among replicas, what is going on comes before what is over, and of that the latest first.
    pub fn choice(&self, snapshot: &Snapshot) -> Option<&Lifecycle> {
        self.by_replica.values().min_by_key(|episode| {
            let is_in_trouble = Concern::trouble_of(episode, snapshot).is_some();
            let ended_at = episode.last_alive(snapshot.now()).unwrap_or(episode.installed_at);
            let is_present = snapshot.run(&episode.key.run).is_some_and(Run::is_running)
                || is_in_trouble && snapshot.now() < ended_at.plus(RECENT);
            (!is_in_trouble, (!is_present).then_some(Reverse(ended_at)), urgency(episode, snapshot))
        })
    }
}

/// Sorts the episode that most needs explaining first.
pub(super) fn urgency(episode: &Lifecycle, snapshot: &Snapshot) -> impl Ord + use<> {
    let lag = episode.status.as_ref().and_then(|status| status.freshness.lag_micros);
    let concern = Concern::of(episode, snapshot);
    (
        Concern::trouble_of(episode, snapshot).is_none(),
        episode.finding != Some(Kind::OutOfMemory),
        episode.is_starved,
        // A finding is no trouble, but says more than a frontier that rests.
        (concern.min(Concern::StandingStill), absent_last(episode.finding), concern),
        episode.population,
        Reverse(lag > Some(NOTICEABLE_MICROS)),
        Reverse(episode.hydration_micros()),
        episode.since(),
        episode.key.dataflow_id,
        episode.key.export_id.clone(),
    )
}
