//! One episode of a timeline, and the phases that its workers' times make.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::explanation::Explanation;
use super::filter::Candidate;
use crate::insight::findings::Kind;
use crate::insight::lifecycle::{Lifecycle, WorkerTimes};
use crate::ledger::{EVENT_TOLERANCE, EpisodeKey, Run, Snapshot, Stage, Timestamp};

/// What an episode is doing from each stage on.
const PHASES: [&str; 6] =
    ["queued", "hydrating", "hydrated", "write blocked", "writing", "written"];

/// Times are microseconds since 1970. The page's `model.js` has the same fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Bar {
    #[serde(flatten)]
    pub key: EpisodeKey,
    pub name: Option<String>,
    pub population: Cow<'static, str>,
    stage: Cow<'static, str>,
    pub fate: Cow<'static, str>,
    pub superseded: bool,
    hydrated_at: Option<i64>,
    pub details: Option<String>,
    pub cause: Option<String>,
    alive_until: Option<i64>,
    /// Each worker's id, and its time for each of [`Stage::ALL`].
    workers: Vec<(u32, [Option<i64>; Stage::ALL.len()])>,
    /// Where the filter's order puts it.
    pub place: usize,
    pub health: Cow<'static, str>,
    /// See [`Candidate::rank`].
    trouble: u8,
    pub is_in_trouble: bool,
    /// The kinds of its findings, the gravest first.
    pub findings: Vec<Cow<'static, str>>,
    /// It has some, and no newer episode or run has followed it.
    pub has_current_finding: bool,
    /// How far its sender's clock is ahead of the ledger's, if the two differ by much.
    pub clock_offset: Option<i64>,
    /// How long it took to hydrate, or has tried.
    took: Option<i64>,
    pub installed_at: i64,
    pub run_began_at: i64,
    pub critical_step: Option<u64>,
    /// Its workers that have said nothing of it.
    pub silent_workers: Vec<u32>,
    pub phases: Vec<Phase>,
    last_event_at: i64,
    pub explanation: Option<Explanation>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Phase {
    pub name: Cow<'static, str>,
    pub from: i64,
    pub to: i64,
}

impl Bar {
    pub(super) fn new(
        candidate: Candidate,
        place: usize,
        times: WorkerTimes,
        findings: &[Kind],
        run_began_at: Timestamp,
        snapshot: &Snapshot,
    ) -> Self {
        let episode = candidate.episode;
        let events = times.times.values().flatten().flatten();
        let last_event_at = events.fold(episode.installed_at, |last, at| last.max(*at));
        let end = last_event_at.max(episode.last_alive(snapshot.now()).unwrap_or(last_event_at));
        // Hydrating and being dropped take every worker that it has, whatever the run has.
        let silent_workers = if episode.hydrated_at.is_none() && !episode.is_dropped() {
            times.workers_short_of(Stage::Installed, &episode)
        } else {
            Vec::new()
        };
        let in_micros = |at: Option<Timestamp>| at.map(Timestamp::micros);
        Self {
            phases: phases(&episode, &times, end),
            silent_workers,
            clock_offset: clock_offset(&episode, last_event_at, snapshot),
            findings: findings.iter().map(|kind| kind.name().into()).collect(),
            has_current_finding: candidate.has_finding,
            workers: times.times.iter().map(|(id, times)| (*id, times.map(in_micros))).collect(),
            key: episode.key,
            name: episode.name,
            population: episode.population.name().into(),
            stage: episode.stage.name().into(),
            fate: episode.fate.name().into(),
            superseded: episode.is_superseded,
            hydrated_at: in_micros(episode.hydrated_at),
            details: episode.details,
            // Format 1 stored a cause only with the event.
            cause: episode.cause.or(times.drop_cause),
            alive_until: in_micros(episode.alive_until),
            place,
            health: candidate.health.into(),
            trouble: candidate.rank,
            is_in_trouble: candidate.is_in_trouble,
            took: candidate.took_micros.map(|took| took.max(0)),
            installed_at: episode.installed_at.micros(),
            run_began_at: run_began_at.micros(),
            critical_step: candidate.critical_step,
            last_event_at: last_event_at.micros(),
            explanation: None,
        }
    }
}

/// Heartbeats give it. Without them only a clock that is ahead shows, since an event may have waited.
fn clock_offset(episode: &Lifecycle, last_event_at: Timestamp, snapshot: &Snapshot) -> Option<i64> {
    let measured = snapshot.run(&episode.key.run).and_then(Run::wrong_clock_offset);
    let is_future = last_event_at > snapshot.now().plus(EVENT_TOLERANCE);
    measured.or(is_future.then(|| last_event_at.micros_since(snapshot.now())))
}

/// Each phase lasts from its stage's earliest time to the next phase, or to `end`.
fn phases(episode: &Lifecycle, times: &WorkerTimes, end: Timestamp) -> Vec<Phase> {
    let mut phases = Vec::<Phase>::new();
    for (stage, name) in Stage::ALL.into_iter().zip(PHASES) {
        // It is past hydrating only when all its workers are.
        let floor =
            if stage < Stage::Hydrated { Some(Timestamp::MIN) } else { episode.hydrated_at };
        let Some((earliest, floor)) = times.at(stage).min().zip(floor) else { continue };
        let mut from = earliest.max(floor).micros();
        if let Some(before) = phases.last_mut() {
            from = from.max(before.from);
            before.to = from;
        }
        phases.push(Phase { name: name.into(), from, to: end.micros().max(from) });
    }
    phases
}
