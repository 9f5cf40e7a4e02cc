//! Follows one dataflow: what its operators cost, and what holds each of its exports back.

use std::collections::BTreeSet;
use std::rc::Weak;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::any_time::AnyTime;
use super::counts::{AnyCounts, PortHold};
use super::directory::Directory;
use super::leads::Leads;
use super::plan::Plan;
use super::shape::Shape;
use super::source::Source;
use super::stopped::Overtaking;
use super::subject::Subject;
use super::usage::counters::DataflowCounters;
use super::usage::loops::{LoopKey, Position};
use crate::diagnosis::{Activity, Hold, Kind, Verdict};
use crate::ledger::{Blocker, Cause, Dependency, LoopProgress, Observation, OperatorCost, Stage};
use crate::recorder::{Counters, Vitals};
use crate::sync::lock;
use crate::timely::handle::Handle;
use crate::timely::process::Holdings;

/// After this many looks between which a dataflow was not scheduled, another would find the same.
const QUIET_LOOKS: u8 = 4;
/// A loop is reported once it has run for this many ticks, and until it has stopped for as many.
const LOOP_TICKS: u32 = 5;

/// One operator's totals on this worker.
#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    pub busy: Duration,
    pub longest_step: Duration,
    /// A batch counts as one.
    pub records_in: u64,
    /// `None` if it has no arrangement.
    pub records: Option<Records>,
    pub recent: Activity,
    /// A bit for each input to which this worker has sent records, and that it has not read since.
    pub unread: u64,
    /// Those of them that were so at the last look.
    pub long_unread: u64,
}

/// How many records are arranged.
#[derive(Clone, Copy, Default)]
pub(super) struct Records {
    now: i64,
    peak: i64,
}

impl Records {
    #[inline]
    pub fn add(&mut self, change: i64) {
        self.now += change;
        self.peak = self.peak.max(self.now);
    }
}

/// An export of another dataflow, whose arrangement this one imports.
pub(super) struct Upstream {
    pub on: Dependency,
    pub handle: Weak<Handle>,
}

impl Upstream {
    /// `None` once it is dropped.
    pub fn is_hydrated(&self) -> Option<bool> {
        self.handle.upgrade()?.has_reached(Stage::Hydrated)
    }
}

/// What is kept of a dataflow while any of its exports has a frontier that can move.
pub(super) struct Following {
    pub plan: Arc<Plan>,
    pub directory: Arc<Directory>,
    pub counters: Arc<DataflowCounters>,
    /// Both are in the order of the plan's operators.
    pub costs: Vec<Cost>,
    pub holdings: Vec<Holdings>,
    pub records: Records,
    /// The ids of its scopes, with its own last.
    pub scopes: Vec<usize>,
    /// In the order of their places.
    pub sources: Vec<Source>,
    /// The ids of the operators, in other dataflows, whose arrangements it may import, and their exports.
    pub arrangements: BTreeSet<usize>,
    pub possible_upstream: Vec<Upstream>,
    /// Those of them that it most likely does.
    pub upstream: Vec<Upstream>,
    shape: Option<Shape>,
    /// When it was last looked at, and the time before. Both begin as `built_at`.
    last_look: Duration,
    look_before_last: Duration,
    built_at: Duration,
    pub ran_this_step: bool,
    pub ran_since_look: bool,
    /// Looks in a row between which it was not scheduled.
    pub quiet_looks: u8,
    /// Its operators' events are being counted. Otherwise nothing is known of whether it runs.
    pub is_metered: bool,
}

impl Following {
    pub fn new(
        directory: Arc<Directory>,
        counters: Arc<DataflowCounters>,
        sources: Vec<Source>,
        scopes: Vec<usize>,
        now: Duration,
    ) -> Self {
        let plan = directory.plan.clone();
        Self {
            directory,
            counters,
            holdings: Vec::new(),
            costs: vec![Cost::default(); plan.operators.len()],
            sources,
            arrangements: BTreeSet::new(),
            possible_upstream: Vec::new(),
            plan,
            records: Records::default(),
            scopes,
            upstream: Vec::new(),
            shape: None,
            last_look: now,
            look_before_last: now,
            built_at: now,
            ran_this_step: false,
            ran_since_look: false,
            quiet_looks: 0,
            is_metered: false,
        }
    }

