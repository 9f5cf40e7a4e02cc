//! One look at the exports that a gate waits for: how each falls short of the goal, and why.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::insight::evidence::absent_last;
use crate::insight::history::{Answer, Selection};
use crate::insight::lifecycle::{Lifecycle, WorkerTimes};
use crate::insight::records::Records;
use crate::insight::text::{self, human_duration, in_brackets};
use crate::insight::usual::Hydrations;
use crate::insight::why::{runs, words};
use crate::ledger::{
    Cause, Episode, EpisodeKey, Health, Population, Run, RunTrouble, Snapshot, Stage, Stall,
    Standard, Timestamp,
};

/// Of the exports of one run that fall short, this many are given a cause, unless they were named.
const EXPLAINED: usize = 20;

/// How far an export must have come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Goal {
    /// It has hydrated on all workers.
    #[default]
    Hydrated,
    /// It has hydrated and, if it is a sink, stored its output.
    Written,
}

/// What is waited for. A member that a server does not know is an error, so none is ever ignored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Criteria {
    /// A replica, or a cluster of the built-in engine.
    pub replica: Option<String>,
    /// Ids or names. With none, all live user exports.
    pub exports: Vec<String>,
    /// Ids or names of exports that are not waited for.
    pub without: Vec<String>,
    pub goal: Goal,
    /// With a limit, the lag must also be known.
    pub max_lag: Option<Duration>,
    /// Also say how long the unhydrated ones usually take, which reads history.
    pub with_usual: bool,
}

