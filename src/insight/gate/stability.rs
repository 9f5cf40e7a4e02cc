//! Holds back a gate until what it waits for has lasted.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::judge::{Passed, Readiness};
use crate::insight::text::human_duration;
use crate::ledger::{EpisodeKey, Timestamp};

/// Looks in a row at which one episode had reached the goal.
#[derive(Clone, Copy, Debug)]
struct Streak {
    began: Instant,
    ready_since: Option<Timestamp>,
    /// The server's clock at the first look after it was long enough.
    completed_at: Option<Timestamp>,
}

/// Each export has a period of its own, so that a query which comes and goes restarts no other's.
#[derive(Clone, Debug)]
pub(crate) struct Stability {
    period: Duration,
    streaks: BTreeMap<EpisodeKey, Streak>,
}

impl Stability {
    pub fn new(period: Duration) -> Self {
        Self { period, streaks: BTreeMap::new() }
    }

    /// Takes the look made at `now`, and adds to what it misses unless every period is over.
    pub fn judge(&mut self, readiness: &mut Readiness, now: Instant) {
        let earlier = std::mem::take(&mut self.streaks);
        if readiness.missing.len() > readiness.unready_exports {
            return;
        }
        let (mut shortest, mut unheard) = (Duration::MAX, None);
        for Passed { key, ready_since, heard_at } in &readiness.passed {
            let goes_on =
                |streak: &&Streak| streak.ready_since.is_none_or(|at| Some(at) == *ready_since);
            let (began, completed_at) = match earlier.get(key).filter(goes_on) {
                Some(streak) => (streak.began, streak.completed_at),
                None => (now, None),
            };
            let held = now.saturating_duration_since(began);
            let completed_at = completed_at.or(readiness.now.filter(|_| held >= self.period));
            self.streaks
                .insert(key.clone(), Streak { began, ready_since: *ready_since, completed_at });
            shortest = shortest.min(held);
            // A run that was killed during the period reads as live until its heartbeats are missed.
            if heard_at.is_some() && *heard_at <= completed_at {
                unheard = Some(&key.run.replica);
            }
        }
        if !readiness.missing.is_empty() {
            return;
        }
        let in_words = |time: Duration| human_duration(time.as_millis() as i128 * 1000);
        let period = in_words(self.period);
        if shortest < self.period {
            readiness.missing.push(format!("stable for only {} of {period}", in_words(shortest)));
        } else if let Some(replica) = unheard {
            let line = format!("stable for {period}, but {replica} has not been heard since");
            readiness.missing.push(line);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::RunId;

    /// Whether the gate passes at each look. One is its second, and the run, the `since` and the
    /// last heartbeat of the only export; run 0 is not ready.
    fn passes<const N: usize>(looks: [(u64, u64, i64, Option<i64>); N]) -> [bool; N] {
        let (mut stability, start) = (Stability::new(Duration::from_secs(30)), Instant::now());
        let time = |second: i64| Timestamp::from_micros(second * 1_000_000);
        looks.map(|(second, run, since, heard)| {
            let key = EpisodeKey::new(&RunId::new("green", run).into(), "u1", 1);
            let mut readiness = Readiness {
                passed: vec![Passed {
                    key,
                    ready_since: Some(time(since)),
                    heard_at: heard.map(time),
                }],
                missing: Vec::from_iter((run == 0).then(String::new)),
                now: Some(time(second as i64)),
                ..Readiness::default()
            };
            stability.judge(&mut readiness, start + Duration::from_secs(second));
            readiness.missing.is_empty()
        })
    }

    #[test]
    fn a_break_of_any_kind_starts_the_period_again() {
        let steady = [0, 29, 30].map(|second| (second, 1, 0, None));
        assert_eq!(passes(steady), [false, false, true]);
        // A look that misses something, another run, and a lapse that no look saw.
        for (middle, run, since) in [(0, 1, 0), (2, 2, 0), (1, 1, 15)] {
            let [a, b, c] = [21, 49, 51].map(|second| (second, run, since, None));
            let looks = [(0, 1, 0, None), (20, middle, since, None), a, b, c];
            assert_eq!(passes(looks), [false, false, false, false, true]);
        }
    }

    #[test]
    fn a_run_must_be_heard_after_the_period() {
        let looks = [(0, 0), (30, 29), (45, 29), (46, 46)];
        let looks = looks.map(|(second, heard)| (second, 1, 0, Some(heard)));
        assert_eq!(passes(looks), [false, false, false, true]);
    }
}
