//! What is not ready, since when, on which workers, and why.

use std::collections::{BTreeMap, BTreeSet};

use crate::insight::history::{Answer, Selection};
use crate::insight::lifecycle::{Lifecycle, WorkerTimes};
use crate::insight::records::Records;
use crate::insight::text::joined;
use crate::ledger::{
    Blocker, Cause, Episode, EpisodeKey, Fate, Health, PANIC, Run, Snapshot, Stage, Timestamp,
    is_ready,
};

/// The workers of one episode that are in one state.
#[derive(Debug)]
pub(crate) struct Stuck {
    pub key: EpisodeKey,
    pub name: Option<String>,
    pub state: &'static str,
    pub since: Option<Timestamp>,
    /// Their ids, with commas between.
    pub workers: String,
    /// The causes of the episode's blockers, with commas between.
    pub causes: Option<String>,
    pub not_ready_since: Timestamp,
    /// Over how many runs it has not been ready.
    pub runs: usize,
}

/// The episodes of one id on one replica since the last that became ready.
struct Failures {
    first_installed_at: Timestamp,
    runs: usize,
}

/// The exports of each replica's newest run that are not ready, or are between two crashes.
pub(crate) fn stuck(records: &Records) -> Answer<Vec<Stuck>> {
    let snapshot = records.snapshot;
    let mut unready = Vec::new();
    for episode in snapshot.episodes().filter(|episode| is_unready(episode, snapshot)) {
        let newest = snapshot.newest_run(&episode.run().replica);
        unready.extend(newest.filter(|run| run.id() == episode.run()).map(|run| (episode, run)));
    }
    let ids = Selection::ids(unready.iter().map(|(episode, _)| episode.export_id().into()));
    let mut attempts = BTreeMap::<_, Vec<_>>::new();
    // These come in the order of their keys, so each id's are oldest first.
    for attempt in records.lifecycles(&ids)?.into_values().filter(Lifecycle::is_user) {
        let id = (attempt.key.run.replica.clone(), attempt.key.export_id.clone());
        attempts.entry(id).or_default().push(attempt);
    }
    let mut all = Vec::new();
    for (episode, run) in unready {
        records.charge(1024)?;
        let attempts = attempts.get(&(run.id().replica.clone(), episode.export_id().into()));
        let failures = attempts.and_then(|attempts| failures(attempts));
        let is_crash_loop = failures.as_ref().is_some_and(|failures| failures.runs > 1);
        if is_crash_loop || snapshot.health(episode).is_some() {
            all.extend(by_state(episode, run, failures, snapshot));
        }
    }
    Ok(all)
}

fn is_unready(episode: &Episode, snapshot: &Snapshot) -> bool {
    match snapshot.health(episode) {
        Some((health, _)) => health != Health::Ready,
        None if episode.is_superseded() => false,
        None => episode.fate() == Fate::Lost || episode.cause() == Some(PANIC),
    }
}

fn failures(oldest_first: &[Lifecycle]) -> Option<Failures> {
    let never_ready =
        |episode: &&Lifecycle| !is_ready(None, episode.stage, episode.details.as_deref());
    let failed = oldest_first.iter().rev().take_while(never_ready);
    Some(Failures {
        first_installed_at: failed.clone().map(|episode| episode.installed_at).min()?,
        runs: BTreeSet::from_iter(failed.map(|episode| episode.key.run.run)).len(),
    })
}

fn by_state(
    episode: &Episode,
    run: &Run,
    failures: Option<Failures>,
    snapshot: &Snapshot,
) -> Vec<Stuck> {
    let (times, blockers) = (WorkerTimes::of(episode), snapshot.blockers(episode));
    let episode = Lifecycle::of(episode, snapshot);
    let mut workers_by_state = BTreeMap::<_, Vec<u32>>::new();
    for worker in run.worker_ids() {
        if let Some(state) = state_of(worker, &episode, &times, &blockers) {
            workers_by_state.entry(state).or_default().push(worker);
        }
    }
    let has_fallen_behind = matches!(episode.health(), Some(Health::Degraded | Health::Lagging));
    let last_event =
        |worker: &u32| times.furthest(*worker).map_or(episode.installed_at, |(_, at)| at);
    let causes = BTreeSet::from_iter(blockers.iter().map(|(_, blocker)| blocker.cause.name()));
    let rows = workers_by_state.into_iter().map(|(state, workers)| Stuck {
        key: episode.key.clone(),
        name: episode.name.clone(),
        state,
        since: match episode.health() {
            None => episode.alive_until,
            Some(_) if has_fallen_behind => Some(episode.since()),
            Some(_) => workers.iter().map(last_event).min(),
        },
        workers: joined(workers, ","),
        causes: (!causes.is_empty()).then(|| joined(&causes, ",")),
        not_ready_since: match &failures {
            Some(failures) => failures.first_installed_at,
            None if has_fallen_behind => episode.since(),
            None => episode.installed_at,
        },
        runs: failures.as_ref().map_or(1, |failures| failures.runs),
    });
    rows.collect()
}

/// The state that a worker is in, or is to blame for. Where none is known to be to blame, all are.
fn state_of(
    worker: u32,
    episode: &Lifecycle,
    times: &WorkerTimes,
    blockers: &[(Option<u32>, Blocker)],
) -> Option<&'static str> {
    let is_blamed_for = |counts: fn(Cause) -> bool| {
        let counted = blockers.iter().filter(|(_, blocker)| counts(blocker.cause));
        let mut blamed = counted.filter_map(|(worker, _)| *worker).peekable();
        blamed.peek().is_none() || blamed.any(|blamed| blamed == worker)
    };
    let stage = times.furthest(worker).map(|(stage, _)| stage);
    match (episode.health(), stage) {
        (None, _) => is_blamed_for(|_| true).then_some("lost"),
        (Some(Health::Lagging), _) => is_blamed_for(|_| true).then_some("lagging"),
        (Some(Health::Degraded), Some(Stage::Dropped)) => Some("degraded"),
        (Some(Health::Degraded), _) if times.at(Stage::Dropped).next().is_some() => None,
        (Some(Health::Degraded), _) => {
            is_blamed_for(|cause| cause == Cause::WorkerSilent).then_some("degraded")
        }
        (Some(health), None) => (health != Health::Writing).then_some("silent"),
        (_, Some(Stage::Installed)) => Some("waiting"),
        (_, Some(Stage::Started)) => Some("hydrating"),
        (_, Some(Stage::WriteBlocked)) => Some("write_blocked"),
        (_, Some(Stage::WriteUnblocked)) => Some("writing"),
        (Some(Health::Writing), Some(Stage::Hydrated)) if episode.stage == Stage::Hydrated => {
            Some("writing")
        }
        _ => None,
    }
}
