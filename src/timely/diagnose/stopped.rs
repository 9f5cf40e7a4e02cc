//! Tells a source that has stopped from a program that is idle, on the workers that have gone ahead.
//!
//! Only they can tell: their moves change no frontier, so timely does not pass them on.

use std::any::Any;
use std::time::Duration;

use super::counts::AnyCounts;
use super::source::Source;

/// A source has come to rest after this many ticks without a move, and this many of its own gaps.
const REST_TICKS: u32 = 5;
const REST_GAPS: u32 = 3;

/// What this worker's sources have done since a frontier came to stand.
#[derive(Default)]
pub(super) struct Overtaking {
    /// The looks at which one that is ahead was first and last seen to have moved.
    moves: Option<(Duration, Duration)>,
    /// The time between the latest two such looks.
    gap: Option<Duration>,
    /// When one was first seen to have records that wait for another worker.
    waiting_since: Option<Duration>,
}

impl Overtaking {
    /// Since when a source has been leaving `frontier` behind, if one is. Each of `sources` comes with
    /// whether it has moved since the last look.
    pub fn look<'a>(
        &mut self,
        sources: impl Iterator<Item = (&'a Source, bool)>,
        counts: &dyn AnyCounts,
        frontier: &dyn Any,
        now: Duration,
        tick: Duration,
    ) -> Option<Duration> {
        let mut is_moving = false;
        for (source, has_moved) in sources {
            let holds = counts.source_holds(source.place, frontier);
            let Some(course) = counts.own_course(source.place).filter(|_| !holds.here) else {
                continue;
            };
            let Some(present) = course.present else { continue };
            is_moving |= has_moved;
            // A program that waits for its probe makes one move, and then rests as if it were idle.
            let at_frontier = course.previous.filter(|stay| stay.time.has_reached(frontier));
            if holds.anywhere && source.sent_at.get() > Some(at_frontier.unwrap_or(present).since) {
                self.waiting_since.get_or_insert(now);
            }
        }
        if let Some(((_, last), gap)) = self.moves.zip(self.gap)
            && now - last > (REST_TICKS * tick).max(REST_GAPS * gap)
        {
            (self.moves, self.gap) = (None, None);
        }
        if is_moving {
            self.gap = self.moves.map(|(_, last)| now - last);
            self.moves = Some((self.moves.map_or(now, |(first, _)| first), now));
        }
        let moving_since = self.gap.and(self.moves).map(|(first, _)| first);
        moving_since.into_iter().chain(self.waiting_since).min()
    }

    /// Whether time alone may change what it finds.
    pub fn is_pending(&self) -> bool {
        self.gap.is_some()
    }
}
