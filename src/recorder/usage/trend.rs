//! Tells a figure that keeps rising from one that has risen, or that goes up and down.

use std::collections::VecDeque;
use std::time::Duration;

use super::counters::{Held, Merging};
use crate::ledger::{Merges, Rise, Timestamp};

/// A rise has at least this many steps, each of a fiftieth or more.
const STEPS: u32 = 3;

#[derive(Clone, Copy, Debug)]
pub(super) struct Trend {
    /// When the present rise began, and from which value.
    pub since: Timestamp,
    pub start: u64,
    steps: u32,
    /// The value at the latest step, when that was, and how long after the one before.
    mark: u64,
    mark_at: Timestamp,
    gap_micros: i64,
}

impl Trend {
    pub fn new(at: Timestamp, value: u64) -> Self {
        Self { since: at, start: value, steps: 0, mark: value, mark_at: at, gap_micros: 0 }
    }

    /// A vector that doubles takes twice as long for each step, so the last gap counts too.
    fn has_stalled(&self, at: Timestamp, period: Duration) -> bool {
        at.micros_since(self.mark_at) > (period.as_micros() as i64).max(self.gap_micros * 5 / 2)
    }

    /// A fall of two fifths ends the rise.
    pub fn add(&mut self, at: Timestamp, value: u64, period: Duration) {
        if value > self.mark + self.mark / 50 {
            let gap_micros = at.micros_since(self.mark_at);
            let rise = if self.has_stalled(at, period) { Self::new(at, value) } else { *self };
            *self = Self { steps: rise.steps + 1, mark: value, mark_at: at, gap_micros, ..rise };
        } else if value < self.mark / 5 * 3 {
            *self = Self::new(at, value);
        }
    }

    pub fn is_rising(&self, at: Timestamp, period: Duration) -> bool {
        self.steps >= STEPS && !self.has_stalled(at, period)
    }
}

/// The trend of what one operator holds: its records or, if those are unknown, its bytes.
#[derive(Clone, Debug)]
pub(super) struct Growth {
    trend: Trend,
    at_start: Held,
    latest: Held,
    merges: Merges,
    /// Its size at a few ages of the rise, in microseconds, from about a third of the present one. A merge
    /// of all its records shows growth if it leaves a fifth more than the first.
    sizes: VecDeque<(i64, u64)>,
}

fn size(held: Held) -> u64 {
    held.records.or(held.bytes).unwrap_or(0)
}

impl Growth {
    pub fn new(at: Timestamp, held: Held) -> Self {
        let (trend, sizes) = (Trend::new(at, size(held)), [(0, size(held))].into());
        Self { trend, at_start: held, latest: held, merges: Merges::default(), sizes }
    }

    pub fn add(&mut self, at: Timestamp, held: Held, period: Duration) {
        let before = std::mem::replace(&mut self.latest, held);
        if before.records.is_some() != held.records.is_some() {
            return *self = Self::new(at, held);
        }
        let [before, now]: [Merging; 2] = [before, held].map(|h| h.merging.unwrap_or_default());
        if now.merges > before.merges {
            self.merges.last_at = Some(at);
        }
        let age = at.micros_since(self.trend.since);
        if self.sizes.back().is_some_and(|(last, _)| last + last / 4 < age) {
            self.sizes.push_back((age, size(held)));
        }
        while self.sizes.get(1).is_some_and(|(then, _)| *then <= age / 3) {
            self.sizes.pop_front();
        }
        if now.whole_merges > before.whole_merges {
            if now.left <= before.left {
                return *self = Self::new(at, held);
            }
            if self.sizes.front().is_some_and(|(_, earlier)| now.left > earlier + earlier / 5) {
                self.merges.grew_at = Some(at);
            }
            // It may have shrunk, and yet be larger than after the merge before.
            self.trend.mark = self.trend.mark.min(size(held));
        }
        self.trend.add(at, size(held), period);
        if self.trend.since == at {
            *self = Self { trend: self.trend, ..Self::new(at, held) };
        }
    }

    pub fn rise(&self, at: Timestamp, period: Duration) -> Option<Rise> {
        let Held { records, bytes, merging } = self.at_start;
        let merges = self.latest.merging.map(|now| Merges {
            removed: now.removed.saturating_sub(merging.unwrap_or_default().removed),
            is_shared: now.is_shared,
            ..self.merges
        });
        let rise = Rise { since: self.trend.since, records, bytes, merges };
        self.trend.is_rising(at, period).then_some(rise)
    }
}
