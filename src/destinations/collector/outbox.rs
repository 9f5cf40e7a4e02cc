//! Holds what the collector has yet to hear, by episode, so that it can be shed by episode.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::ledger::{Event, Input, Population, RunId, Sender, Stage};

/// A request stops growing at about this many bytes.
const REQUEST_BYTES: usize = 1 << 20;
/// Hydrating for longer than this makes a transient episode worth keeping over others.
const SLOW_MICROS: i64 = 1_000_000;

type Key = (Arc<RunId>, Arc<str>, u64);

/// This process's part of a run.
#[derive(Debug)]
struct Local {
    /// Its first worker's id, which no other process of the run has.
    process: u32,
    workers: u32,
    /// The highest dataflow id that each of its workers has installed.
    newest: BTreeMap<u32, Option<u64>>,
    shed: u64,
    retired: bool,
}

/// This process's events of one episode. Live ones keep all, to send them again on request.
#[derive(Debug)]
struct Held {
    key: Key,
    events: Vec<Event>,
    acknowledged: usize,
    installed: usize,
    dropped: usize,
    /// Its place in the order of shedding and its size, once every worker here has dropped it.
    ended: Option<(Worth, usize)>,
}

/// Episodes are shed in this order, and oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    Routine,
    Notable,
    User,
    /// A slower worker here may have yet to install it.
    Unfinished,
}

#[derive(Debug, Default)]
pub(super) struct Outbox {
    runs: BTreeMap<Arc<RunId>, Local>,
    /// Episodes are numbered in order of installation, and sent in that order.
    numbers: foldhash::HashMap<Key, u64>,
    next_number: u64,
    held: BTreeMap<u64, Held>,
    unsent: BTreeSet<u64>,
    ended: BTreeSet<(Worth, u64)>,
    ended_bytes: usize,
    budget: usize,
    /// The collector's picture of this process must be replaced.
    pub resync: bool,
}

fn size(event: &Event) -> usize {
    let details = event.details.as_ref().map_or(0, |details| details.as_str().len());
    let text = event.export_id.len() + event.name.as_ref().map_or(0, |name| name.len());
    2 * size_of::<Event>() + details + text
}

/// Adds inputs to a request until it is full, and says how many.
pub(super) fn fill(request: &mut Vec<Input>, inputs: impl Iterator<Item = Input>) -> usize {
    let (before, mut bytes) = (request.len(), 0);
    request.extend(inputs.take_while(|input| {
        let fits = bytes < REQUEST_BYTES;
        bytes += if let Input::Event(event) = input { size(event) } else { 0 };
        fits
    }));
    request.len() - before
}

impl Outbox {
    pub fn new(budget: usize) -> Self {
        Self { budget, ..Self::default() }
    }

    pub fn is_delivered(&self) -> bool {
        self.unsent.is_empty() && !self.resync
    }

    pub fn attach(&mut self, run: &Arc<RunId>, worker_id: u32, workers: u32) {
        for (older, local) in &mut self.runs {
            local.retired |= older.replica == run.replica && older.run < run.run;
        }
        let new = || Local {
            process: worker_id,
            workers,
            newest: BTreeMap::new(),
            shed: 0,
            retired: false,
        };
        self.runs.entry(run.clone()).or_insert_with(new).newest.entry(worker_id).or_default();
    }

    pub fn take(&mut self, inputs: &[Input]) {
        for input in inputs {
            match input {
                Input::Event(event) => self.add(event),
                Input::Retire(run) => {
                    self.runs.get_mut(run).into_iter().for_each(|l| l.retired = true)
                }
                _ => {}
            }
        }
        while self.ended_bytes > self.budget
            && let Some((_, number)) = self.ended.first().copied()
        {
            if let Some(local) = self.remove(number).and_then(|(run, ..)| self.runs.get_mut(&run)) {
                local.shed += 1;
            }
            // The collector may hold its first events, or the other processes' part of it.
            self.resync = true;
        }
    }

