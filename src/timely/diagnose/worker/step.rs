//! After each step, finds the exports that have hydrated, and looks at the dataflows that are due.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Dataflow, State};
use crate::ledger::Stage;
use crate::timely::diagnose::subject::Subject;

impl State {
    /// Whether anything is to be concluded at the end of this step, from all of its events.
    #[inline]
    pub fn is_due(&self, now: Duration) -> bool {
        self.meter.is_on() || self.next_look.is_some_and(|at| at <= now)
    }

    pub fn has_new_dataflows(&self) -> bool {
        self.has_new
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
