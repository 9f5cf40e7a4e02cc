//! Holds what the collector has yet to hear, by episode, so that it can be shed by episode.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::observations::Observations;
use crate::events::Unwritable;
use crate::ledger::{
    EpisodeKey, Event, Heartbeat, Input, News, Note, Population, RunId, Sender, Stage, Timestamp,
};

/// Hydrating for longer than this makes a transient episode worth keeping over others.
const SLOW_MICROS: i64 = 1_000_000;

/// This process's part of a run.
#[derive(Debug)]
struct Local {
    /// Its first worker's id, which no other process of the run has.
    process: u32,
    workers: u32,
    /// The highest dataflow id that each of its workers has installed.
    newest: BTreeMap<u32, Option<u64>>,
    shed: u64,
    /// The highest dataflow id that was shed, until live state has been complete up to there.
    shed_through: Option<u64>,
    /// It is to say goodbye, once its events have gone.
    retired: bool,
    /// This process has begun a newer run of the replica, so a heartbeat would read as a rival's.
    replaced: bool,
}

impl Local {
    /// The highest dataflow id that all its workers have installed.
    fn through(&self) -> Option<u64> {
        self.newest.values().copied().min().flatten()
    }

    fn has_caught_up(&self) -> bool {
        self.shed_through.is_some_and(|shed| Some(shed) <= self.through())
    }
}

/// This process's events of one episode. Live ones keep all, to send them again on request.
#[derive(Debug)]
struct Held {
    key: EpisodeKey,
    events: Vec<Event>,
    acknowledged: usize,
    installed: usize,
    dropped: usize,
    /// Its place in the order of shedding and its size, once every worker here has dropped it.
    ended: Option<(ShedOrder, usize)>,
}

/// Episodes are shed in this order, and oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum ShedOrder {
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
    numbers: foldhash::HashMap<EpisodeKey, u64>,
    next_number: u64,
    held: BTreeMap<u64, Held>,
    unsent: BTreeSet<u64>,
    ended: BTreeSet<(ShedOrder, u64)>,
    ended_bytes: usize,
    budget: usize,
    /// The collector's picture of this process must be replaced.
    resync: bool,
    sync_id: u64,
    shed: u64,
    unwritable: Unwritable,
    pub observations: Observations,
}

fn size(event: &Event) -> usize {
    let details = event.details.as_ref().map_or(0, |details| details.as_str().len());
    let text = event.export_id.len() + event.name.as_ref().map_or(0, |name| name.len());
    2 * size_of::<Event>() + details + text
}

/// Roughly the bytes that `inputs` take in a request.
pub(super) fn size_of_all(inputs: &[Input]) -> usize {
    inputs.iter().map(|input| if let Input::Event(event) = input { size(event) } else { 0 }).sum()
}

/// Adds inputs to a request, up to `limit` bytes and at least one event, and says how many.
pub(super) fn fill(
    request: &mut Vec<Input>,
    inputs: impl Iterator<Item = Input>,
    limit: usize,
) -> usize {
    let (before, mut bytes) = (request.len(), 0);
    request.extend(inputs.take_while(|input| {
        let is_first = bytes == 0;
        bytes += size_of_all(std::slice::from_ref(input));
        is_first || bytes <= limit
    }));
    request.len() - before
}

impl Outbox {
    pub fn new(budget: usize) -> Self {
        Self { budget, ..Self::default() }
    }

    pub fn is_delivered(&self) -> bool {
        self.unsent.is_empty() && !self.resync && self.observations.is_sent()
    }

    /// Whether nothing is left to send once `batch` has arrived.
    pub fn is_delivered_with(&self, batch: &[(u64, usize)]) -> bool {
        // A batch takes episodes in order, so it has them all if it has the whole of the last.
        let last = self
            .unsent
            .last()
            .and_then(|number| Some((*number, self.held.get(number)?.events.len())));
        last.is_none_or(|last| batch.contains(&last)) && !self.resync && self.observations.is_sent()
    }

    pub fn owes_goodbye(&self) -> bool {
        self.runs.values().any(|local| local.retired)
    }

    pub fn ask_for_resync(&mut self) {
        self.resync = !self.runs.is_empty();
    }

    /// What has not been sent, and never will be.
    pub fn complaints(&self) -> impl Iterator<Item = String> {
        let shed = (self.shed > 0).then(|| {
            format!(
                "{} ended episodes were shed while the collector was away; Collector::buffer_bytes \
                 keeps more",
                self.shed
            )
        });
        shed.into_iter().chain(self.unwritable.complaint())
    }

