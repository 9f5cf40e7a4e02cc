//! Follows one dataflow: what its operators cost, and what holds each of its exports back.

use std::time::{Duration, Instant};

use super::any_time::AnyTime;
use super::counts::{AnyCounts, PortHold};
use super::shape::{Plan, Shape};
use super::subject::Subject;
use crate::diagnosis::{Activity, Hold, Verdict};
use crate::ledger::{Blocker, Cause, Dependency, Observation, OperatorCost, Stage};

/// One operator's totals on this worker.
#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    pub busy: Duration,
    pub longest_step: Duration,
    pub records_in: u64,
    /// The records in its arrangement now, and at most.
    pub records: Option<(i64, i64)>,
    pub recent: Activity,
}

/// An export of another dataflow, whose arrangement this one imports.
pub(super) struct Upstream {
    pub on: Dependency,
    pub handle: std::rc::Weak<crate::timely::handle::Handle>,
}

/// What is kept of a dataflow while any of its exports has a frontier that can move.
pub(super) struct Following {
    pub plan: Plan,
    /// In the order of the plan's operators.
    pub costs: Vec<Cost>,
    pub records: (i64, i64),
    /// The ids of its scopes, with its own last.
    pub scopes: Vec<usize>,
    /// The index of each operator that imports an arrangement.
    pub imports: Vec<usize>,
    pub upstream: Vec<Upstream>,
    shape: Option<Shape>,
    /// The last two times at which it was looked at, or built; the latest first.
    looks: [Duration; 2],
    built_at: Duration,
    /// It has been scheduled since the last step, and since the last look.
    pub has_run: (bool, bool),
    /// Looks in a row between which it was not scheduled. After two, another would find the same.
    pub quiet_looks: u8,
    /// Without that, nothing is known of whether it is scheduled.
    pub is_metered: bool,
}

impl Following {
    pub fn new(plan: Plan, scopes: Vec<usize>, now: Duration) -> Self {
        let (costs, imports) = (vec![Cost::default(); plan.operators.len()], plan.imports());
        let (records, upstream, shape, has_run, quiet_looks, is_metered) = Default::default();
        Self {
            plan,
            costs,
            records,
            scopes,
            imports,
            upstream,
            shape,
            looks: [now; 2],
            built_at: now,
            has_run,
            quiet_looks,
            is_metered,
        }
    }

    pub fn next_look(&self, tick: Duration) -> Option<Duration> {
        (self.has_run.1 || self.quiet_looks < 2 || !self.is_metered)
            .then(|| self.looks[0] + tick / 2)
    }

    pub fn age(&self, now: Duration) -> Duration {
        now.saturating_sub(self.built_at)
    }

