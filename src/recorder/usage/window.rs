//! One worker's part in one export, over the last ten ticks.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::counters::{Counters, Held, Work};
use super::trend::Growth;
use crate::ledger::{
    Activity, Frontier, Observation, OperatorActivity, OperatorName, Stretch, Timestamp, add_known,
};

/// The ticks in a period.
pub(super) const PERIOD: u32 = 10;
/// Below this an operator's bytes are too rough to have a trend.
const TREND_BYTES: u64 = 1 << 20;

/// What a worker is doing, as its watchdog sees it.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::recorder) struct Condition<'a> {
    /// It has not stepped for a while, so its counters may lack work that it is doing.
    pub is_in_step: bool,
    /// For how long it has not, however short that is.
    pub in_step_for: Duration,
    /// The address of the operator of this dataflow that it has been seen inside.
    pub long_call: Option<&'a str>,
    /// It changes when this dataflow has run; `None` if the worker has no watchdog.
    pub stirs: Option<u32>,
}

/// The work of each operator up to one time.
#[derive(Clone, Debug)]
struct Mark {
    at: Timestamp,
    work: Arc<[Work]>,
    /// The dataflow took less than half of the tick before, so it had no backlog.
    is_at_rest: bool,
}

/// The sums over a worker's operators that say whether there is news.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Totals {
    /// Over the period.
    pub busy_micros: u64,
    pub records: Option<u64>,
    pub bytes: Option<u64>,
    /// How many operators' holdings are rising.
    pub rising: usize,
}

impl Totals {
    pub fn plus(self, other: Self) -> Self {
        Self {
            busy_micros: self.busy_micros + other.busy_micros,
            records: add_known(self.records, other.records),
            bytes: add_known(self.bytes, other.bytes),
            rising: self.rising + other.rising,
        }
    }
}

#[derive(Debug)]
pub(in crate::recorder) struct Window {
    pub counters: Arc<dyn Counters>,
    /// Oldest first, a tick apart. The period begins at the first.
    marks: VecDeque<Mark>,
    latest: Mark,
    held: Vec<Held>,
    /// Each operator's work when it last had nothing left to answer, before the period; and when that was.
    anchors: Vec<(Timestamp, Work)>,
    /// By operator, from hydration on.
    growths: BTreeMap<usize, Growth>,
    hydrated_at: Option<Timestamp>,
    /// The period has begun again since then.
    is_past_hydration: bool,
    /// The time of each operator's calls that have returned, and the sum of that before the present step.
    returned_micros: Vec<u64>,
    returned_before_step: u64,
    was_in_long_call: bool,
    /// At the latest reading, the time in a step that the counters lacked.
    uncounted: Duration,
    /// When it last did or freed anything.
    changed_at: Timestamp,
    /// A whole period has passed since, so another reading would give the same.
    is_settled: bool,
    pub(super) totals: Totals,
    /// Between the last two readings; `None` if the worker was inside a call that is not known.
    pub(super) busy_millicores: Option<u32>,
    /// When its inputs passed its frontier: `Some(None)` if they are known not to have.
    pub(super) behind_since: Option<Option<Timestamp>>,
}

fn busy_micros(work: &[Work]) -> u64 {
    work.iter().map(|work| work.busy_micros).sum()
}

impl Window {
    /// For a dataflow that was built `at`.
    pub fn new(counters: Arc<dyn Counters>, at: Timestamp) -> Self {
        let first = Mark { at, work: Arc::default(), is_at_rest: false };
        Self {
            counters,
            marks: [first.clone()].into(),
            latest: first,
            held: Vec::new(),
            anchors: Vec::new(),
            growths: BTreeMap::new(),
            hydrated_at: None,
            is_past_hydration: false,
            returned_micros: Vec::new(),
            returned_before_step: 0,
            was_in_long_call: false,
            uncounted: Duration::ZERO,
            changed_at: at,
            is_settled: false,
            totals: Totals::default(),
            busy_millicores: None,
            behind_since: None,
        }
    }

    pub fn note_hydrated(&mut self, at: Timestamp) {
        (self.hydrated_at, self.is_settled) = (Some(at), false);
    }

    pub fn note_frontier(&mut self, frontier: &Frontier) {
        let is_known = frontier.is_caught_up || frontier.inputs_passed_at.is_some();
        self.behind_since = is_known.then_some(frontier.inputs_passed_at);
    }