    pub fn attach(&mut self, run: &Arc<RunId>, worker_id: u32, workers: u32) {
        for (older, local) in &mut self.runs {
            local.replaced |= older.replica == run.replica && older.run < run.run;
            local.retired |= local.replaced;
        }
        let new = || Local {
            process: worker_id,
            workers,
            newest: BTreeMap::new(),
            shed: 0,
            shed_through: None,
            retired: false,
            replaced: false,
        };
        self.runs.entry(run.clone()).or_insert_with(new).newest.entry(worker_id).or_default();
    }

    pub fn take(&mut self, inputs: &[Input]) {
        for input in inputs {
            match input {
                Input::Event(event) => match self.unwritable.fit(event) {
                    Some(event) => self.add(&event),
                    None => self.note_left_out(&event.run),
                },
                Input::Note(note) => self.add_note(&note.run, note.at, note.news.clone()),
                Input::Observe(observed) if self.numbers.contains_key(&observed.key) => {
                    self.observations.add(observed)
                }
                Input::Observe(observed) => self.observations.add_late(observed),
                Input::Worker(state) => self.observations.add_worker(state),
                Input::Retire(run) => {
                    if let Some(local) = self.runs.get_mut(run) {
                        local.retired = true;
                    }
                }
                _ => {}
            }
        }
        while self.ended_bytes > self.budget
            && let Some((_, number)) = self.ended.first().copied()
        {
            if let Some(EpisodeKey { run, dataflow_id, .. }) = self.remove(number)
                && let Some(local) = self.runs.get_mut(&run)
            {
                local.shed += 1;
                local.shed_through = local.shed_through.max(Some(dataflow_id));
            }
            self.shed += 1;
            // The collector may hold its first events, or the other processes' part of it.
            self.resync = true;
        }
        // Live state says nothing of a dataflow that a slow worker here has yet to install.
        self.resync |= self.runs.values().any(Local::has_caught_up);
    }

    /// A note goes as a heartbeat, so it must have the number by which this process is known.
    fn add_note(&mut self, run: &Arc<RunId>, at: Option<Timestamp>, news: News) {
        if let Some(Local { process, .. }) = self.runs.get(run) {
            self.observations.add_note(Note { run: run.clone(), process: *process, at, news });
        }
    }

    /// Has the collector told that it will never hear all of the run.
    pub fn note_left_out(&mut self, run: &Arc<RunId>) {
        self.add_note(run, None, News::LeftOut);
    }

    fn add(&mut self, event: &Event) {
        let key = event.key();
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
        if let Some((shed_order, bytes)) = held.ended.take() {
            self.ended.remove(&(shed_order, number));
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
            let shed_order = if whole { shed_order(&held.events) } else { ShedOrder::Unfinished };
            let bytes =
                held.events.iter().map(size).sum::<usize>() + self.observations.bytes(&held.key);
            held.ended = Some((shed_order, bytes));
            self.ended.insert((shed_order, number));
            self.ended_bytes += bytes;
        }
    }

    fn remove(&mut self, number: u64) -> Option<EpisodeKey> {
        let held = self.held.remove(&number)?;
        self.numbers.remove(&held.key);
        self.observations.remove(&held.key);
        self.unsent.remove(&number);
        if let Some((shed_order, bytes)) = held.ended {
            self.ended.remove(&(shed_order, number));
            self.ended_bytes -= bytes;
        }
        Some(held.key)
    }

    fn senders(&self) -> impl Iterator<Item = (Sender, &Local)> {
        self.runs
            .iter()
            .map(|(run, local)| (Sender { run: run.clone(), process: local.process }, local))
    }

    pub fn heartbeats(&self, now: Timestamp) -> Vec<Input> {
        let current = self.senders().filter(|(_, local)| !local.replaced);
        let beat = |(sender, local): (_, &Local)| Heartbeat {
            sender,
            workers: Some(local.workers),
            shed: local.shed,
            sent_at: Some(now),
            has_backlog: false,
        };
        current.map(beat).map(Input::Heartbeat).collect()
    }

    /// Adds a goodbye for each retired run, and gives the runs to [forget](Self::forget) for them.
    pub fn goodbyes(&self, request: &mut Vec<Input>) -> Vec<Arc<RunId>> {
        let retired =
            || self.senders().filter(|(_, local)| local.retired).map(|(sender, _)| sender);
        request.extend(retired().map(Input::Goodbye));
        retired().map(|sender| sender.run).collect()
    }