    pub fn imports(&self) -> impl Iterator<Item = &Source> {
        self.sources.iter().filter(|source| source.kind == Kind::Import)
    }

    /// For a dataflow in which nothing is seen to hold a time: whether that can be believed.
    pub fn has_counts(&self, counts: &dyn AnyCounts) -> bool {
        let Some(&root) = self.scopes.last() else { return false };
        // An outermost scope that holds only other scopes, with no outputs, has no counts to log.
        let has_outputs = self.plan.channels.iter().any(|channel| channel.scope_addr.len() == 1)
            || self.sources.iter().any(|source| source.place.scope == root);
        (counts.is_open(root) || !has_outputs) && counts.has_progress(&self.scopes)
    }

    /// Whether the source has advanced on this worker since the last look, or has sent records.
    fn has_moved(&self, source: &Source, counts: &dyn AnyCounts) -> bool {
        if source.kind != Kind::Source {
            // Nothing else schedules one of these.
            return self.costs[source.operator].recent.steps > 0;
        }
        let moved_at =
            counts.own_course(source.place).and_then(|course| Some(course.present?.since));
        moved_at.max(source.sent_at.get()) > Some(self.last_look)
    }

    /// When to look again. `None` while another look would find the same as the last.
    pub fn next_look(&self, tick: Duration) -> Option<Duration> {
        (self.ran_since_look || self.quiet_looks < QUIET_LOOKS || !self.is_metered)
            .then(|| self.last_look + tick / 2)
    }

    pub fn costs(&self) -> Observation {
        let work = self.counters.work();
        let all = self.plan.operators.iter().zip(&self.costs).enumerate().map(
            |(index, (operator, cost))| OperatorCost {
                operator_id: Some(operator.id as u64),
                operator: operator.name.clone(),
                address: Some(self.directory.address(&operator.addr)),
                busy_micros: cost.busy.as_micros() as u64,
                longest_step_micros: cost.longest_step.as_micros() as u64,
                records_in: work[index].records_in,
                peak_records: cost.records.map(|records| records.peak.unsigned_abs()),
                records_out: work[index].records_out,
                peak_bytes: self.holdings.get(index).map(|holdings| holdings.account.peak()),
                ..Default::default()
            },
        );
        let has_records = self.costs.iter().any(|cost| cost.records.is_some());
        let peak_records = has_records.then_some(self.records.peak.unsigned_abs());
        let mut observation =
            Observation { operators: Some(all.collect()), peak_records, ..Default::default() };
        observation.bound();
        observation
    }

