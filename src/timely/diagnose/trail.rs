//! Follows a hydrated export's frontier and its inputs', to tell how long ago they passed it.

use std::any::Any;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::counts::{AnyCounts, Counts};
use crate::ledger::{Frontier, Observation};
use crate::timely::frontier::{Outputs, at_hydration, describe};
use crate::timely::td::progress::Timestamp;
use crate::timely::wallclock::Wallclock;

/// How many of the inputs' frontiers are kept. With more, each stands for a longer time.
const SAMPLES: usize = 256;

/// What one look found.
pub(super) struct Reading {
    pub frontier: Frontier,
    pub advanced_at: Duration,
    pub inputs_passed_at: Option<Duration>,
    /// The frontier's times, as an as-of. `None` once it is empty.
    pub times: Option<Rc<dyn Any>>,
}

/// A [`Trail`], whatever its timestamp.
pub(super) trait AnyTrail {
    /// `inputs` has a scope's id and an operator's index for each.
    fn look(
        &mut self,
        counts: &dyn AnyCounts,
        scopes: &[usize],
        inputs: &[(usize, usize)],
        now: Duration,
    ) -> Option<Reading>;

    /// See [`at_hydration`]. It is for an export that is its whole dataflow.
    fn at_hydration(&self, counts: &dyn AnyCounts, scopes: &[usize]) -> Option<Observation>;
}

pub(super) struct Trail<T> {
    /// With none, the frontier is that of everything in the dataflow.
    outputs: Option<Arc<Outputs<T>>>,
    wallclock: Wallclock<T>,
    latest: Option<Seen<T>>,
    /// The frontiers of the inputs that are past `latest`; oldest first.
    ahead: Vec<Seen<T>>,
}

/// A frontier, and when it was first seen.
struct Seen<T> {
    times: Vec<T>,
    at: Duration,
}

impl<T: Timestamp> Trail<T> {
    pub fn new(outputs: Option<Arc<Outputs<T>>>, wallclock: Wallclock<T>) -> Self {
        Self { outputs, wallclock, latest: None, ahead: Vec::new() }
    }

    /// Gives when the frontier last moved, and when the inputs passed it if that was before `now`.
    fn add(
        &mut self,
        frontier: &[T],
        inputs: Vec<T>,
        now: Duration,
    ) -> (Duration, Option<Duration>) {
        self.latest.take_if(|latest| latest.times != frontier);
        let advanced_at =
            self.latest.get_or_insert_with(|| Seen { times: frontier.into(), at: now }).at;
        if self.ahead.last().is_none_or(|last| last.times != inputs) {
            self.ahead.push(Seen { times: inputs, at: now });
        }
        let has_passed = |inputs: &[T], time| !inputs.iter().any(|input| input.less_equal(time));
        self.ahead.retain(|inputs| frontier.iter().any(|time| has_passed(&inputs.times, time)));
        if self.ahead.len() > SAMPLES {
            // The closest two become one with the earlier time, so that no lag is made smaller.
            let span = |index: &usize| self.ahead[index + 2].at - self.ahead[*index].at;
            let closest = (0..SAMPLES - 1).min_by_key(span).unwrap_or_default();
            let earlier = self.ahead.remove(closest);
            self.ahead[closest].at = earlier.at;
        }
        (advanced_at, self.ahead.first().map(|inputs| inputs.at).filter(|at| *at < now))
    }
}

impl<T: Timestamp> AnyTrail for Trail<T> {
    fn look(
        &mut self,
        counts: &dyn AnyCounts,
        scopes: &[usize],
        inputs: &[(usize, usize)],
        now: Duration,
    ) -> Option<Reading> {
        let counts = (counts as &dyn Any).downcast_ref::<Counts<T>>()?;
        let times = match &self.outputs {
            Some(outputs) => outputs.get(),
            None => counts.frontier(scopes, |_, _| true),
        };
        let is_input = |scope, child| inputs.binary_search(&(scope, child)).is_ok();
        let (advanced_at, inputs_passed_at) =
            self.add(&times, counts.frontier(scopes, is_input), now);
        let is_caught_up = inputs_passed_at.is_none();
        let frontier = Frontier { is_caught_up, ..describe(&times, &self.wallclock) };
        let times = (!times.is_empty()).then(|| Rc::new(times) as Rc<dyn Any>);
        Some(Reading { frontier, advanced_at, inputs_passed_at, times })
    }

    fn at_hydration(&self, counts: &dyn AnyCounts, scopes: &[usize]) -> Option<Observation> {
        let counts = (counts as &dyn Any).downcast_ref::<Counts<T>>()?;
        at_hydration(&counts.frontier(scopes, |_, _| true), &self.wallclock)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_lag_is_kept_in_bounded_memory_and_is_never_understated() {
        let mut trail = Trail::<u64>::new(None, Wallclock::Not);
        for second in 0..20_000u64 {
            // The output stands still for 5,000 seconds, and then keeps that distance.
            let frontier = second.saturating_sub(5000);
            let (_, passed) = trail.add(&[frontier], vec![second], Duration::from_secs(second));
            let early_by = passed.map(|at| frontier + 1 - at.as_secs());
            assert!(
                second < 2 || early_by.is_some_and(|early| early <= 64),
                "{second} {early_by:?}"
            );
            assert!(trail.ahead.len() <= SAMPLES);
        }
    }
}
