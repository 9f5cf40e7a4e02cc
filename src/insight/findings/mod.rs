//! What is wrong with an episode though nothing may hold it. Each kind has one rule, in a file of its own.
//!
//! A rule reads only the episode's [`Usage`], so a finding is the same wherever and whenever it is asked for.

mod amplifying;
mod diverging;
pub(super) mod finding;
mod growing;
mod out_of_memory;
mod skewed;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

pub(crate) use self::finding::{Finding, Kind};
use super::history::{Answer, Selection};
use super::records::Records;
use super::usage::{Usage, processes_by_run};
use crate::ledger::{Episode, EpisodeKey, ProcessMemory, Snapshot};

/// The gravest kind first.
pub(crate) fn findings(usage: &Usage) -> Vec<Finding> {
    let mut all = out_of_memory::find(usage);
    all.extend(diverging::find(&usage.loops));
    all.extend(usage.recent.iter().flat_map(growing::find));
    // Of two findings alike, that of the later span stays. Just after hydration, the latest reading may
    // still be from the middle of it.
    let mut spans = Vec::from_iter(usage.recent.iter().chain(&usage.hydration));
    spans.sort_by_key(|span| Reverse(span.until));
    for span in spans {
        all.extend(amplifying::find(span, &usage.channels));
        all.extend(skewed::find(span));
    }
    let mut seen = BTreeSet::new();
    all.retain(|finding| finding.kind == Kind::OutOfMemory || seen.insert(finding.identity()));
    all.sort_by_key(|finding| finding.kind);
    all
}

/// For an episode that is in memory.
pub(crate) fn findings_of(episode: &Episode) -> Vec<Finding> {
    episode.diagnosis().map(|_| findings(&Usage::of(episode))).unwrap_or_default()
}

/// The kinds of its findings, each once and the gravest first.
pub(crate) fn kinds(usage: &Usage) -> Vec<Kind> {
    let mut kinds = Vec::from_iter(findings(usage).iter().map(|finding| finding.kind));
    kinds.dedup();
    kinds
}

/// The gravest finding of each episode that `is_asked` about, and that no newer episode or run has followed.
pub(super) fn current_findings(
    records: &Records,
    is_asked: impl Fn(&Episode) -> bool,
) -> Answer<BTreeMap<EpisodeKey, Kind>> {
    let (snapshot, mut all) = (records.snapshot, BTreeMap::new());
    for episode in snapshot.episodes().filter(|episode| episode.diagnosis().is_some()) {
        let is_current = snapshot.run(episode.run()).is_some_and(|run| snapshot.is_current(run));
        if is_current && !episode.is_superseded() && is_asked(episode) {
            records.charge(0)?;
            all.extend(findings_of(episode).first().map(|first| (episode.key(), first.kind)));
        }
    }
    Ok(all)
}

/// What an alert needs to know of a replica that is running.
#[derive(Debug)]
pub(crate) struct ReplicaUsage<'a> {
    /// Its process that is nearest to its limit.
    pub fullest: Option<&'a ProcessMemory>,
    /// How many its live exports have, by kind.
    pub findings: [u64; Kind::ALL.len()],
}

pub(crate) fn by_replica(snapshot: &Snapshot) -> BTreeMap<&str, ReplicaUsage<'_>> {
    let (mut all, processes) = (BTreeMap::new(), processes_by_run(snapshot));
    for run in snapshot.newest_runs().filter(|run| run.is_running()) {
        let fullness = |process: &ProcessMemory| process.fullness().unwrap_or(0.0);
        let own = processes.get(run.id()).into_iter().flatten().copied();
        let fullest = own.max_by(|a, b| fullness(a).total_cmp(&fullness(b)));
        all.insert(&*run.id().replica, ReplicaUsage { fullest, findings: Default::default() });
    }
    for (episode, ..) in snapshot.statuses() {
        if let Some(replica) = all.get_mut(&*episode.run().replica) {
            for finding in findings_of(episode) {
                replica.findings[finding.kind as usize] += 1;
            }
        }
    }
    all
}

/// The rows of `hydralog.findings`.
pub(crate) fn all_findings(
    records: &Records,
    chosen: &Selection,
) -> Answer<Vec<(EpisodeKey, Finding)>> {
    let mut all = Vec::new();
    records.each_usage(chosen, |key, usage| {
        for finding in findings(&usage) {
            records.charge(1024)?;
            all.push((key.clone(), finding));
        }
        Ok(())
    })?;
    Ok(all)
}
