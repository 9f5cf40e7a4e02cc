//! Sends each export's observations only when they change, and at most once a tick.

use std::hash::{BuildHasher, Hash};
use std::time::{Duration, Instant};

use crate::ledger::Observation;

/// One handle's observations.
#[derive(Debug, Default)]
pub(super) struct Pacer {
    pending: Option<Observation>,
    sent_at: Option<Instant>,
    /// Hashes of the latest blockers, operators, number of records and frontier.
    said: [u64; 4],
    /// The latest blockers are not none.
    has_blockers: bool,
    /// While its process's size counts towards the export's, since when.
    pub hydrating_since: Option<Instant>,
    /// The largest size so far, and the largest that was sent.
    memory: (u64, u64),
}

impl Pacer {
    pub fn add(&mut self, mut observation: Observation) {
        observation.bound();
        self.has_blockers =
            observation.blockers.as_ref().map_or(self.has_blockers, |all| !all.is_empty());
        drop_if_said(&mut observation.frontier, &mut self.said[3]);
        drop_if_said(&mut observation.blockers, &mut self.said[0]);
        drop_if_said(&mut observation.operators, &mut self.said[1]);
        drop_if_said(&mut observation.peak_records, &mut self.said[2]);
        if observation != Observation::default() {
            self.pending.get_or_insert_default().update(observation);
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
            self.memory.0 = self.memory.0.max(bytes());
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
        is_growth(self.memory.1, self.memory.0)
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
        let mut observation = self.pending.take().unwrap_or_default();
        // The size alone would give every short export a profile.
        if self.memory.0 > self.memory.1 && (is_news || observation.operators.is_some()) {
            observation.peak_memory = observation.peak_memory.max(Some(self.memory.0));
            self.memory.1 = self.memory.0;
        }
        self.sent_at = Some(Instant::now());
        Some(observation)
    }
}

/// Whether a process's size has grown by enough to be worth saying.
pub(super) fn is_growth(before: u64, now: u64) -> bool {
    now > before.saturating_add(before / 100)
}

fn drop_if_said<T: Hash>(part: &mut Option<T>, said: &mut u64) {
    if let Some(hash) =
        part.as_ref().map(|part| foldhash::fast::FixedState::default().hash_one(part))
    {
        part.take_if(|_| std::mem::replace(said, hash) == hash);
    }
}