    /// Works out what holds each export back, and says whether the dataflow is to be metered. The
    /// first look at a frontier only prepares the second.
    pub fn look(
        &mut self,
        subjects: &mut [Subject],
        counts: &dyn AnyCounts,
        now: Duration,
        tick: Duration,
        timer: Instant,
    ) -> bool {
        let shape =
            self.shape.take().unwrap_or_else(|| Shape::new(&self.plan, |id| counts.depth(id)));
        let is_first = self.last_look == self.built_at;
        let has_moved =
            Vec::from_iter(self.sources.iter().map(|source| self.has_moved(source, counts)));
        let mut activity = None;
        let mut is_held = subjects.iter().any(|subject| !subject.is_done);
        let has_started = |subject: &Subject| subject.has_reached(Stage::Started) == Some(true);
        for subject in
            subjects.iter_mut().filter(|subject| subject.is_followed() && has_started(subject))
        {
            if subject.is_done {
                let inputs = subject
                    .inputs
                    .take()
                    .unwrap_or_else(|| shape.sources(&self.leads(subject, &shape).nodes));
                let mut reading = subject
                    .trail
                    .as_mut()
                    .and_then(|trail| trail.look(counts, &self.scopes, &inputs, now));
                match &mut reading {
                    Some(reading) if reading.advanced_at < now && reading.frontier.is_caught_up => {
                        let sources = self.sources.iter().zip(has_moved.iter().copied());
                        let sources = sources.filter(|(Source { place, .. }, _)| {
                            inputs.binary_search(&(place.scope, place.child)).is_ok()
                        });
                        let frontier = subject.as_of.clone();
                        if let Some(since) =
                            subject.overtaking.look(sources, counts, &*frontier, now, tick)
                        {
                            subject.note_stopped_source(reading, since);
                        }
                    }
                    _ => subject.overtaking = Overtaking::default(),
                }
                subject.inputs = Some(inputs);
                subject.take_reading(reading, now, timer);
                if subject.still_looks < 2 {
                    self.quiet_looks = 0;
                }
                if subject.still_looks == 0 || subject.trail.is_none() {
                    continue;
                }
                is_held = true;
            }
            let activity = activity.get_or_insert_with(|| self.take_activity(&shape));
            let blockers = self.blockers(subject, &shape, counts, activity, now);
            subject.report_loops(self.loop_progress(subject, now, tick), timer);
            if !subject.is_done && !is_first {
                subject.report(blockers, self.look_before_last, timer, self.costs());
            } else if subject.still_looks > 1 {
                subject.report(blockers, self.look_before_last, timer, Observation::default());
            }
        }
        let is_quiet = !std::mem::take(&mut self.ran_since_look)
            && !subjects.iter().any(Subject::waits_for_time);
        self.quiet_looks = if is_quiet { self.quiet_looks.saturating_add(1) } else { 0 };
        // A nested scope shows that its timestamp can be read only once it has been scheduled.
        self.shape = Some(shape).filter(|_| !is_first);
        self.look_before_last = std::mem::replace(&mut self.last_look, now);
        is_held
    }

    /// Reports an export's costs for the last time, and hydrates it as of `now` if the diagnosis
    /// installed it.
    pub fn finish(&self, subject: &mut Subject, now: Duration, vitals: &Vitals, timer: Instant) {
        subject.is_done = true;
        subject.awaits_import = false;
        subject.forget_loops();
        self.counters.note_hydration(self.counters.work());
        subject.was_hydrated =
            subject.has_reached(Stage::Hydrated) == Some(true) || subject.owned.is_some();
        // Workers time an episode differently, so each errs towards keeping its part.
        let slow_threshold = Duration::from_micros(vitals.slow_threshold.load(Relaxed));
        let is_quick = 2 * now.saturating_sub(self.built_at) < slow_threshold;
        if !(subject.is_transient && is_quick) {
            subject.report(Vec::new(), now, timer, self.costs());
        }
        let inferred = subject.inferred_as_of.take();
        if let Some(handle) = &subject.owned {
            handle.with(|export| {
                lock(&export.recorder.run().local_workers).are_all_attached = true;
                match inferred {
                    Some(as_of) => export.hydrated_past(&format!("{:?}", as_of.time), timer + now),
                    None => export.hydrated(),
                }
            });
        }
    }

    /// What each node has done since this was last called.
    fn take_activity(&mut self, shape: &Shape) -> Vec<Activity> {
        let mut activity = vec![Activity::default(); shape.len()];
        for (operator, cost) in self.plan.operators.iter().zip(&mut self.costs) {
            let recent = std::mem::take(&mut cost.recent);
            let leaves_unread = std::mem::replace(&mut cost.long_unread, cost.unread) != 0;
            let Some(node) = shape.node_at(&operator.addr) else { continue };
            let sum = &mut activity[node];
            sum.steps = sum.steps.saturating_add(recent.steps);
            sum.busy += recent.busy;
            sum.has_sent |= recent.has_sent;
            // What goes on inside a scope that cannot be read is no input to it.
            if shape.operator_ids[node] == Some(operator.id) {
                (sum.had_input, sum.has_read) = (recent.had_input, recent.has_read);
                sum.leaves_unread = leaves_unread;
            }
        }
        activity
    }

