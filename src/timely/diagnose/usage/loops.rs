//! Notes a running loop's work at each look, so that its later rounds can be held against its earlier.

use std::time::Duration;

use crate::ledger::LoopWork;

/// How many looks are kept.
const LOOKS: usize = 32;

/// A loop at one time, and in one round of any loops around it.
#[derive(Debug, PartialEq, Eq)]
pub(in crate::timely::diagnose) struct LoopKey {
    pub address: Vec<usize>,
    pub time: String,
    pub outer_rounds: Vec<u64>,
}

/// How far a loop had come at one look.
#[derive(Clone, Copy, Debug)]
pub(in crate::timely::diagnose) struct Position {
    pub round: u64,
    /// What its operators had read so far.
    pub records: u64,
}

#[derive(Debug)]
pub(in crate::timely::diagnose) struct LoopRun {
    pub key: LoopKey,
    pub since: Duration,
    pub seen_at: Duration,
    /// In the order of their rounds.
    positions: Vec<Position>,
}

impl LoopRun {
    pub fn new(key: LoopKey, now: Duration) -> Self {
        Self { key, since: now, seen_at: now, positions: Vec::new() }
    }

    pub fn add(&mut self, position: Position, now: Duration) {
        self.seen_at = now;
        if self.positions.last().is_some_and(|last| last.round >= position.round) {
            return;
        }
        if self.positions.len() == LOOKS {
            // They stay spread over all its rounds.
            let gap = |at: &usize| self.positions[at + 1].round - self.positions[at - 1].round;
            self.positions.remove((1..LOOKS - 1).min_by_key(gap).unwrap_or(1));
        }
        self.positions.push(position);
    }

    /// Its round, and the two halves of what has been seen; `None` until there are two.
    pub fn halves(&self) -> Option<(u64, [LoopWork; 2])> {
        let [first, between @ .., last] = &self.positions[..] else { return None };
        let halfway = first.round.midpoint(last.round);
        let middle = between.iter().min_by_key(|position| position.round.abs_diff(halfway))?;
        let work = |(from, to): (&Position, &Position)| LoopWork {
            rounds: to.round - from.round,
            records: to.records.saturating_sub(from.records),
        };
        Some((last.round, [(first, middle), (middle, last)].map(work)))
    }
}
