//! Holds back a gate until what it waits for has lasted.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::judge::{Passed, Readiness};
use crate::insight::text::human_duration;
use crate::ledger::{EpisodeKey, Timestamp};

/// Looks in a row at which nothing was missing, and the episodes were the same.
#[derive(Clone, Debug)]
struct Streak {
    began: Instant,
    episodes: BTreeMap<EpisodeKey, Option<Timestamp>>,
    /// The server's clock at the first look after it was long enough.
    completed_at: Option<Timestamp>,
}

impl Streak {
    fn goes_on_with(&self, passed: &Passed) -> bool {
        let before = self.episodes.get(&passed.key);
        before.is_some_and(|before| before.is_none() || *before == passed.ready_since)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Stability {
    period: Duration,
    streak: Option<Streak>,
}

impl Stability {
    pub fn new(period: Duration) -> Self {
        Self { period, streak: None }
    }

    /// Takes the look made at `now`, and adds to what it misses unless the period is over.
    pub fn judge(&mut self, readiness: &mut Readiness, now: Instant) {
        let streak = self.streak.take();
        if !readiness.missing.is_empty() {
            return;
        }
        let passed = &readiness.passed;
        let streak =
            streak.filter(|streak| passed.iter().all(|export| streak.goes_on_with(export)));
        let (began, completed_at) =
            streak.map_or((now, None), |streak| (streak.began, streak.completed_at));
        let held = now.saturating_duration_since(began);
        let completed_at = completed_at.or(readiness.now.filter(|_| held >= self.period));
        let episodes =
            passed.iter().map(|export| (export.key.clone(), export.ready_since)).collect();
        self.streak = Some(Streak { began, episodes, completed_at });

        let [held, period] =
            [held, self.period].map(|time| human_duration(time.as_millis() as i128 * 1000));
        // A run that was killed during the period reads as live until its heartbeats are missed.
        let is_unheard =
            |export: &&Passed| export.heard_at.is_some() && export.heard_at <= completed_at;
        if completed_at.is_none() {
            readiness.missing.push(format!("stable for only {held} of {period}"));
        } else if let Some(unheard) = passed.iter().find(is_unheard) {
            let replica = &unheard.key.run.replica;
            readiness
                .missing
                .push(format!("stable for {period}, but {replica} has not been heard since"));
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
