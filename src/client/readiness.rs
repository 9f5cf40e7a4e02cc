//! Judges from the rows of `sql/readiness.sql` whether exports are ready.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::events::parse_time;
use crate::ledger::Timestamp;
use crate::why::{human_duration, interval_micros};

/// How far an export must have come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Goal {
    /// It has hydrated on all workers.
    #[default]
    Hydrated,
    /// It has hydrated and, if it is a sink, stored its output.
    Written,
}

/// What one look at the server showed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Readiness {
    /// How many exports have reached the goal.
    pub ready: usize,
    /// What is not ready and why, a line each. It may hold users' text.
    pub missing: Vec<String>,
    /// Waiting longer cannot help.
    pub(super) hopeless: bool,
    pub(super) lacks_only_heartbeats: bool,
    /// The live exports among the missing: each one's line, replica and id.
    pub(super) held: Vec<(usize, String, String)>,
    /// The exports that have reached the goal.
    pub(super) passed: Vec<Passed>,
    /// The server's clock.
    pub(super) now: Option<Timestamp>,
}

/// An episode that has reached the goal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Passed {
    /// Its replica, run, id and dataflow.
    pub key: [String; 4],
    /// A value that changes if it falls short of the goal, however briefly, between two looks.
    pub ready_since: Option<Timestamp>,
    /// By when all its processes had been heard, if they send heartbeats.
    pub heard_at: Option<Timestamp>,
}

/// A row of `sql/readiness.sql`.
pub(super) struct Row(pub Vec<Option<String>>);

#[derive(Clone, Copy)]
pub(super) enum Column {
    Replica,
    Run,
    Status,
    Workers,
    ExportId,
    Name,
    Population,
    Stage,
    Fate,
    Done = 11,
    Dropping,
    Health,
    Cause,
    EndedBy,
    FirstWorker,
    FirstSeenAt,
    AllHeardAt,
    DataflowId,
    Since,
    Frontier,
    Lag,
    WallclockLag,
    Now,
    LagThreshold,
}

impl Row {
    fn time(&self, column: Column) -> Option<Timestamp> {
        parse_time(&self[column]).ok()
    }

    fn micros(&self, column: Column) -> Option<i128> {
        interval_micros(&self[column])
    }
}

impl std::ops::Index<Column> for Row {
    type Output = str;

    fn index(&self, column: Column) -> &str {
        self.0.get(column as usize).and_then(Option::as_deref).unwrap_or_default()
    }
}

/// What is waited for, and what earlier looks have shown of it.
#[derive(Clone, Debug, Default)]
pub(super) struct Judge {
    pub replica: Option<String>,
    pub exports: Vec<String>,
    pub goal: Goal,
    pub max_lag: Option<Duration>,
    /// A named export that has ended may yet come back, in this run or another.
    pub outlasts_restarts: bool,
    /// When the wait began, and from when runs count, on the server's clock.
    pub began: Option<Timestamp>,
    pub since: Option<Timestamp>,
    /// The replicas that have had exports to wait for, and whether each has been lost since.
    replicas: BTreeMap<String, bool>,
    /// The run in which each named export was first seen, by replica and name.
    runs: BTreeMap<(String, String), String>,
}

impl Judge {
    pub fn judge(&mut self, mut rows: Vec<Row>) -> Readiness {
        use Column::*;
        rows.retain(|row| row.time(FirstSeenAt) >= self.since);
        let now = rows.first().and_then(|row| row.time(Now));
        let mut readiness = Readiness { now, ..Readiness::default() };
        let mut unheard = 0;
        // With no replica named, one that is long lost is no reason to wait, unless it is all there
        // is.
        let watched = |row: &&Row| row[Status] == *"live" || self.replica.is_some();
        for name in &self.exports {
            let named: Vec<_> =
                rows.iter().filter(|row| row[ExportId] == **name || row[Name] == **name).collect();
            let any_live = named.iter().any(|row| row[Fate] == *"live");
            let seen = |row: &&Row| self.runs.contains_key(&(row[Replica].into(), name.clone()));
            let named: Vec<_> = named
                .into_iter()
                .filter(|row| {
                    row[Fate] == *"live"
                        || !any_live
                        || row[ExportId] == **name && (watched(row) || seen(row))
                })
                .collect();
            for ((replica, _), run) in self.runs.iter().filter(|((_, own), _)| own == name) {
                let is_newer = |row: &Row| row[Replica] == **replica && row[Run] != **run;
                if !self.outlasts_restarts && rows.iter().any(is_newer) {
                    readiness.hopeless = true;
                    readiness.missing.push(format!(
                        "{name} on {replica}: its run was lost, and the replica has started again"
                    ));
                }
            }
            readiness
                .missing
                .extend(named.is_empty().then(|| format!("{name}: not installed{}", self.place())));
            for row in named {
                self.runs
                    .entry((row[Replica].into(), name.clone()))
                    .or_insert_with(|| row[Run].into());
                readiness.hopeless |= row[Fate] != *"live" || row[Dropping] == *"t";
                unheard += usize::from(self.count(row, &mut readiness));
            }
        }
        if self.exports.is_empty() {
            let is_due = |row: &&Row| row[Population] == *"user" && row[Fate] == *"live";
            for row in rows.iter().filter(is_due) {
                self.replicas.insert(row[Replica].into(), false);
                unheard += usize::from(self.count(row, &mut readiness));
            }
            let all: BTreeSet<_> =
                rows.iter().map(|row| (&row[Replica], &row[Status], &row[EndedBy])).collect();
            for (replica, status, ended_by) in all {
                if self.replica.is_some()
                    && !rows.iter().filter(is_due).any(|row| row[Replica] == *replica)
                {
                    readiness.missing.push(format!(
                        "{replica}: the replica is {status}, with no live user exports"
                    ));
                } else if let Some(is_lost) = self.replicas.get_mut(replica) {
                    *is_lost |= status != "live" && ended_by != "exit";
                }
            }
            // The others being ready must not pass for one that died during the wait.
            let lost = self.replicas.iter().filter(|(_, is_lost)| **is_lost);
            readiness
                .missing
                .extend(lost.map(|(replica, _)| format!("{replica}: its run was lost")));
            if readiness.ready == 0 && readiness.missing.is_empty() {
                readiness.missing.push(format!("no live user exports{}", self.place()));
            }
        }
        readiness.hopeless &= !self.outlasts_restarts;
        readiness.lacks_only_heartbeats = unheard == readiness.missing.len();
        readiness
    }