/// The newest run of each replica that the criteria cover.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Look {
    /// The server's clock.
    pub now: Timestamp,
    /// When the server started.
    pub listening_since: Option<Timestamp>,
    /// Why the server takes no events, if it does not.
    pub storage_failure: Option<String>,
    pub runs: Vec<RunLook>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RunLook {
    pub replica: Arc<str>,
    pub run: u64,
    pub is_live: bool,
    /// It said goodbye, and had not panicked.
    pub has_exited: bool,
    pub first_seen_at: Option<Timestamp>,
    /// When it says that it began, and when it installed its first user export; both on the server's
    /// clock, as far as that can be told.
    pub began_at: Option<Timestamp>,
    pub first_installed_at: Option<Timestamp>,
    /// What keeps it from passing whatever its exports' health, each as a clause.
    pub troubles: Vec<String>,
    /// By when all its processes had been heard, if they send heartbeats.
    pub all_heard_at: Option<Timestamp>,
    /// The current episodes that the criteria cover, by dataflow.
    pub exports: Vec<ExportLook>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ExportLook {
    pub key: EpisodeKey,
    pub name: Option<String>,
    pub stage: String,
    pub is_live: bool,
    /// Some worker has dropped it.
    pub is_dropping: bool,
    /// How it falls short of the goal; `None` if it does not.
    pub shortfall: Option<String>,
    /// What is said after the shortfall: its usual time, and its oldest blocker.
    pub usual: Option<String>,
    pub cause: Option<String>,
    /// A value that changes if it falls short of the goal, however briefly, between two looks.
    pub ready_since: Option<Timestamp>,
}

impl Criteria {
    /// `clustered` has the replicas of the cluster that [`Self::replica`] names, if it names one.
    pub fn look(&self, records: &Records, clustered: &[Arc<str>]) -> Look {
        let snapshot = records.snapshot;
        let is_covered = |run: &&Run| {
            let replica = &run.id().replica;
            let is_named = |name: &String| name.is_empty() || **name == **replica;
            self.replica.as_ref().is_none_or(is_named) || clustered.contains(replica)
        };
        let mut episodes =
            Vec::from_iter(snapshot.episodes().filter(|episode| self.covers(episode)));
        episodes.sort_by_key(|episode| (episode.run(), episode.dataflow_id(), episode.export_id()));
        let runs = snapshot.newest_runs().filter(is_covered).map(|run| {
            let rest = &episodes[episodes.partition_point(|episode| episode.run() < run.id())..];
            let of_run = &rest[..rest.partition_point(|episode| episode.run() == run.id())];
            self.look_at_run(run, of_run, snapshot)
        });
        let mut look = Look {
            now: snapshot.now(),
            listening_since: snapshot.state.listening_since,
            storage_failure: snapshot.storage_failure().map(String::from),
            runs: runs.collect(),
        };
        if self.with_usual {
            // The judgement does not depend on history, so it stands if that cannot be read.
            let _ = look.add_usual_times(records);
        }
        look
    }

    fn covers(&self, episode: &Episode) -> bool {
        let is_named = |name: &String| episode.export_id() == name || episode.name() == Some(name);
        let is_live_user = episode.population() == Population::User && episode.ended_at().is_none();
        !episode.is_superseded()
            && !self.without.iter().any(is_named)
            && if self.exports.is_empty() {
                is_live_user
            } else {
                self.exports.iter().any(is_named)
            }
    }

    fn look_at_run(&self, run: &Run, episodes: &[&Episode], snapshot: &Snapshot) -> RunLook {
        let (mut exports, mut explained) = (Vec::new(), 0);
        let standard = self.standard(snapshot);
        // Under a laxer limit than the server's, a spell of `lagging` is no break.
        let is_strict = standard.max_lag <= snapshot.settings().lag_threshold();
        let newest =
            BTreeMap::from_iter(episodes.iter().map(|e| (e.lasting_id(), e.dataflow_id())));
        for episode in episodes {
            // One that is let go for `orders#2` has been rebuilt, and has not failed.
            if episode.is_closed_somewhere() && newest[episode.lasting_id()] > episode.dataflow_id()
            {
                continue;
            }
            let lifecycle = Lifecycle::of(episode, snapshot);
            let times = WorkerTimes::of(episode);
            let health = snapshot.health_by(episode, standard);
            let shortfall = self.shortfall(episode, &lifecycle, health, &times, snapshot);
            let is_held = shortfall.is_some() && health.is_some();
            let is_explained = is_held && (explained < EXPLAINED || !self.exports.is_empty());
            explained += usize::from(is_explained);
            let is_ready = lifecycle.health() == Some(Health::Ready);
            exports.push(ExportLook {
                stage: lifecycle.stage.name().into(),
                is_live: lifecycle.is_live(),
                is_dropping: times.at(Stage::Dropped).next().is_some(),
                shortfall,
                usual: None,
                cause: is_explained.then(|| first_cause(episode, snapshot)).flatten(),
                ready_since: (is_strict && is_ready).then(|| lifecycle.since()),
                key: lifecycle.key,
                name: lifecycle.name,
            });
        }
        let offset = run.clock_offset_micros().unwrap_or(0);
        let on_servers_clock = |at: Timestamp| Timestamp::from_micros(at.micros() - offset);
        RunLook {
            replica: run.id().replica.clone(),
            run: run.id().run,
            is_live: run.is_live(),
            has_exited: run.has_exited() && !run.is_dead(),
            first_seen_at: run.first_seen_at(),
            began_at: run.notes.began_at.map(on_servers_clock),
            first_installed_at: run.roster.began_at.map(on_servers_clock),
            troubles: self.troubles(run, snapshot),
            all_heard_at: run.all_heard_at(),
            exports,
        }
    }

    fn troubles(&self, run: &Run, snapshot: &Snapshot) -> Vec<String> {
        if !run.is_running() {
            return Vec::new();
        }
        let mut troubles = snapshot.troubles_of(run);
        troubles.retain(|trouble| match trouble {
            // The run is judged by what it does itself.
            RunTrouble::Dead | RunTrouble::CrashLoop(_) => false,
            RunTrouble::Panicked { id, .. } | RunTrouble::Missing(id) => {
                self.exports.is_empty() && self.without.iter().all(|excused| **excused != **id)
            }
            RunTrouble::NameClash | RunTrouble::Refused | RunTrouble::Shed(_) => true,
        });
        let mut clauses = runs::troubles(&troubles);
        if let Some(at) = troubles
            .chunk_by(|a, b| a.kind() == b.kind())
            .position(|same| matches!(same[0], RunTrouble::Missing(_)))
        {
            clauses[at] += "; --without excuses one that is gone for good";
        }
        clauses.extend(
            run.is_partly_known().then(|| "has yet to send all that it has recorded".into()),
        );
        clauses
    }

    fn standard(&self, snapshot: &Snapshot) -> Standard {
        let max_lag = self.max_lag.unwrap_or(snapshot.settings().lag_threshold());
        Standard { max_lag, needs_write: self.goal == Goal::Written }
    }

    /// `health` is by the gate's standard.
    fn shortfall(
        &self,
        held: &Episode,
        episode: &Lifecycle,
        health: Option<Health>,
        times: &WorkerTimes,
        snapshot: &Snapshot,
    ) -> Option<String> {
        let (stage, cause) = (episode.stage, in_brackets(episode.cause.as_deref()));
        let Some((health, status)) = health.zip(episode.status.as_ref()) else {
            return Some(format!("{} at stage {stage}{cause}", episode.fate.name()));
        };
        let freshness = &status.freshness;
        let stall = snapshot.stall(held).filter(|_| health == Health::Ready);
        let objection = stall.and_then(|stall| self.objection(stall));
        Some(match health {
            Health::Degraded if times.at(Stage::Dropped).next().is_some() => {
                format!("degraded: dropped at stage {stage} on some of its workers{cause}")
            }
            Health::Degraded => {
                "degraded: a worker is silent, or one of its processes has exited".into()
            }
            Health::Unknown => {
                let reason = held.unfollowed().filter(|_| episode.hydrated_at.is_none());
                format!("unknown: {}", reason.unwrap_or("the collector has no news of it"))
            }
            Health::Waiting | Health::Hydrating => {
                let behind = text::workers(&times.workers_short_of(Stage::Hydrated, episode));
                format!("{stage}, not hydrated on {behind}")
            }
            Health::Writing => format!("{stage}, not written"),
            Health::Lagging => {
                let limit = self.standard(snapshot).max_lag.as_micros();
                let limit = i64::try_from(limit).unwrap_or(i64::MAX);
                let time = freshness.frontier.as_deref().unwrap_or_default();
                let lag = words::lags(freshness, limit).into_iter().next().unwrap_or_default();
                format!("lagging: at time {time}, {lag}, over {}", human_duration(limit))
            }
            Health::Ready if objection.is_some() => format!("held back: {}", objection?),
            Health::Ready if self.max_lag.is_some() && freshness.lag_micros.is_none() => {
                let reason = match freshness.frontier {
                    None => "it has reported no frontier, which needs diagnosis or a newer sender",
                    Some(_) => "diagnosis is off for it (see watch_all and diagnose)",
                };
                format!("its lag is unknown: {reason}")
            }
            Health::Ready => return None,
        })
    }

    /// A limit on lag says how long a frontier may stand, so with one only a fault is an objection.
    fn objection(&self, stall: Stall) -> Option<&'static str> {
        match stall {
            Stall::SilentWorker => Some("a worker is silent"),
            Stall::Capability => Some("an operator keeps a capability"),
            Stall::Unread => Some("an operator leaves its input unread"),
            Stall::Unexplained => Some("it is held by a cause that this server does not know"),
            Stall::Standing | Stall::Upstream if self.max_lag.is_some() => None,
            Stall::Standing => Some("its frontier stands behind its inputs"),
            Stall::Upstream => Some("an export that it reads is held back"),
        }
    }
}

