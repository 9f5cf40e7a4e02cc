//! Follows the ledger's clock through a jump, and notices senders' clocks that are wrong.

use std::time::Duration;

use super::jumps::Jumps;
use crate::ledger::episodes::pages::Slot;
use crate::ledger::intake::anomalies::{AnomalyKind, describe};
use crate::ledger::intake::input::Sender;
use crate::ledger::values::units::spell_micros;
use crate::ledger::{Event, Ledger, Run, Stage, Timestamp};

/// A process whose heartbeats are further than this from the ledger's clock is counted as odd.
const HEARTBEAT_TOLERANCE: i64 = 5_000_000;
/// The same for an event, which says less: it may have waited, or been dated by hand.
pub(crate) const EVENT_TOLERANCE: Duration = Duration::from_secs(60);

impl Ledger {
    /// Goes on at `now` after a stop. The time between counts towards delays.
    pub(super) fn resume_clock(&mut self, now: Timestamp) {
        if self.state.now != Timestamp::MIN {
            self.state.jumps.add(self.state.now, now);
        }
        if now < self.state.now {
            self.turn_back(now);
        }
    }

    /// The clock that read `from` has been set to `now`. No time has passed.
    pub(in crate::ledger) fn set_clock(&mut self, from: Timestamp, now: Timestamp) {
        self.advance(from);
        let by = now.micros_since(self.state.now);
        self.state.jumps.add(self.state.now, now);
        for slot in 0..self.store.pages.len() as Slot {
            self.redate_end(slot, |at, _| Timestamp::from_micros(at.micros() + by));
        }
        for run in self.state.replicas.runs_mut() {
            forget_offsets(run);
        }
        self.turn_back(now);
        self.excuse_silence(now);
    }

    /// Sets the clock, and brings whatever is dated later down to it, so that nothing waits for a
    /// time that has to come again.
    fn turn_back(&mut self, now: Timestamp) {
        (self.state.now, self.due) = (now, now);
        for slot in 0..self.store.pages.len() as Slot {
            self.redate_end(slot, |at, now| at.min(now));
        }
        for run in self.state.replicas.runs_mut() {
            run.bring_down_to(now);
        }
    }

    /// Moves the end of an episode that has one. `to` is given the end and the clock.
    pub(in crate::ledger) fn redate_end(
        &mut self,
        slot: Slot,
        to: impl Fn(Timestamp, Timestamp) -> Timestamp,
    ) {
        let Some(mut end) = self.store.pages.get(slot).end else { return };
        let at = to(end.at, self.state.now);
        if at != end.at {
            let episode = self.store.pages.get_mut(slot);
            self.state.summary.count(episode, std::mem::replace(&mut end.at, at), -1);
            self.state.summary.count(episode, at, 1);
            episode.end = Some(end);
        }
    }

    /// Takes the time of a heartbeat that has just been heard.
    pub(super) fn compare_clocks(&mut self, sender: &Sender, sent_at: Option<Timestamp>) {
        let now = self.state.now;
        let Some(run) = self.state.replicas.run(&sender.run) else { return };
        let Some(process) = run.processes.get_mut(&sender.process) else { return };
        if process.said_goodbye {
            return;
        }
        let at_least = run.event_offset.map(|offset| Timestamp::from_micros(now.micros() + offset));
        process.alive_until = sent_at.or(process.alive_until.max(at_least));
        let Some(sent_at) = sent_at else { return };
        let is_far = |offset: &i64| offset.abs() > HEARTBEAT_TOLERANCE;
        let was_far = process.clock_offset().filter(is_far).is_some();
        process.offsets = [Some(sent_at.micros_since(now)), process.offsets[0]];
        if let Some(offset) = process.clock_offset().filter(|offset| !was_far && is_far(offset)) {
            let example = format!(
                "the clock of process {} of {} is {} {} the ledger's",
                sender.process,
                sender.run.replica,
                spell_micros(offset),
                if offset > 0 { "ahead of" } else { "behind" }
            );
            self.state.anomalies.note(AnomalyKind::ClockSkew, 1, now, example);
        }
    }

    pub(crate) fn note_future(&mut self, event: &Event, now: Timestamp) {
        let ahead = spell_micros(event.occurred_at.micros_since(now));
        let example = format!("{}, which is {ahead} ahead", describe(event));
        self.state.anomalies.note(AnomalyKind::ClockSkew, 1, self.state.now, example);
    }

    /// A frontier is global, so no worker hydrates long before another installs, on one clock.
    pub(in crate::ledger) fn compare_workers(&mut self, slot: Slot) {
        let episode = self.store.pages.get(slot);
        if episode.hydrated_at() <= Some(episode.installed_at().plus(EVENT_TOLERANCE)) {
            return;
        }
        let times = |stage| episode.workers().filter_map(move |w| Some((w.at(stage)?, w.id)));
        if let Some(((installed, late), (hydrated, early))) =
            times(Stage::Installed).max().zip(times(Stage::Hydrated).min())
            && installed > hydrated.plus(EVENT_TOLERANCE)
        {
            let example = format!(
                "worker {late} of {} installed {} (dataflow {}) {} after worker {early} hydrated it",
                episode.run.replica,
                episode.export_id(),
                episode.dataflow_id(),
                spell_micros(installed.micros_since(hydrated)),
            );
            self.state.anomalies.note(AnomalyKind::ClockSkew, 1, self.state.now, example);
        }
    }

    /// An operator has chosen how long history is kept, by the clock as it is.
    pub(in crate::ledger) fn trust_clock(&mut self) {
        self.state.jumps = Jumps::default();
    }
}

impl Run {
    /// [`Self::clock_offset_micros`], if that is enough to count as odd.
    pub(crate) fn wrong_clock_offset(&self) -> Option<i64> {
        self.clock_offset_micros().filter(|offset| offset.abs() > HEARTBEAT_TOLERANCE)
    }
}

fn forget_offsets(run: &mut Run) {
    run.event_offset = None;
    for process in run.processes.values_mut() {
        process.offsets = [None; 2];
    }
}
