//! Reads the ledger and history as one, so that no answer needs to know where an episode is.

use std::cell::Cell;
use std::collections::BTreeMap;

use super::cohort::Cohort;
use super::evidence::{ByWorker, Evidence, observations_of};
use super::findings::finding::Kind;
use super::history::{Answer, Budget, History, Request, Selection};
use super::lifecycle::{Lifecycle, WorkerTimes};
use super::usage::Usage;
use crate::ledger::{Dependency, Episode, EpisodeKey, Facts, Snapshot};

/// The budget hears from a scan after this many episodes.
const EPISODES_BETWEEN_CHECKS: usize = 4096;

/// Every episode known at one moment: those of `hydralog.history`, and the transient ones that are
/// too routine for it and still linger.
#[derive(Clone, Copy)]
pub(crate) struct Records<'a> {
    pub snapshot: &'a Snapshot,
    history: Option<&'a dyn History>,
    budget: Budget<'a>,
    /// If it is set, no other replica's episodes are read.
    replica: Option<&'a str>,
}

impl<'a> Records<'a> {
    /// `history` is of the same moment as `snapshot`.
    pub fn new(snapshot: &'a Snapshot, history: Option<&'a dyn History>) -> Self {
        Self { snapshot, history, budget: &|_| Ok(()), replica: None }
    }

    pub fn within(self, budget: Budget<'a>) -> Self {
        Self { budget, ..self }
    }

    /// The episodes of this replica alone, as if there were no other.
    pub(super) fn confined_to(self, replica: &'a str) -> Self {
        Self { replica: Some(replica), ..self }
    }

    /// Says that the answer holds `bytes` more.
    pub(super) fn charge(&self, bytes: usize) -> Answer<()> {
        (self.budget)(bytes as isize)
    }

    /// Runs `work`, which lets go of what it has read, and gives that back to the budget.
    pub(super) fn briefly<T>(&self, work: impl FnOnce(&Records) -> Answer<T>) -> Answer<T> {
        let held = Cell::new(0);
        let counting = |change| (self.budget)(change).map(|()| held.set(held.get() + change));
        let result = work(&self.within(&counting))?;
        (self.budget)(-held.get()).map(|()| result)
    }

    /// Runs `work`, whose reading fails once `has_time` says no.
    pub fn while_there_is_time<T>(
        &self,
        has_time: impl Fn() -> bool,
        work: impl FnOnce(&Records) -> T,
    ) -> T {
        work(&self.within(&|change| {
            if has_time() { (self.budget)(change) } else { Err("out of time".into()) }
        }))
    }

    pub(super) fn each_lifecycle(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(&Lifecycle) -> Answer<()>,
    ) -> Answer<()> {
        self.each_cohort(selection, |cohort| cohort.episodes.iter().try_for_each(&mut visit))
    }

    pub(super) fn each_cohort(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(Cohort) -> Answer<()>,
    ) -> Answer<()> {
        self.in_memory(selection, |episode| {
            visit(Cohort::of_one(&Lifecycle::of(episode, self.snapshot)))
        })?;
        self.in_files(selection, |history, request| history.lifecycles(request, &mut visit))
    }

    fn each_evidence(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(EpisodeKey, Evidence) -> Answer<()>,
    ) -> Answer<()> {
        self.in_memory(selection, |episode| {
            visit(episode.key(), Evidence::of(episode, self.snapshot))
        })?;
        self.in_files(selection, |history, request| history.evidence(request, &mut visit))
    }

    /// What each episode reads, of those that read any.
    pub(super) fn dependencies(
        &self,
        of: &Selection,
    ) -> Answer<foldhash::HashMap<EpisodeKey, Vec<Dependency>>> {
        let mut all = foldhash::HashMap::default();
        let mut add = |key: &EpisodeKey, read: &[Dependency]| {
            all.extend((!read.is_empty()).then(|| (key.clone(), read.to_vec())));
            self.charge(128 * read.len())
        };
        self.in_memory(of, |episode| add(&episode.key(), episode.depends_on()))?;
        self.in_files(of, |history, request| history.dependencies(request, &mut add))?;
        Ok(all)
    }

    /// It leaves out the episodes of which nothing was observed.
    pub(super) fn each_usage(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(EpisodeKey, Usage) -> Answer<()>,
    ) -> Answer<()> {
        self.in_memory(selection, |episode| match episode.diagnosis() {
            Some(_) => self.charge(0).and_then(|()| visit(episode.key(), Usage::of(episode))),
            None => Ok(()),
        })?;
        self.in_files(selection, |history, request| {
            history.usage(request, &mut |key, phase, facts| visit(key, Usage::new(phase, facts)))
        })
    }

