//! Ends the exports of a dataflow that shuts down, and cuts off the dataflows that import from it.

use std::rc::Rc;
use std::time::Duration;

use super::State;
use crate::ledger::Stage;
use crate::recorder::{Export, Instants};
use crate::timely::diagnose::dataflow::{Following, Upstream};
use crate::timely::handle::Handle;

/// How many dataflows that were given up are remembered, for those that import from them later.
const GIVEN_UP: usize = 256;

impl State {
    /// Takes the shutdown of an operator, or of a dataflow, which ends its exports.
    pub(super) fn shut_down(&mut self, operator: usize, now: Duration) {
        let Some(id) = self.owner(operator).map(|(id, _)| id) else { return };
        let Some(dataflow) = self.dataflows.get_mut(&id) else { return };
        if id != operator || !dataflow.has_root {
            dataflow.running = dataflow.running.saturating_sub(1);
            if dataflow.has_root || dataflow.running > 0 {
                return;
            }
        }
        let Some(dataflow) = self.dataflows.remove(&id) else { return };
        self.operators.remove(id);
        // With no event of its own, its end cannot be told from a drop.
        let is_complete = dataflow.running == 0 && dataflow.has_root;
        let following = dataflow.family.and_then(|family| self.stop_following(id, family));
        let mut is_whole = is_complete;
        let was_hydrated = dataflow.subjects.iter().all(|subject| subject.was_hydrated);
        for mut subject in dataflow.subjects {
            let Some(handle) = subject.handle.upgrade() else { continue };
            let hydrates = is_complete && subject.owned.is_some() && !handle.is_cut_off.get();
            is_whole &= !handle.is_cut_off.get();
            if let Some(following) = following.as_ref().filter(|_| !subject.is_done) {
                let quiet_since =
                    subject.inferred_as_of.as_ref().and_then(|as_of| as_of.quiet_since);
                if hydrates
                    || quiet_since.is_some()
                    || handle.has_reached(Stage::Hydrated) == Some(true)
                {
                    following.finish(
                        &mut subject,
                        quiet_since.unwrap_or(now),
                        &self.vitals,
                        self.timer,
                    );
                } else {
                    subject.observe(following.costs(), Instants::default());
                }
            } else if hydrates && subject.is_unfollowed {
                handle.with(Export::hydrated);
            }
            // Record the final frontier before shutdown, if an earlier one was or may be read.
            let is_read =
                subject.inputs.is_some() || subject.owned.is_none() && !subject.is_transient;
            if let Some(family) =
                dataflow.family.filter(|_| is_complete && is_read && subject.is_followed())
            {
                let counts = self.families[family].counts.borrow();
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
        if !is_whole && !was_hydrated {
            self.given_up.truncate(GIVEN_UP);
            self.given_up.push_front(id..=dataflow.last_id);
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
            if !following.possible_upstream.iter().any(is_dropped)
                || (was_hydrated && !importer.has_run)
            {
                continue;
            }
            let waiting = importer.subjects.iter().filter(|subject| subject.awaits_import);
            for handle in waiting.filter_map(|subject| subject.handle.upgrade()) {
                handle.lose_import();
            }
        }
    }

    pub(super) fn stop_following(&mut self, id: usize, family: usize) -> Option<Following> {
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
}
