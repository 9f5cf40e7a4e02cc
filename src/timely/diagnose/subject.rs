//! One export of a diagnosed dataflow, and what has been said of it.

use std::any::Any;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::any_time::AnyTime;
use super::as_of::InferredAsOf;
use super::stopped::Overtaking;
use super::trail::{AnyTrail, Reading};
use super::unfollowed::Unfollowed;
use super::usage::loops::{LoopKey, LoopRun, Position};
use crate::diagnosis::Analysis;
use crate::ledger::{Blocker, LoopProgress, Observation, Stage};
use crate::recorder::{Annotator, Instants};
use crate::timely::handle::Handle;

/// A blocker of the latest report.
struct Reported {
    blocker: Blocker,
    first_seen: Duration,
}

pub(super) struct Subject {
    pub handle: Weak<Handle>,
    /// Set if the export is the diagnosis's own, and so is hydrated and dropped by it.
    pub owned: Option<Rc<Handle>>,
    /// What is waited for: its as-of, and once it has hydrated, its frontier.
    pub as_of: Rc<dyn Any>,
    pub is_transient: bool,
    /// It has hydrated or never will, and its costs have been reported.
    pub is_done: bool,
    pub was_hydrated: bool,
    /// An imported arrangement has yet to pass the as-of.
    pub awaits_import: bool,
    /// The same on this worker.
    pub awaits_own_import: bool,
    /// The host gave no as-of, and the dataflow has yet to pass the minimum.
    pub may_infer_as_of: bool,
    pub inferred_as_of: Option<InferredAsOf>,
    /// Its frontier cannot be followed, so it hydrates only by running to its end.
    pub is_unfollowed: bool,
    pub overtaking: Overtaking,
    /// This worker reports its frontier.
    is_speaking: bool,
    pub annotator: Option<Arc<dyn Annotator>>,
    pub analysis: Analysis<AnyTime>,
    reported: Vec<Reported>,
    /// The loops that have held its present frontier, and whether any has been reported.
    pub loops: Vec<LoopRun>,
    has_reported_loops: bool,
    /// `None` once there is no frontier to follow.
    pub trail: Option<Box<dyn AnyTrail>>,
    /// From its first look after hydration: the sources that lead to it.
    pub inputs: Option<Vec<(usize, usize)>>,
    /// Looks in a row, after hydration, at which its frontier had not moved.
    pub still_looks: u8,
}

impl Subject {
    /// For an export that the diagnosis installed, and so hydrates and drops.
    pub fn owning(
        handle: Rc<Handle>,
        as_of: Rc<dyn Any>,
        trail: Option<Box<dyn AnyTrail>>,
    ) -> Self {
        Self { owned: Some(handle.clone()), ..Self::new(&handle, as_of, trail) }
    }

    pub fn new(handle: &Rc<Handle>, as_of: Rc<dyn Any>, trail: Option<Box<dyn AnyTrail>>) -> Self {
        let (owned, analysis, reported, inputs, still_looks) = Default::default();
        Self {
            handle: Rc::downgrade(handle),
            owned,
            as_of,
            is_transient: handle.is_transient,
            is_done: false,
            was_hydrated: false,
            awaits_import: true,
            awaits_own_import: true,
            may_infer_as_of: false,
            inferred_as_of: None,
            is_unfollowed: false,
            overtaking: Overtaking::default(),
            is_speaking: handle.is_speaker,
            annotator: None,
            analysis,
            reported,
            loops: Vec::new(),
            has_reported_loops: false,
            trail,
            inputs,
            still_looks,
        }
    }

    /// `None` once the export is dropped.
    pub fn has_reached(&self, stage: Stage) -> Option<bool> {
        self.handle.upgrade()?.has_reached(stage)
    }

    pub fn is_followed(&self) -> bool {
        let is_moving = self.was_hydrated && self.trail.is_some();
        (!self.is_done || is_moving) && self.has_reached(Stage::Installed).is_some()
    }

    /// Says that its frontier cannot be followed, and stops trying.
    pub fn give_up(&mut self, reason: Unfollowed) {
        (self.is_unfollowed, self.is_done) = (true, true);
        self.observe(reason.announce(), Instants::default());
    }

