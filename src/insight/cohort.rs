//! Episodes that are so alike that an answer can count them together, and look at only the slowest.

use std::cmp::Reverse;

use super::lifecycle::Lifecycle;
use crate::ledger::Timestamp;

/// One episode, or several that have ended and [are alike](Self::are_alike), in [their order](Self::order).
#[derive(Clone, Copy)]
pub(crate) struct Cohort<'a> {
    /// There is at least one.
    pub episodes: &'a [Lifecycle],
    /// When the first of them was installed.
    pub began_at: Timestamp,
}

impl<'a> Cohort<'a> {
    pub fn of_one(episode: &'a Lifecycle) -> Self {
        Self { episodes: std::slice::from_ref(episode), began_at: episode.installed_at }
    }

    /// They are of one run and one population, ended in the same way, and both hydrated or neither.
    pub fn are_alike(a: &Lifecycle, b: &Lifecycle) -> bool {
        kind(a) == kind(b)
    }

    /// Brings ended episodes that are alike together; the slowest first, and then as they were installed.
    pub fn order(episode: &Lifecycle) -> impl Ord + use<'_> {
        let (took, key) = (episode.took_micros(Timestamp::MIN), &episode.key);
        (kind(episode), Reverse(took), episode.installed_at, key.dataflow_id, &key.export_id)
    }
}

fn kind(episode: &Lifecycle) -> impl Ord + use<'_> {
    let has_hydrated = episode.hydration_micros().is_some();
    (&episode.key.run, episode.population, episode.is_dropped(), has_hydrated)
}
