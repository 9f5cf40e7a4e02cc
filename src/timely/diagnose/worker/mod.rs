//! One worker's diagnosis: what it knows, and which part takes each of timely's events.

mod building;
mod shutdown;
mod step;

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use differential_dataflow::logging::{DifferentialEvent, MergeEvent};

use super::counts::{AnyCounts, Counts};
use super::meter::Meter;
use super::names::Names;
use super::shape::Plan;
use super::subject::Subject;
use super::trail::{AnyTrail, Trail};
use crate::recorder::{Recorder, Vitals};
use crate::timely::td::logging::{ParkEvent, TimelyEvent};
use crate::timely::td::progress::Timestamp;

/// The dataflows of one timestamp.
struct Family {
    timestamp: TypeId,
    counts: Rc<RefCell<dyn AnyCounts>>,
    /// Set if each is to be an export.
    watching: Option<Watching>,
}

struct Watching {
    recorder: Recorder,
    as_of: Rc<dyn Any>,
    as_of_in_words: String,
    new_trail: fn(&Recorder) -> Box<dyn AnyTrail>,
}

/// A dataflow that has exports.
struct Dataflow {
    index: usize,
    /// Its operators' ids are from its own up to this.
    last_id: usize,
    family: usize,
    subjects: Vec<Subject>,
    /// Its operators that have not shut down. Dropping a dataflow shuts it down before them.
    running: usize,
    has_run: bool,
}

/// What is known so far of the dataflow that is being built.
#[derive(Default)]
struct Pending {
    plan: Plan,
    /// The index of the dataflow in which `exports` were installed.
    index: usize,
    exports: Vec<Subject>,
    /// The ids of the dataflows whose arrangements it has taken a share of.
    shared_arrangements: BTreeSet<usize>,
}

pub(super) struct State {
    vitals: Arc<Vitals>,
    timer: Instant,
    families: Vec<Family>,
    names: Names,
    pending: Pending,
    /// By id.
    dataflows: BTreeMap<usize, Dataflow>,
    meter: Meter,
    has_new: bool,
    /// When some dataflow is next to be looked at.
    next_look: Option<Duration>,
    /// The host has taken our place as timely's logger.
    is_replaced: bool,
}

impl State {
    pub fn new(vitals: Arc<Vitals>, timer: Instant) -> Self {
        let (families, names, pending, dataflows, meter, has_new, next_look, is_replaced) =
            Default::default();
        Self {
            vitals,
            timer,
            families,
            names,
            pending,
            dataflows,
            meter,
            has_new,
            next_look,
            is_replaced,
        }
    }

    /// Says whether `T` is new.
    pub fn add_timestamp<T: Timestamp>(&mut self, counts: Rc<RefCell<Counts<T>>>) -> bool {
        let is_new = self.family::<T>().is_none();
        if is_new {
            self.families.push(Family { timestamp: TypeId::of::<T>(), counts, watching: None });
        }
        is_new
    }

    fn family<T: Timestamp>(&mut self) -> Option<&mut Family> {
        self.families.iter_mut().find(|family| family.timestamp == TypeId::of::<T>())
    }

    pub fn watch_all<T: Timestamp>(&mut self, recorder: Recorder, as_of: T) {
        if let Some(family) = self.family::<T>() {
            let (as_of_in_words, as_of) = (format!("{as_of:?}"), Rc::new(vec![as_of]));
            let new_trail =
                |recorder: &Recorder| Box::new(Trail::<T>::new(None, recorder.wallclock())) as _;
            family.watching = Some(Watching { recorder, as_of, as_of_in_words, new_trail });
        }
    }

    pub fn set_as_of<T: Timestamp>(&mut self, as_of: T) {
        if let Some(watching) = self.family::<T>().and_then(|family| family.watching.take()) {
            self.watch_all(watching.recorder, as_of);
        }
    }

    pub fn take(&mut self, batch: &mut Vec<(Duration, TimelyEvent)>) {
        use TimelyEvent::{Messages, PushProgress, Schedule};
        let is_for_meter =
            |(_, event): &(_, _)| matches!(event, Schedule(_) | Messages(_) | PushProgress(_));
        if !self.meter.is_on() && batch.iter().all(is_for_meter) {
            return;
        }
        for (at, event) in batch.drain(..) {
            match event {
                TimelyEvent::Schedule(event) => self.meter.schedule(at, event),
                TimelyEvent::Messages(event) => self.meter.messages(&event),
                TimelyEvent::PushProgress(event) => self.meter.progress(event.op_id),
                TimelyEvent::Channels(event) => self.pending.plan.channels.push(event),
                TimelyEvent::Operates(event) => {
                    let is_dataflow = event.addr.len() == 1;
                    self.pending.plan.operators.push(event);
                    if is_dataflow {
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
    }

    pub fn take_arrangement(&mut self, event: &DifferentialEvent) {
        let (operator, change) = match *event {
            DifferentialEvent::Batch(ref batch) => (batch.operator, batch.length as i64),
            DifferentialEvent::Drop(ref batch) => (batch.operator, -(batch.length as i64)),
            DifferentialEvent::Batcher(ref batcher) => {
                (batcher.operator, batcher.records_diff as i64)
            }
            DifferentialEvent::Merge(MergeEvent {
                operator,
                length1,
                length2,
                complete: Some(length),
                ..
            }) => (operator, length as i64 - (length1 + length2) as i64),
            DifferentialEvent::TraceShare(ref share) if share.diff > 0 => {
                let owner = self.owner(share.operator).map(|(id, _)| id);
                return self.pending.shared_arrangements.extend(owner);
            }
            _ => return,
        };
        self.meter.records(operator, change);
    }

    /// The dataflow that has the operator with this id.
    fn owner(&mut self, operator: usize) -> Option<(usize, &mut Dataflow)> {
        let (id, dataflow) = self.dataflows.range_mut(..=operator).next_back()?;
        (operator <= dataflow.last_id).then_some((*id, dataflow))
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.vitals.wants_wake.store(false, Relaxed);
        self.vitals.skip_silence_check.store(true, Relaxed);
    }
}
