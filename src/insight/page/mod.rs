//! The data behind the timeline: which episodes are drawn, in what order, and their phases.

pub(crate) mod bar;
mod explanation;
mod filter;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::bar::Bar;
use self::explanation::Explanation;
use self::filter::Candidate;
pub use self::filter::{Filter, Sort};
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
        let text = filter.text.to_lowercase();
        Self::read_among(records, filter, |episode| filter.admits(episode, &text))
    }

    /// One episode, explained; or none, if it is not recorded.
    pub(crate) fn of_episode(records: &Records, key: &EpisodeKey) -> Answer<Self> {
        Self::read_among(records, &Filter::default(), |episode| episode.key == *key)?
            .explain(records)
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
    fn read_among(
        records: &Records,
        filter: &Filter,
        is_chosen: impl Fn(&Lifecycle) -> bool,
    ) -> Answer<Self> {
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
        let (mut first, mut healths) = (Vec::new(), Vec::<(&str, usize)>::new());
        // A run's episodes mostly come together.
        let mut latest = None::<(Arc<RunId>, Timestamp)>;
        records.each_lifecycle(&Selection::ALL, |episode| {
            let (run, at) = (&episode.key.run, episode.installed_at);
            if !latest.as_ref().is_some_and(|(last, began)| Arc::ptr_eq(last, run) && *began <= at)
            {
                let began = runs_began.entry(run.clone()).or_insert(at);
                *began = at.min(*began);
                latest = Some((run.clone(), *began));
            }
            if !is_chosen(episode) {
                return Ok(());
            }
            let critical_step = steps.get(&episode.key).copied();
            let candidate = Candidate::new(episode, critical_step, snapshot);
            for health in candidate.healths() {
                match healths.iter_mut().find(|(counted, _)| *counted == health) {
                    Some((_, count)) => *count += 1,
                    None => healths.push((health, 1)),
                }
            }
            if filter.admits_health(&candidate) {
                let is_sorted = timeline.matching >= filter.most_held();
                timeline.matching += 1;
                if !is_sorted {
                    records.charge(episode.bytes())?;
                }
                if !is_sorted || filter.may_draw(&candidate, &first) {
                    first.push(candidate.to_owned());
                }
                if first.len() >= filter.most_held() {
                    filter.keep_first(&mut first);
                }
            }
            Ok(())
        })?;
        timeline.healths =
            healths.into_iter().map(|(health, count)| (health.into(), count)).collect();
        timeline.replicas = runs_began.keys().map(|run| run.replica.clone()).collect();
        filter.keep_first(&mut first);
        let page = first.split_off(filter.offset.min(first.len()));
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