    /// Whether the latest reading found it to have done or freed anything.
    pub(super) fn has_just_changed(&self) -> bool {
        self.changed_at == self.latest.at
    }

    pub(super) fn has_been_read(&self) -> bool {
        !self.held.is_empty()
    }

    pub(super) fn is_settled(&self) -> bool {
        self.is_settled
    }

    /// Reads the counters, and returns whether there may be news.
    pub fn read(&mut self, now: Timestamp, tick: Duration, condition: Condition) -> bool {
        let (work, held) = (self.read_work(now, condition), self.counters.held());
        if *work != *self.latest.work || held != self.held {
            self.changed_at = now;
        } else if self.is_settled {
            return false;
        }
        if std::mem::take(&mut self.is_settled) {
            let quiet = |ticks| Mark { at: now.minus(ticks * tick), ..self.latest.clone() };
            self.marks = (1..=PERIOD).rev().map(quiet).collect();
            self.latest = quiet(1);
        }
        self.held = held;
        self.uncounted = if self.was_in_long_call { Duration::ZERO } else { condition.in_step_for };
        self.add_mark(now, work, tick, condition);
        self.restart_at_hydration(now, tick);
        self.forget_old_marks(now, tick);
        self.follow_growth(now, PERIOD * tick);
        self.is_settled = self.totals.rising == 0
            && self.changed_at <= self.marks[0].at
            && self.marks[0].at.plus((PERIOD - 1) * tick) <= now;
        true
    }

    /// Reads the counters for the last time. By now the operators may have let go of what they held.
    pub fn read_last(&mut self, now: Timestamp, tick: Duration) {
        let (held, growths) = (self.held.clone(), self.growths.clone());
        let before = (self.totals.bytes, self.totals.records);
        self.read(now, tick, Condition::default());
        if (self.totals.bytes, self.totals.records) < before {
            (self.held, self.growths) = (held, growths);
        }
    }

    /// Timely says what a call took when it returns. Until then, the operator that a silent worker is
    /// seen in has the part of the step that no other call has taken.
    fn read_work(&mut self, now: Timestamp, condition: Condition) -> Vec<Work> {
        let mut work = self.counters.work();
        self.anchors.resize(work.len(), (self.marks[0].at, Work::default()));
        self.returned_micros.resize(work.len(), 0);
        if self.latest.at <= now.minus(condition.in_step_for) {
            self.returned_before_step = self.returned_micros.iter().sum();
        }
        // In the middle of a step, a scope's own time reads low.
        for (work, returned) in work.iter_mut().zip(&mut self.returned_micros) {
            *returned = work.busy_micros.max(*returned);
            work.busy_micros = *returned;
        }
        let is_inside = |operator: &usize| {
            self.counters.name(*operator).1.address.as_deref() == condition.long_call
        };
        let inside = condition.long_call.and_then(|_| (0..work.len()).find(is_inside));
        if let Some(operator) = inside {
            let returned = busy_micros(&work) - self.returned_before_step;
            work[operator].busy_micros +=
                (condition.in_step_for.as_micros() as u64).saturating_sub(returned);
        }
        self.was_in_long_call = inside.is_some();
        work
    }

    fn add_mark(&mut self, now: Timestamp, work: Vec<Work>, tick: Duration, condition: Condition) {
        let millicores = |from: &Mark| {
            let busy = busy_micros(&work).saturating_sub(busy_micros(&from.work));
            (1000 * busy / now.micros_since(from.at).max(1) as u64).min(1000) as u32
        };
        let last = self.marks.back().unwrap_or(&self.latest);
        let is_unseen = condition.is_in_step && !self.was_in_long_call && millicores(last) == 0;
        self.busy_millicores = (!is_unseen).then(|| millicores(last));
        let is_at_rest = !condition.is_in_step && millicores(last) < 500;
        let is_due = last.at.plus(tick * 3 / 4) <= now;
        let work = if *work == *self.latest.work { self.latest.work.clone() } else { work.into() };
        self.latest = Mark { at: now, work, is_at_rest };
        if is_due {
            self.marks.push_back(self.latest.clone());
        }
    }

