//! The ledger's inputs, to and from the frames of a version 2 journal.

use std::io;

use super::frames::{self, Unreadable};
use super::v2;
use super::values::setting;
use crate::ledger::{
    Details, EpisodeKey, Event, Heartbeat, Input, Note, Observed, Origin, Sender, Sign, Silence,
    Timestamp, WorkerState,
};

/// Appends the frame for inputs that were applied at `now`.
pub fn write(now: Timestamp, inputs: &[Input], out: &mut Vec<u8>) -> io::Result<()> {
    let turn = v2::Turn { now: now.micros(), inputs: inputs.iter().filter_map(store).collect() };
    frames::write(out, |body| minicbor::encode(&turn, body).map_err(io::Error::other))
}

/// That a worker steps is not stored, since it is taken for granted.
fn store(input: &Input) -> Option<v2::Input<'_>> {
    use v2::Input as Stored;
    fn stored(Sender { run, process }: &Sender) -> v2::Sender<'_> {
        v2::Sender { run: v2::RunId::of(run), process: *process }
    }
    Some(match input {
        Input::Worker(WorkerState { run, worker_id, silence, .. }) => {
            let (run, Silence { since, is_busy, whereabouts }) =
                (v2::RunId::of(run), silence.clone()?);
            let (since, whereabouts) = (since.micros(), serde_json::to_string(&whereabouts).ok());
            Stored::SilentWorker { run, worker_id: *worker_id, since, is_busy, whereabouts }
        }
        Input::Observe(observed) => {
            let Observed { key, worker_id, at, observation, .. } = &**observed;
            let EpisodeKey { run, export_id, dataflow_id } = key;
            let observation = v2::Observation::of(Some(*worker_id), observation.clone());
            Stored::Observe {
                run: v2::RunId::of(run),
                export_id,
                dataflow_id: *dataflow_id,
                at: at.micros(),
                observation,
            }
        }
        Input::Event(Event {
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
        }) => Stored::Event {
            run: v2::RunId::of(run),
            export_id,
            dataflow_id: *dataflow_id,
            worker_id: *worker_id,
            stage: (*stage).into(),
            occurred_at: occurred_at.micros(),
            workers: *workers,
            details: details.as_ref().map(Details::as_str),
            name: name.as_deref(),
            population: population.map(Into::into),
        },
        Input::Heartbeat(Heartbeat { sender, workers, shed, sent_at, has_backlog: _ }) => {
            Stored::Heartbeat {
                sender: stored(sender),
                workers: *workers,
                shed: *shed,
                sent_at: sent_at.map(Timestamp::micros),
            }
        }
        Input::SyncBegin { sender, worker_ids, id } => {
            Stored::SyncBegin { sender: stored(sender), worker_ids: worker_ids.clone(), id: *id }
        }
        Input::SyncEnd { sender, through, id } => {
            Stored::SyncEnd { sender: stored(sender), through: *through, id: *id }
        }
        Input::Note(note) => {
            let &Note { ref run, process, at, ref news } = &**note;
            let (at, news) = (at.map(Timestamp::micros), v2::News::of(news.clone()));
            Stored::Note { run: v2::RunId::of(run), process, at, news }
        }
        Input::Goodbye(sender) => Stored::Goodbye { sender: stored(sender) },
        &Input::Narrow { ref run, first_worker, workers } => {
            Stored::Narrow { run: v2::RunId::of(run), first_worker, workers }
        }
        Input::Announce { run, workers } => {
            Stored::Announce { run: v2::RunId::of(run), workers: *workers }
        }
        Input::Retire(run) => Stored::Retire { run: v2::RunId::of(run) },
        Input::Dismiss(run) => Stored::Dismiss { run: v2::RunId::of(run) },
        Input::Sign(sign) => {
            let &Sign { ref run, process, at, alive_until, offsets } = &**sign;
            let (at, alive_until) = (at.micros(), alive_until.map(Timestamp::micros));
            Stored::Sign { run: v2::RunId::of(run), process, at, alive_until, offsets }
        }
        Input::Set(assignment) => Stored::Set { assignment: v2::Assignment::of(assignment) },
        Input::Reset(setting) => Stored::Reset { setting: setting.name() },
        Input::Configure(all) => {
            Stored::Configure { assignments: all.iter().map(v2::Assignment::of).collect() }
        }
        Input::CollectorWasDown => Stored::CollectorWasDown,
        Input::Restarted => Stored::Restarted,
        Input::ClockSet(from) => Stored::ClockSet { from: from.micros() },
        Input::Unauthorized(count) => Stored::Unauthorized { count: *count },
    })
}

