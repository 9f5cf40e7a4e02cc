//! Decides, after a step of a dataflow, which of its exports have hydrated.

use std::time::Duration;

use super::State;
use crate::diagnosis::Kind;
use crate::ledger::Stage;
use crate::recorder::{Instants, Recorder};
use crate::sync::lock;
use crate::timely::diagnose::as_of::{Evidence, InferredAsOf, is_large};
use crate::timely::diagnose::counts::AnyCounts;
use crate::timely::diagnose::dataflow::Following;
use crate::timely::diagnose::source::{Sent, Source};
use crate::timely::diagnose::subject::Subject;
use crate::timely::diagnose::unfollowed::Unfollowed;

/// How many sources a run remembers to have sent records before they jumped.
const LOADED_SOURCES: usize = 1024;

impl State {
    pub(super) fn check_hydration(&mut self, id: usize, now: Duration) -> Option<()> {
        let dataflow = self.dataflows.get_mut(&id)?;
        dataflow.subjects.iter().find(|subject| !subject.is_done)?;
        let (family, index) = (&self.families[dataflow.family?], dataflow.index);
        let mut subjects = std::mem::take(&mut dataflow.subjects);
        let shared_counts = family.counts.clone();
        let (counts, recorder) =
            (shared_counts.borrow(), family.watching.as_ref().map(|w| &w.recorder));
        if let Some(following) = self.meter.following.get_mut(&id) {
            note_jumps(following, index, &*counts, recorder, now);
        }
        if let Some(following) = self.meter.following.get(&id) {
            for subject in subjects.iter_mut().filter(|subject| !subject.is_done) {
                self.check_imports(subject, following, &*counts);
                if subject.has_reached(Stage::Hydrated) != Some(false) {
                    following.finish(subject, now, &self.vitals, self.timer);
                } else if let Some(recorder) = recorder {
                    self.hydrate_if_due(subject, following, &*counts, (recorder, index), now);
                }
            }
            drop(counts);
            if subjects.iter().all(|subject| subject.is_done) {
                shared_counts.borrow_mut().note_hydrated(&following.scopes);
                self.meter.set_metered(id, false);
            }
        }
        self.dataflows.get_mut(&id)?.subjects = subjects;
        Some(())
    }

    fn check_imports(&self, subject: &mut Subject, following: &Following, counts: &dyn AnyCounts) {
        let holds = |import: &Source| counts.source_holds(import.place, &*subject.as_of);
        subject.awaits_import =
            subject.awaits_import && following.imports().any(|import| holds(import).anywhere);
        if subject.awaits_own_import && !following.imports().any(|import| holds(import).here) {
            subject.awaits_own_import = false;
            if let Some(handle) = subject.handle.upgrade()
                && self.has_lost_import(following, counts, &*subject.as_of)
            {
                handle.lose_import();
            }
        }
    }

    /// For an export that the diagnosis installed, in the dataflow with this `index`.
    fn hydrate_if_due(
        &self,
        subject: &mut Subject,
        following: &Following,
        counts: &dyn AnyCounts,
        (recorder, index): (&Recorder, usize),
        now: Duration,
    ) -> Option<()> {
        let is_speaker =
            subject.owned.as_ref().filter(|handle| !handle.is_cut_off.get())?.is_speaker;
        let Following { scopes, sources, costs, .. } = following;
        let is_held = |scope: &usize| counts.holds_any(*scope, &*subject.as_of, &|_| true);
        if subject.inferred_as_of.is_none() && scopes.iter().rev().any(is_held) {
            return None;
        }
        if !following.has_counts(counts) {
            subject.give_up(Unfollowed::ProgressLoggerReplaced);
            return None;
        }
        let evidence = Evidence {
            counts,
            scopes,
            sources,
            records_in: costs.iter().map(|cost| cost.records_in).sum(),
            has_sent_elsewhere: &|source| {
                lock(&recorder.run().loaded_at_minimum).contains(&(index, source))
            },
        };
        if std::mem::take(&mut subject.may_infer_as_of)
            && let Some(inferred) = InferredAsOf::new(&evidence)
        {
            subject.as_of = inferred.time.to_as_of();
            subject.inferred_as_of = Some(inferred);
            (subject.awaits_import, subject.awaits_own_import) = (true, true);
            self.check_imports(subject, following, counts);
        }
        let hydrated_at = match &mut subject.inferred_as_of {
            Some(_) if subject.owned.as_ref()?.is_cut_off.get() => return None,
            Some(inferred) => inferred.hydrated_at(&evidence, now, self.tick())?,
            None => now,
        };
        if let Some(scope) = following.plan.hidden_scope(|scope| counts.is_open(scope)) {
            let label = format!("{} {}", scope.name, following.directory.address(&scope.addr));
            subject.give_up(Unfollowed::HiddenScope(&label));
            return None;
        }
        let trail = subject.trail.as_ref().filter(|_| is_speaker);
        if let Some(observation) = trail.and_then(|trail| trail.at_hydration(counts, scopes)) {
            subject.observe(observation, Instants::default());
        }
        following.finish(subject, hydrated_at, &self.vitals, self.timer);
        Some(())
    }
}

/// Takes in what the sources of the dataflow with this `index` have done in the step.
fn note_jumps(
    following: &mut Following,
    index: usize,
    counts: &dyn AnyCounts,
    recorder: Option<&Recorder>,
    now: Duration,
) {
    let Following { sources, possible_upstream: upstream, .. } = following;
    for (number, source) in sources.iter_mut().enumerate() {
        let is_import = source.kind == Kind::Import;
        let Some(jump) = source.end_step(counts, now).filter(|jump| is_large(&jump.to)) else {
            continue;
        };
        // A batch is complete, and an arrangement that has hydrated has no load to come.
        let is_loading = || upstream.iter().any(|upstream| upstream.is_hydrated() == Some(false));
        if is_import && (jump.sent != Sent::Never || !is_loading()) {
            jump.sent = Sent::Earlier;
        }
        if let Some(recorder) = recorder.filter(|_| jump.sent != Sent::Never) {
            let mut loaded = lock(&recorder.run().loaded_at_minimum);
            loaded.truncate(LOADED_SOURCES);
            loaded.push_front((index, number));
        }
    }
}
