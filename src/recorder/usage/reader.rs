//! Reads the process and each counted export once a tick. An idle export costs only a glance.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::last_word::Failure;
use super::news::{Part, Reading, Sent};
use super::process::{Course, Limit, Size};
use super::window::PERIOD;
use crate::ledger::{
    Activity, EpisodeKey, FailedAllocation, Input, Observation, OperatorActivity, OperatorName,
    ProcessMemory, RunId, Stage, Timestamp,
};
use crate::recorder::clock::Clock;
use crate::recorder::drain::Drain;
use crate::recorder::open_export::OpenExport;
use crate::recorder::places::Annotator;

/// Another dataflow may free what an idle one holds, so that is read after this many ticks too.
const RECHECK: u32 = 30;
/// A failed allocation is reported for this many ticks.
const FAILURE_TICKS: u32 = 60;
/// A process that has grown by a tenth, and by this, is read without waiting for the tick.
const SPURT_BYTES: u64 = 16 << 20;

/// The ids of some dataflows.
type Dataflows = foldhash::HashSet<u64>;

#[derive(Debug, Default)]
pub(in crate::recorder) struct UsageReader {
    failure: Option<(Timestamp, Failure)>,
    /// When the exports were last read, and the process's resident size then.
    last_reading: Option<(Instant, u64)>,
    size_read_at: Option<Instant>,
    limit: Option<(Instant, Option<Limit>)>,
    course: Course,
    sent: foldhash::HashMap<EpisodeKey, Sent>,
    /// Those of them that some worker has dropped since the last reading.
    dropped: foldhash::HashSet<EpisodeKey>,
    /// One of those that are unplaced.
    unplaced: Option<Arc<dyn Annotator>>,
}

