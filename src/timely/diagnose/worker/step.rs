//! After each step, finds the exports that have hydrated, and looks at the dataflows that are due.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Dataflow, State};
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
            self.stand_in_for_unseen();
        }
        self.vitals.has_stepped.store(true, Relaxed);
        // Without its events, a parked worker could not be told from a silent one.
        self.vitals.skip_silence_check.store(self.is_replaced, Relaxed);
        if self.pending.is_built {
            self.add_dataflow(now);
        }
        self.pending.shares.forget_clones();
        if !self.is_due(now) {
            return;
        }
        self.has_new = false;
        for id in self.meter.end_step() {
            self.dataflows.entry(id).and_modify(|dataflow| dataflow.has_run = true);
            self.check_hydration(id, now);
            self.next_look = self.next_look.or(Some(now));
        }
        if self.next_look.is_some_and(|at| at <= now) {
            self.look(now);
        }
        self.vitals.wants_wake.store(self.next_look.is_some(), Relaxed);
    }

    pub(super) fn tick(&self) -> Duration {
        Duration::from_micros(self.vitals.tick.load(Relaxed))
    }

    fn look(&mut self, now: Duration) {
        let tick = self.tick();
        let due = self
            .meter
            .following
            .iter()
            .filter(|(_, following)| following.next_look(tick).is_some_and(|at| at <= now));
        for id in Vec::from_iter(due.map(|(id, _)| *id)) {
            if self.dataflows.get(&id).is_some_and(|dataflow| dataflow.has_run) {
                self.check_hydration(id, now);
            }
            let (Some(Dataflow { subjects, family: Some(family), .. }), Some(following)) =
                (self.dataflows.get_mut(&id), self.meter.following.get_mut(&id))
            else {
                continue;
            };
            let family = *family;
            let is_held = following.look(
                subjects,
                &*self.families[family].counts.borrow(),
                now,
                tick,
                self.timer,
            );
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
