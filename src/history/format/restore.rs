//! Rebuilds a ledger and its list of files from the records of a version 2 checkpoint.

use std::sync::Arc;

use super::frames::Unreadable;
use super::v2::{self, Record};
use crate::history::Part;
use crate::ledger::saved::{
    End, Histogram, Jump, Loss, OpenPredecessors, Period, Process, Replica, SavedEpisode,
    WorkerStages,
};
use crate::ledger::{EpisodeKey, Ledger, Population, Run, Settings, Timestamp};

/// What the records so far hold.
#[derive(Default)]
pub struct Restored {
    pub ledger: Ledger,
    pub parts: Vec<Part>,
    pub is_whole: bool,
}

impl Restored {
    pub fn take(&mut self, record: Record) -> Result<(), Unreadable> {
        let state = &mut self.ledger.state;
        match record {
            Record::Ledger { now, ends, configured, altered, jumps } => {
                let jump = |(micros, until): (_, i64)| Jump { micros, doubted_until: until.into() };
                state.jumps.0 = jumps.into_iter().map(jump).collect();
                let [configured, altered] = [configured, altered]
                    .map(|all| all.iter().map(v2::Assignment::restore).collect::<Result<_, _>>());
                (state.now, state.ends) = (now.into(), ends);
                state.settings = Settings { configured: configured?, altered: altered? };
            }
            Record::Retention { population, expired, evicted, hydrations } => {
                let counts = &mut state.retention[Population::from(population) as usize];
                (counts.expired, counts.evicted) = (expired, evicted);
                counts.hydrations = histogram(hydrations);
            }
            Record::Anomaly { kind, count, last_seen_at, example } => {
                state.anomalies.note(kind.into(), count, last_seen_at.into(), example.into());
            }
            Record::Replica { name, forgotten } => {
                let replica = Replica { forgotten: forgotten.map(highest), ..Replica::default() };
                state.replicas.0.insert(name.into(), replica);
            }
            Record::Run {
                id,
                status,
                workers,
                last_seen_at,
                departed,
                synced_through,
                in_process,
                processes,
                life,
                is_past,
            } => {
                // With no more stored than this, any episode that has left may have been lost.
                let life = life.unwrap_or_else(|| v2::Life {
                    departed_lost: departed.map(|(dataflow_id, _)| dataflow_id),
                    ended_by: matches!(status, v2::Status::Silent).then_some(v2::EndedBy::Silence),
                    ..Default::default()
                });
                let run = Run {
                    id: id.restore(),
                    status: status.into(),
                    workers,
                    last_seen_at: last_seen_at.into(),
                    episodes: 0,
                    departed: departed.map(highest),
                    synced_through: synced_through.into_iter().collect(),
                    in_process,
                    processes: processes.into_iter().map(process).collect(),
                    departed_lost: life.departed_lost,
                    ended_by: life.ended_by.map(Into::into),
                    first_seen_at: life.first_seen_at.map(Into::into),
                    alive_until: life.alive_until.map(Into::into),
                    event_offset: life.event_offset,
                    first_worker: life.first_worker,
                    clashed_at: life.clashed_at.map(Into::into),
                    silent_workers: Default::default(),
                    stepped_again_at: None,
                    panicked: life.panicked.into_iter().collect(),
                    is_dismissed: life.is_dismissed,
                    notes: life.notes.map(|notes| notes.restore().into()).unwrap_or_default(),
                    roster: life.roster.map(|roster| roster.restore().into()).unwrap_or_default(),
                };
                if is_past {
                    self.ledger.past.add_run(run);
                } else {
                    state.replicas.0.entry(id.replica.into()).or_default().runs.push_back(run);
                }
            }
            Record::Finished {
                run,
                export_id,
                dataflow_id,
                population,
                last_event_at,
                ended_at,
            } => {
                let key = EpisodeKey::new(&run.restore(), export_id, dataflow_id);
                self.ledger.past.add_finished(
                    key,
                    population.into(),
                    [last_event_at.into(), ended_at.into()],
                );
            }
            Record::OpenPredecessors { run, export_id, open, newest } => {
                let (open, newest) = (open.into_iter().collect(), newest.into_iter().collect());
                let key = (run.restore(), export_id.into());
                state.predecessors.0.insert(key, Arc::new(OpenPredecessors { open, newest }));
            }
            Record::Summary { replica, population, periods } => {
                let periods = Arc::new(periods.into_iter().map(period).collect());
                state.summary.0.insert((replica.map(Into::into), population.into()), periods);
            }
            Record::Episode {
                run,
                export_id,
                dataflow_id,
                name,
                details,
                population,
                superseded,
                declared_workers,
                origin,
                workers,
                row_details,
                end,
                loss,
                place,
                observations,
            } => {
                let observations = observations.into_iter().flatten().map(v2::Observation::restore);
                let row_details =
                    row_details.into_iter().map(|row| (row.stage.into(), row.details, row.workers));
                let episode = SavedEpisode {
                    export_id,
                    dataflow_id,
                    name,
                    details,
                    population: population.into(),
                    superseded,
                    declared_workers,
                    workers: workers.into_iter().map(|stored| worker(stored, origin)).collect(),
                    row_details: row_details.collect(),
                    end: end.map(|v2::End { at, sequence }| End { at: at.into(), sequence }),
                    loss: loss.map(|v2::Loss { by, alive_until }| Loss {
                        by: by.map(Into::into),
                        alive_until: alive_until.map(Into::into),
                    }),
                    has_left: place.is_some(),
                    observations: observations.map(|(id, own)| (id.unwrap_or(0), own)).collect(),
                };
                if place == Some(v2::Place::Past) {
                    self.ledger.past.add_unfinished(episode.into_episode(run.restore()).into());
                    return Ok(());
                }
                let no_run = || Unreadable::Damaged(format!("{export_id} belongs to no run"));
                self.ledger.restore(&run.restore(), episode).ok_or_else(no_run)?;
            }
            Record::Part {
                dataset,
                day,
                generation,
                number,
                rows,
                bytes,
                checksum,
                ranges,
                columns,
            } => {
                let ranges = ranges.into_iter().map(|(name, low, high)| (name.into(), low, high));
                let (dataset, ranges, learned) = (dataset.into(), ranges.collect(), Arc::default());
                self.parts.push(Part {
                    dataset,
                    day,
                    generation,
                    number,
                    rows,
                    bytes,
                    checksum,
                    ranges,
                    columns,
                    learned,
                });
            }
            Record::End => {
                self.ledger.finish_restoring();
                self.is_whole = true;
            }
        }
        Ok(())
    }
}

