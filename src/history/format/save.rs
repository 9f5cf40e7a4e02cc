//! A ledger and its list of files, as the records of a version 2 checkpoint.
//!
//! Each struct is taken apart in full, so that a field added to one does not compile until it is
//! stored here, or passed over on purpose.

use super::v2::{self, Record};
use crate::history::Part;
use crate::ledger::saved::{
    Histogram, Jump, Loss, OpenPredecessors, Period, Process, Replica, SavedEpisode, SavedLedger,
    State, WorkerStages,
};
use crate::ledger::{
    Anomaly, Episode, EpisodeKey, Population, Retention, Run, Settings, Timestamp,
};

/// The records, made as they are taken. What follows from the episodes is left out.
pub fn records<'a>(ledger: &'a SavedLedger, parts: &'a [Part]) -> impl Iterator<Item = Record<'a>> {
    let SavedLedger { snapshot, past } = ledger;
    let State {
        now,
        jumps,
        settings,
        replicas,
        predecessors,
        retention,
        summary,
        anomalies,
        ends,
        listening_since: _,
        storage_failure: _,
    } = &snapshot.state;
    let Settings { configured, altered } = settings;
    let [configured, altered] =
        [configured, altered].map(|all| all.iter().map(v2::Assignment::of).collect());
    let retention = Population::ALL.into_iter().zip(*retention).map(|(population, counts)| {
        let Retention {
            expired,
            evicted,
            hydrations,
            live_episodes: _,
            lingering_episodes: _,
            row_count: _,
            bytes: _,
        } = counts;
        let (population, hydrations) = (population.into(), histogram(hydrations));
        Record::Retention { population, expired, evicted, hydrations }
    });
    let anomalies = anomalies.0.iter().map(|Anomaly { kind, count, last_seen_at, example }| {
        let (kind, count, last_seen_at) = ((*kind).into(), *count, last_seen_at.micros());
        Record::Anomaly { kind, count, last_seen_at, example }
    });
    let replicas =
        replicas.0.iter().flat_map(|(name, Replica { runs, forgotten, tally: _, live: _ })| {
            let replica = Record::Replica { name, forgotten: forgotten.map(highest) };
            [replica].into_iter().chain(runs.iter().map(|held| run(held, false)))
        });
    let predecessors = predecessors.0.iter().map(|((run, export_id), of_id)| {
        let OpenPredecessors { open, newest } = &**of_id;
        let (open, newest) = (open.iter().copied().collect(), newest.clone().into_iter().collect());
        Record::OpenPredecessors { run: v2::RunId::of(run), export_id, open, newest }
    });
    let summary = summary.0.iter().map(|((replica, population), periods)| Record::Summary {
        replica: replica.as_deref(),
        population: (*population).into(),
        periods: periods.iter().copied().map(period).collect(),
    });
    let jumps =
        jumps.0.iter().map(|&Jump { micros, doubted_until }| (micros, doubted_until.micros()));
    let (now, ends, jumps) = (now.micros(), *ends, jumps.collect());
    let ledger = [Record::Ledger { now, ends, configured, altered, jumps }];
    let state = ledger.into_iter().chain(retention).chain(anomalies).chain(replicas);
    let state = state.chain(predecessors).chain(summary);
    let finished = past.all_finished().map(
        |(EpisodeKey { run, export_id, dataflow_id }, population, [last_event_at, ended_at])| {
            Record::Finished {
                run: v2::RunId::of(run),
                export_id,
                dataflow_id: *dataflow_id,
                population: population.into(),
                last_event_at: last_event_at.micros(),
                ended_at: ended_at.micros(),
            }
        },
    );
    let unfinished = past.all_unfinished().map(|left| episode(left, true));
    let past = past.runs().map(|left| run(left, true)).chain(finished).chain(unfinished);
    let episodes = snapshot.episodes().map(|held| episode(held, false));
    state.chain(parts.iter().map(part)).chain(episodes).chain(past).chain([Record::End])
}

fn highest((id, at): (u64, Timestamp)) -> (u64, i64) {
    (id, at.micros())
}

fn histogram(Histogram { counts, total_micros }: Histogram) -> v2::Histogram {
    v2::Histogram { counts, total_micros }
}

