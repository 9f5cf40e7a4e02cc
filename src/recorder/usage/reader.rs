//! Reads every counted export once a tick, sums its workers in this process, and decides what is news.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::last_word::Failure;
use super::process::{Course, Limit, Size};
use super::window::{Condition, PERIOD, Totals};
use crate::ledger::{
    Activity, EpisodeKey, FailedAllocation, Input, Observation, OperatorActivity, OperatorName,
    ProcessMemory, RunId, Sample, Timestamp,
};
use crate::recorder::clock::Clock;
use crate::recorder::drain::Drain;
use crate::recorder::open_export::OpenExport;
use crate::recorder::places::Annotator;

/// Activity that changes little is sent once in this many ticks.
const SLOW_PACE: u32 = 5;
/// A failed allocation is reported for this many ticks.
const FAILURE_TICKS: u32 = 60;
/// A process that has grown by a tenth, and by this, is read without waiting for the tick.
const SPURT_BYTES: u64 = 16 << 20;

/// One worker's part in an export.
struct Part<'a> {
    export: &'a mut OpenExport,
    condition: Condition<'a>,
    /// It gives what is about the whole process.
    is_speaker: bool,
}

/// What has been sent of one export.
#[derive(Debug, Default)]
struct Sent {
    activity: Option<(Timestamp, Totals)>,
    /// Something has happened since.
    is_stale: bool,
    /// Set if its operators' places were not yet known.
    unplaced: Option<Arc<dyn Annotator>>,
    sample: Option<Sample>,
    /// Set while it is the export that holds most in its run.
    process: Option<ProcessMemory>,
}

#[derive(Debug, Default)]
pub(in crate::recorder) struct UsageReader {
    failure: Option<(Timestamp, Failure)>,
    /// When the exports were last read, and the process's resident size then.
    last_reading: Option<(Instant, u64)>,
    size_read_at: Option<Instant>,
    limit: Option<(Instant, Option<Limit>)>,
    course: Course,
    sent: foldhash::HashMap<EpisodeKey, Sent>,
    /// One of those that are unplaced.
    unplaced: Option<Arc<dyn Annotator>>,
}

/// What the exports of one reading share.
struct Reading<'a> {
    clock: &'a Clock,
    tick: Duration,
    process: Option<ProcessMemory>,
    /// Nothing may wait.
    is_urgent: bool,
}

fn differs(before: u64, now: u64, part: u64, least: u64) -> bool {
    before.abs_diff(now) > least.max(before / part)
}

impl UsageReader {
    /// Adds the observations that are due. `failure` has just happened.
    pub fn read(
        &mut self,
        drains: &mut [Drain],
        clock: &Clock,
        (tick, is_flushing): (Duration, bool),
        failure: Option<Failure>,
        out: &mut Vec<Input>,
    ) {
        if !drains.iter().any(Drain::has_counted_exports) {
            self.unplaced = None;
            return self.sent.clear();
        }
        let is_placed = self.unplaced.as_ref().is_some_and(|annotator| annotator.is_ready());
        let (now, is_urgent) = (Instant::now(), is_flushing || is_placed || failure.is_some());
        if !is_urgent && self.size_read_at.is_some_and(|at| now - at < tick / 10) {
            return;
        }
        self.size_read_at = Some(now);
        let size = Size::read();
        let resident = size.map_or(0, |size| size.resident);
        let (read_at, then) = *self.last_reading.get_or_insert((now, resident));
        if is_urgent || now - read_at >= tick || resident > then + SPURT_BYTES.max(then / 10) {
            self.last_reading = Some((now, resident));
            let at = clock.at(now);
            self.failure.take_if(|(then, _)| then.plus(FAILURE_TICKS * tick) < at);
            self.failure = failure.map(|failure| (at, failure)).or(self.failure);
            let limit = self.limit(now, tick);
            let process = size.map(|size| self.course.add(at, size, limit, PERIOD * tick));
            self.read_exports(drains, &Reading { clock, tick, process, is_urgent }, out);
            self.unplaced = self.sent.values().find_map(|sent| sent.unplaced.clone());
        }
    }

    /// Whether it has something to say again, once symbols have been read.
    pub fn awaits_places(&self) -> bool {
        self.unplaced.is_some()
    }

