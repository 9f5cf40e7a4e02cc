//! The large part of an explanation: the episode's graph, and its course over time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::graph::Graph;
use crate::insight::evidence::ByWorker;
use crate::insight::findings::Finding;
use crate::insight::lifecycle::Lifecycle;
use crate::insight::usage::samples;
use crate::ledger::{Blocker, Cause, Sample, Timestamp};

/// The most that the interiors of one timeline take, as JSON.
const BYTES: usize = 32 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Interior {
    pub graph: Option<Graph>,
    /// The address of the operator that matters: the blocker, or else that of the first finding.
    pub focus: Option<String>,
    /// The rows of `hydralog.samples`, oldest first.
    pub samples: Vec<Reading>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reading {
    /// In microseconds since 1970.
    pub at: i64,
    #[serde(flatten)]
    pub sample: Sample,
}

impl Interior {
    pub(super) fn new(
        episode: &Lifecycle,
        observations: ByWorker,
        blockers: &[(Option<u32>, Blocker)],
        findings: &[Finding],
    ) -> Self {
        let reading = |(at, sample): (Timestamp, _)| Reading { at: at.micros(), sample };
        let samples = samples(&observations).into_iter().map(reading).collect();
        let blockers = Vec::from_iter(blockers.iter().filter(|(_, it)| holds_back(it, episode)));
        let graph = Graph::new(observations, &blockers);
        let held_at = blockers.iter().map(|(_, blocker)| blocker.address.as_ref());
        let found_at = findings.iter().map(|finding| finding.operator.as_ref()?.address.as_ref());
        let is_drawn = |address: &&String| graph.as_ref().is_some_and(|graph| graph.has(address));
        Self { focus: held_at.chain(found_at).flatten().find(is_drawn).cloned(), graph, samples }
    }
}

/// Whether the blocker is a fault in the episode's own dataflow. One that is well has blockers too: it waits
/// for its input, or is at work.
fn holds_back(blocker: &Blocker, episode: &Lifecycle) -> bool {
    let is_behind = match episode.status {
        Some(_) => !episode.is_ready() || episode.stall().is_some(),
        None => episode.hydrated_at.is_none(),
    };
    let is_ordinary = blocker.cause.is_wait() || blocker.cause.is_work();
    // A starved export's blocker names an operator of another.
    blocker.cause != Cause::Starved && (is_behind || !is_ordinary)
}

/// Keeps, of interiors that come in any order, those of the first episodes that fit in a timeline together.
#[derive(Default)]
pub(super) struct Interiors {
    /// By their episodes' places, each with its size.
    kept: BTreeMap<usize, (Interior, usize)>,
    bytes: usize,
    first_left_out: Option<usize>,
}

impl Interiors {
    pub fn has_room_for(&self, place: usize) -> bool {
        self.first_left_out.is_none_or(|first| place < first)
    }

    /// The first episode's is kept whatever its size.
    pub fn offer(&mut self, place: usize, interior: Interior) {
        let bytes = serde_json::to_vec(&interior).map_or(0, |json| json.len());
        self.kept.insert(place, (interior, bytes));
        self.bytes += bytes;
        while self.bytes > BYTES
            && let Some(last) = self.kept.last_entry().filter(|last| *last.key() > 0)
        {
            self.first_left_out = Some(*last.key());
            self.bytes -= last.remove().1;
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// `None` if it was left out. An episode of which nothing was observed has an empty one.
    pub fn take(&mut self, place: usize) -> Option<Interior> {
        let kept = self.kept.remove(&place).map(|(interior, _)| interior);
        self.has_room_for(place).then(|| kept.unwrap_or_default())
    }
}