    pub fn forget(&mut self, runs: &[Arc<RunId>]) {
        self.runs.retain(|run, _| !runs.contains(run));
        self.observations.forget_runs(runs);
    }

    /// If a resync is due, everything held between its two marks. That counts as sending it.
    pub fn live_state(&mut self, now: Timestamp) -> Vec<Input> {
        if !std::mem::take(&mut self.resync) {
            return Vec::new();
        }
        // By the time, so that it also rises across a restart that keeps its run's number.
        self.sync_id = now.micros().unsigned_abs().max(self.sync_id + 1);
        let id = Some(self.sync_id);
        let begin = self.senders().map(|(sender, local)| Input::SyncBegin {
            sender,
            worker_ids: local.newest.keys().copied().collect(),
            id,
        });
        let events = self.held.values().flat_map(|held| &held.events).cloned().map(Input::Event);
        let end = self.senders().map(|(sender, local)| Input::SyncEnd {
            sender,
            through: local.through(),
            id,
        });
        let inputs = begin.chain(events).chain(end).collect();
        for local in self.runs.values_mut().filter(|local| local.has_caught_up()) {
            local.shed_through = None;
        }
        let all: Vec<_> =
            self.held.iter().map(|(number, held)| (*number, held.events.len())).collect();
        self.acknowledge(&all);
        inputs
    }

    /// Adds unsent events to `request`, and gives what to [acknowledge](Self::acknowledge) for
    /// them.
    pub fn batch(&self, request: &mut Vec<Input>, limit: usize) -> Vec<(u64, usize)> {
        let unsent =
            self.unsent.iter().filter_map(|number| Some((*number, self.held.get(number)?)));
        let events = unsent.flat_map(|(number, held)| {
            (1..)
                .zip(&held.events)
                .skip(held.acknowledged)
                .map(move |(count, e)| (number, count, e))
        });
        let added =
            fill(request, events.clone().map(|(_, _, event)| Input::Event(event.clone())), limit);
        events.take(added).map(|(number, count, _)| (number, count)).collect()
    }

    /// Takes observations of the episodes whose events have all arrived, or are in `batch`. Gives
    /// what to [acknowledge](Self::acknowledge) for them.
    pub fn observe(
        &mut self,
        now: Timestamp,
        limit: usize,
        batch: &mut Vec<(u64, usize)>,
    ) -> Vec<Input> {
        let sent: BTreeMap<_, _> = batch.iter().copied().collect();
        let complete = |key: &EpisodeKey| {
            let (number, held) =
                self.numbers.get(key).and_then(|n| Some((*n, self.held.get(n)?)))?;
            let count = sent.get(&number).copied().unwrap_or(held.acknowledged);
            (count == held.events.len()).then_some((number, count))
        };
        let (inputs, keys) = self.observations.take(now, limit, |key| complete(key).is_some());
        batch.extend(keys.iter().filter_map(complete));
        inputs
    }

    /// Notes, for each episode, how many of its events have arrived.
    pub fn acknowledge(&mut self, batch: &[(u64, usize)]) {
        for (number, count) in batch {
            let Some(held) = self.held.get_mut(number) else { continue };
            held.acknowledged = *count;
            if *count == held.events.len() {
                self.unsent.remove(number);
                if held.ended.is_some() && !self.observations.has_unsent(&held.key) {
                    self.remove(*number);
                }
            }
        }
    }
}

/// Where an ended episode, whose first event is an `installed`, stands in the order of shedding.
fn shed_order(events: &[Event]) -> ShedOrder {
    let times = |stage| events.iter().filter(move |e| e.stage == stage).map(|e| e.occurred_at);
    let population = events.first().map(|e| e.population.unwrap_or(Population::of(&e.export_id)));
    let started = times(Stage::Started).min().or(times(Stage::Installed).min());
    let took =
        times(Stage::Hydrated).max().zip(started).map(|(end, start)| end.micros_since(start));
    let everywhere = times(Stage::Hydrated).count() == times(Stage::Installed).count();
    match population {
        Some(Population::Transient) if everywhere && took <= Some(SLOW_MICROS) => {
            ShedOrder::Routine
        }
        Some(Population::Transient) => ShedOrder::Notable,
        _ => ShedOrder::User,
    }
}
