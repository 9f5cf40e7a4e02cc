//! Sums one export's workers in this process, and decides what of that is worth sending.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::window::{Condition, Totals};
use crate::ledger::{Input, Observation, ProcessMemory, Sample, Timestamp};
use crate::recorder::clock::Clock;
use crate::recorder::open_export::OpenExport;
use crate::recorder::places::Annotator;

/// Activity that changes little is sent once in this many ticks.
const SLOW_PACE: u32 = 5;

/// One worker's part in an export.
pub(super) struct Part<'a> {
    pub export: &'a mut OpenExport,
    pub condition: Condition<'a>,
    /// It gives what is about the whole process.
    pub is_speaker: bool,
}

/// What the exports of one reading share.
pub(super) struct Reading<'a> {
    pub clock: &'a Clock,
    pub now: Instant,
    pub tick: Duration,
    pub process: Option<ProcessMemory>,
    /// Nothing may wait.
    pub is_urgent: bool,
}

/// What is known of one export, and what has been sent of it.
#[derive(Debug, Default)]
pub(super) struct Sent {
    /// As of the latest reading.
    pub totals: Totals,
    pub has_speaker: bool,
    activity: Option<(Timestamp, Totals)>,
    /// Something has happened since that was sent.
    pub is_stale: bool,
    /// Set if its operators' places were not yet known.
    pub unplaced: Option<Arc<dyn Annotator>>,
    sample: Option<Sample>,
    /// Set while it is the export that holds most in its run.
    pub process: Option<ProcessMemory>,
}

fn differs(before: u64, now: u64, part: u64, least: u64) -> bool {
    before.abs_diff(now) > least.max(before / part)
}

impl Sent {
    pub fn sum(&mut self, parts: &[Part]) {
        let windows = parts.iter().filter_map(|part| part.export.window.as_ref());
        self.totals = windows.fold(Totals::default(), |sum, window| sum.plus(window.totals));
        self.has_speaker = parts.iter().any(|part| part.is_speaker);
    }

    /// Sorts last the export that holds most. The one that has the process keeps it against one that
    /// holds little more.
    pub fn rank(&self) -> impl Ord + use<> {
        let favour = |n: u64| if self.process.is_some() { n + n / 10 } else { n };
        let Totals { busy_micros, records, bytes, .. } = self.totals;
        let [bytes, records] = [bytes, records].map(|n| favour(n.unwrap_or(0)));
        (bytes >> 20, records, favour(busy_micros), self.process.is_some())
    }

    /// `process` is given if this export holds most of it.
    pub fn send(
        &mut self,
        parts: &mut [Part],
        process: Option<ProcessMemory>,
        reading: &Reading,
        out: &mut Vec<Input>,
    ) {
        let (now, totals) = (parts[0].export.time(reading.now, reading.clock), self.totals);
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
