//! One export of a diagnosed dataflow, and what has been said of it.

use std::any::Any;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use super::any_time::AnyTime;
use super::trail::{AnyTrail, Reading};
use crate::diagnosis::Analysis;
use crate::ledger::{Blocker, Observation, Stage};
use crate::recorder::Instants;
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
    pub analysis: Analysis<AnyTime>,
    reported: Vec<Reported>,
    /// `None` once there is no frontier to follow.
    pub trail: Option<Box<dyn AnyTrail>>,
    /// From its first look after hydration: the sources that lead to it.
    pub inputs: Option<Vec<(usize, usize)>>,
    /// Looks in a row, after hydration, at which its frontier had not moved.
    pub still_looks: u8,
}

impl Subject {
    /// For an export that the diagnosis installed, and so hydrates and drops.
    pub fn owning(handle: Rc<Handle>, as_of: Rc<dyn Any>, trail: Box<dyn AnyTrail>) -> Self {
        Self { owned: Some(handle.clone()), ..Self::new(&handle, as_of, Some(trail)) }
    }

    pub fn new(handle: &Rc<Handle>, as_of: Rc<dyn Any>, trail: Option<Box<dyn AnyTrail>>) -> Self {
        let (owned, analysis, reported, inputs, still_looks) = Default::default();
        let (is_transient, handle) = (handle.is_transient, Rc::downgrade(handle));
        Self {
            handle,
            owned,
            as_of,
            is_transient,
            is_done: false,
            was_hydrated: false,
            awaits_import: true,
            analysis,
            reported,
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

    /// Reports a frontier, if this worker is the one to, and waits for it from now on.
    pub fn take_reading(&mut self, reading: Option<Reading>, now: Duration, timer: Instant) {
        let Some(Reading { frontier, advanced_at, inputs_passed_at, times }) = reading else {
            return self.trail = None;
        };
        self.still_looks = if advanced_at == now { 0 } else { self.still_looks.saturating_add(1) };
        if self.still_looks == 0 {
            self.analysis = Analysis::default();
            if !self.reported.is_empty() {
                self.report(Vec::new(), now, timer, Observation::default());
            }
        }
        if self.handle.upgrade().is_some_and(|handle| handle.is_speaker) {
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

    pub fn observe(&self, observation: Observation, instants: Instants) {
        if let Some(handle) = self.handle.upgrade() {
            handle.with(|export| export.observe_with(observation, instants));
        }
    }
}