    fn blockers(
        &self,
        subject: &mut Subject,
        shape: &Shape,
        counts: &dyn AnyCounts,
        activity: &[Activity],
        now: Duration,
    ) -> Vec<Blocker> {
        let leads = self.leads(subject, shape);
        let holds = counts.holds(&self.scopes, &*subject.as_of).into_iter();
        let holds = holds.filter_map(|PortHold { scope, place, time, rounds, held }| {
            let node = shape.node_of(scope, place).filter(|node| leads.has(*node, place))?;
            Some(Hold { time, rounds, node, held })
        });
        let verdicts = subject.analysis.look(
            &shape.graph,
            holds.collect(),
            AnyTime::less_equal,
            activity,
            now.saturating_sub(self.last_look),
        );
        for verdict in verdicts.iter().filter(|verdict| verdict.cause == Cause::Iterating) {
            let rounds = &verdict.hold.rounds;
            let rounds = rounds.get(..verdict.loop_depth.unwrap_or(0)).unwrap_or(rounds);
            if let Some((&round, outer)) = rounds.split_last() {
                let address = shape.loop_address(verdict.hold.node, verdict.loop_depth).to_vec();
                let position = Position { round, records: self.counters.records_read_in(&address) };
                let time = format!("{:?}", verdict.hold.time);
                subject.note_loop(
                    LoopKey { address, time, outer_rounds: outer.into() },
                    position,
                    now,
                );
            }
        }
        let is_cut_off = subject.handle.upgrade().is_some_and(|handle| handle.is_cut_off.get());
        if is_cut_off && verdicts.is_empty() && !self.upstream.is_empty() {
            let explanation = Some(self.name_upstream());
            return vec![Blocker { explanation, ..Blocker::new(Cause::Dependency) }];
        }
        verdicts.iter().map(|verdict| self.blocker(verdict, shape)).collect()
    }

    /// The loops that have run for long and still do, each with since when.
    fn loop_progress(
        &self,
        subject: &Subject,
        now: Duration,
        tick: Duration,
    ) -> Vec<(LoopProgress, Duration)> {
        let long = subject.loops.iter().filter(|run| {
            run.since + LOOP_TICKS * tick <= now && now <= run.seen_at + LOOP_TICKS * tick
        });
        let progress = long.filter_map(|run| {
            let (round, [earlier, later]) = run.halves()?;
            let scope = self.plan.operators.iter().position(|each| each.addr == run.key.address)?;
            let lacks_consolidation = self.counters.lacks_consolidation(&run.key.address);
            let (name, since) = (self.directory.name(scope), None);
            let progress = LoopProgress { name, since, round, earlier, later, lacks_consolidation };
            Some((progress, run.since))
        });
        progress.collect()
    }

    fn blocker(&self, verdict: &Verdict<AnyTime>, shape: &Shape) -> Blocker {
        let address = match verdict.cause {
            Cause::Iterating => shape.loop_address(verdict.hold.node, verdict.loop_depth),
            _ => shape.address(verdict.hold.node),
        };
        let operator = self.plan.operators.iter().find(|operator| operator.addr == address);
        let mut blocker = verdict.blocker();
        blocker.operator = operator.map(|operator| operator.name.clone());
        blocker.address = Some(self.directory.address(address));
        if verdict.cause == Cause::Dependency {
            blocker.explanation = Some(self.name_upstream());
        }
        blocker
    }

    /// Names the upstream exports that have not hydrated. If all have, it names them all: they have
    /// not come as far as this dataflow needs.
    fn name_upstream(&self) -> String {
        let is_unhydrated = |upstream: &Upstream| upstream.is_hydrated() == Some(false);
        let any_unhydrated = self.upstream.iter().any(is_unhydrated);
        let awaited =
            self.upstream.iter().filter(|upstream| !any_unhydrated || is_unhydrated(upstream));
        let name = |upstream: &Upstream| match upstream.is_hydrated() {
            Some(_) => upstream.on.export_id.clone(),
            None => format!("{} (dropped)", upstream.on.export_id),
        };
        match awaited.map(name).collect::<Vec<_>>().join(", ") {
            names if names.is_empty() => {
                "it waits for an arrangement of a dataflow that has no export".into()
            }
            names => format!("it waits for {names}"),
        }
    }

    fn leads(&self, subject: &Subject, shape: &Shape) -> Leads {
        let outputs = subject.handle.upgrade().map(|handle| handle.outputs.borrow().clone());
        let outputs = outputs.iter().flatten().filter_map(|address| shape.node_at(address));
        Leads::to(outputs.collect(), shape, &self.plan)
    }
}
