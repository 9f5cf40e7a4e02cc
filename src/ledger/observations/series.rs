//! The course of a figure over an episode's life, in bounded memory.

use std::hash::Hash;

use serde::{Deserialize, Serialize};

use super::facts::Fact;
use crate::ledger::Timestamp;

/// The most points that a series has.
const POINTS: usize = 240;

/// What a [`Series`] is a series of.
pub trait Peak: Clone + PartialEq + Hash {
    /// Raises each of its figures to that of `other`, where that is larger.
    fn raise_to(&mut self, other: &Self);
}

impl Peak for u64 {
    fn raise_to(&mut self, other: &Self) {
        *self = (*self).max(*other);
    }
}

/// The peak of a figure over a period.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Point<T> {
    /// When the first of its readings was taken.
    pub from: Timestamp,
    /// When the last was.
    pub until: Timestamp,
    /// The largest of them.
    pub peak: T,
}

impl<T: Peak> Point<T> {
    fn absorb(&mut self, other: &Self) {
        (self.from, self.until) = (self.from.min(other.from), self.until.max(other.until));
        self.peak.raise_to(&other.peak);
    }
}

/// Readings of a figure, in at most 240 points. Older points cover longer periods, and keep peaks.
///
/// ```
/// use hydralog::ledger::{Series, Timestamp};
///
/// let mut records = Series::default();
/// for second in 0..10_000 {
///     records.add(Timestamp::from_micros(second * 1_000_000), if second == 7 { 900 } else { 1 });
/// }
/// assert_eq!(records.points().len(), 240);
/// assert_eq!(records.points().iter().map(|point| point.peak).max(), Some(900));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Series<T>(Vec<Point<T>>);

impl<T> Default for Series<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Peak> Series<T> {
    /// Adds a reading.
    pub fn add(&mut self, at: Timestamp, reading: T) {
        self.merge(Self(vec![Point { from: at, until: at, peak: reading }]));
    }

    /// Its points, oldest first. No two overlap.
    pub fn points(&self) -> &[Point<T>] {
        &self.0
    }

    /// Takes in the points of `other`, and returns whether anything changed. A point that comes
    /// again changes nothing, so a sender may resend.
    pub(super) fn merge(&mut self, other: Self) -> bool {
        if other.0.is_empty() {
            return false;
        }
        let before = self.0.clone();
        // The two may have coarsened differently, and must not then chain into one point.
        self.0.retain(|held| {
            let first = other.0.partition_point(|point| point.until < held.from);
            other.0.get(first + 1).is_none_or(|second| held.until < second.from)
        });
        self.0.extend(other.0);
        self.bound();
        self.0 != before
    }

    /// Keeps only the points that reach `from` or later.
    pub(super) fn keep_from(&mut self, from: Timestamp) {
        self.0.retain(|point| from <= point.until);
        self.0.shrink_to_fit();
    }

    pub(super) fn halves(mut self) -> Option<[Self; 2]> {
        let later = self.0.split_off(self.0.len() / 2);
        (!self.0.is_empty()).then_some([self, Self(later)])
    }
}

impl<T: Peak> Fact for Series<T> {
    fn bound(&mut self) {
        let points = &mut self.0;
        points.retain(|point| point.from <= point.until);
        points.sort_by_key(|point| point.from);
        points.dedup_by(|later, earlier| {
            let overlaps = later.from <= earlier.until;
            if overlaps {
                earlier.absorb(later);
            }
            overlaps
        });
        while let Some(newest) = points.last().filter(|_| points.len() > POINTS) {
            // Join the neighbours that would cover the least time for their age.
            let coarseness = |at: &usize| {
                let span = points[at + 1].until.micros_since(points[*at].from);
                span as f64 / newest.until.micros_since(points[*at].from) as f64
            };
            let finest =
                (0..points.len() - 1).min_by(|a, b| coarseness(a).total_cmp(&coarseness(b)));
            let at = finest.unwrap_or_default();
            let later = points.remove(at + 1);
            points[at].absorb(&later);
        }
        points.shrink_to(POINTS + 1);
    }

    fn heap_bytes(&self) -> usize {
        self.0.capacity() * size_of::<Point<T>>()
    }
}