    fn limit(&mut self, now: Instant, tick: Duration) -> Option<Limit> {
        self.limit.take_if(|(read_at, _)| now - *read_at >= PERIOD * tick);
        let read = || (now, Limit::least(|path| std::fs::read_to_string(path).ok()));
        self.limit.get_or_insert_with(read).1
    }

    fn read_exports(&mut self, drains: &mut [Drain], reading: &Reading, out: &mut Vec<Input>) {
        let mut workers = BTreeMap::<Arc<RunId>, (u32, u32)>::new();
        let mut exports = foldhash::HashMap::<EpisodeKey, Vec<Part>>::default();
        for drain in drains {
            let (id, is_speaker) = (drain.worker_id, drain.numbers_its_process());
            if let Some(run) = drain.run.agreed.get() {
                let (first, last) = workers.entry(run.clone()).or_insert((id, id));
                (*first, *last) = (id.min(*first), id.max(*last));
            }
            for (export, condition) in drain.counted_exports(reading.tick) {
                let parts = exports.entry(export.key.clone()).or_default();
                parts.push(Part { export, condition, is_speaker });
            }
        }
        self.sent.retain(|key, _| exports.contains_key(key));
        exports.retain(|_, parts| reading.is_urgent || !parts[0].export.is_fleeting(reading.tick));

        // Exports of one dataflow share its operators.
        let (mut holders, mut by_dataflow) = (BTreeMap::new(), foldhash::HashMap::default());
        for (key, parts) in &mut exports {
            let sent = self.sent.entry(key.clone()).or_default();
            for Part { export, condition, .. } in parts.iter_mut() {
                sent.is_stale |= export.read_window(reading.clock, reading.tick, *condition);
            }
            // The export that has the process keeps it against one that holds little more.
            let favour = |n: u64| if sent.process.is_some() { n + n / 10 } else { n };
            let Totals { busy_micros, records, bytes, .. } = totals(parts);
            by_dataflow.extend(bytes.map(|bytes| ((key.run.clone(), key.dataflow_id), bytes)));
            let [bytes, records] = [bytes, records].map(|n| favour(n.unwrap_or(0)));
            let rank = (bytes >> 20, records, favour(busy_micros), sent.process.is_some());
            if parts.iter().any(|part| part.is_speaker) {
                let best = holders.entry(key.run.clone()).or_insert((rank, key.clone()));
                *best = (rank, key.clone()).max(best.clone());
            }
        }
        let failure = self.failure.map(|(at, Failure { bytes, operator })| {
            let mut parts = exports.values().flatten();
            let inside = operator.and_then(|id| parts.find_map(|part| name(part.export, id)));
            FailedAllocation { at, bytes, inside }
        });
        for (key, parts) in &mut exports {
            let is_holder = holders.get(&key.run).is_some_and(|(_, holder)| holder == key);
            let process = reading.process.as_ref().zip(workers.get(&key.run)).filter(|_| is_holder);
            let process = process.map(|(process, &(first_worker, last))| ProcessMemory {
                first_worker,
                last_worker: Some(last),
                failure: failure.clone(),
                in_operators: by_dataflow.values().copied().reduce(u64::saturating_add),
                ..process.clone()
            });
            if let Some(sent) = self.sent.get_mut(key) {
                sent.send(parts, process, reading, out);
            }
        }
    }
}

fn totals(parts: &[Part]) -> Totals {
    let windows = parts.iter().filter_map(|part| part.export.window.as_ref());
    windows.fold(Totals::default(), |sum, window| sum.plus(window.totals))
}

/// The export's operator with this id, with its places.
fn name(export: &OpenExport, id: u64) -> Option<OperatorName> {
    let window = export.window.as_ref()?;
    let row =
        OperatorActivity { operator_id: Some(id), name: window.find(id)?, ..Default::default() };
    let activity = Activity { operators: vec![row], ..Default::default() };
    let mut observation = Observation { activity: Some(activity), ..Default::default() };
    window.counters.annotator().annotate(&mut observation);
    Some(observation.activity?.operators.pop()?.name)
}

