//! How far an export has come since it hydrated, and how far behind that is.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::facts::{Fact, TEXT_BYTES, cut};
use crate::ledger::Timestamp;

/// A lag below this may be only the time that a report takes.
pub(crate) const NOTICEABLE: Duration = Duration::from_secs(3);

/// An export's output frontier, as one worker sees it. Times are on the sender's clock.
///
/// ```
/// use hydralog::ledger::{Frontier, Observation, Timestamp};
///
/// let mut frontier = Frontier::new("1772355600000");
/// frontier.wallclock = Some(Timestamp::from_micros(1_772_355_600_000_000));
/// let mut observation = Observation::default();
/// observation.frontier = Some(frontier);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Frontier {
    /// The earliest times that may still appear, in words.
    pub time: String,
    /// When it came there. Default: when it was first observed there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advanced_at: Option<Timestamp>,
    /// The time of day that it stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wallclock: Option<Timestamp>,
    /// Set if `wallclock` is a guess: the unit that the time was taken to count, since 1970.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guessed_unit: Option<String>,
    /// When all the export's inputs had passed it, if they have; or when one had, if another has
    /// stopped there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs_passed_at: Option<Timestamp>,
    /// Its inputs are known not to have passed it. With neither this nor `inputs_passed_at`, the lag is
    /// unknown.
    #[serde(default)]
    pub is_caught_up: bool,
    /// It was read back after a kill, which may have lost a later one.
    #[serde(skip)]
    pub(crate) is_stale: bool,
}

impl Frontier {
    /// The [`Self::time`] of an output that is complete.
    pub(crate) const EMPTY: &str = "empty";

    /// A frontier of which only the time is known.
    pub fn new(time: impl Into<String>) -> Self {
        Self { time: time.into(), ..Self::default() }
    }

    /// The moment from which the larger of its two lags counts.
    pub(super) fn behind_since(&self) -> Option<Timestamp> {
        self.wallclock.into_iter().chain(self.inputs_passed_at).min()
    }
}

impl Fact for Option<Frontier> {
    fn bound(&mut self) {
        if let Some(frontier) = self {
            for text in frontier.guessed_unit.iter_mut().chain([&mut frontier.time]) {
                cut(text, TEXT_BYTES);
            }
        }
    }

    fn heap_bytes(&self) -> usize {
        let texts =
            self.iter().flat_map(|frontier| frontier.guessed_unit.iter().chain([&frontier.time]));
        texts.map(String::len).sum()
    }
}

/// The last columns of `hydralog.status`: the worst of what an export's workers have said.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Freshness {
    /// Its output frontier, in words.
    pub frontier: Option<String>,
    /// When that last moved, on the sender's clock.
    pub advanced_at: Option<Timestamp>,
    /// How long ago its inputs passed that frontier, or one did while another has stopped; else 0.
    pub lag_micros: Option<i64>,
    /// Now, less the time of day that the frontier stands for.
    pub wallclock_lag_micros: Option<i64>,
    /// See [`Frontier::guessed_unit`].
    pub guessed_unit: Option<String>,
    /// Some worker has said nothing of its frontier since the collector was killed.
    pub(crate) is_stale: bool,
}

impl Freshness {
    pub(crate) fn is_complete(&self) -> bool {
        self.frontier.as_deref() == Some(Frontier::EMPTY)
    }

    /// A worker that `is_silent` cannot say that its inputs have moved on.
    pub(in crate::ledger) fn of<'a>(
        frontiers: impl Iterator<Item = &'a Frontier> + Clone,
        now: Timestamp,
        is_silent: bool,
    ) -> Self {
        let since = |at: Option<Timestamp>| Some(now.micros_since(at?).max(0));
        let lag = |frontier: &Frontier| {
            let is_caught_up = frontier.is_caught_up && !frontier.is_stale && !is_silent;
            since(frontier.inputs_passed_at).or(is_caught_up.then_some(0))
        };
        let lags = frontiers.clone().map(lag);
        let is_unknown = lags.clone().any(|lag| lag.is_none());
        let stalest = frontiers.clone().min_by_key(|frontier| frontier.advanced_at);
        Self {
            frontier: stalest.map(|frontier| frontier.time.clone()),
            advanced_at: stalest.and_then(|frontier| frontier.advanced_at),
            lag_micros: lags.flatten().max().filter(|lag| *lag > 0 || !is_unknown),
            guessed_unit: frontiers.clone().find_map(|frontier| frontier.guessed_unit.clone()),
            is_stale: frontiers.clone().any(|frontier| frontier.is_stale),
            wallclock_lag_micros: frontiers.filter_map(|frontier| since(frontier.wallclock)).max(),
        }
    }
}
