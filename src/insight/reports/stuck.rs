//! What is not ready, since when, on which workers, and why.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::insight::history::{Answer, Selection};
use crate::insight::lifecycle::{Lifecycle, WorkerTimes};
use crate::insight::records::Records;
use crate::insight::text::joined;
use crate::insight::trouble::Concern;
use crate::insight::why::words;
use crate::ledger::{
    Blocker, Cause, Episode, Fate, Health, PANIC, Run, RunTrouble, Snapshot, Stage, Timestamp,
    is_ready,
};

/// The workers of one episode that are in one state; or one trouble of a run, which has no episode.
#[derive(Debug)]
pub(crate) struct Stuck {
    pub replica: Arc<str>,
    pub export_id: Option<Arc<str>>,
    pub dataflow_id: Option<u64>,
    pub name: Option<String>,
    pub state: &'static str,
    pub since: Option<Timestamp>,
    /// Their ids, with commas between.
    pub workers: Option<String>,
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

/// The exports that are in trouble, and the troubles of runs that no such export shows.
pub(crate) fn stuck(records: &Records) -> Answer<Vec<Stuck>> {
    let snapshot = records.snapshot;
    let unready =
        Vec::from_iter(snapshot.episodes().filter(|episode| is_in_trouble(episode, snapshot)));
    let ids = Selection::ids(unready.iter().map(|episode| episode.export_id().into()));
    let mut attempts = BTreeMap::<_, Vec<_>>::new();
    // These come in the order of their keys, so each id's are oldest first.
    for attempt in records.lifecycles(&ids)?.into_values().filter(Lifecycle::is_user) {
        let id = (attempt.key.run.replica.clone(), attempt.key.export_id.clone());
        attempts.entry(id).or_default().push(attempt);
    }
    let mut all = Vec::new();
    for episode in &unready {
        records.charge(1024)?;
        let attempts = attempts.get(&(episode.run().replica.clone(), episode.export_id().into()));
        all.extend(by_state(episode, attempts.and_then(|attempts| failures(attempts)), snapshot));
    }
    let shown =
        BTreeSet::from_iter(unready.iter().map(|episode| (episode.run(), episode.lasting_id())));
    let runs_shown = BTreeSet::from_iter(shown.iter().map(|(run, _)| *run));
    for run in snapshot.newest_runs() {
        for trouble in snapshot.troubles_of(run) {
            let is_shown = match &trouble {
                RunTrouble::Dead | RunTrouble::CrashLoop(_) => runs_shown.contains(run.id()),
                other => other.export().is_some_and(|id| shown.contains(&(run.id(), id))),
            };
            if !is_shown {
                records.charge(512)?;
                all.push(of_run(run, &trouble));
            }
        }
    }
    Ok(all)
}

fn is_in_trouble(episode: &Episode, snapshot: &Snapshot) -> bool {
    let is_over = matches!(episode.fate(), Fate::Dropped { .. }) && episode.cause() != Some(PANIC);
    !is_over && Concern::trouble_of(&Lifecycle::of(episode, snapshot), snapshot).is_some()
}

fn of_run(run: &Run, trouble: &RunTrouble) -> Stuck {
    let since = if run.is_running() { run.began_at() } else { run.alive_until() };
    let since = since.or(run.first_seen_at()).unwrap_or(run.last_seen_at());
    Stuck {
        replica: run.id().replica.clone(),
        export_id: trouble.export().cloned(),
        dataflow_id: None,
        name: None,
        state: trouble.kind(),
        since: Some(since),
        workers: None,
        causes: None,
        not_ready_since: since,
        runs: if let RunTrouble::CrashLoop(runs) = trouble { *runs as usize } else { 1 },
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

fn by_state(episode: &Episode, failures: Option<Failures>, snapshot: &Snapshot) -> Vec<Stuck> {
    let (times, blockers) = (WorkerTimes::of(episode), snapshot.blockers(episode));
    let episode = Lifecycle::of(episode, snapshot);
    let mut workers_by_state = BTreeMap::<_, Vec<u32>>::new();
    for worker in episode.workers.clone() {
        if let Some(state) = state_of(worker, &episode, &times, &blockers) {
            workers_by_state.entry(state).or_default().push(worker);
        }
    }
    let has_fallen_behind =
        matches!(episode.health(), Some(Health::Degraded | Health::Lagging | Health::Unknown));
    let held_since = blockers.iter().filter_map(|(_, blocker)| blocker.since).min();
    let held_since = held_since.filter(|_| episode.health() == Some(Health::Ready));
    let last_event =
        |worker: &u32| times.furthest(*worker).map_or(episode.installed_at, |(_, at)| at);
    let causes = BTreeSet::from_iter(blockers.iter().map(|(_, blocker)| blocker.cause.name()));
    let rows = workers_by_state.into_iter().map(|(state, workers)| Stuck {
        replica: episode.key.run.replica.clone(),
        export_id: Some(episode.key.export_id.clone()),
        dataflow_id: Some(episode.key.dataflow_id),
        name: episode.name.clone(),
        state,
        since: match episode.health() {
            None => episode.alive_until,
            Some(_) if has_fallen_behind => Some(episode.since()),
            Some(Health::Ready) => held_since,
            Some(_) => workers.iter().map(last_event).min(),
        },
        workers: Some(joined(workers, ",")),
        causes: (!causes.is_empty()).then(|| joined(&causes, ",")),
        not_ready_since: match &failures {
            Some(failures) => failures.first_installed_at,
            None if has_fallen_behind => episode.since(),
            None if episode.is_ready() => {
                held_since.or(episode.alive_until).unwrap_or(episode.since())
            }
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
        (None, _) => is_blamed_for(|_| true).then(|| words::briefly(episode)),
        (Some(Health::Unknown), _) => Some("unknown"),
        (Some(Health::Ready), _) => is_blamed_for(|_| true).then_some("held"),
        (Some(Health::Lagging), _) => is_blamed_for(|_| true).then_some("lagging"),
        (Some(Health::Degraded), Some(Stage::Dropped)) => Some("degraded"),
        (Some(Health::Degraded), _) if times.at(Stage::Dropped).next().is_some() => None,
        (Some(Health::Degraded), _) => is_blamed_for(Cause::is_silence).then_some("degraded"),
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