/// Its oldest blocker in words. A worker that is silent or gone comes before any other.
fn first_cause(episode: &Episode, snapshot: &Snapshot) -> Option<String> {
    let (worker, blocker) =
        snapshot.blockers(episode).into_iter().min_by_key(|(worker, blocker)| {
            let is_worker = blocker.cause.is_silence() || blocker.cause == Cause::WorkerGone;
            (!is_worker, blocker.since, absent_last(*worker))
        })?;
    let mut words = format!("; cause: {}", blocker.cause.name());
    words.extend(blocker.operator.map(|operator| format!(" at {operator}")));
    words.push_str(&in_brackets(blocker.location.as_deref()));
    words.extend(worker.map(|worker| format!(" on worker {worker}")));
    Some(words + &in_brackets(blocker.explanation.as_deref()))
}

impl Look {
    fn add_usual_times(&mut self, records: &Records) -> Answer<()> {
        let mut short = Vec::from_iter(self.runs.iter_mut().flat_map(|run| {
            let exports = run.exports.iter_mut();
            exports.filter(|export| export.is_live && export.shortfall.is_some()).take(EXPLAINED)
        }));
        let keys = Selection::keys(short.iter().map(|export| &export.key));
        let mut episodes = Records::new(records.snapshot, None).lifecycles(&keys)?;
        episodes.retain(|_, episode| {
            matches!(episode.health(), Some(Health::Waiting | Health::Hydrating))
        });
        let ids = Selection::ids(episodes.keys().map(|key| key.export_id.clone()));
        let hydrations = Hydrations::read(records, &ids)?;
        for export in &mut short {
            let usual = episodes.get(&export.key).and_then(|episode| hydrations.usual(episode));
            export.usual = usual.as_ref().map(words::usually);
        }
        Ok(())
    }
}
