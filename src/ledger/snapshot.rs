//! The whole ledger at one instant, sharing its memory.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use super::episodes::pages::Pages;
use super::health::blockers::Surroundings;
use super::retention::summary::Period;
use super::state::State;
use super::{
    Anomaly, Blocker, Episode, EpisodeKey, Freshness, Health, Population, Retention, Run, RunId,
    Settings, Standard, Timestamp,
};

/// An immutable view of a ledger. Taking one copies a pointer for every 128 episodes, and
/// holding one delays nothing.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub(crate) state: State,
    pub(super) pages: Pages,
    /// Worked out when a [stall](Self::stall) is first asked for.
    pub(super) held_readers: OnceLock<BTreeSet<EpisodeKey>>,
    /// The latest dataflow of each run's lasting ids. Worked out when [`Self::has_rebuilt`] is first asked.
    pub(super) latest_builds: OnceLock<foldhash::HashMap<EpisodeKey, u64>>,
}

impl Snapshot {
    /// The ledger's clock when the snapshot was taken.
    pub fn now(&self) -> Timestamp {
        self.state.now
    }

    /// The settings in force.
    pub fn settings(&self) -> &Settings {
        &self.state.settings
    }

    /// Every live and lingering episode, in no particular order.
    pub fn episodes(&self) -> impl Iterator<Item = &Episode> {
        self.pages.iter().map(|episode| &**episode)
    }

    /// Every live, current episode, with its health and since when it has had it.
    pub fn statuses(&self) -> impl Iterator<Item = (&Arc<Episode>, Health, Timestamp)> {
        self.pages.iter().filter(|episode| episode.end.is_none()).filter_map(|episode| {
            let (health, since) = self.state.health(episode)?;
            Some((episode, health, since))
        })
    }

    /// The frontier of one of its live episodes, and how far behind that is.
    pub fn freshness(&self, episode: &Episode) -> Freshness {
        self.state.freshness(episode).unwrap_or_default()
    }

    /// What holds one of its episodes back, or held it last: the root causes, each with its worker
    /// if it has one.
    pub fn blockers(&self, episode: &Episode) -> Vec<(Option<u32>, Blocker)> {
        let surroundings = Surroundings { state: &self.state, pages: &self.pages };
        let inferred =
            episode.end.is_none().then(|| surroundings.with_inferred_blockers(episode)).flatten();
        episode.blockers_from(inferred.as_ref().or(episode.diagnosis()))
    }

    /// The runs that are live, still have episodes or are their replica's last, by replica and then oldest first.
    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.state.replicas.runs()
    }

    /// The newest run of `replica`.
    pub fn newest_run(&self, replica: &str) -> Option<&Run> {
        self.state.replicas.newest(replica)
    }

    /// What is held of `population`, and what has left.
    pub fn retention(&self, population: Population) -> Retention {
        self.state.retention[population as usize]
    }

    /// The kinds of odd input seen so far.
    pub fn anomalies(&self) -> &[Anomaly] {
        &self.state.anomalies.0
    }
}

/// What answers need.
impl Snapshot {
    /// The episode's health, and since when it has had it. `None` unless it is live and current.
    pub(crate) fn health(&self, episode: &Episode) -> Option<(Health, Timestamp)> {
        self.state.health(episode)
    }

    pub(crate) fn health_by(&self, episode: &Episode, standard: Standard) -> Option<Health> {
        self.state.health_by(episode, standard).map(|(health, _)| health)
    }

    pub(crate) fn shared_episodes(&self) -> impl Iterator<Item = &Arc<Episode>> {
        self.pages.iter()
    }

    pub(crate) fn run(&self, id: &RunId) -> Option<&Run> {
        self.state.replicas.get(id)
    }

    /// The newest run of each replica.
    pub(crate) fn newest_runs(&self) -> impl Iterator<Item = &Run> {
        self.state.replicas.newest_runs()
    }

    /// Why the data directory takes no writes, if it does not.
    pub(crate) fn storage_failure(&self) -> Option<&str> {
        Some(&self.state.storage_failure.as_ref()?.message)
    }

    pub(crate) fn find(&self, key: &EpisodeKey) -> Option<&Episode> {
        let mut of_id = self.slots_of(&key.export_id).into_iter().map(|slot| self.episode(slot));
        of_id.find(|episode| episode.run == key.run && episode.dataflow_id() == key.dataflow_id)
    }

    /// Whether the episode's run has since built a dataflow for the same `lasting_id`, under any number.
    pub(crate) fn has_rebuilt(&self, key: &EpisodeKey, lasting_id: &str) -> bool {
        let latest = self.latest_builds.get_or_init(|| {
            let mut latest = foldhash::HashMap::default();
            for episode in self.episodes().filter(|it| it.population() == Population::User) {
                let id = super::lasting_id(episode.export_id(), episode.name());
                let number = latest.entry(EpisodeKey::new(&episode.run, id, 0)).or_default();
                *number = episode.dataflow_id().max(*number);
            }
            latest
        });
        latest.get(&EpisodeKey::new(&key.run, lasting_id, 0)) > Some(&key.dataflow_id)
    }

    /// History has let go of the episodes that ended by then.
    pub(crate) fn history_horizon(&self) -> Timestamp {
        self.state.history_horizon()
    }
}

/// Access by position, for scans.
#[cfg_attr(not(feature = "sql"), allow(dead_code))]
impl Snapshot {
    pub(crate) fn len(&self) -> u32 {
        self.pages.len() as u32
    }

    #[inline]
    pub(crate) fn episode(&self, slot: u32) -> &Episode {
        self.pages.get(slot)
    }

    pub(crate) fn slots_of(&self, export_id: &str) -> Vec<u32> {
        self.pages.find(export_id)
    }

    /// The slots whose episode may differ from the one that `other` has there.
    pub(crate) fn slots_changed_from(&self, other: &Self) -> Vec<u32> {
        self.pages.changed_from(&other.pages)
    }

    pub(crate) fn summary(&self) -> impl Iterator<Item = (&Option<Arc<str>>, Population, &Period)> {
        self.state.summary.periods()
    }
}