impl UsageReader {
    /// Adds the observations that are due to `out`, which has the events of this turn. `failure` has just happened.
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
            self.dropped.clear();
            return self.sent.clear();
        }
        for input in out.iter() {
            if let Input::Event(event) = input
                && event.stage == Stage::Dropped
            {
                self.dropped.extend(Some(event.key()).filter(|key| self.sent.contains_key(key)));
            }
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
            self.read_exports(drains, &Reading { clock, now, tick, process, is_urgent }, out);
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
        share_sights(drains);
        let mut due = self.read_windows(drains, reading);
        for (key, parts) in gather(drains, &due, reading) {
            self.sent.entry(key).or_default().sum(&parts);
        }
        let failed = self.failure.and_then(|(_, failure)| find(drains, failure.operator?, reading));
        let holders = self.holders(failed.as_ref().map(|(key, _)| key), reading);
        due.extend(holders.values().map(|holder| holder.dataflow_id));
        let process = reading.process.clone().map(|process| ProcessMemory {
            in_operators: self.bytes_in_operators(),
            failure: self.failure.map(|(at, Failure { bytes, .. })| FailedAllocation {
                at,
                bytes,
                inside: failed.map(|(_, name)| name),
            }),
            ..process
        });
        let processes = BTreeMap::from_iter(holders.into_iter().filter_map(|(run, holder)| {
            let own = drains.iter().filter(|drain| drain.run.agreed.get() == Some(&run));
            let ids = own.map(|drain| drain.worker_id);
            let (first_worker, last_worker) = (ids.clone().min()?, ids.max());
            Some((holder, ProcessMemory { first_worker, last_worker, ..process.clone()? }))
        }));
        for (key, mut parts) in gather(drains, &due, reading) {
            if let Some(sent) = self.sent.get_mut(&key) {
                sent.send(&mut parts, processes.get(&key).cloned(), reading, out);
            }
        }
    }

    /// Returns the dataflows that may have news, and forgets the exports that all workers have dropped.
    fn read_windows(&mut self, drains: &mut [Drain], reading: &Reading) -> Dataflows {
        let mut due = Dataflows::from_iter(self.dropped.iter().map(|key| key.dataflow_id));
        for (export, condition) in drains.iter_mut().flat_map(|it| it.counted_exports(reading.tick))
        {
            if !self.dropped.is_empty() {
                self.dropped.remove(&export.key);
            }
            let may_rest = |(until, stirs)| reading.now < until && Some(stirs) == condition.stirs;
            if !condition.is_in_step && export.rest.is_some_and(may_rest)
                || !reading.is_urgent && export.is_fleeting(reading.now, reading.tick)
            {
                continue;
            }
            let now = export.time(reading.now, reading.clock);
            let Some(window) = &mut export.window else { continue };
            export.rest = None;
            if window.read(now, reading.tick, condition) {
                self.sent.entry(export.key.clone()).or_default().is_stale = true;
                due.insert(export.key.dataflow_id);
            } else if window.behind_since.flatten().is_some() {
                due.insert(export.key.dataflow_id);
            } else {
                export.rest =
                    condition.stirs.map(|stirs| (reading.now + RECHECK * reading.tick, stirs));
            }
        }
        for key in self.dropped.drain() {
            self.sent.remove(&key);
        }
        let owing =
            self.sent.iter().filter(|(_, it)| it.unplaced.is_some() || it.process.is_some());
        due.extend(owing.map(|(key, _)| key.dataflow_id));
        due
    }

    /// For each run, the export that holds most; or the one that has `failed` to get far more than that.
    fn holders(
        &self,
        failed: Option<&EpisodeKey>,
        reading: &Reading,
    ) -> BTreeMap<Arc<RunId>, EpisodeKey> {
        let request = self.failure.zip(reading.process.as_ref());
        let is_outsize = request.is_some_and(|((_, it), process)| process.is_dwarfed_by(it.bytes));
        let mut best = BTreeMap::new();
        for (key, sent) in self.sent.iter().filter(|(_, sent)| sent.has_speaker) {
            let rank = (is_outsize && failed == Some(key), sent.rank(), key);
            if best.get(&key.run).is_none_or(|best| *best < rank) {
                best.insert(&key.run, rank);
            }
        }
        best.into_iter().map(|(run, (.., key))| (run.clone(), key.clone())).collect()
    }

    fn bytes_in_operators(&self) -> Option<u64> {
        // Exports of one dataflow share its operators.
        let by_dataflow = self.sent.iter().filter_map(|(key, sent)| {
            Some(((Arc::as_ptr(&key.run), key.dataflow_id), sent.totals.bytes?))
        });
        foldhash::HashMap::from_iter(by_dataflow).into_values().reduce(u64::saturating_add)
    }
}

/// A worker has a drain for each of its recorders, as for each timestamp type, and one watchdog among them.
fn share_sights(drains: &mut [Drain]) {
    let worker = |drain: &Drain| (Arc::as_ptr(&drain.run), drain.worker_id);
    let seen = drains.iter().filter_map(|it| Some((worker(it), it.watchdog.as_ref()?.sight())));
    let sights = foldhash::HashMap::from_iter(seen);
    for drain in drains {
        drain.sight = sights.get(&worker(drain)).cloned();
    }
}

/// The exports of these dataflows that have been read, each with its workers.
fn gather<'a>(
    drains: &'a mut [Drain],
    dataflows: &Dataflows,
    reading: &Reading,
) -> foldhash::HashMap<EpisodeKey, Vec<Part<'a>>> {
    let mut exports = foldhash::HashMap::<_, Vec<_>>::default();
    for drain in drains {
        let is_speaker = drain.numbers_its_process();
        for (export, condition) in drain.counted_exports(reading.tick) {
            if dataflows.contains(&export.key.dataflow_id)
                && export.window.as_ref().is_some_and(|window| window.has_been_read())
            {
                let parts = exports.entry(export.key.clone()).or_default();
                parts.push(Part { export, condition, is_speaker });
            }
        }
    }
    exports
}

/// The export that has the operator with this id, and the operator's name.
fn find(drains: &mut [Drain], id: u64, reading: &Reading) -> Option<(EpisodeKey, OperatorName)> {
    let mut exports = drains.iter_mut().flat_map(|drain| drain.counted_exports(reading.tick));
    exports.find_map(|(export, _)| Some((export.key.clone(), name(export, id)?)))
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
