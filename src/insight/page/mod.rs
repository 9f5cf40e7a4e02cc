//! The data behind the timeline: which episodes are drawn, in what order, and their phases.

pub(crate) mod bar;
mod explanation;
mod filter;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::bar::Bar;
use self::explanation::Explanation;
use self::filter::{Candidate, Leaders};
pub use self::filter::{Filter, Sort};
use super::cohort::Cohort;
use super::history::{Answer, Selection};
use super::lifecycle::Lifecycle;
use super::records::Records;
use super::reports::critical_path;
use super::why::Background;
use crate::ledger::{EpisodeKey, RunId, Timestamp};

/// How many episodes' backgrounds are held at once.
const EXPLAINED_TOGETHER: usize = 2000;

/// The data behind a chart. Times are microseconds since 1970.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timeline {
    now: i64,
    replicas: BTreeSet<Arc<str>>,
    /// How many episodes pass the filter, drawn or not.
    matching: usize,
    /// How many would pass with each value of the filter's `health`.
    healths: BTreeMap<String, usize>,
    /// In the order of their installation.
    pub(crate) episodes: Vec<Bar>,
}

impl Timeline {
    /// How many episodes are drawn, and how many passed the filter.
    pub fn counts(&self) -> (usize, usize) {
        (self.episodes.len(), self.matching)
    }

    /// The episodes that `filter` chooses, not yet explained.
    pub(crate) fn read(records: &Records, filter: &Filter) -> Answer<Self> {
        Self::read_among(records, filter, None)
    }

    /// One episode, explained; or none, if it is not recorded.
    pub(crate) fn of_episode(records: &Records, key: &EpisodeKey) -> Answer<Self> {
        Self::read_among(records, &Filter::default(), Some(key))?.explain(records)
    }

    /// Adds to each episode the answer of `hydralog why`, its dependencies, its costliest operators
    /// and its earlier hydrations.
    pub(crate) fn explain(mut self, records: &Records) -> Answer<Self> {
        for bars in self.episodes.chunks_mut(EXPLAINED_TOGETHER) {
            let keys = Vec::from_iter(bars.iter().map(|bar| bar.key.clone()));
            records.briefly(|records| {
                let background = Background::read(records, &keys)?;
                for bar in &mut *bars {
                    bar.explanation = Explanation::new(&background, &bar.key);
                }
                Ok(())
            })?;
            records.charge(
                bars.iter().flat_map(|bar| &bar.explanation).map(Explanation::bytes).sum(),
            )?;
        }
        Ok(self)
    }

    /// Goes through every episode once, and holds little more than those that will be drawn.
    fn read_among(records: &Records, filter: &Filter, only: Option<&EpisodeKey>) -> Answer<Self> {
        let snapshot = records.snapshot;
        let chosen = Selection::replica(Some(&*filter.replica).filter(|name| !name.is_empty()));
        let links = if filter.needs_critical_path() {
            critical_path(records, &chosen)?
        } else {
            Vec::new()
        };
        let steps =
            BTreeMap::from_iter(links.into_iter().map(|link| (link.episode.key, link.step)));
        let mut timeline = Self { now: snapshot.now().micros(), ..Self::default() };
        let mut runs_began = foldhash::HashMap::<Arc<RunId>, Timestamp>::default();
        let (mut first, mut healths) = (Leaders::new(filter), Vec::<(&str, usize)>::new());
        let text = filter.text.to_lowercase();
        let tells_all_apart = only.is_some() || !text.is_empty() || !steps.is_empty();
        records.each_cohort(&Selection::ALL, |Cohort { episodes, began_at }| {
            let run = &episodes[0].key.run;
            let began = runs_began.entry(run.clone()).or_insert(began_at);
            *began = began_at.min(*began);
            let step_of = |episode: &Lifecycle| steps.get(&episode.key).copied();
            let candidate_of = |episode| Candidate::new(episode, step_of(episode), snapshot);
            // Only a current run's episodes can be in trouble, and some may be while others are not.
            let may_differ = || snapshot.run(run).is_some_and(|run| snapshot.is_current(run));
            let together = if episodes.len() == 1 || tells_all_apart || may_differ() {
                1
            } else {
                episodes.len()
            };
            for alike in episodes.chunks(together) {
                if !filter.admits(&alike[0], &text) || only.is_some_and(|key| alike[0].key != *key)
                {
                    continue;
                }
                let candidate = candidate_of(&alike[0]);
                for health in candidate.healths() {
                    match healths.iter_mut().find(|(counted, _)| *counted == health) {
                        Some((_, count)) => *count += alike.len(),
                        None => healths.push((health, alike.len())),
                    }
                }
                if !filter.admits_health(&candidate) {
                    continue;
                }
                timeline.matching += alike.len();
                for candidate in [candidate].into_iter().chain(alike[1..].iter().map(candidate_of))
                {
                    if !first.offer(&candidate, records)? && filter.has_slowest_first() {
                        break;
                    }
                }
            }
            Ok(())
        })?;
        timeline.healths =
            healths.into_iter().map(|(health, count)| (health.into(), count)).collect();
        timeline.replicas = runs_began.keys().map(|run| run.replica.clone()).collect();
        let page = first.into_page();
        let keys = Selection::keys(page.iter().map(|candidate| &candidate.episode.key));
        let mut times = records.worker_times(&keys)?;
        for (place, candidate) in page.into_iter().enumerate() {
            let key = &candidate.episode.key;
            let Some(began) = runs_began.get(&key.run) else { continue };
            // A file of events may have been given up as lost.
            let times = times.remove(key).unwrap_or_default();
            timeline.episodes.push(Bar::new(candidate, place, times, *began, snapshot));
        }
        timeline.episodes.sort_by_cached_key(|Bar { installed_at, key, .. }| {
            (*installed_at, key.run.clone(), key.dataflow_id, key.export_id.clone())
        });
        Ok(timeline)
    }
}
