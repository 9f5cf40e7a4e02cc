//! Gathers what is known of some episodes, and of all that they wait for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use crate::insight::evidence::Evidence;
use crate::insight::history::{Answer, Selection};
use crate::insight::lifecycle::{Lifecycle, WorkerTimes};
use crate::insight::records::Records;
use crate::insight::trouble::MostTroubled;
use crate::insight::usage::{Usage, processes_by_run};
use crate::insight::usual::Hydrations;
use crate::ledger::{Cause, Dependency, EpisodeKey, ProcessMemory, RunId, Snapshot, Stage};

/// How many exports one answer explains, following dependencies.
pub(super) const EXPORTS: usize = 8;

/// All that explanations are made from. The number of scans does not grow with each episode.
pub(in crate::insight) struct Background<'a> {
    pub snapshot: &'a Snapshot,
    pub episodes: BTreeMap<EpisodeKey, Lifecycle>,
    pub hydrations: Hydrations,
    evidence: BTreeMap<EpisodeKey, Evidence>,
    /// For each of the episodes that were asked about.
    pub usage: BTreeMap<EpisodeKey, Usage>,
    /// By run, its processes as they were last read.
    pub processes: BTreeMap<&'a RunId, Vec<&'a ProcessMemory>>,
    /// For each episode that has yet to hydrate, or was lost before that.
    worker_times: BTreeMap<EpisodeKey, WorkerTimes>,
    /// For an id that its reader's run never installed, the episode that stands in for it.
    stand_ins: BTreeMap<Arc<str>, EpisodeKey>,
}

impl<'a> Background<'a> {
    /// Reads what is needed to explain each of `keys`.
    pub fn read(records: &Records<'a>, keys: &[EpisodeKey]) -> Answer<Self> {
        let mut background = Self {
            snapshot: records.snapshot,
            episodes: BTreeMap::new(),
            hydrations: Hydrations::default(),
            evidence: BTreeMap::new(),
            usage: BTreeMap::new(),
            processes: BTreeMap::new(),
            worker_times: BTreeMap::new(),
            stand_ins: BTreeMap::new(),
        };
        records.each_usage(&Selection::keys(keys), |key, usage| {
            records.charge(usage.bytes())?;
            background.usage.insert(key, usage);
            Ok(())
        })?;
        background.processes = processes_by_run(records.snapshot);
        let mut next = keys.to_vec();
        // One more is read than is explained, so that an answer can say where it stops.
        for _ in 0..=EXPORTS {
            let selection = Selection::keys(&next);
            background.episodes.extend(records.lifecycles(&selection)?);
            background.evidence.extend(records.evidence(&selection)?);
            background.read_worker_times(records, &next)?;
            background.find_stand_ins(records, &next)?;
            next = background.awaited_by(&next);
        }
        let episodes = Vec::from_iter(keys.iter().filter_map(|key| background.episodes.get(key)));
        background.hydrations = Hydrations::read_for(records, &episodes, None)?;
        let previous =
            episodes.iter().filter_map(|episode| background.hydrations.earlier(episode).last());
        let previous = Selection::keys(previous.map(|hydration| &hydration.key));
        background.evidence.extend(records.evidence(&previous)?);
        Ok(background)
    }

    fn read_worker_times(&mut self, records: &Records, keys: &[EpisodeKey]) -> Answer<()> {
        let is_open = |episode: &Lifecycle| {
            episode.hydrated_at.is_none() && !episode.is_dropped() && !episode.workers.is_empty()
        };
        let open = keys.iter().filter(|key| self.episodes.get(key).is_some_and(is_open));
        self.worker_times.extend(records.worker_times(&Selection::keys(open))?);
        Ok(())
    }

    fn find_stand_ins(&mut self, records: &Records, keys: &[EpisodeKey]) -> Answer<()> {
        let dependencies = keys.iter().flat_map(|key| &self.evidence(key).depends_on);
        let unplaced = dependencies.filter(|on| on.dataflow_id.is_none());
        let ids = Selection::ids(unplaced.map(|on| on.export_id.as_str().into()));
        let mut by_id = BTreeMap::<_, MostTroubled>::new();
        records.each_lifecycle(&ids, |episode| {
            let candidates = by_id
                .entry(episode.key.export_id.clone())
                .or_insert_with(MostTroubled::of_one_export);
            candidates.offer(episode, records.snapshot);
            Ok(())
        })?;
        for (id, candidates) in by_id {
            self.stand_ins
                .extend(candidates.choice(records.snapshot).map(|chosen| (id, chosen.key.clone())));
        }
        Ok(())
    }

    /// What `keys` wait for, and has not been read.
    fn awaited_by(&self, keys: &[EpisodeKey]) -> Vec<EpisodeKey> {
        let waits = |key: &&EpisodeKey| {
            self.evidence(key)
                .blockers
                .iter()
                .any(|(_, blocker)| blocker.cause == Cause::Dependency)
        };
        let read = keys.iter().filter(waits).flat_map(|key| self.episodes_read_by(key));
        let new = BTreeSet::from_iter(read.filter(|key| !self.episodes.contains_key(key)));
        new.into_iter().collect()
    }

    pub fn evidence(&self, key: &EpisodeKey) -> &Evidence {
        static NONE: LazyLock<Evidence> = LazyLock::new(Evidence::default);
        self.evidence.get(key).unwrap_or(&NONE)
    }

    /// The workers that keep an episode from having hydrated, for want of `stage`.
    pub(super) fn workers_short_of(&self, stage: Stage, episode: &Lifecycle) -> Vec<u32> {
        let times = self.worker_times.get(&episode.key);
        times.map(|times| times.workers_short_of(stage, episode)).unwrap_or_default()
    }

    /// The episode that one of `reader`'s dependencies means, if one is known.
    pub fn resolve(&self, reader: &EpisodeKey, on: &Dependency) -> Option<EpisodeKey> {
        match on.dataflow_id {
            Some(dataflow_id) => Some(EpisodeKey::new(&reader.run, &on.export_id, dataflow_id)),
            None => self.stand_ins.get(&*on.export_id).cloned(),
        }
    }

    pub(super) fn episodes_read_by(&self, reader: &EpisodeKey) -> impl Iterator<Item = EpisodeKey> {
        self.evidence(reader).depends_on.iter().filter_map(|on| self.resolve(reader, on))
    }
}
