//! The one definition of ready. `hydralog.status`, `why`, the gate, the reports and the metrics read it.
//!
//! It lies in the ledger, which needs it to tell whether a dependency holds an episode back.

use std::ops::Range;
use std::time::Duration;

use crate::ledger::state::State;
use crate::ledger::values::details;
use crate::ledger::{Episode, Freshness, Run, Silence, Stage, Timestamp};

/// How a live export is doing. It has the first of these that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Health {
    /// Some worker has let go of it and others have not; or it has hydrated, and a worker has been
    /// silent past `compute_worker_silence_threshold`.
    Degraded,
    /// Its frontier cannot be followed; or it was ready, and the collector has since been unable to
    /// take its news, or been killed.
    Unknown,
    /// No worker has started it.
    Waiting,
    /// Not all workers have hydrated it.
    Hydrating,
    /// It is a sink that has not written, whether or not it may.
    Writing,
    /// It is further behind its inputs, or the time of day, than `compute_lag_threshold`.
    Lagging,
    /// None of the others applies.
    Ready,
}

impl Health {
    /// Every one, in order.
    pub const ALL: &[Self] = &[
        Self::Degraded,
        Self::Unknown,
        Self::Waiting,
        Self::Hydrating,
        Self::Writing,
        Self::Lagging,
        Self::Ready,
    ];

    /// The value in the `health` column.
    pub fn name(self) -> &'static str {
        match self {
            Self::Degraded => "degraded",
            Self::Unknown => "unknown",
            Self::Waiting => "waiting",
            Self::Hydrating => "hydrating",
            Self::Writing => "writing",
            Self::Lagging => "lagging",
            Self::Ready => "ready",
        }
    }
}

/// What counts as ready. The ledger's own standard is strict; a gate may choose another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Standard {
    pub max_lag: Duration,
    /// A sink is not ready until it has written.
    pub needs_write: bool,
}

/// Whether an episode is ready or, if it no longer has a health, had become so.
pub(crate) fn is_ready(health: Option<Health>, stage: Stage, details: Option<&str>) -> bool {
    match health {
        Some(health) => health == Health::Ready,
        None => stage == Stage::Written || (stage == Stage::Hydrated && !is_sink(details)),
    }
}

impl State {
    /// The health of `episode`, and since when on the sender's clock. `None` unless it is live and
    /// current.
    pub(in crate::ledger) fn health(&self, episode: &Episode) -> Option<(Health, Timestamp)> {
        self.health_by(
            episode,
            Standard { max_lag: self.settings.lag_threshold(), needs_write: true },
        )
    }

    pub(in crate::ledger) fn health_by(
        &self,
        episode: &Episode,
        standard: Standard,
    ) -> Option<(Health, Timestamp)> {
        let run = self.replicas.get(&episode.run)?;
        let (health, since) = run.health_by_stages(episode)?;
        if health < Health::Writing {
            return Some((health, since));
        }
        let (now, diagnosis) = (run.own_time(self.now), episode.diagnosis());
        let lagging = diagnosis.and_then(|known| known.lagging_since(now, standard.max_lag));
        let recovered_at =
            diagnosis.and_then(|known| known.lagged.recovered_at).max(run.stepped_again_at);
        let silences = run.silent_workers_of(episode).map(|(_, silence)| silence);
        Some(match (self.silent_too_long(silences, now), lagging) {
            (Some(at), _) => (Health::Degraded, at),
            _ if health == Health::Writing && standard.needs_write => (health, since),
            (None, Some(at)) => (Health::Lagging, at.max(since)),
            (None, None) => match self.storage_failure.as_ref().filter(|_| !run.in_process) {
                Some(failure) => (Health::Unknown, run.own_time(failure.since).max(since)),
                None if diagnosis.is_some_and(|known| known.frontiers().any(|it| it.is_stale)) => (
                    Health::Unknown,
                    run.own_time(self.listening_since.unwrap_or(self.now)).max(since),
                ),
                None => (Health::Ready, recovered_at.map_or(since, |at| at.max(since))),
            },
        })
    }

    /// Since when one of `silences` has been past the threshold, if one is at `now`.
    pub(in crate::ledger) fn silent_too_long<'a>(
        &self,
        silences: impl Iterator<Item = &'a Silence>,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let since = silences.map(|silence| silence.since).min()?;
        Some(since.plus(self.settings.worker_silence_threshold()?)).filter(|at| *at < now)
    }

    pub(in crate::ledger) fn freshness(&self, episode: &Episode) -> Option<Freshness> {
        let diagnosis = episode.diagnosis().filter(|_| episode.end.is_none())?;
        let run = self.replicas.get(&episode.run)?;
        let is_silent = run.silent_workers_of(episode).next().is_some();
        Some(Freshness::of(diagnosis.frontiers(), run.own_time(self.now), is_silent))
    }
}

impl Run {
    /// The workers that run the episode: as many as its senders gave, or else all of the run's.
    pub(crate) fn workers_of(&self, episode: &Episode) -> Range<u32> {
        let count = episode.declared().map_or(self.workers, u32::from);
        self.first_worker()..self.first_worker().saturating_add(count)
    }

    /// Those of them that have stopped stepping, and have not let go of it.
    pub(in crate::ledger) fn silent_workers_of(
        &self,
        episode: &Episode,
    ) -> impl Iterator<Item = (&u32, &Silence)> {
        let end = episode.declared().map_or(u32::MAX, |_| self.workers_of(episode).end);
        self.silent_workers.range(..end).filter(|(id, _)| !episode.worker(**id as u16).is_closed())
    }

    fn health_by_stages(&self, episode: &Episode) -> Option<(Health, Timestamp)> {
        if !self.shows(episode) || episode.ended_at().is_some() {
            return None;
        }
        let mut gone = self.processes.values().filter(|process| process.said_goodbye).peekable();
        if episode.is_given_up_somewhere() || gone.peek().is_some() {
            let drops = episode.workers().filter_map(|worker| worker.at(Stage::Dropped));
            let since = drops.chain(gone.filter_map(|process| process.alive_until)).min();
            return Some((Health::Degraded, since.unwrap_or_else(|| episode.last_event_at())));
        }
        if episode.unfollowed().is_some() && episode.hydrated_at().is_none() {
            return Some((Health::Unknown, episode.installed_at()));
        }
        let Some(started_at) = episode.started_at() else {
            return Some((Health::Waiting, episode.installed_at()));
        };
        // With no number given, the run's other workers may have yet to install it.
        let has_all =
            episode.declared().is_some() || u32::from(episode.worker_count()) >= self.workers;
        let Some(hydrated_at) = episode.hydrated_at().filter(|_| has_all) else {
            return Some((Health::Hydrating, started_at));
        };
        let owes_a_write =
            || episode.workers().any(|w| w.has(Stage::WriteBlocked) && !w.has(Stage::Written));
        Some(match episode.written_at() {
            Some(written_at) if !owes_a_write() => (Health::Ready, written_at.max(hydrated_at)),
            None if !owes_a_write() && !is_sink(episode.details()) => (Health::Ready, hydrated_at),
            _ => (Health::Writing, hydrated_at),
        })
    }
}

fn is_sink(details: Option<&str>) -> bool {
    let sink = details.and_then(|details| details::member(details, "sink"));
    sink.as_deref() == Some("true")
}
