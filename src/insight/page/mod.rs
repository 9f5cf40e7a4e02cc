//! The data behind the timeline: which episodes are drawn, in what order, and their phases.

pub(crate) mod bar;
mod explanation;
mod filter;
mod graph;
mod interior;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::bar::Bar;
use self::explanation::Explanation;
use self::filter::{Candidate, Leaders};
pub use self::filter::{Filter, Sort};
use self::interior::{Interior, Interiors};
use super::cohort::Cohort;
use super::findings::{current_findings, findings, kinds};
use super::history::{Answer, Selection};
use super::lifecycle::Lifecycle;
use super::records::Records;
use super::reports::critical_path;
use super::usage::Usage;
use super::why::Background;
use crate::ledger::{EpisodeKey, Population, RunId, Timestamp};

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
    /// Whether any episode has been let go, for its age or for room.
    has_expired: bool,
    /// In the order of their installation.
    pub(crate) episodes: Vec<Bar>,
    /// The one that the live page has open, explained, if it is recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    opened: Option<Box<Bar>>,
}

impl Timeline {
    /// How many episodes are drawn, and how many passed the filter.
    pub fn counts(&self) -> (usize, usize) {
        (self.episodes.len(), self.matching)
    }

    /// How many of each of those are in trouble.
    pub fn counts_in_trouble(&self) -> (usize, usize) {
        let drawn = self.episodes.iter().filter(|bar| bar.is_in_trouble).count();
        (drawn, self.healths.get("trouble").copied().unwrap_or(0))
    }

    /// How many drawn episodes lack their graph and their samples, for which the last found no room.
    pub fn count_without_graph(&self) -> usize {
        let explanations = self.episodes.iter().flat_map(|bar| &bar.explanation);
        explanations.filter(|explanation| explanation.interior.is_none()).count()
    }

    /// The replicas that have any episode, in order. With [`Filter::replica`], only that one.
    pub fn replicas(&self) -> impl Iterator<Item = &str> {
        self.replicas.iter().map(|name| &**name)
    }

    /// The episodes that `filter` chooses, not yet explained. It lists every replica, to choose from.
    pub(crate) fn read(records: &Records, filter: &Filter) -> Answer<Self> {
        Self::read_among(records, filter, None)
    }

    /// One episode, explained; or none, if it is not recorded.
    pub(crate) fn of_episode(records: &Records, key: &EpisodeKey) -> Answer<Self> {
        Self::read_among(records, &Filter::default(), Some(key))?.explain(records)
    }

    /// Adds the episode with this key, explained. It is of the same moment, so the two cannot disagree.
    pub(crate) fn with_opened(mut self, records: &Records, key: &EpisodeKey) -> Answer<Self> {
        self.opened = Self::of_episode(records, key)?.episodes.pop().map(Box::new);
        Ok(self)
    }

    /// The episodes that `filter` chooses, each explained. This is saved and passed on, so if one replica
    /// is chosen it says nothing of any other.
    pub(crate) fn explained(records: &Records, filter: &Filter) -> Answer<Self> {
        let records = match &*filter.replica {
            "" => *records,
            name => records.confined_to(name),
        };
        Self::read(&records, filter)?.explain(&records)
    }

    fn explain(mut self, records: &Records) -> Answer<Self> {
        let mut interiors = Interiors::default();
        for bars in self.episodes.chunks_mut(EXPLAINED_TOGETHER) {
            records.briefly(|records| explain(bars, records, &mut interiors))?;
            records.charge(
                bars.iter().flat_map(|bar| &bar.explanation).map(Explanation::bytes).sum(),
            )?;
        }
        records.charge(interiors.bytes())?;
        for Bar { explanation, place, .. } in &mut self.episodes {
            if let Some(explanation) = explanation {
                explanation.interior = interiors.take(*place);
            }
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
        let found = current_findings(records, |episode| {
            chosen.admits_episode(episode) && only.is_none_or(|key| *key == episode.key())
        })?;
        let mut retention = Population::ALL.iter().map(|each| snapshot.retention(*each));
        let has_expired = retention.any(|held| held.expired > 0 || held.evicted > 0);
        let mut timeline = Self { now: snapshot.now().micros(), has_expired, ..Self::default() };
        let mut runs_began = foldhash::HashMap::<Arc<RunId>, Timestamp>::default();
        let (mut first, mut healths) = (Leaders::new(filter), Vec::<(&str, usize)>::new());
        let text = filter.text.to_lowercase();
        let tells_all_apart = only.is_some() || !text.is_empty() || !steps.is_empty();
        records.each_cohort(&Selection::ALL, |Cohort { episodes, began_at }| {
            let run = &episodes[0].key.run;
            let began = runs_began.entry(run.clone()).or_insert(began_at);
            *began = began_at.min(*began);
            let step_of = |episode: &Lifecycle| steps.get(&episode.key).copied();
            let has_finding = |episode: &Lifecycle| found.contains_key(&episode.key);
            let candidate_of =
                |episode| Candidate::new(episode, step_of(episode), has_finding(episode), snapshot);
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
        let mut kinds = records.finding_kinds(&keys, |episode| kinds(&Usage::of(episode)))?;
        for (place, candidate) in page.into_iter().enumerate() {
            let key = &candidate.episode.key;
            let Some(began) = runs_began.get(&key.run) else { continue };
            // A file of events may have been given up as lost.
            let times = times.remove(key).unwrap_or_default();
            let kinds = kinds.remove(key).unwrap_or_default();
            timeline.episodes.push(Bar::new(candidate, place, times, &kinds, *began, snapshot));
        }
        timeline.episodes.sort_by_cached_key(|Bar { installed_at, key, .. }| {
            (*installed_at, key.run.clone(), key.dataflow_id, key.export_id.clone())
        });
        Ok(timeline)
    }
}

/// Gives each bar its explanation, and offers its interior to `interiors`.
fn explain(bars: &mut [Bar], records: &Records, interiors: &mut Interiors) -> Answer<()> {
    let keys = Vec::from_iter(bars.iter().map(|bar| bar.key.clone()));
    let (background, mut known) = (Background::read(records, &keys)?, BTreeMap::new());
    for bar in bars {
        let findings = background.usage.get(&bar.key).map(findings).unwrap_or_default();
        bar.explanation = Explanation::new(&background, &bar.key, &findings);
        known.insert(&bar.key, (bar.place, findings));
    }
    records.each_usage_as_observed(&Selection::keys(&keys), |key, observations| {
        if let Some(((place, findings), episode)) =
            known.get(&key).zip(background.episodes.get(&key))
            && interiors.has_room_for(*place)
        {
            let blockers = &background.evidence(&key).blockers;
            interiors.offer(*place, Interior::new(episode, observations, blockers, findings));
        }
        records.charge(0)
    })
}
