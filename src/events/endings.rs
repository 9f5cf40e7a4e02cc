//! Works out which of a recording's processes are still running, and which were killed.
//!
//! A host writes a line when it begins, and one when it exits. With only the first, it is running if its
//! sign of life says so, and is otherwise taken for killed.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::alive::Writer;
use crate::ledger::{Event, Input, News, RunId, Timestamp};

pub(super) fn time_of(input: &Input) -> Timestamp {
    match input {
        Input::Observe(observed) => observed.at,
        Input::Worker(state) => state.at,
        Input::Note(note) => note.at.unwrap_or(Timestamp::MIN),
        _ => Timestamp::MIN,
    }
}

/// Makes `writers` those that have not exited, and leaves in `inputs`, which are in order of time,
/// only the exit of each run's last process.
pub(super) fn settle(writers: &mut Vec<Writer>, inputs: &mut Vec<Input>, events: &[Event]) {
    // For each process of each run, whether it has exited.
    let mut runs = BTreeMap::<Arc<RunId>, BTreeMap<u32, bool>>::new();
    inputs.retain(|input| {
        let Input::Note(note) = input else { return true };
        let has_exited = match note.news {
            News::Began(_) => false,
            News::Exited => true,
            News::Panicked(_) | News::LeftOut => return true,
        };
        let processes = runs.entry(note.run.clone()).or_default();
        processes.insert(note.process, has_exited);
        !has_exited || processes.values().all(|has_exited| *has_exited)
    });
    writers.retain(|writer| {
        let processes = runs.get(&writer.run).zip(writer.process);
        processes.is_none_or(|(processes, process)| processes.get(&process) != Some(&true))
    });
    for Writer { run, process, .. } in writers.iter() {
        if let Some((processes, process)) = runs.get_mut(run).zip(*process) {
            processes.remove(&process);
        }
    }
    runs.retain(|_, processes| processes.values().any(|has_exited| !has_exited));
    let mut last_signs: BTreeMap<_, _> =
        runs.into_keys().map(|run| (run, Timestamp::MIN)).collect();
    let others = inputs.iter().filter_map(|input| Some((run_of(input)?, time_of(input))));
    for (run, at) in events.iter().map(|event| (&event.run, event.occurred_at)).chain(others) {
        if let Some(last) = last_signs.get_mut(run) {
            *last = at.max(*last);
        }
    }
    for (run, alive_until) in last_signs {
        let run = Arc::unwrap_or_clone(run);
        writers.push(Writer { run, process: None, alive_until, was_killed: true });
    }
}

pub(super) fn run_of(input: &Input) -> Option<&Arc<RunId>> {
    match input {
        Input::Observe(observed) => Some(&observed.key.run),
        Input::Worker(state) => Some(&state.run),
        Input::Note(note) => Some(&note.run),
        _ => None,
    }
}
