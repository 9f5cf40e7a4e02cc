//! Tells an export that something holds back from one that only waits for input.
//!
//! Its health changes only at a threshold. Before that, a stall keeps the gate and `why` from calling
//! it ready.

use std::collections::{BTreeMap, BTreeSet};

use crate::ledger::{Cause, Episode, EpisodeKey, Health, NOTICEABLE, Snapshot};

/// How an export that is within the thresholds of health is held back all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stall {
    SilentWorker,
    Capability,
    Unread,
    /// Its sender gives a cause that this release does not know.
    Unexplained,
    /// Its frontier has stood behind its inputs for twice as long as it ever has before.
    Standing,
    /// It waits for an export that is stalled, or is not ready.
    Upstream,
}

impl Snapshot {
    /// What holds a live export that has hydrated, if that is no ordinary wait.
    pub(crate) fn stall(&self, episode: &Episode) -> Option<Stall> {
        self.own_stall(episode).or_else(|| {
            let is_held = !episode.depends_on().is_empty()
                && self
                    .held_readers
                    .get_or_init(|| self.find_held_readers())
                    .contains(&episode.key());
            is_held.then_some(Stall::Upstream)
        })
    }

    /// Whether some of its workers are silent, and each is kept by an operator of another export.
    pub(crate) fn is_starved(&self, episode: &Episode) -> bool {
        let silent =
            self.run(&episode.run).into_iter().flat_map(|run| run.silent_workers_of(episode));
        let starving =
            silent.map(|(_, silence)| silence.whereabouts.starves(episode.dataflow_id()));
        starving.min() == Some(true)
    }

    fn own_stall(&self, episode: &Episode) -> Option<Stall> {
        if self.run(&episode.run)?.silent_workers_of(episode).next().is_some() {
            return Some(Stall::SilentWorker);
        }
        let diagnosis = episode.diagnosis().filter(|known| known.has_blockers())?;
        let blockers = episode.blockers_from(Some(diagnosis));
        if let Some((_, blocker)) = blockers.iter().find(|(_, blocker)| blocker.cause.is_neglect())
        {
            return Some(if blocker.cause == Cause::Unread {
                Stall::Unread
            } else {
                Stall::Capability
            });
        }
        if blockers.iter().any(|(_, blocker)| blocker.cause == Cause::Unknown) {
            return Some(Stall::Unexplained);
        }
        let usual_micros = (NOTICEABLE.as_micros() as i64).max(2 * diagnosis.lagged.longest_micros);
        (self.freshness(episode).lag_micros > Some(usual_micros)).then_some(Stall::Standing)
    }

    /// The live episodes that stand still, and read one that is stalled or not ready, at any remove.
    fn find_held_readers(&self) -> BTreeSet<EpisodeKey> {
        let (mut readers, mut unwell) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (episode, health, _) in self.statuses() {
            if !matches!(health, Health::Ready | Health::Writing)
                || self.own_stall(episode).is_some()
            {
                unwell.push(episode.key());
            } else if episode.diagnosis().is_some_and(|known| known.has_blockers()) {
                for on in episode.depends_on() {
                    let read =
                        on.dataflow_id.map(|id| EpisodeKey::new(&episode.run, &on.export_id, id));
                    readers.entry(read).or_default().push(episode.key());
                }
            }
        }
        let mut held = BTreeSet::new();
        while let Some(key) = unwell.pop() {
            for reader in readers.remove(&Some(key)).unwrap_or_default() {
                held.insert(reader.clone());
                unwell.push(reader);
            }
        }
        held
    }
}

impl Episode {
    /// Whether it has ended with a blocker, and was not just waiting for input.
    pub(crate) fn ended_held(&self) -> bool {
        let Some(diagnosis) = self.diagnosis().filter(|_| self.end.is_some()) else { return false };
        // An ended episode has a frontier only if it was behind.
        let was_idle = self.hydrated_at().is_some() && diagnosis.frontiers().next().is_none();
        let blockers = self.blockers_from(Some(diagnosis));
        blockers.iter().any(|(_, blocker)| !(was_idle && blocker.cause.is_wait()))
    }
}
