//! Has a silent worker looked at once a tick, and decides which of the findings are news.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::places::Examiner;
use crate::ledger::Whereabouts;

/// A worker that runs is somewhere else at each look, and each word of that is a line in a file. So
/// the wait before the next such word doubles, up to this many ticks.
const LONGEST_WAIT: u32 = 64;

/// The looks at one worker during one silence.
#[derive(Debug, Default)]
pub(super) struct Sightings {
    pub latest: Arc<Whereabouts>,
    asked_at: Option<Instant>,
    /// A look is under way, and whether the worker has stepped since it began.
    pending: Option<bool>,
    /// The looks that have been passed over since `latest`, and how many are to be.
    skipped: u32,
    to_skip: u32,
}

impl Sightings {
    /// The worker has stepped.
    pub fn forget(&mut self) {
        if self.asked_at.is_some() {
            *self = Self { pending: self.pending.map(|_| true), ..Self::default() };
        }
    }

    pub fn update(&mut self, examiner: &Arc<dyn Examiner>, now: Instant, tick: Duration) {
        if let Some(found) = examiner.take_answer()
            && self.pending.take() == Some(false)
        {
            self.take(found);
        }
        if self.pending.is_none() && self.asked_at.is_none_or(|at| now - at >= tick) {
            (self.asked_at, self.pending) = (Some(now), Some(false));
            examiner.clone().ask();
        }
    }

    fn take(&mut self, found: Whereabouts) {
        let is_first_stack = self.latest.stack.is_none() && found.stack.is_some();
        if found == *self.latest {
            // A worker that has come to rest is news as soon as it moves on.
            if found.system_call.is_some() {
                self.to_skip /= 2;
            }
        } else if self.skipped < self.to_skip && !is_first_stack {
            self.skipped += 1;
        } else {
            self.latest = Arc::new(found);
            (self.skipped, self.to_skip) = (0, (2 * self.to_skip + 1).min(LONGEST_WAIT));
        }
    }
}
