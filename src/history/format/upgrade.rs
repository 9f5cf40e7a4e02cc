//! Gives what version 1 stored in the types of version 2.

use super::values::{by_name, each};
use super::{v1, v2};

by_name!(v1::Stage => v2::Stage:
    Installed, Started, Hydrated, WriteBlocked, WriteUnblocked, Written, Dropped);
by_name!(v1::AnomalyKind => v2::AnomalyKind:
    TimeReversed, Repeat, Conflict, Stale, OutOfOrder, OverLimit, Shed);
by_name!(v1::Population => v2::Population: User, Transient);
by_name!(v1::Status => v2::Status: Live, Silent, Over);
by_name!(v1::Presence => v2::Presence: Present, AwaitingResync, Gone);
by_name!(v1::Dataset => v2::Dataset: Episodes, Events);

impl<'a> From<v1::Turn<'a>> for v2::Turn<'a> {
    fn from(v1::Turn(now, inputs): v1::Turn<'a>) -> Self {
        Self { now, inputs: each(inputs) }
    }
}

impl<'a> From<v1::Input<'a>> for v2::Input<'a> {
    fn from(input: v1::Input<'a>) -> Self {
        use v1::Input as Old;
        match input {
            Old::Event {
                run,
                export_id,
                dataflow_id,
                worker_id,
                stage,
                occurred_at,
                workers,
                name,
                population,
                details,
            } => Self::Event {
                run: run.into(),
                export_id,
                dataflow_id,
                worker_id,
                stage: stage.into(),
                occurred_at,
                workers,
                details,
                name,
                population: population.map(Into::into),
            },
            Old::Heartbeat { sender, workers, shed } => {
                Self::Heartbeat { sender: sender.into(), workers, shed, sent_at: None }
            }
            Old::SyncBegin { sender, worker_ids } => {
                Self::SyncBegin { sender: sender.into(), worker_ids, id: None }
            }
            Old::SyncEnd { sender, through } => {
                Self::SyncEnd { sender: sender.into(), through, id: None }
            }
            Old::Announce { run, workers } => Self::Announce { run: run.into(), workers },
            Old::Retire(run) => Self::Retire { run: run.into() },
            Old::Set(assignment) => Self::Set { assignment: assignment.into() },
            Old::Reset(setting) => Self::Reset { setting: name_of(setting) },
            Old::Configure(assignments) => Self::Configure { assignments: each(assignments) },
            Old::CollectorWasDown => Self::CollectorWasDown,
            Old::Restarted => Self::Restarted,
        }
    }
}

impl<'a> v1::Checkpoint<'a> {
    /// The records of the same checkpoint in version 2.
    pub fn records(self) -> impl Iterator<Item = v2::Record<'a>> {
        use v2::Record;
        let (configured, altered) = (each(self.configured), each(self.altered));
        let (now, ends, jumps) = (self.now, self.ends, Vec::new());
        let mut records = vec![Record::Ledger { now, ends, configured, altered, jumps }];
        let populations = [v2::Population::User, v2::Population::Transient];
        for (population, old) in populations.into_iter().zip(self.retention) {
            let v1::Retention { expired, evicted, hydrations, .. } = old;
            let hydrations = hydrations.into();
            records.push(Record::Retention { population, expired, evicted, hydrations });
        }
        for (kind, count, last_seen_at, example) in self.anomalies {
            records.push(Record::Anomaly { kind: kind.into(), count, last_seen_at, example });
        }
        for v1::Replica { name, runs, forgotten } in self.replicas {
            records.push(Record::Replica { name, forgotten });
            records.extend(runs.into_iter().map(run));
        }
        for v1::OpenPredecessors { run, export_id, open, newest } in self.predecessors {
            records.push(Record::OpenPredecessors { run: run.into(), export_id, open, newest });
        }
        for (replica, population, periods) in self.summary {
            let (population, periods) = (population.into(), each(periods));
            records.push(Record::Summary { replica, population, periods });
        }
        records.extend(self.parts.into_iter().map(part));
        records.into_iter().chain(self.episodes.into_iter().map(episode)).chain([Record::End])
    }
}

