//! A run of a made-up program: workers that follow one script, in processes with real reporters.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;

use super::super::conversation::Conversation;
use super::collector::Key;
use crate::ledger::{Details, Event, Input, RunId, Stage, Timestamp};

/// A stage of an export id and a dataflow id.
type Step = (Stage, &'static str, u64);

/// Dataflows of one or two exports. An id may be reused before its last use is dropped.
fn script(random: &mut Rng) -> Vec<Step> {
    let (mut script, mut open) = (Vec::new(), Vec::<Vec<Step>>::new());
    for dataflow in 0..random.u64(1..8) {
        let count = random.usize(1..3);
        for id in random.choose_multiple(["u1", "u2", "u3", "t1"], count) {
            let later: &[_] = match random.u8(..6) {
                0 => &Stage::ALL[1..],
                1 => &[Stage::Dropped],
                2 => &[Stage::Started],
                3 => &[Stage::Started, Stage::Hydrated],
                _ => &[Stage::Started, Stage::Hydrated, Stage::Dropped],
            };
            script.push((Stage::Installed, id, dataflow));
            open.push(later.iter().rev().map(|stage| (*stage, id, dataflow)).collect());
        }
        for _ in 0..random.usize(..8) {
            let which = random.usize(..open.len());
            script.extend(open[which].pop());
        }
    }
    script.extend(open.into_iter().flat_map(|steps| steps.into_iter().rev()));
    script
}

pub struct Process {
    pub conversation: Conversation,
    /// Each worker's id, and how far it is through the script.
    workers: BTreeMap<u32, usize>,
    pub next_request: Timestamp,
    pub paused_until: Timestamp,
    pub cut_off_until: Timestamp,
    pub is_dead: bool,
    pub has_exited: bool,
}

pub struct Host {
    pub run: Arc<RunId>,
    pub processes: Vec<Process>,
    script: Vec<Step>,
    workers: u32,
    /// Large ones have episodes leave over budget.
    details: Option<Details>,
}

impl Host {
    pub fn start(number: u64, now: Timestamp, random: &mut Rng) -> Self {
        let (run, count, threads) =
            (Arc::new(RunId::new("r", number)), random.u32(1..4), random.u32(1..3));
        let process = |index| {
            let mut conversation = Conversation::new([2000, 1 << 20, 1 << 20][random.usize(..3)]);
            let bytes = [1, 1000, 1 << 20][random.usize(..3)];
            (conversation.request_bytes, conversation.max_request_bytes) = (bytes, bytes);
            let ids = index * threads..(index + 1) * threads;
            for id in ids.clone() {
                conversation.outbox.attach(&run, id, count * threads);
            }
            let (workers, is_dead, has_exited) = (ids.map(|id| (id, 0)).collect(), false, false);
            Process {
                conversation,
                workers,
                next_request: now,
                paused_until: now,
                cut_off_until: now,
                is_dead,
                has_exited,
            }
        };
        let processes = (0..count).map(process).collect();
        let large =
            || Details::new(&[("a".into(), "a".repeat(16_000).into())].into_iter().collect());
        let details = (random.u8(..16) == 0).then(large);
        Self { run, processes, script: script(random), workers: count * threads, details }
    }

    /// Each worker of the process takes up to `steps()` more steps.
    pub fn work(&mut self, process: usize, now: Timestamp, mut steps: impl FnMut() -> usize) {
        let Process { conversation, workers, .. } = &mut self.processes[process];
        for (worker, done) in workers {
            for (stage, id, dataflow) in self.script.iter().skip(*done).take(steps()) {
                let (run, workers) = (self.run.clone(), Some(self.workers));
                let details =
                    self.details.clone().filter(|_| *stage == Stage::Installed && *worker == 0);
                // Each stage has a time of its own, so that every hydration is notable.
                let at = Timestamp::from_micros(now.micros() - 1000 + *done as i64);
                let event = Event {
                    run,
                    workers,
                    details,
                    ..Event::new(id, *dataflow, *worker, *stage, at)
                };
                conversation.outbox.take(&[Input::Event(event)]);
                *done += 1;
            }
        }
    }

    /// The process does the rest of its work, and says goodbye.
    pub fn exit(&mut self, process: usize, now: Timestamp) {
        self.work(process, now, || usize::MAX);
        self.processes[process].conversation.outbox.take(&[Input::Retire(self.run.clone())]);
        self.processes[process].has_exited = true;
    }

    /// Whether each of the process's workers has hydrated every user export that it now runs.
    pub fn is_well(&self, process: usize) -> bool {
        self.processes[process].workers.values().all(|done| {
            let mut current = BTreeMap::new();
            for &(stage, id, dataflow) in self.script[..*done].iter().filter(|step| step.1 != "t1")
            {
                if current.get(id).is_none_or(|(newest, _)| *newest <= dataflow) {
                    current.insert(id, (dataflow, stage));
                }
            }
            current.values().all(|(_, stage)| *stage >= Stage::Hydrated)
        })
    }

    /// The episodes that are never dropped.
    pub fn lasting_exports(&self, only_current: bool) -> BTreeSet<Key> {
        let installs = self.script.iter().filter(|step| step.0 == Stage::Installed);
        let ends = |step: &Step, (_, id, dataflow): &Step| {
            *step == (Stage::Dropped, id, *dataflow)
                || only_current && step.1 == *id && step.2 > *dataflow
        };
        let lasting =
            installs.filter(|install| !self.script.iter().any(|step| ends(step, install)));
        lasting.map(|(_, id, dataflow)| (self.run.run, id.to_string(), *dataflow)).collect()
    }
}
