//! Doubts each jump of the clock for a while, so that a wrong clock deletes no history.
//!
//! A long stop cannot be told from a clock that is ahead. Either is believed only after the ledger
//! has run on it for [`PROBATION`], and a jump back cancels it.

use std::time::Duration;

use crate::ledger::Timestamp;

/// A jump forward of less than this is believed at once.
const SMALL: i64 = 15 * 60_000_000;
const PROBATION: Duration = Duration::from_secs(86_400);
/// Past this many, the oldest two are doubted as one.
const JUMPS: usize = 32;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Jump {
    pub micros: i64,
    pub doubted_until: Timestamp,
}

/// The jumps forward that are still doubted, oldest first.
#[derive(Clone, Debug, Default)]
pub(crate) struct Jumps(pub Vec<Jump>);

impl Jumps {
    pub fn add(&mut self, from: Timestamp, to: Timestamp) {
        let (by, jumps) = (to.micros_since(from), &mut self.0);
        let mut to_cancel = (-by).max(0);
        for jump in jumps.iter_mut().rev() {
            let cancelled = jump.micros.min(to_cancel);
            (jump.micros, to_cancel) = (jump.micros - cancelled, to_cancel - cancelled);
            jump.doubted_until = Timestamp::from_micros(jump.doubted_until.micros() + by);
        }
        jumps.retain(|jump| jump.micros > 0 && jump.doubted_until > to);
        jumps.extend((by > SMALL).then(|| Jump { micros: by, doubted_until: to.plus(PROBATION) }));
        if jumps.len() > JUMPS {
            let oldest = jumps.remove(0);
            jumps[0].micros += oldest.micros;
        }
    }

    /// How much of the time up to `now` may not have passed.
    pub fn doubted(&self, now: Timestamp) -> Duration {
        let doubted = self.0.iter().filter(|jump| now < jump.doubted_until);
        Duration::from_micros(doubted.map(|jump| jump.micros.unsigned_abs()).sum())
    }
}
