//! Counts every ended episode, in bounded memory, long after the episode itself has left.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::ledger::{Episode, Population, Timestamp, limits};

const MINUTE: i64 = 60_000_000;
/// Periods kept for each replica and population; the newer half are never merged.
const PERIODS: usize = 128;

/// How many hydrations took how long.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Histogram {
    /// One count for each of [`Self::BOUNDS`], then one for slower hydrations.
    pub counts: [i64; 8],
    pub total_micros: i64,
}

impl Histogram {
    /// The inclusive upper bound of each bucket, in microseconds.
    pub const BOUNDS: [i64; 7] =
        [1_000, 10_000, 100_000, 1_000_000, 10_000_000, MINUTE, 10 * MINUTE];

    pub fn add(&mut self, micros: i64, sign: i64) {
        self.counts[Self::BOUNDS.partition_point(|bound| *bound < micros)] += sign;
        self.total_micros = self.total_micros.saturating_add(micros * sign);
    }
}

/// The episodes that ended in `minutes` minutes from `start`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Period {
    pub start: Timestamp,
    pub minutes: i64,
    pub ended: i64,
    pub ended_unhydrated: i64,
    pub evicted: i64,
    pub hydrations: Histogram,
}

impl Period {
    fn end(&self) -> i64 {
        self.start.micros() + self.minutes * MINUTE
    }

    /// Takes in a period that starts no earlier.
    fn absorb(&mut self, other: &Self) {
        self.minutes = (self.end().max(other.end()) - self.start.micros()) / MINUTE;
        self.ended += other.ended;
        self.ended_unhydrated += other.ended_unhydrated;
        self.evicted += other.evicted;
        let (ours, theirs) = (&mut self.hydrations, &other.hydrations);
        for (count, more) in ours.counts.iter_mut().zip(theirs.counts) {
            *count += more;
        }
        ours.total_micros = ours.total_micros.saturating_add(theirs.total_micros);
    }
}

/// Names a series. Replicas that are long forgotten share the series with no name.
type Key = (Option<Arc<str>>, Population);

/// Each series is ordered by time.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summary(pub BTreeMap<Key, Arc<Vec<Period>>>);

impl Summary {
    fn period(&mut self, episode: &Episode, ended_at: Timestamp) -> &mut Period {
        let key = (Some(episode.run.replica.clone()), episode.population());
        let series = Arc::make_mut(self.0.entry(key).or_default());
        // The clock can have been set back, so a new period is not always the last.
        let after = series.partition_point(|period| period.start <= ended_at);
        if series[..after].last().is_none_or(|before| before.end() <= ended_at.micros()) {
            let start = Timestamp::from_micros(ended_at.micros().div_euclid(MINUTE) * MINUTE);
            series.insert(after, Period { start, minutes: 1, ..Period::default() });
            coarsen(series);
        }
        let index = series.partition_point(|period| period.start <= ended_at).saturating_sub(1);
        &mut series[index]
    }

    /// Counts an end (`sign` 1) or withdraws it (-1).
    pub fn count(&mut self, episode: &Episode, ended_at: Timestamp, sign: i64) {
        let period = self.period(episode, ended_at);
        period.ended += sign;
        match episode.hydration_micros() {
            Some(micros) => period.hydrations.add(micros, sign),
            None => period.ended_unhydrated += sign,
        }
    }

    pub fn count_eviction(&mut self, episode: &Episode, ended_at: Timestamp) {
        self.period(episode, ended_at).evicted += 1;
    }

    /// Once there are too many series, merges the oldest one of a forgotten replica away.
    pub fn bound(&mut self, is_held: impl Fn(&str) -> bool) {
        while self.0.len() > 2 * limits::REPLICAS + 2 {
            let forgotten =
                self.0.iter().filter(|((name, _), _)| name.as_ref().is_some_and(|n| !is_held(n)));
            let oldest = forgotten.min_by_key(|(_, series)| series.last().map(Period::end));
            let Some(key) = oldest.map(|(key, _)| key.clone()) else { return };
            let periods = self.0.remove(&key).unwrap_or_default();
            let series = Arc::make_mut(self.0.entry((None, key.1)).or_default());
            series.extend(periods.iter());
            series.sort_by_key(|period| period.start);
            series.dedup_by(|later, earlier| {
                let overlaps = later.start.micros() < earlier.end();
                if overlaps {
                    earlier.absorb(later);
                }
                overlaps
            });
            coarsen(series);
        }
    }

    pub fn periods(&self) -> impl Iterator<Item = (&Option<Arc<str>>, Population, &Period)> {
        self.0.iter().flat_map(|((replica, population), series)| {
            series.iter().filter(|period| period.ended > 0).map(move |p| (replica, *population, p))
        })
    }
}

/// Merges the neighbours in the older half that together span the least time.
fn coarsen(series: &mut Vec<Period>) {
    while series.len() > PERIODS {
        let span = |index: &usize| series[index + 1].end() - series[*index].start.micros();
        let index = (0..PERIODS / 2).min_by_key(span).unwrap_or(0);
        let later = series.remove(index + 1);
        series[index].absorb(&later);
    }
}