    fn place(&self) -> String {
        let replica = self.replica.iter().map(|replica| format!(" on {replica}"));
        replica.chain(self.since.map(|at| format!(" in a run first heard of since {at}"))).collect()
    }

    /// Adds the export to `readiness`, and says whether all that it lacks is a heartbeat.
    fn count(&self, row: &Row, readiness: &mut Readiness) -> bool {
        use Column::*;
        let (stage, mut is_unheard) = (&row[Stage], false);
        let cause =
            if row[Cause].is_empty() { String::new() } else { format!(" ({})", &row[Cause]) };
        let problem = match &row[Health] {
            "degraded" if row[Dropping] == *"t" => {
                format!("degraded: dropped at stage {stage} on some of its workers{cause}")
            }
            "degraded" => "degraded: a worker is silent, or one of its processes has exited".into(),
            "waiting" | "hydrating" => {
                let done: BTreeSet<_> = row[Done].trim_matches(['{', '}']).split(',').collect();
                let [first, count] =
                    [FirstWorker, Workers].map(|at| row[at].parse::<u32>().unwrap_or(0));
                let workers = (first..first.saturating_add(count)).map(|worker| worker.to_string());
                let behind: Vec<_> =
                    workers.filter(|worker| !done.contains(worker.as_str())).collect();
                let plural = if behind.len() == 1 { "" } else { "s" };
                format!("{stage}, not hydrated on worker{plural} {}", behind.join(", "))
            }
            "writing" if self.goal == Goal::Written => format!("{stage}, not written"),
            "writing" | "lagging" | "ready" => {
                match (self.lag_problem(row), row.time(AllHeardAt)) {
                    (Some(problem), _) => problem,
                    (None, Some(heard)) if self.began.is_none_or(|began| heard <= began) => {
                        is_unheard = true;
                        format!("{stage}, but not all its processes have been heard since {heard}")
                    }
                    (None, heard_at) => {
                        let key = [Replica, Run, ExportId, DataflowId].map(|at| row[at].to_owned());
                        // Under a laxer limit than the server's, a spell of `lagging` is no break.
                        let is_strict = self.lag_limit(row) <= row.micros(LagThreshold);
                        let ready_since =
                            row.time(Since).filter(|_| is_strict && row[Health] == *"ready");
                        readiness.passed.push(Passed { key, ready_since, heard_at });
                        readiness.ready += 1;
                        return false;
                    }
                }
            }
            "" => format!("{} at stage {stage}{cause}", &row[Fate]),
            other => other.into(),
        };
        let name = if row[Name].is_empty() { String::new() } else { format!(" ({})", &row[Name]) };
        if !is_unheard && !row[Health].is_empty() {
            let line = readiness.missing.len();
            readiness.held.push((line, row[Replica].into(), row[ExportId].into()));
        }
        readiness.missing.push(format!("{}{name} on {}: {problem}", &row[ExportId], &row[Replica]));
        is_unheard
    }

    fn lag_limit(&self, row: &Row) -> Option<i128> {
        self.max_lag.map(|limit| limit.as_micros() as i128).or(row.micros(Column::LagThreshold))
    }

    /// Why an export that has hydrated has not caught up. A sink that has yet to write is judged
    /// too, though its `health` does not show a lag.
    fn lag_problem(&self, row: &Row) -> Option<String> {
        use Column::*;
        let limit = self.lag_limit(row)?;
        let over = [(Lag, "its inputs"), (WallclockLag, "the time of day")]
            .into_iter()
            .find_map(|(at, what)| Some((row.micros(at).filter(|lag| *lag > limit)?, what)));
        if let Some((lag, what)) = over {
            let (lag, limit) = (human_duration(lag), human_duration(limit));
            let time = &row[Frontier];
            return Some(format!("lagging: at time {time}, {lag} behind {what}, over {limit}"));
        }
        (self.max_lag.is_some() && row[Lag].is_empty()).then(|| {
            let why = match &row[Frontier] {
                "" => "it has reported no frontier, which needs diagnosis or a newer sender",
                _ => "diagnosis is off for it (see watch_all and diagnose), or a worker is silent",
            };
            format!("its lag is unknown: {why}")
        })
    }
}
