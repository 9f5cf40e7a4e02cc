//! One worker's diagnosis: takes its events, and after each step concludes what is due.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use differential_dataflow::logging::{DifferentialEvent, MergeEvent};

use super::counts::{AnyCounts, Counts};
use super::dataflow::{Following, Upstream};
use super::meter::Meter;
use super::names::Names;
use super::shape::Plan;
use super::subject::Subject;
use super::trail::{AnyTrail, Trail};
use crate::ledger::{Dependency, Observation, Stage};
use crate::recorder::{Export, Instants, Recorder, Vitals};
use crate::timely::attach::OWN_DATAFLOWS;
use crate::timely::frontier::Outputs;
use crate::timely::handle::Handle;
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

    /// Says whether `T` is diagnosed.
    pub fn add_export<T: Timestamp>(
        &mut self,
        dataflow: usize,
        handle: &Rc<Handle>,
        as_of: T,
        outputs: &Arc<Outputs<T>>,
    ) -> bool {
        let is_diagnosed = self.family::<T>().is_some() && !self.is_replaced;
        let trail = || Box::new(Trail::new(Some(outputs.clone()), outputs.wallclock.clone())) as _;
        let subject = Subject::new(handle, Rc::new(vec![as_of]), is_diagnosed.then(trail));
        if std::mem::replace(&mut self.pending.index, dataflow) != dataflow {
            self.pending.exports.clear();
        }
        self.pending.exports.push(subject);
        is_diagnosed
    }

    /// Whether anything is to be concluded at the end of this step, from all of its events.
    #[inline]
    pub fn is_due(&self, now: Duration) -> bool {
        self.meter.is_on() || self.next_look.is_some_and(|at| at <= now)
    }

    pub fn has_new_dataflows(&self) -> bool {
        self.has_new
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

    /// Takes a dataflow's own event, which timely logs after those of all its operators.
    fn add_dataflow(&mut self, now: Duration) {
        self.vitals.has_stepped.store(true, Relaxed);
        let Pending { plan, index: installed_in, exports, shared_arrangements } =
            std::mem::take(&mut self.pending);
        let Some(root) = plan.operators.last() else { return };
        let (id, index) = (root.id, root.addr[0]);
        let scopes = Vec::from_iter(plan.scopes().map(|scope| scope.id));
        let last_id = plan.operators.iter().map(|operator| operator.id).max().unwrap_or(id);
        let family = self.take_family_of(&plan);
        let mut subjects = if installed_in == index { exports } else { Vec::new() };
        if let Some(family) = family
            && subjects.is_empty()
        {
            subjects.extend(self.install_watched(family, &root.name, index));
        }
        let family = family.filter(|_| !subjects.is_empty());
        for (number, each) in self.families.iter().enumerate() {
            each.counts.borrow_mut().add_dataflow(&scopes, last_id + 1, Some(number) == family);
        }
        let Some(family) = family else { return };
        let running = plan.operators.len() - 1;
        let mut following = Following::new(plan, scopes, now);
        if !following.imports.is_empty() {
            following.upstream = self.exports_of(&shared_arrangements);
        }
        if !following.upstream.is_empty() {
            for subject in &subjects {
                let depends_on =
                    following.upstream.iter().map(|upstream| upstream.on.clone()).collect();
                subject
                    .observe(Observation { depends_on, ..Default::default() }, Instants::default());
            }
        }
        self.meter.follow(id, following);
        self.dataflows
            .insert(id, Dataflow { index, last_id, family, subjects, running, has_run: false });
        self.has_new = true;
        self.next_look = Some(now);
    }

    /// Finds the family whose logger saw this dataflow's operators built, and resets every family.
    fn take_family_of(&self, plan: &Plan) -> Option<usize> {
        let child = plan.operators.iter().find(|operator| operator.addr.len() == 2);
        let mut found = None;
        for (number, family) in self.families.iter().enumerate() {
            if family.counts.borrow_mut().take_built(child.map(|operator| operator.id)) {
                found = found.or(Some(number));
            }
        }
        found
    }

    /// Makes an export of a dataflow, if `watch_all` was called for its timestamp.
    fn install_watched(&mut self, family: usize, name: &str, index: usize) -> Option<Subject> {
        let Watching { recorder, as_of, as_of_in_words, new_trail } =
            self.families[family].watching.as_ref()?;
        if recorder.has_just_installed(index as u64) {
            return None;
        }
        let spec = self.names.spec(name, index.saturating_sub(OWN_DATAFLOWS.get()));
        let handle = Handle::install(recorder, spec.as_of(as_of_in_words), index, None);
        // Its first step may be long, and nothing is heard of a step until it ends.
        handle.with(Export::started);
        Some(Subject::owning(handle, as_of.clone(), new_trail(recorder)))
    }

    /// The live exports of the dataflows with these ids.
    fn exports_of(&self, ids: &BTreeSet<usize>) -> Vec<Upstream> {
        let mut exports = Vec::new();
        for dataflow in ids.iter().filter_map(|id| self.dataflows.get(id)) {
            for handle in dataflow.subjects.iter().filter_map(|subject| subject.handle.upgrade()) {
                let dataflow_id = Some(dataflow.index as u64);
                let on = Dependency { export_id: handle.id.to_string(), dataflow_id };
                exports.push(Upstream { on, handle: Rc::downgrade(&handle) });
            }
        }
        exports
    }

    /// Takes the shutdown of an operator, or of a dataflow, which ends its exports.
    fn shut_down(&mut self, operator: usize, now: Duration) {
        let Some((id, dataflow)) = self.owner(operator) else { return };
        if id != operator {
            return dataflow.running = dataflow.running.saturating_sub(1);
        }
        let Some(dataflow) = self.dataflows.remove(&id) else { return };
        let (is_complete, following) =
            (dataflow.running == 0, self.stop_following(id, dataflow.family));
        let mut is_whole = is_complete;
        let was_hydrated = dataflow.subjects.iter().all(|subject| subject.was_hydrated);
        for mut subject in dataflow.subjects {
            let Some(handle) = subject.handle.upgrade() else { continue };
            let hydrates = is_complete && subject.owned.is_some() && !handle.is_cut_off.get();
            is_whole &= !handle.is_cut_off.get();
            if let Some(following) = following.as_ref().filter(|_| !subject.is_done) {
                if hydrates || handle.has_reached(Stage::Hydrated) == Some(true) {
                    following.finish(&mut subject, now, &self.vitals, self.timer);
                } else {
                    subject.observe(following.costs(), Instants::default());
                }
            }
            // Record the final frontier before shutdown, if an earlier one was or may be read.
            let is_read =
                subject.inputs.is_some() || subject.owned.is_none() && !subject.is_transient;
            if is_complete && is_read && subject.is_followed() {
                let counts = self.families[dataflow.family].counts.borrow();
                let reading =
                    subject.trail.as_mut().and_then(|trail| trail.look(&*counts, &[], &[], now));
                subject.take_reading(reading, now, self.timer);
            }
            match subject.owned {
                Some(handle) if is_complete => handle.complete(),
                Some(handle) => handle.release(None),
                None => {}
            }
        }
        if !is_whole {
            self.cut_off_importers(dataflow.index, was_hydrated);
        }
    }

    /// Dropping a dataflow closes its arrangements, which to an importer looks like their end.
    fn cut_off_importers(&mut self, index: usize, was_hydrated: bool) {
        let is_dropped = |upstream: &Upstream| upstream.on.dataflow_id == Some(index as u64);
        for (id, following) in &self.meter.following {
            let Some(importer) = self.dataflows.get(id) else { continue };
            if !following.upstream.iter().any(is_dropped) || (was_hydrated && !importer.has_run) {
                continue;
            }
            let waiting = importer.subjects.iter().filter(|subject| subject.awaits_import);
            for handle in waiting.filter_map(|subject| subject.handle.upgrade()) {
                handle.is_cut_off.set(true);
            }
        }
    }

    fn stop_following(&mut self, id: usize, family: usize) -> Option<Following> {
        let following = self.meter.forget(id)?;
        self.families[family].counts.borrow_mut().forget(&following.scopes);
        Some(following)
    }

    pub fn report_costs_of(&mut self, handle: &Rc<Handle>) {
        for (id, following) in &self.meter.following {
            let subjects =
                self.dataflows.get_mut(id).into_iter().flat_map(|dataflow| &mut dataflow.subjects);
            for subject in subjects
                .filter(|subject| !subject.is_done && subject.handle.as_ptr() == Rc::as_ptr(handle))
            {
                following.finish(subject, self.timer.elapsed(), &self.vitals, self.timer);
            }
        }
    }

    /// `is_replaced` if the host has taken our place as timely's logger.
    pub fn end_step(&mut self, now: Duration, is_replaced: bool) {
        if is_replaced && !std::mem::replace(&mut self.is_replaced, true) {
            static WARNED: std::sync::Once = std::sync::Once::new();
            WARNED.call_once(|| crate::recorder::warn(
                "diagnosis is off for later dataflows: the program has replaced the logger \"timely\"; register it before watch_all or diagnose"));
        }
        self.vitals.has_stepped.store(true, Relaxed);
        // Without its events, a parked worker could not be told from a silent one.
        self.vitals.skip_silence_check.store(self.is_replaced, Relaxed);
        self.pending.shared_arrangements.clear();
        if !self.is_due(now) {
            return;
        }
        self.has_new = false;
        for id in self.meter.end_step() {
            self.check_hydration(id, now);
            self.next_look = self.next_look.or(Some(now));
        }
        if self.next_look.is_some_and(|at| at <= now) {
            self.look(now);
        }
        self.vitals.wants_wake.store(self.next_look.is_some(), Relaxed);
    }

    fn check_hydration(&mut self, id: usize, now: Duration) {
        let (Some(dataflow), Some(following)) =
            (self.dataflows.get_mut(&id), self.meter.following.get(&id))
        else {
            return;
        };
        let counts = self.families[dataflow.family].counts.borrow();
        dataflow.has_run = true;
        let was_hydrating = dataflow.subjects.iter().any(|subject| !subject.is_done);
        for subject in dataflow.subjects.iter_mut().filter(|subject| !subject.is_done) {
            let as_of = &*subject.as_of;
            subject.awaits_import = subject.awaits_import
                && !following.imports.is_empty()
                && counts.holds_any(id, as_of, &|place| {
                    place.is_output && following.imports.contains(&place.child)
                });
            let is_held = || {
                following
                    .scopes
                    .iter()
                    .rev()
                    .any(|scope| counts.holds_any(*scope, as_of, &|_| true))
            };
            let hydrates =
                subject.owned.as_ref().is_some_and(|handle| !handle.is_cut_off.get()) && !is_held();
            if hydrates || subject.has_reached(Stage::Hydrated) != Some(false) {
                following.finish(subject, now, &self.vitals, self.timer);
            }
        }
        drop(counts);
        if was_hydrating && dataflow.subjects.iter().all(|subject| subject.is_done) {
            self.meter.set_metered(id, false);
        }
    }

    fn look(&mut self, now: Duration) {
        let tick = Duration::from_micros(self.vitals.tick.load(Relaxed));
        let due = self
            .meter
            .following
            .iter()
            .filter(|(_, following)| following.next_look(tick).is_some_and(|at| at <= now));
        for id in Vec::from_iter(due.map(|(id, _)| *id)) {
            let (Some(Dataflow { subjects, family, .. }), Some(following)) =
                (self.dataflows.get_mut(&id), self.meter.following.get_mut(&id))
            else {
                continue;
            };
            let family = *family;
            let is_held =
                following.look(subjects, &*self.families[family].counts.borrow(), now, self.timer);
            if subjects.iter().any(Subject::is_followed) {
                self.meter.set_metered(id, is_held);
            } else {
                self.stop_following(id, family);
            }
        }
        let next =
            self.meter.following.values().filter_map(|following| following.next_look(tick)).min();
        // However many dataflows there are, they are gone through only a few times in a tick.
        self.next_look = next.map(|at| at.max(now + tick / 8));
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.vitals.wants_wake.store(false, Relaxed);
        self.vitals.skip_silence_check.store(true, Relaxed);
    }
}