impl Sent {
    /// `process` is given if this export holds most of it.
    fn send(
        &mut self,
        parts: &mut [Part],
        process: Option<ProcessMemory>,
        reading: &Reading,
        out: &mut Vec<Input>,
    ) {
        let (now, totals) = (parts[0].export.time(Instant::now(), reading.clock), totals(parts));
        let mut of_process = Observation::default();
        if self.is_process_news(process.as_ref(), reading.is_urgent) {
            of_process.processes = Some(Vec::from_iter(process.clone()));
            self.process = process;
        }
        let sample = sample(parts, totals, now, reading);
        let windows = || parts.iter().filter_map(|part| part.export.window.as_ref());
        let own = |sample: Sample| Sample { process_memory: None, memory_limit: None, ..sample };
        if windows().any(|window| window.has_just_changed())
            || of_process.processes.is_some()
            || self.sample.map(own) != Some(own(sample))
        {
            of_process.samples.add(now, sample);
            self.sample = Some(sample);
        }
        let is_due = reading.is_urgent
            || of_process.processes.is_some()
            || windows().all(|window| window.is_settled())
            || self.is_activity_news(now, totals, reading.tick);
        let has_activity = self.unplaced.take_if(|annotator| annotator.is_ready()).is_some()
            || is_due && self.is_stale;
        if has_activity {
            (self.activity, self.is_stale) = (Some((now, totals)), false);
        }
        for Part { export, is_speaker, .. } in parts {
            let mut observation =
                if *is_speaker { std::mem::take(&mut of_process) } else { Observation::default() };
            if has_activity {
                let unplaced = export.add_activity(reading.tick, &mut observation);
                self.unplaced = unplaced.or(self.unplaced.take());
            }
            export.send(observation, now, out);
        }
    }

    fn is_process_news(&self, process: Option<&ProcessMemory>, is_urgent: bool) -> bool {
        let (Some(before), Some(now)) = (&self.process, process) else {
            return self.process.is_some() != process.is_some();
        };
        let state = |p: &ProcessMemory| (p.limit, p.last_worker, p.climb.is_some());
        let part = if is_urgent { u64::MAX } else { 100 };
        differs(before.resident, now.resident, part, 1 << 20)
            || differs(before.counted(), now.counted(), part, 1 << 20)
            || differs(before.in_operators.unwrap_or(0), now.in_operators.unwrap_or(0), 20, 1 << 20)
            || (state(before), &before.failure) != (state(now), &now.failure)
            // Its rate keeps changing.
            || now.climb.is_some()
    }

    fn is_activity_news(&self, now: Timestamp, totals: Totals, tick: Duration) -> bool {
        let Some((sent_at, before)) = self.activity else { return true };
        let held = |before: Option<u64>, now: Option<u64>, least| {
            differs(before.unwrap_or(0), now.unwrap_or(0), 20, least)
        };
        sent_at.plus(SLOW_PACE * tick - tick / 2) <= now
            || before.rising != totals.rising
            || differs(before.busy_micros, totals.busy_micros, 4, tick.as_micros() as u64 / 100)
            || held(before.records, totals.records, 100)
            || held(before.bytes, totals.bytes, 1 << 20)
    }
}

fn sample(parts: &[Part], totals: Totals, now: Timestamp, reading: &Reading) -> Sample {
    let windows = || parts.iter().filter_map(|part| part.export.window.as_ref());
    let lag = windows().filter_map(|window| window.behind_since).map(|since| {
        let micros = since.map_or(0, |since| now.micros_since(since).max(0));
        u32::try_from(micros / 1000).unwrap_or(u32::MAX)
    });
    // A worker inside a call cannot say that its inputs have moved on.
    let is_in_call = parts.iter().any(|part| part.condition.long_call.is_some());
    let busy =
        windows().map(|window| if window.is_settled() { Some(0) } else { window.busy_millicores });
    Sample {
        busy_millicores: busy.sum(),
        records: totals.records,
        bytes: totals.bytes,
        lag_millis: lag.max().filter(|lag| *lag > 0 || !is_in_call),
        process_memory: reading.process.as_ref().map(|process| process.resident),
        memory_limit: reading.process.as_ref().and_then(|process| process.limit),
    }
}
