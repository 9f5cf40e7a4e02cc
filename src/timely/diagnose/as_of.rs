//! Infers the as-of of a dataflow whose sources begin at a time of day, or at a large offset.
//!
//! Passing the minimum then says nothing: the first load comes after that, at the sources' first time.

use std::time::Duration;

use super::any_time::AnyTime;
use super::counts::{AnyCounts, SourcePlace};
use super::source::{Sent, Source};

/// A first time below this is a counter's.
const LARGE: i128 = 100_000;
/// Workers read the clock at different moments, so the latest first time counts. One that is further
/// from the earliest than this share of it means "never", and does not.
const SPREAD: i128 = 1000;
/// Where it cannot be told whether the load came before the jump, it did if nothing follows for this
/// many ticks.
const QUIET_TICKS: u32 = 2;

pub(super) fn is_large(time: &AnyTime) -> bool {
    time.number() >= Some(LARGE)
}

/// The dataflow at the end of a step.
pub(super) struct Evidence<'a> {
    pub counts: &'a dyn AnyCounts,
    pub scopes: &'a [usize],
    pub sources: &'a [Source],
    /// How many records its operators have read on this worker.
    pub records_in: u64,
    /// Whether another worker's copy of the source with this index sent records before it jumped.
    pub has_sent_elsewhere: &'a dyn Fn(usize) -> bool,
}

/// The wait for an as-of that the host did not give.
pub(super) struct InferredAsOf {
    pub time: AnyTime,
    /// How many records had been read when the minimum was passed. Any more are of a later time.
    records_in: u64,
    /// Since when nothing but the sources has held the time, if those may have loaded before it.
    pub quiet_since: Option<Duration>,
}

impl InferredAsOf {
    /// For a dataflow that has just passed the minimum. `None` if that was its as-of.
    pub fn new(evidence: &Evidence) -> Option<Self> {
        let sources = evidence.sources.iter();
        let times =
            Vec::from_iter(sources.flat_map(|source| evidence.counts.first_times(source.place)));
        let earliest = times.iter().min().filter(|time| is_large(time))?.number()?;
        let limit = Some(earliest.saturating_add(earliest / SPREAD));
        let time = times.into_iter().filter(|time| time.number() <= limit).max()?;
        Some(Self { time, records_in: evidence.records_in, quiet_since: None })
    }

    /// When the dataflow hydrated, if it has.
    pub fn hydrated_at(
        &mut self,
        evidence: &Evidence,
        now: Duration,
        tick: Duration,
    ) -> Option<Duration> {
        let &Evidence { counts, scopes, sources, .. } = evidence;
        let (as_of, quiet_since) = (self.time.to_as_of(), self.quiet_since.take());
        let is_held_by = |is_wanted: &dyn Fn(SourcePlace) -> bool| {
            scopes.iter().any(|&scope| {
                counts.holds_any(scope, &*as_of, &|place| {
                    is_wanted(SourcePlace { scope, child: place.child })
                })
            })
        };
        if !is_held_by(&|_| true) {
            return Some(now);
        }
        if is_held_by(&|place| sources.binary_search_by_key(&place, |source| source.place).is_err())
        {
            return None;
        }
        // What it has read then came from other workers, maybe in other processes, which know the rest.
        let only_receives =
            self.records_in > 0 && sources.iter().all(|source| source.sent_at.get().is_none());
        let (mut has_loaded, mut is_unclear) = (false, false);
        for (index, source) in sources.iter().enumerate() {
            let Some(jump) = source.jump.as_ref().filter(|jump| jump.to <= self.time) else {
                continue;
            };
            match jump.sent {
                Sent::Earlier => has_loaded = true,
                _ if source.sent_at.get() > Some(jump.seen_at) => return None,
                Sent::Never if !only_receives && !(evidence.has_sent_elsewhere)(index) => {
                    return None;
                }
                Sent::Never | Sent::InThatStep => is_unclear = true,
            }
        }
        if has_loaded && !is_unclear {
            return Some(now);
        }
        if evidence.records_in > self.records_in {
            return None;
        }
        let since = *self.quiet_since.insert(quiet_since.unwrap_or(now));
        (now >= since + QUIET_TICKS * tick).then_some(since)
    }
}