fn highest((id, at): (u64, i64)) -> (u64, Timestamp) {
    (id, at.into())
}

fn histogram(v2::Histogram { counts, total_micros }: v2::Histogram) -> Histogram {
    Histogram { counts, total_micros }
}

fn period(period: v2::Period) -> Period {
    let v2::Period { start, minutes, ended, ended_unhydrated, evicted, hydrations } = period;
    let (start, hydrations) = (start.into(), histogram(hydrations));
    Period { start, minutes, ended, ended_unhydrated, evicted, hydrations }
}

fn process(stored: v2::Process) -> (u32, Process) {
    let process = Process {
        heard_at: stored.heard_at.into(),
        synced: stored.synced,
        syncing: stored.syncing,
        shed: stored.shed,
        spoke_at: stored.spoke_at.unwrap_or(stored.heard_at).into(),
        alive_until: stored.alive_until.map(Into::into),
        offsets: stored.offsets,
        sync_id: stored.sync_id,
        said_goodbye: stored.said_goodbye,
        has_backlog: false,
    };
    (stored.number, process)
}

fn worker(v2::Worker { id, presence, stages }: v2::Worker, origin: i64) -> WorkerStages {
    let mut worker = WorkerStages::default().with(presence.into());
    worker.id = id;
    for (stage, offset) in stages {
        worker.record(stage.into(), origin.saturating_add(offset).into());
    }
    worker
}