    /// The same as the workers gave it, with the samples and the whole graph.
    pub(super) fn each_usage_as_observed(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(EpisodeKey, ByWorker) -> Answer<()>,
    ) -> Answer<()> {
        self.in_memory(selection, |episode| {
            visit(episode.key(), observations_of(episode, Facts::USAGE | Facts::OPERATORS))
        })?;
        self.in_files(selection, |history, request| {
            history.usage(request, &mut |key, _, facts| visit(key, facts))
        })
    }

    /// For a selection of keys. History's files know their own.
    pub(super) fn finding_kinds(
        &self,
        of: &Selection,
        kinds_in_memory: impl Fn(&Episode) -> Vec<Kind>,
    ) -> Answer<BTreeMap<EpisodeKey, Vec<Kind>>> {
        let mut all = BTreeMap::new();
        self.in_memory(of, |episode| {
            all.insert(episode.key(), kinds_in_memory(episode));
            self.charge(128)
        })?;
        let stored = Selection::keys(of.keys.iter().flatten().filter(|key| !all.contains_key(key)));
        self.in_files(&stored, |history, request| {
            history.finding_kinds(request, &mut |key, kinds| {
                all.insert(key.clone(), kinds.to_vec());
            })
        })?;
        Ok(all)
    }

    pub(super) fn lifecycles(&self, of: &Selection) -> Answer<BTreeMap<EpisodeKey, Lifecycle>> {
        let mut all = BTreeMap::new();
        self.each_lifecycle(of, |episode| {
            self.charge(episode.bytes())?;
            all.insert(episode.key.clone(), episode.clone());
            Ok(())
        })?;
        Ok(all)
    }

    pub(super) fn evidence(&self, of: &Selection) -> Answer<BTreeMap<EpisodeKey, Evidence>> {
        let mut all = BTreeMap::new();
        self.each_evidence(of, |key, evidence| {
            self.charge(evidence.bytes())?;
            all.insert(key, evidence);
            Ok(())
        })?;
        Ok(all)
    }

    /// For a selection of keys.
    pub(super) fn worker_times(&self, of: &Selection) -> Answer<BTreeMap<EpisodeKey, WorkerTimes>> {
        let mut all = BTreeMap::new();
        self.in_memory(of, |episode| {
            all.insert(episode.key(), WorkerTimes::of(episode));
            self.charge(128 * usize::from(episode.worker_count()))
        })?;
        // Events are by far the largest part of the files, and are seldom needed from there.
        let stored = Selection::keys(of.keys.iter().flatten().filter(|key| !all.contains_key(key)));
        self.in_files(&stored, |history, request| {
            history.events(request, &mut |event| {
                let times: &mut WorkerTimes = all.entry(event.key.clone()).or_default();
                times.add(event.worker, event.stage, event.at, event.details.as_deref());
            })
        })?;
        Ok(all)
    }

    fn in_memory(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(&Episode) -> Answer<()>,
    ) -> Answer<()> {
        if selection.is_empty() {
            return Ok(());
        }
        let (settings, horizon) = (self.snapshot.settings(), self.snapshot.history_horizon());
        let is_current = |episode: &&Episode| episode.ended_at().is_none_or(|at| at > horizon);
        let held = self.snapshot.episodes();
        let held =
            held.filter(|episode| is_current(episode) || !settings.keeps_history_of(episode));
        let departed = self.history.into_iter().flat_map(History::in_memory).filter(is_current);
        for (count, episode) in held.chain(departed).enumerate() {
            if count.is_multiple_of(EPISODES_BETWEEN_CHECKS) {
                self.charge(0)?;
            }
            let is_in_sight = self.replica.is_none_or(|name| *name == *episode.run().replica);
            if is_in_sight && selection.admits_episode(episode) {
                visit(episode)?;
            }
        }
        Ok(())
    }

    fn in_files(
        &self,
        selection: &Selection,
        read: impl FnOnce(&dyn History, &Request) -> Answer<()>,
    ) -> Answer<()> {
        let Some(history) = self.history.filter(|_| !selection.is_empty()) else { return Ok(()) };
        let horizon = self.snapshot.history_horizon();
        let confined = self.replica.map(|name| selection.on_replica(name));
        let selection = confined.as_ref().unwrap_or(selection);
        read(history, &Request { selection, horizon, budget: self.budget })
    }
}
