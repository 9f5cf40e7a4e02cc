//! An episode as a whole, the same whether the ledger holds it or history's files do.

use std::collections::BTreeMap;
use std::ops::Range;

use super::findings::finding::Kind;
use crate::ledger::{
    Episode, EpisodeKey, Fate, Freshness, Health, Population, Snapshot, Stage, Stall, Timestamp,
    details_member, is_ready, lasting_id,
};

/// A row of `hydralog.history`, with its row of `hydralog.status` if it has one.
#[derive(Clone, Debug)]
pub(crate) struct Lifecycle {
    pub key: EpisodeKey,
    pub name: Option<String>,
    pub population: Population,
    pub stage: Stage,
    pub fate: Fate,
    pub is_superseded: bool,
    pub installed_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub hydrated_at: Option<Timestamp>,
    pub details: Option<String>,
    pub alive_until: Option<Timestamp>,
    pub cause: Option<String>,
    /// It has ended with a blocker, and was not just waiting for input.
    pub ended_held: bool,
    /// Another export keeps its workers, or did at its end.
    pub is_starved: bool,
    /// The workers that run it; none if that is no longer known.
    pub workers: Range<u32>,
    /// `None` unless it is live and current.
    pub status: Option<Status>,
    /// Its gravest finding. Only those who rank by that fill it in.
    pub finding: Option<Kind>,
}

/// How a live episode is doing.
#[derive(Clone, Debug)]
pub(crate) struct Status {
    pub health: Health,
    pub since: Timestamp,
    pub freshness: Freshness,
    /// Only for one that is ready, or has yet to write.
    pub stall: Option<Stall>,
}

impl Lifecycle {
    /// For an episode that is in `snapshot`, or had ended before it.
    pub fn of(episode: &Episode, snapshot: &Snapshot) -> Self {
        let status = snapshot.health(episode).map(|(health, since)| Status {
            health,
            since,
            freshness: snapshot.freshness(episode),
            stall: matches!(health, Health::Ready | Health::Writing)
                .then(|| snapshot.stall(episode))
                .flatten(),
        });
        Self {
            key: episode.key(),
            name: episode.name().map(String::from),
            population: episode.population(),
            stage: episode.stage(),
            fate: episode.fate(),
            is_superseded: episode.is_superseded(),
            installed_at: episode.installed_at(),
            started_at: episode.started_at(),
            hydrated_at: episode.hydrated_at(),
            details: episode.details().map(String::from),
            alive_until: episode.alive_until(),
            cause: episode.cause().map(String::from),
            ended_held: episode.ended_held(),
            is_starved: snapshot.is_starved(episode),
            workers: snapshot.run(episode.run()).map_or(0..0, |run| run.workers_of(episode)),
            status,
            finding: None,
        }
    }

    pub fn health(&self) -> Option<Health> {
        self.status.as_ref().map(|status| status.health)
    }

    /// Whether it is ready or, if it has ended, had become so.
    pub fn is_ready(&self) -> bool {
        is_ready(self.health(), self.stage, self.details.as_deref())
    }

    pub fn stall(&self) -> Option<Stall> {
        self.status.as_ref()?.stall
    }

    pub fn lasting_id(&self) -> &str {
        lasting_id(&self.key.export_id, self.name.as_deref())
    }

    pub fn is_live(&self) -> bool {
        self.fate == Fate::Live
    }

    pub fn is_dropped(&self) -> bool {
        matches!(self.fate, Fate::Dropped { .. })
    }

    pub fn is_user(&self) -> bool {
        self.population == Population::User
    }

    pub fn is_called(&self, id_or_name: &str) -> bool {
        *self.key.export_id == *id_or_name || self.name.as_deref() == Some(id_or_name)
    }

    /// When its health began or, if it has none, its work.
    pub fn since(&self) -> Timestamp {
        self.status.as_ref().map_or(self.began_at(), |status| status.since)
    }

    /// When it was started or, if it was not, installed.
    pub fn began_at(&self) -> Timestamp {
        self.started_at.unwrap_or(self.installed_at)
    }

    /// The last moment at which it is known to have been alive. Format 1 did not store that for a
    /// lost one.
    pub fn last_alive(&self, now: Timestamp) -> Option<Timestamp> {
        match self.fate {
            Fate::Live => Some(now),
            Fate::Dropped { at } => Some(at),
            Fate::Lost => self.alive_until,
        }
    }

    pub fn hydration_micros(&self) -> Option<i64> {
        Some(self.hydrated_at?.micros_since(self.started_at?))
    }

    /// How long it took to hydrate, or has tried.
    pub fn took_micros(&self, now: Timestamp) -> Option<i64> {
        Some(self.hydrated_at.or(self.last_alive(now))?.micros_since(self.began_at()))
    }

    /// About the memory that it takes.
    pub fn bytes(&self) -> usize {
        let texts = [&self.name, &self.details, &self.cause].into_iter().flatten();
        size_of::<Self>() + self.key.export_id.len() + texts.map(String::len).sum::<usize>()
    }
}

/// When each worker reached each stage of one episode.
#[derive(Clone, Debug, Default)]
pub(crate) struct WorkerTimes {
    /// By worker, and then in the order of [`Stage::ALL`].
    pub times: BTreeMap<u32, [Option<Timestamp>; Stage::ALL.len()]>,
    /// The first cause that a worker gave for dropping it.
    pub drop_cause: Option<String>,
}

impl WorkerTimes {
    pub fn of(episode: &Episode) -> Self {
        let mut times = Self::default();
        for (worker, stage, at) in episode.rows() {
            times.add(worker, stage, at, episode.row_details(worker, stage));
        }
        times
    }

    /// Takes one row of `hydralog.history_events`.
    pub fn add(&mut self, worker: u32, stage: Stage, at: Timestamp, details: Option<&str>) {
        self.times.entry(worker).or_default()[stage as usize] = Some(at);
        if stage == Stage::Dropped && self.drop_cause.is_none() {
            self.drop_cause = details.and_then(|details| details_member(details, "cause"));
        }
    }

    /// The furthest stage that the worker has reached, and the time of its last event.
    pub fn furthest(&self, worker: u32) -> Option<(Stage, Timestamp)> {
        let times = self.times.get(&worker)?;
        let stage = Stage::ALL.into_iter().rfind(|stage| times[*stage as usize].is_some())?;
        Some((stage, *times.iter().flatten().max()?))
    }

    /// When each worker that has reached `stage` did so.
    pub fn at(&self, stage: Stage) -> impl Iterator<Item = Timestamp> {
        self.times.values().filter_map(move |times| times[stage as usize])
    }

    /// The workers of `episode` that have not reported `stage`.
    pub fn workers_short_of(&self, stage: Stage, episode: &Lifecycle) -> Vec<u32> {
        let reached_at = |worker| self.times.get(&worker)?[stage as usize];
        episode.workers.clone().filter(|worker| reached_at(*worker).is_none()).collect()
    }
}
