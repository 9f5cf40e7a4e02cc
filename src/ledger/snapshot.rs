//! The whole ledger at one instant, sharing its memory.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::anomalies::Anomalies;
use super::episode::SavedEpisode;
use super::lineage::Lineages;
use super::pages::Pages;
use super::runs::Replicas;
use super::summary::{Period, Summary};
use super::{Anomaly, Episode, Ledger, Population, Retention, Run, Settings, Timestamp};

/// Everything in a ledger but its episodes and what can be rebuilt from them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct State {
    /// The ledger's clock, which never runs backwards.
    pub now: Timestamp,
    pub settings: Settings,
    pub replicas: Replicas,
    pub lineages: Lineages,
    pub retention: [Retention; 2],
    pub summary: Summary,
    pub anomalies: Anomalies,
    /// How many ends there have been.
    pub ends: u64,
}

/// An immutable view of a ledger. Taking one copies a pointer for every 128 episodes, and
/// holding one delays nothing.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub(super) state: State,
    pub(super) pages: Pages,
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

    /// The runs that are live or still have episodes, by replica and then oldest first.
    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.state.replicas.runs()
    }

    /// The newest run of `replica`.
    pub fn newest_run(&self, replica: &str) -> Option<&Run> {
        self.state.replicas.0.get(replica)?.runs.last()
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

/// Access by position, for scans.
#[cfg_attr(not(feature = "sql"), expect(dead_code))]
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

    /// Writes the snapshot for [`SavedLedger`] to read.
    pub(crate) fn save(&self) -> impl Serialize {
        struct Episodes<'a>(&'a Pages);
        impl Serialize for Episodes<'_> {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let slots = 0..self.0.len() as u32;
                serializer.collect_seq(slots.map(|slot| SavedEpisode::from(&**self.0.get(slot))))
            }
        }
        (&self.state, Episodes(&self.pages))
    }
}

/// What [`Snapshot::save`] wrote.
#[derive(Deserialize)]
pub(crate) struct SavedLedger(State, Vec<SavedEpisode>);

impl From<SavedLedger> for Ledger {
    fn from(SavedLedger(state, episodes): SavedLedger) -> Self {
        let mut ledger = Self { state, ..Self::new() };
        for retention in &mut ledger.state.retention {
            retention.live_episodes += std::mem::take(&mut retention.lingering_episodes);
            retention.bytes = 0;
        }
        for mut saved in episodes {
            if let Some(run) = ledger.state.replicas.run(&saved.run) {
                saved.run = run.id.clone();
            }
            let slot = ledger.store.insert(saved.into());
            if let Some(end) = ledger.store.pages.get(slot).end {
                ledger.enqueue(slot, end);
            }
        }
        ledger.due = ledger.state.now;
        ledger
    }
}
