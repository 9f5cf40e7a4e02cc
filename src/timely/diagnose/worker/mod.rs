//! One worker's diagnosis: what it knows, and which part takes each of timely's events.

mod building;
mod hydration;
mod imports;
mod operators;
mod shares;
mod shutdown;
mod step;

use std::any::{Any, TypeId, type_name};
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use differential_dataflow::logging::{DifferentialEvent, MergeEvent};

use self::operators::Operators;
use self::shares::Shares;
use super::counts::{AnyCounts, Counts};
use super::meter::Meter;
use super::names::Names;
use super::plan::Plan;
use super::subject::Subject;
use super::summary::Summary;
use super::trail::{AnyTrail, Trail};
use super::usage::arrangements::{Arrangement, Arrangements, operator_of};
use crate::recorder::{Export, Recorder, Vitals};
use crate::timely::process::{Merge, may_be_kept};
use crate::timely::td::logging::{ParkEvent, TimelyEvent};
use crate::timely::td::progress::Timestamp;
use crate::timely::td::worker::Worker;

/// The dataflows of one timestamp.
struct Family {
    timestamp: TypeId,
    type_name: &'static str,
    counts: Rc<RefCell<dyn AnyCounts>>,
    /// Set if each is to be an export.
    watching: Option<Watching>,
}

struct Watching {
    recorder: Recorder,
    as_of: Rc<dyn Any>,
    as_of_in_words: String,
    is_as_of_given: bool,
    new_trail: fn(&Recorder) -> Box<dyn AnyTrail>,
}

/// A dataflow that has exports.
struct Dataflow {
    index: usize,
    /// Its operators' ids are from its own up to this.
    last_id: usize,
    /// `None` if it cannot be followed.
    family: Option<usize>,
    /// Timely logs the dataflow's own events. Otherwise it goes by the id of its first operator.
    has_root: bool,
    subjects: Vec<Subject>,
    /// Its operators that have not shut down. Dropping a dataflow shuts it down before them.
    running: usize,
    has_run: bool,
}

/// What is known so far of the dataflow that is being built.
#[derive(Default)]
struct Pending {
    plan: Plan,
    /// Timely has begun to log its outermost operators, which it does last.
    is_built: bool,
    /// The index of the dataflow in which `exports` were installed.
    index: usize,
    exports: Vec<Subject>,
    shares: Shares,
    /// By operator id. They may be of the next dataflow too.
    summaries: BTreeMap<usize, Summary>,
}

pub(super) struct State {
    vitals: Arc<Vitals>,
    timer: Instant,
    families: Vec<Family>,
    names: Names,
    pending: Pending,
    /// By id.
    dataflows: BTreeMap<usize, Dataflow>,
    operators: Operators,
    meter: Meter,
    arrangements: Arrangements,
    has_new: bool,
    /// When some dataflow is next to be looked at.
    next_look: Option<Duration>,
    /// The host has taken our place as timely's logger.
    is_replaced: bool,
    /// The export that then stands for all later dataflows.
    unseen: Option<Export>,
    /// The index after that of the latest dataflow that was seen, and the same for operators' ids.
    next_index: usize,
    next_id: usize,
    /// The operators' ids of the latest dataflows to be dropped, or cut off, before they hydrated.
    given_up: VecDeque<RangeInclusive<usize>>,
}

impl State {
    pub fn new(recorder: &Recorder, worker: &Worker, timer: Instant) -> Self {
        let (families, names, pending, dataflows, has_new, next_look, is_replaced) =
            Default::default();
        let (unseen, next_index, next_id, given_up, arrangements) = Default::default();
        let vitals = recorder.vitals();
        Self {
            meter: Meter::new(vitals.stirs.clone()),
            vitals,
            operators: Operators::new(recorder, worker),
            timer,
            families,
            names,
            pending,
            dataflows,
            arrangements,
            has_new,
            next_look,
            is_replaced,
            unseen,
            next_index,
            next_id,
            given_up,
        }
    }

    /// Another worker runs on this one's thread.
    pub fn share_thread(&self) {
        self.operators.share_thread();
    }

    pub fn take_summary(&mut self, operator: usize, summary: Summary) {
        // With no events, no dataflow would ever claim it.
        if !self.is_replaced {
            self.pending.summaries.insert(operator, summary);
        }
    }

    /// Says whether `T` is new.
    pub fn add_timestamp<T: Timestamp>(&mut self, counts: Rc<RefCell<Counts<T>>>) -> bool {
        let is_new = self.family::<T>().is_none();
        if is_new {
            self.families.push(Family {
                timestamp: TypeId::of::<T>(),
                type_name: type_name::<T>(),
                counts,
                watching: None,
            });
        }
        is_new
    }

    fn family<T: Timestamp>(&mut self) -> Option<&mut Family> {
        self.families.iter_mut().find(|family| family.timestamp == TypeId::of::<T>())
    }