fn run(old: v1::Run) -> v2::Record {
    let process = |v1::Process { number, heard_at, synced, syncing, shed }| v2::Process {
        number,
        heard_at,
        synced,
        syncing,
        shed,
        ..Default::default()
    };
    v2::Record::Run {
        id: old.id.into(),
        status: old.status.into(),
        workers: old.workers,
        last_seen_at: old.last_seen_at,
        departed: old.departed,
        synced_through: old.synced_through,
        in_process: old.in_process,
        processes: old.processes.into_iter().map(process).collect(),
        life: None,
        is_past: false,
    }
}

fn part(old: v1::Part) -> v2::Record {
    let v1::Part { dataset, day, generation, number, rows, bytes, checksum, ranges } = old;
    // Its text is stored as a type that pyarrow cannot filter, so it counts as out of date.
    let (dataset, columns) = (dataset.into(), 0);
    v2::Record::Part { dataset, day, generation, number, rows, bytes, checksum, ranges, columns }
}

fn episode(old: v1::Episode) -> v2::Record {
    let worker = |v1::Worker { id, presence, stages, times }| {
        let reached = (0..v1::STAGES.len()).filter(|at| stages >> at & 1 == 1);
        let stages = reached.map(|at| (v1::STAGES[at].into(), times[at])).collect();
        v2::Worker { id, presence: presence.into(), stages }
    };
    let row_details = old.row_details.into_iter().flatten();
    let row_details = row_details.map(|(stage, details, workers)| v2::RowDetails {
        stage: stage.into(),
        details,
        workers,
    });
    v2::Record::Episode {
        run: old.run.into(),
        export_id: old.export_id,
        dataflow_id: old.dataflow_id,
        name: Some(old.name).filter(|name| !name.is_empty()),
        details: Some(old.details).filter(|details| !details.is_empty()),
        population: old.population.into(),
        superseded: old.superseded,
        declared_workers: old.declared_workers,
        origin: 0,
        workers: old.workers.into_iter().map(worker).collect(),
        row_details: row_details.collect(),
        end: old.end.map(|(at, sequence)| v2::End { at, sequence }),
        loss: None,
        place: None,
        observations: None,
    }
}

fn name_of(setting: v1::Setting) -> &'static str {
    use v1::Setting::*;
    match setting {
        ComputeLifecycleRetractionDelay => "compute_lifecycle_retraction_delay",
        ComputeLifecycleRetractionDelayTransient => "compute_lifecycle_retraction_delay_transient",
        ComputeLifecycleMemoryBudget => "compute_lifecycle_memory_budget",
        ComputeLifecycleMemoryBudgetTransient => "compute_lifecycle_memory_budget_transient",
        ComputeLifecycleSlowThreshold => "compute_lifecycle_slow_threshold",
        IntrospectionInterval => "introspection_interval",
        ComputeHydrationConcurrency => "compute_hydration_concurrency",
        ReplicaHeartbeatTimeout => "replica_heartbeat_timeout",
        HydrationHistoryRetentionPeriod => "hydration_history_retention_period",
    }
}

impl From<v1::Assignment> for v2::Assignment<'_> {
    fn from(v1::Assignment(setting, value): v1::Assignment) -> Self {
        Self { setting: name_of(setting), value }
    }
}

impl<'a> From<v1::RunId<'a>> for v2::RunId<'a> {
    fn from(v1::RunId(replica, run): v1::RunId<'a>) -> Self {
        Self { replica, run }
    }
}

impl<'a> From<v1::Sender<'a>> for v2::Sender<'a> {
    fn from(v1::Sender(run, process): v1::Sender<'a>) -> Self {
        Self { run: run.into(), process }
    }
}

impl From<v1::Histogram> for v2::Histogram {
    fn from(v1::Histogram(counts, total_micros): v1::Histogram) -> Self {
        Self { counts, total_micros }
    }
}

impl From<v1::Period> for v2::Period {
    fn from(old: v1::Period) -> Self {
        let v1::Period { start, minutes, ended, ended_unhydrated, evicted, hydrations } = old;
        Self { start, minutes, ended, ended_unhydrated, evicted, hydrations: hydrations.into() }
    }
}