fn period(period: Period) -> v2::Period {
    let Period { start, minutes, ended, ended_unhydrated, evicted, hydrations } = period;
    let (start, hydrations) = (start.micros(), histogram(hydrations));
    v2::Period { start, minutes, ended, ended_unhydrated, evicted, hydrations }
}

fn run(run: &Run, is_past: bool) -> Record<'_> {
    let Run {
        id,
        status,
        workers,
        last_seen_at,
        episodes: _,
        departed,
        synced_through,
        in_process,
        processes,
        departed_lost,
        ended_by,
        first_seen_at,
        alive_until,
        event_offset,
        first_worker,
        clashed_at,
        silent_workers: _,
        stepped_again_at: _,
        panicked,
        is_dismissed,
        notes,
        roster,
    } = run;
    let life = v2::Life {
        departed_lost: *departed_lost,
        ended_by: ended_by.map(Into::into),
        first_seen_at: first_seen_at.map(Timestamp::micros),
        alive_until: alive_until.map(Timestamp::micros),
        event_offset: *event_offset,
        first_worker: *first_worker,
        clashed_at: clashed_at.map(Timestamp::micros),
        panicked: panicked.iter().copied().collect(),
        is_dismissed: *is_dismissed,
        notes: Some(Box::new(v2::Notes::of((**notes).clone()))),
        roster: Some(Box::new(v2::Roster::of(roster))),
    };
    Record::Run {
        id: v2::RunId::of(id),
        status: (*status).into(),
        workers: *workers,
        last_seen_at: last_seen_at.micros(),
        departed: departed.map(highest),
        synced_through: synced_through.clone().into_iter().collect(),
        in_process: *in_process,
        processes: processes.clone().into_iter().map(process).collect(),
        life: Some(life),
        is_past,
    }
}

fn process((number, process): (u32, Process)) -> v2::Process {
    let Process {
        heard_at,
        synced,
        syncing,
        shed,
        spoke_at,
        alive_until,
        offsets,
        sync_id,
        said_goodbye,
        has_backlog: _,
    } = process;
    v2::Process {
        number,
        heard_at: heard_at.micros(),
        synced,
        syncing,
        shed,
        spoke_at: Some(spoke_at.micros()),
        alive_until: alive_until.map(Timestamp::micros),
        offsets,
        sync_id,
        said_goodbye,
    }
}

fn part(part: &Part) -> Record<'_> {
    let Part {
        dataset,
        day,
        generation,
        number,
        rows,
        bytes,
        checksum,
        ref ranges,
        columns,
        learned: _,
    } = *part;
    let ranges = ranges.iter().map(|(name, low, high)| (name.as_str(), *low, *high)).collect();
    let dataset = dataset.into();
    Record::Part { dataset, day, generation, number, rows, bytes, checksum, ranges, columns }
}

fn episode(episode: &Episode, is_past: bool) -> Record<'_> {
    let SavedEpisode {
        export_id,
        dataflow_id,
        name,
        details,
        population,
        superseded,
        declared_workers,
        workers,
        row_details,
        end,
        loss,
        has_left,
        observations,
    } = episode.save();
    let observations = observations.into_iter().map(|(id, own)| v2::Observation::of(Some(id), own));
    let origin = episode.installed_at();
    let worker = |worker: WorkerStages| {
        let stages =
            worker.rows(u8::MAX).map(|(stage, at)| (stage.into(), at.micros_since(origin)));
        v2::Worker { id: worker.id, presence: worker.presence.into(), stages: stages.collect() }
    };
    let row_details = row_details.into_iter().map(|(stage, details, workers)| v2::RowDetails {
        stage: stage.into(),
        details,
        workers,
    });
    Record::Episode {
        run: v2::RunId::of(episode.run()),
        export_id,
        dataflow_id,
        name,
        details,
        population: population.into(),
        superseded,
        declared_workers,
        origin: origin.micros(),
        workers: workers.into_iter().map(worker).collect(),
        row_details: row_details.collect(),
        end: end.map(|end| v2::End { at: end.at.micros(), sequence: end.sequence }),
        loss: loss.map(|Loss { by, alive_until }| v2::Loss {
            by: by.map(Into::into),
            alive_until: alive_until.map(Timestamp::micros),
        }),
        observations: (observations.len() > 0).then(|| observations.collect()),
        place: is_past.then_some(v2::Place::Past).or(has_left.then_some(v2::Place::Returned)),
    }
}