    pub fn watch_all<T: Timestamp>(&mut self, recorder: Recorder, as_of: Option<T>) {
        if let Some(family) = self.family::<T>() {
            let (is_as_of_given, as_of) = (as_of.is_some(), as_of.unwrap_or_else(T::minimum));
            let (as_of_in_words, as_of) = (format!("{as_of:?}"), Rc::new(vec![as_of]));
            let new_trail =
                |recorder: &Recorder| Box::new(Trail::<T>::new(None, recorder.wallclock())) as _;
            family.watching =
                Some(Watching { recorder, as_of, as_of_in_words, is_as_of_given, new_trail });
        }
    }

    pub fn set_as_of<T: Timestamp>(&mut self, as_of: T) {
        if let Some(watching) = self.family::<T>().and_then(|family| family.watching.take()) {
            self.watch_all(watching.recorder, Some(as_of));
        }
    }

    pub fn take(&mut self, batch: &mut Vec<(Duration, TimelyEvent)>) {
        use TimelyEvent::{Channels, Operates, Schedule, Shutdown};
        let mut tallied = 0;
        if !self.meter.is_on() && !self.pending.is_built {
            tallied = batch.iter().take_while(|(at, event)| self.meter.tally(*at, event)).count();
        }
        for (at, event) in batch.drain(tallied..) {
            if self.pending.is_built {
                let latest = self.pending.plan.operators.last().map(|operator| operator.addr[0]);
                match &event {
                    Operates(next) if Some(next.addr[0]) == latest => {}
                    Operates(_) | Channels(_) | Schedule(_) | Shutdown(_) => self.add_dataflow(at),
                    _ => {}
                }
            }
            self.meter.tally(at, &event);
            match event {
                TimelyEvent::Schedule(event) => self.meter.schedule(at, event),
                TimelyEvent::Messages(event) => self.meter.messages(&event),
                TimelyEvent::PushProgress(event) => self.meter.progress(event.op_id),
                TimelyEvent::Channels(event) => {
                    self.pending.shares.add_channel(event.id, at);
                    self.pending.plan.channels.push(event);
                }
                TimelyEvent::Operates(event) => {
                    let depth = event.addr.len();
                    self.pending.is_built |= depth == 2;
                    self.pending.plan.operators.push(event);
                    if depth == 1 {
                        self.add_dataflow(at);
                    }
                }
                TimelyEvent::Shutdown(event) => self.shut_down(event.id, at),
                TimelyEvent::Park(ParkEvent::Park(_)) => {
                    self.vitals.skip_silence_check.store(true, Relaxed)
                }
                _ => {}
            }
        }
        self.meter.tallies.publish();
    }

    pub fn take_arrangements(&mut self, events: &[(Duration, DifferentialEvent)]) {
        let mut later_times = events.iter().map(|(at, _)| *at).skip(1);
        // A batcher logs many events in a row.
        for events in events.chunk_by(|a, b| operator_of(&a.1) == operator_of(&b.1)) {
            let operator = operator_of(&events[0].1);
            let arrangement = self.arrangements.get(operator).cloned();
            let arrangement = arrangement.unwrap_or_else(|| self.add_arrangement(operator));
            let (mut change, mut most) = (0, 0);
            for (at, event) in events {
                change += arrangement.take(event);
                most = most.max(change);
                let next_at = later_times.next();
                match *event {
                    DifferentialEvent::TraceShare(ref share) if share.diff > 0 => {
                        self.pending.shares.add_clone(*at, operator);
                    }
                    DifferentialEvent::Merge(MergeEvent {
                        length1,
                        length2,
                        complete: None,
                        ..
                    }) if length1.min(length2) > 0 && may_be_kept(length1 + length2) => {
                        let merge = Merge {
                            began: self.timer + *at,
                            next_event: next_at.map(|at| self.timer + at),
                            records: (length1 + length2) as u64,
                        };
                        self.charge_merge(operator, merge, arrangement.in_trace());
                    }
                    _ => {}
                }
            }
            if self.meter.is_on() {
                self.meter.records(operator, most);
                self.meter.records(operator, change - most);
            }
        }
    }

    #[cold]
    fn add_arrangement(&mut self, operator: usize) -> Arc<Arrangement> {
        let arrangement = self.arrangements.insert(operator, self.next_id);
        if let Some((following, place)) = self.meter.find(operator) {
            following.counters.add_arrangement(place, arrangement.clone());
        }
        arrangement
    }

    /// A merge takes its memory as it begins, which is in the call of whoever last let the trace compact.
    #[cold]
    fn charge_merge(&self, operator: usize, merge: Merge, in_trace: u64) {
        let found = self.meter.find(operator);
        if let Some(holdings) = found.and_then(|(following, place)| following.holdings.get(place)) {
            holdings.claim(merge, in_trace);
        }
    }

    /// The dataflow that has the operator with this id.
    fn owner(&self, operator: usize) -> Option<(usize, &Dataflow)> {
        let (id, dataflow) = self.dataflows.range(..=operator).next_back()?;
        (operator <= dataflow.last_id).then_some((*id, dataflow))
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.vitals.wants_wake.store(false, Relaxed);
        self.vitals.skip_silence_check.store(true, Relaxed);
    }
}