    pub fn costs(&self) -> Observation {
        let all =
            self.plan.operators.iter().zip(&self.costs).map(|(operator, cost)| OperatorCost {
                operator_id: Some(operator.id as u64),
                operator: operator.name.clone(),
                address: Some(format!("{:?}", operator.addr)),
                busy_micros: cost.busy.as_micros() as u64,
                longest_step_micros: cost.longest_step.as_micros() as u64,
                records_in: cost.records_in,
                peak_records: cost.records.map(|(_, peak)| peak.unsigned_abs()),
            });
        let has_records = self.costs.iter().any(|cost| cost.records.is_some());
        let peak_records = has_records.then_some(self.records.1.unsigned_abs());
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
        timer: Instant,
    ) -> bool {
        let shape =
            self.shape.take().unwrap_or_else(|| Shape::new(&self.plan, |id| counts.is_open(id)));
        let (is_first, mut activity) = (self.looks[0] == self.built_at, None);
        let mut is_held = subjects.iter().any(|own| !own.is_done);
        let has_started = |own: &Subject| own.has_reached(Stage::Started) == Some(true);
        for subject in subjects.iter_mut().filter(|own| own.is_followed() && has_started(own)) {
            if subject.is_done {
                let inputs =
                    subject.inputs.take().unwrap_or_else(|| shape.sources(&leads(subject, &shape)));
                let reading = subject
                    .trail
                    .as_mut()
                    .and_then(|own| own.look(counts, &self.scopes, &inputs, now));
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
            let blockers =
                self.blockers(subject, &shape, counts, activity, now.saturating_sub(self.looks[0]));
            if !subject.is_done && !is_first {
                subject.report(blockers, self.looks[1], timer, self.costs());
            } else if subject.still_looks > 1 {
                subject.report(blockers, self.looks[1], timer, Observation::default());
            }
        }
        self.quiet_looks =
            if std::mem::take(&mut self.has_run.1) { 0 } else { self.quiet_looks + 1 };
        // A nested scope shows that its timestamp can be read only once it has been scheduled.
        self.shape = Some(shape).filter(|_| !is_first);
        self.looks = [now, self.looks[0]];
        is_held
    }

    /// What each node has done since this was last called.
    fn take_activity(&mut self, shape: &Shape) -> Vec<Activity> {
        let mut activity = vec![Activity::default(); shape.len()];
        for (operator, cost) in self.plan.operators.iter().zip(&mut self.costs) {
            let Activity { steps, busy, had_input, has_sent } = std::mem::take(&mut cost.recent);
            if let Some(sum) = shape.node_at(&operator.addr).map(|node| &mut activity[node]) {
                (sum.steps, sum.busy) = (sum.steps.saturating_add(steps), sum.busy + busy);
                (sum.had_input, sum.has_sent) =
                    (sum.had_input || had_input, sum.has_sent || has_sent);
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
        window: Duration,
    ) -> Vec<Blocker> {
        let leads = leads(subject, shape);
        let holds = counts.holds(&self.scopes, &*subject.as_of).into_iter();
        let holds = holds.filter_map(|PortHold { scope, place, time, round, held }| {
            let node = shape.node_of(scope, place).filter(|node| leads[*node])?;
            Some(Hold { time, round, node, held })
        });
        let verdicts = subject.analysis.look(
            &shape.graph,
            holds.collect(),
            AnyTime::less_equal,
            activity,
            window,
        );
        let is_cut_off = subject.handle.upgrade().is_some_and(|handle| handle.is_cut_off.get());
        if is_cut_off && verdicts.is_empty() && !self.upstream.is_empty() {
            let explanation = Some(self.name_upstream());
            return vec![Blocker { explanation, ..Blocker::new(Cause::Dependency) }];
        }
        verdicts.iter().map(|verdict| self.blocker(verdict, shape)).collect()
    }

    fn blocker(&self, verdict: &Verdict<AnyTime>, shape: &Shape) -> Blocker {
        let address = match verdict.cause {
            Cause::Iterating => shape.loop_address(verdict.hold.node),
            _ => shape.address(verdict.hold.node),
        };
        let operator = self.plan.operators.iter().find(|operator| operator.addr == address);
        let mut blocker = verdict.blocker();
        blocker.operator = operator.map(|operator| operator.name.clone());
        blocker.address = Some(format!("{address:?}"));
        if verdict.cause == Cause::Dependency {
            blocker.explanation = Some(self.name_upstream());
        }
        blocker
    }

    /// Names those that have not hydrated; all, if they have, but not as far as this one needs.
    fn name_upstream(&self) -> String {
        let state = |own: &Upstream| {
            own.handle.upgrade().and_then(|handle| handle.has_reached(Stage::Hydrated))
        };
        let any_unhydrated = self.upstream.iter().any(|own| state(own) == Some(false));
        let awaited =
            self.upstream.iter().filter(|own| !any_unhydrated || state(own) == Some(false));
        let name =
            |own: &Upstream| [&*own.on.export_id, state(own).map_or(" (dropped)", |_| "")].concat();
        match awaited.map(name).collect::<Vec<_>>().join(", ") {
            names if names.is_empty() => {
                "it waits for an arrangement of a dataflow that has no export".into()
            }
            names => format!("it waits for {names}"),
        }
    }
}

/// Whether each node leads to one of the export's outputs.
fn leads(subject: &Subject, shape: &Shape) -> Vec<bool> {
    let outputs = subject.handle.upgrade().map(|handle| handle.outputs.borrow().clone());
    let outputs = outputs.iter().flatten().filter_map(|own| shape.node_at(own));
    shape.graph.leading_to(&Vec::from_iter(outputs))
}
