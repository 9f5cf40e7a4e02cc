//! Sends each export's observations only when they change, and at most once a tick.

use std::time::{Duration, Instant};

use crate::ledger::{Fingerprints, Observation};

/// One handle's observations.
#[derive(Debug, Default)]
pub(super) struct Pacer {
    pending: Option<Box<Observation>>,
    sent_at: Option<Instant>,
    last_said: Fingerprints,
    /// The latest list of blockers is not empty.
    has_blockers: bool,
    /// While its process's size counts towards the export's, since when.
    pub hydrating_since: Option<Instant>,
    /// The largest size of the process so far.
    peak_memory: u64,
    sent_peak_memory: u64,
}

impl Pacer {
    pub fn add(&mut self, mut observation: Observation) {
        observation.bound();
        if let Some(blockers) = &observation.blockers {
            self.has_blockers = !blockers.is_empty();
        }
        observation.drop_repeats(&mut self.last_said);
        if !observation.is_empty() {
            self.pending.get_or_insert_default().merge(observation);
        }
    }

    /// What held it back before it hydrated is not what holds it back afterwards.
    pub fn clear_blockers(&mut self) {
        if self.has_blockers {
            self.add(Observation { blockers: Some(Vec::new()), ..Default::default() });
        }
    }

    /// Asks for the process's size, which takes a read of `/proc`, only while that counts.
    pub fn note_memory(&mut self, bytes: impl FnOnce() -> u64) {
        if self.hydrating_since.is_some() {
            self.peak_memory = self.peak_memory.max(bytes());
        }
    }

    /// Has the next observation go at once, as the one that follows hydration should.
    pub fn hurry(&mut self) {
        self.sent_at = None;
    }

    /// Whether it has something to say, now or once it is due.
    pub fn is_active(&self, speaks_for_process: bool) -> bool {
        self.pending.is_some()
            || speaks_for_process && self.hydrating_since.is_some() && self.has_grown()
    }

    fn has_grown(&self) -> bool {
        is_growth(self.sent_peak_memory, self.peak_memory)
    }

    /// What is due. With `speaks_for_process`, a process that has grown is news by itself, since
    /// its workers may all be inside a call that they will not survive.
    pub fn take(&mut self, tick: Duration, speaks_for_process: bool) -> Option<Observation> {
        let is_old = |at: Instant| at.elapsed() >= tick;
        let is_news =
            self.has_grown() && speaks_for_process && self.hydrating_since.is_some_and(is_old);
        if !(self.pending.is_some() || is_news) || !self.sent_at.is_none_or(is_old) {
            return None;
        }
        let mut observation = *self.pending.take().unwrap_or_default();
        // The size alone would give every short export a profile.
        if self.peak_memory > self.sent_peak_memory && (is_news || observation.operators.is_some())
        {
            observation.peak_memory = observation.peak_memory.max(Some(self.peak_memory));
            self.sent_peak_memory = self.peak_memory;
        }
        self.sent_at = Some(Instant::now());
        Some(observation)
    }
}

/// Whether a process's size has grown by enough to be worth saying.
pub(super) fn is_growth(before: u64, now: u64) -> bool {
    now > before.saturating_add(before / 100)
}