    /// Once there is some time to show after hydration, the period leaves out what came before.
    fn restart_at_hydration(&mut self, now: Timestamp, tick: Duration) {
        let Some(at) = self.hydrated_at.filter(|at| at.plus(tick / 2) <= now) else { return };
        if !std::mem::replace(&mut self.is_past_hydration, true) {
            let work =
                self.counters.work_at_hydration().map_or(self.latest.work.clone(), Arc::from);
            self.anchors = work.iter().map(|work| (at, *work)).collect();
            self.marks = [Mark { at, work, is_at_rest: true }, self.latest.clone()].into();
        }
    }

    fn forget_old_marks(&mut self, now: Timestamp, tick: Duration) {
        while self.marks.get(1).is_some_and(|next| next.at.plus(PERIOD * tick - tick / 2) <= now) {
            self.marks.pop_front();
            let first = &self.marks[0];
            if self.is_past_hydration && self.marks.iter().take(2).all(|mark| mark.is_at_rest) {
                for (anchor, work) in self.anchors.iter_mut().zip(&*first.work) {
                    // One that has read and not written may be waiting for its frontier.
                    if work.records_out > anchor.1.records_out
                        || work.records_in == anchor.1.records_in
                    {
                        *anchor = (first.at, *work);
                    }
                }
            }
        }
    }

    fn follow_growth(&mut self, now: Timestamp, period: Duration) {
        let busy = busy_micros(&self.latest.work).saturating_sub(busy_micros(&self.marks[0].work));
        self.totals = Totals { busy_micros: busy, ..Totals::default() };
        for (operator, held) in self.held.iter().enumerate() {
            let is_large = held.records > Some(0) || held.bytes >= Some(TREND_BYTES);
            let mut rising = 0;
            if self.is_past_hydration && is_large {
                let growth =
                    self.growths.entry(operator).or_insert_with(|| Growth::new(now, *held));
                growth.add(now, *held, period);
                rising = usize::from(growth.rise(now, period).is_some());
            } else {
                self.growths.remove(&operator);
            }
            let Held { records, bytes, .. } = *held;
            self.totals = self.totals.plus(Totals { busy_micros: 0, records, bytes, rising });
        }
    }

    /// Its activity and its channels' records, as of the latest reading.
    pub fn observation(&self, tick: Duration) -> Observation {
        let (first, until) = (&self.marks[0], self.latest.at);
        let period_micros = until.micros_since(first.at).max(0) as u64;
        let rows = self.latest.work.iter().zip(&self.held).enumerate().map(|(at, (work, held))| {
            let since = |earlier: Work| Work {
                busy_micros: work.busy_micros.saturating_sub(earlier.busy_micros),
                records_in: work.records_in.saturating_sub(earlier.records_in),
                records_out: work
                    .records_out
                    .map(|out| out.saturating_sub(earlier.records_out.unwrap_or(0))),
            };
            let (anchored_at, anchor) = self.anchors[at];
            let recent = since(first.work.get(at).copied().unwrap_or_default());
            let Work { records_in, records_out, .. } = since(anchor);
            let is_longer = (records_in, records_out) != (recent.records_in, recent.records_out);
            let stretch = records_out.filter(|_| is_longer && recent.records_out > Some(0));
            let rise = self.growths.get(&at).and_then(|growth| growth.rise(until, PERIOD * tick));
            OperatorActivity {
                // The place stands in for the id, so that only those which are kept need naming.
                operator_id: Some(at as u64),
                name: Default::default(),
                busy_micros: recent.busy_micros.min(period_micros),
                records_in: recent.records_in,
                records_out: recent.records_out,
                records: held.records,
                bytes: held.bytes,
                stretch: stretch.map(|records_out| {
                    Box::new(Stretch { since: anchored_at, records_in, records_out })
                }),
                rise: rise.map(Box::new),
            }
        });
        let mut activity = Activity {
            until: Some(until),
            period_micros,
            uncounted_micros: self.uncounted.as_micros() as u64,
            operators: rows.collect(),
        };
        activity.keep_notable();
        for row in &mut activity.operators {
            if let Some(operator) = row.operator_id {
                let (id, name) = self.counters.name(operator as usize);
                (row.operator_id, row.name) = (Some(id), name);
            }
        }
        let channel_records = Some(self.counters.channel_records());
        Observation { activity: Some(activity), channel_records, ..Default::default() }
    }

    /// The operator with this id, with no places.
    pub(super) fn find(&self, id: u64) -> Option<OperatorName> {
        let mut names = (0..self.held.len()).map(|operator| self.counters.name(operator));
        names.find(|(each, _)| *each == id).map(|(_, name)| name)
    }
}
