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
    /// The last look's finding, news or not.
    previous: Whereabouts,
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
        // What it does, less the line of a worker that runs.
        let state = |at: &Whereabouts| {
            let waits_at = at.system_call.as_ref().map(|call| (call.clone(), at.stack.clone()));
            (at.is_in_operator, at.address.clone(), at.stack.is_some(), waits_at)
        };
        let has_settled_elsewhere =
            state(&found) != state(&self.latest) && state(&found) == state(&self.previous);
        self.previous.clone_from(&found);
        if found == *self.latest {
            return;
        }
        if self.skipped < self.to_skip && !has_settled_elsewhere {
            self.skipped += 1;
        } else {
            self.latest = Arc::new(found);
            (self.skipped, self.to_skip) = (0, (2 * self.to_skip + 1).min(LONGEST_WAIT));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_running_worker_makes_little_news_and_one_that_then_blocks_makes_it_at_once() {
        let (mut sightings, mut news) = (Sightings::default(), 0);
        let at =
            |line: u32| Whereabouts { stack: Some(format!("a.rs:{line}")), ..Default::default() };
        for line in 0..3600 {
            sightings.take(at(line));
            news += u32::from(*sightings.latest == at(line));
        }
        assert!((50..70).contains(&news), "{news}");
        let blocked = Whereabouts { system_call: Some("futex".into()), ..at(1) };
        sightings.take(blocked.clone());
        sightings.take(blocked.clone());
        assert_eq!(*sightings.latest, blocked);
    }
}