    fn add(&mut self, event: &Event) {
        let key = (event.run.clone(), event.export_id.clone(), event.dataflow_id);
        let number = *self.numbers.entry(key.clone()).or_insert_with(|| {
            self.next_number += 1;
            self.next_number
        });
        let held = self.held.entry(number).or_insert_with(|| Held {
            key,
            events: Vec::new(),
            acknowledged: 0,
            installed: 0,
            dropped: 0,
            ended: None,
        });
        if let Some((worth, bytes)) = held.ended.take() {
            self.ended.remove(&(worth, number));
            self.ended_bytes -= bytes;
        }
        held.events.push(event.clone());
        self.unsent.insert(number);
        held.installed += usize::from(event.stage == Stage::Installed);
        held.dropped += usize::from(event.stage == Stage::Dropped);
        let mut local = self.runs.get_mut(&event.run);
        if let Some(newest) =
            local.as_mut().and_then(|local| local.newest.get_mut(&event.worker_id))
        {
            *newest = (*newest).max(Some(event.dataflow_id));
        }
        if held.dropped == held.installed {
            let whole = local.is_none_or(|local| held.dropped >= local.newest.len());
            let worth = if whole { worth(&held.events) } else { Worth::Unfinished };
            let bytes = held.events.iter().map(size).sum();
            held.ended = Some((worth, bytes));
            self.ended.insert((worth, number));
            self.ended_bytes += bytes;
        }
    }

    fn remove(&mut self, number: u64) -> Option<Key> {
        let held = self.held.remove(&number)?;
        self.numbers.remove(&held.key);
        self.unsent.remove(&number);
        if let Some((worth, bytes)) = held.ended {
            self.ended.remove(&(worth, number));
            self.ended_bytes -= bytes;
        }
        Some(held.key)
    }

    fn senders(&self) -> impl Iterator<Item = (Sender, &Local)> {
        self.runs
            .iter()
            .map(|(run, local)| (Sender { run: run.clone(), process: local.process }, local))
    }

    pub fn heartbeats(&mut self) -> Vec<Input> {
        let delivered = self.is_delivered();
        self.runs.retain(|_, local| !(local.retired && delivered));
        let beat = |(sender, local): (_, &Local)| Input::Heartbeat {
            sender,
            workers: Some(local.workers),
            shed: local.shed,
        };
        self.senders().map(beat).collect()
    }

    /// If a resync is due, everything held between its two marks. That counts as sending it.
    pub fn live_state(&mut self) -> Vec<Input> {
        if !std::mem::take(&mut self.resync) {
            return Vec::new();
        }
        let begin = self.senders().map(|(sender, local)| Input::SyncBegin {
            sender,
            worker_ids: local.newest.keys().copied().collect(),
        });
        let events = self.held.values().flat_map(|held| &held.events).cloned().map(Input::Event);
        let end = self.senders().map(|(sender, local)| Input::SyncEnd {
            sender,
            through: local.newest.values().copied().min().flatten(),
        });
        let inputs = begin.chain(events).chain(end).collect();
        let all: Vec<_> =
            self.held.iter().map(|(number, held)| (*number, held.events.len())).collect();
        self.acknowledge(&all);
        inputs
    }

    /// Adds unsent events to `request`, and gives what to [acknowledge](Self::acknowledge) for
    /// them.
    pub fn batch(&self, request: &mut Vec<Input>) -> Vec<(u64, usize)> {
        let unsent =
            self.unsent.iter().filter_map(|number| Some((*number, self.held.get(number)?)));
        let events = unsent.flat_map(|(number, held)| {
            (1..)
                .zip(&held.events)
                .skip(held.acknowledged)
                .map(move |(count, e)| (number, count, e))
        });
        let added = fill(request, events.clone().map(|(_, _, event)| Input::Event(event.clone())));
        events.take(added).map(|(number, count, _)| (number, count)).collect()
    }

    /// Notes, for each episode, how many of its events have arrived.
    pub fn acknowledge(&mut self, batch: &[(u64, usize)]) {
        for (number, count) in batch {
            let Some(held) = self.held.get_mut(number) else { continue };
            held.acknowledged = *count;
            if *count == held.events.len() {
                self.unsent.remove(number);
                if held.ended.is_some() {
                    self.remove(*number);
                }
            }
        }
    }
}

/// The worth of an ended episode, whose first event is an `installed`.
fn worth(events: &[Event]) -> Worth {
    let times = |stage| events.iter().filter(move |e| e.stage == stage).map(|e| e.occurred_at);
    let population = events.first().map(|e| e.population.unwrap_or(Population::of(&e.export_id)));
    let started = times(Stage::Started).min().or(times(Stage::Installed).min());
    let took =
        times(Stage::Hydrated).max().zip(started).map(|(end, start)| end.micros_since(start));
    let everywhere = times(Stage::Hydrated).count() == times(Stage::Installed).count();
    match population {
        Some(Population::Transient) if everywhere && took <= Some(SLOW_MICROS) => Worth::Routine,
        Some(Population::Transient) => Worth::Notable,
        _ => Worth::User,
    }
}