    /// Has `reading` show as lag that a source stopped `since`. No other worker may see that, so this
    /// one reports the frontier from now on.
    pub fn note_stopped_source(&mut self, reading: &mut Reading, since: Duration) {
        (reading.inputs_passed_at, reading.frontier.is_caught_up) = (Some(since), false);
        self.is_speaking = true;
    }

    /// Whether it is to be looked at again even if its dataflow is not scheduled.
    pub fn waits_for_time(&self) -> bool {
        let is_quiet =
            self.inferred_as_of.as_ref().is_some_and(|as_of| as_of.quiet_since.is_some());
        is_quiet || self.overtaking.is_pending()
    }

    /// Reports a frontier, if this worker is the one to, and waits for it from now on.
    pub fn take_reading(&mut self, reading: Option<Reading>, now: Duration, timer: Instant) {
        let Some(Reading { frontier, advanced_at, inputs_passed_at, times }) = reading else {
            self.forget_loops();
            return self.trail = None;
        };
        self.still_looks = if advanced_at == now { 0 } else { self.still_looks.saturating_add(1) };
        if self.still_looks == 0 {
            self.analysis = Analysis::default();
            self.forget_loops();
            if !self.reported.is_empty() {
                self.report(Vec::new(), now, timer, Observation::default());
            }
        }
        if self.is_speaking {
            let [advanced_at, inputs_passed_at] =
                [Some(advanced_at), inputs_passed_at].map(|at| Some(timer + at?));
            let instants = Instants { advanced_at, inputs_passed_at, ..Instants::default() };
            self.observe(Observation { frontier: Some(frontier), ..Default::default() }, instants);
        }
        match times {
            Some(times) => self.as_of = times,
            None => self.trail = None,
        }
    }

    /// `new_since` is when those of `blockers` that are new began. Times count from `timer`.
    pub fn report(
        &mut self,
        blockers: Vec<Blocker>,
        new_since: Duration,
        timer: Instant,
        mut observation: Observation,
    ) {
        let reported = blockers.iter().map(|blocker| {
            let earlier = self.reported.iter().find(|earlier| earlier.blocker.is_same_as(blocker));
            let first_seen = earlier.map_or(new_since, |earlier| earlier.first_seen);
            Reported { blocker: blocker.clone(), first_seen }
        });
        self.reported = reported.collect();
        observation.blockers = Some(blockers);
        let blockers = self.reported.iter().map(|reported| timer + reported.first_seen).collect();
        self.observe(observation, Instants { blockers, ..Instants::default() });
    }

    pub fn note_loop(&mut self, key: LoopKey, position: Position, now: Duration) {
        self.loops.retain(|run| run.key.address != key.address || run.key == key);
        let known = self.loops.iter().position(|run| run.key == key).unwrap_or_else(|| {
            self.loops.push(LoopRun::new(key, now));
            self.loops.len() - 1
        });
        self.loops[known].add(position, now);
    }

    /// Each comes with when it began, counted from `timer`.
    pub fn report_loops(&mut self, loops: Vec<(LoopProgress, Duration)>, timer: Instant) {
        if std::mem::replace(&mut self.has_reported_loops, !loops.is_empty()) || !loops.is_empty() {
            let (loops, since) =
                loops.into_iter().map(|(each, since)| (each, timer + since)).unzip();
            let observation = Observation { loops: Some(loops), ..Default::default() };
            self.observe(observation, Instants { loops: since, ..Instants::default() });
        }
    }

    pub fn forget_loops(&mut self) {
        self.loops.clear();
        if std::mem::take(&mut self.has_reported_loops) {
            let observation = Observation { loops: Some(Vec::new()), ..Default::default() };
            self.observe(observation, Instants::default());
        }
    }

    pub fn observe(&self, observation: Observation, instants: Instants) {
        if let Some(handle) = self.handle.upgrade() {
            let names_operators = observation.blockers.is_some()
                || observation.operators.is_some()
                || observation.loops.is_some();
            let annotator = self.annotator.clone().filter(|_| names_operators);
            handle.with(|export| export.observe_with(observation, instants, annotator));
        }
    }
}