pub fn restore(input: v2::Input) -> Result<Input, Unreadable> {
    use v2::Input as Stored;
    let restored = |v2::Sender { run, process }| Sender { run: run.restore(), process };
    Ok(match input {
        Stored::Event {
            run,
            export_id,
            dataflow_id,
            worker_id,
            stage,
            occurred_at,
            workers,
            details,
            name,
            population,
        } => Input::Event(Event {
            run: run.restore(),
            export_id: export_id.into(),
            dataflow_id,
            worker_id,
            stage: stage.into(),
            occurred_at: occurred_at.into(),
            workers,
            name: name.map(Into::into),
            population: population.map(Into::into),
            details: details.map(Details::from_canonical),
        }),
        Stored::Heartbeat { sender, workers, shed, sent_at } => {
            let (sender, sent_at) = (restored(sender), sent_at.map(Into::into));
            Input::Heartbeat(Heartbeat { sender, workers, shed, sent_at, has_backlog: false })
        }
        Stored::SyncBegin { sender, worker_ids, id } => {
            Input::SyncBegin { sender: restored(sender), worker_ids, id }
        }
        Stored::SyncEnd { sender, through, id } => {
            Input::SyncEnd { sender: restored(sender), through, id }
        }
        Stored::Observe { run, export_id, dataflow_id, at, observation } => {
            let (worker_id, observation) = observation.restore();
            Input::Observe(Box::new(Observed {
                key: EpisodeKey::new(&run.restore(), export_id, dataflow_id),
                worker_id: worker_id.unwrap_or(0),
                at: at.into(),
                observation,
                origin: Origin::Stored,
            }))
        }
        Stored::SilentWorker { run, worker_id, since, is_busy, whereabouts } => {
            let whereabouts =
                whereabouts.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
            let silence = Some(Silence { since: since.into(), is_busy, whereabouts });
            Input::Worker(WorkerState { run: run.restore(), worker_id, at: since.into(), silence })
        }
        Stored::Note { run, process, at, news } => {
            let (run, at, news) = (run.restore(), at.map(Into::into), news.restore());
            Input::Note(Box::new(Note { run, process, at, news }))
        }
        Stored::Goodbye { sender } => Input::Goodbye(restored(sender)),
        Stored::Narrow { run, first_worker, workers } => {
            Input::Narrow { run: run.restore(), first_worker, workers }
        }
        Stored::Announce { run, workers } => Input::Announce { run: run.restore(), workers },
        Stored::Retire { run } => Input::Retire(run.restore()),
        Stored::Dismiss { run } => Input::Dismiss(run.restore()),
        Stored::Sign { run, process, at, alive_until, offsets } => {
            let (run, at, alive_until) = (run.restore(), at.into(), alive_until.map(Into::into));
            Input::Sign(Box::new(Sign { run, process, at, alive_until, offsets }))
        }
        Stored::Set { assignment } => Input::Set(assignment.restore()?),
        Stored::Reset { setting: name } => Input::Reset(setting(name)?),
        Stored::Configure { assignments } => Input::Configure(
            assignments.iter().map(v2::Assignment::restore).collect::<Result<_, _>>()?,
        ),
        Stored::CollectorWasDown => Input::CollectorWasDown,
        Stored::Restarted => Input::Restarted,
        Stored::ClockSet { from } => Input::ClockSet(from.into()),
        Stored::Unauthorized { count } => Input::Unauthorized(count),
    })
}
