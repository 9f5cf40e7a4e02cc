//! Clocks that are wrong: the ledger's own, and its senders'.

use super::*;

const DAY: i64 = 86_400 * SECOND;
const TODAY: i64 = 20_000 * DAY;

/// How many days back from `TODAY` history reaches.
fn reach_in_days(ledger: &Ledger) -> i64 {
    (TODAY - ledger.snapshot().history_horizon().micros()).div_euclid(DAY)
}

#[test]
fn a_clock_that_is_ahead_for_a_while_expires_no_history_and_freezes_nothing() {
    let mut ledger = Ledger::new();
    give(&mut ledger, TODAY, [Input::Restarted]);
    give(&mut ledger, TODAY + 40 * DAY, [Input::Restarted, heartbeat(sender(1, 0), None)]);
    for worker in 0..2 {
        give(
            &mut ledger,
            TODAY + 40 * DAY,
            reach(1, "u1", worker, &[Stage::Installed, Stage::Dropped], TODAY),
        );
    }
    assert_eq!(reach_in_days(&ledger), 30);

    give(&mut ledger, TODAY, [Input::Restarted]);
    assert_eq!((ledger.snapshot().now(), reach_in_days(&ledger)), (at(TODAY), 30));
    give(&mut ledger, TODAY + 300 * SECOND, [Input::Dismiss(sender(1, 0).run)]);
    let snapshot = ledger.snapshot();
    assert_eq!((snapshot.episodes().count(), snapshot.runs().count()), (0, 0));
    assert_eq!(
        Vec::from_iter(snapshot.summary().map(|s| (s.2.start, s.2.ended))),
        [(at(TODAY), 1)]
    );
}

#[test]
fn a_clock_that_is_behind_for_a_while_expires_no_history() {
    let mut ledger = Ledger::new();
    for now in [TODAY, 0, TODAY] {
        give(&mut ledger, now, [Input::Restarted]);
        assert!(ledger.snapshot().now() == at(now) && reach_in_days(&ledger) >= 30);
    }
}

#[test]
fn a_long_stop_is_believed_after_a_day_of_running_or_an_operators_word() {
    let stopped = || {
        let mut ledger = Ledger::new();
        for now in [TODAY - 40 * DAY, TODAY] {
            give(&mut ledger, now, [Input::Restarted]);
        }
        assert_eq!(reach_in_days(&ledger), 70);
        ledger
    };
    let mut ledger = stopped();
    ledger.advance(at(TODAY + DAY / 2));
    give(&mut ledger, TODAY + 10 * DAY + DAY / 2, [Input::Restarted]);
    assert_eq!(reach_in_days(&ledger), 69, "a stop is not running");
    ledger.advance(at(TODAY + 11 * DAY));
    assert_eq!(reach_in_days(&ledger), 29, "only the second stop is still doubted");

    let mut ledger = stopped();
    ledger.set(at(TODAY), assignment("hydration_history_retention_period", "7d"));
    assert_eq!(reach_in_days(&ledger), 7);
}

#[test]
fn setting_the_clock_while_the_ledger_runs_ends_nothing() {
    for by in [40 * DAY, -40 * DAY] {
        let mut ledger = Ledger::new();
        give(
            &mut ledger,
            TODAY,
            [reach(1, "u1", 0, &HYDRATE, TODAY), vec![heartbeat(sender(2, 0), None)]].concat(),
        );
        give(&mut ledger, TODAY + by, [Input::ClockSet(at(TODAY))]);
        let mut held = |after| {
            ledger.advance(at(TODAY + by + after));
            (
                ledger.snapshot().episodes().count(),
                ledger.snapshot().runs().filter(|r| r.is_live()).count(),
            )
        };
        assert_eq!(
            [29 * SECOND, 299 * SECOND, 300 * SECOND].map(&mut held),
            [(1, 1), (1, 0), (0, 0)]
        );
    }
}

#[test]
fn a_process_whose_clock_is_off_is_counted_once_and_a_late_heartbeat_is_not() {
    let mut ledger = Ledger::new();
    for late in [0, 20 * SECOND, 0] {
        give(&mut ledger, TODAY, [heartbeat(sender(1, 0), Some(TODAY - late))]);
    }
    assert_eq!(anomalies(&ledger), []);
    give(&mut ledger, TODAY, [0; 3].map(|_| heartbeat(sender(1, 1), Some(TODAY - 3600 * SECOND))));
    assert_eq!(anomalies(&ledger), [("clock_skew", 1)]);
    assert_eq!(
        ledger.snapshot().runs().next().unwrap().clock_offset_micros(),
        Some(-3600 * SECOND)
    );
}

#[test]
fn an_event_from_the_future_is_taken_and_counted_and_is_no_sign_of_life() {
    let mut ledger = Ledger::new();
    give(&mut ledger, TODAY, reach(1, "u1", 0, &HYDRATE, TODAY));
    assert_eq!(
        give(&mut ledger, TODAY, reach(1, "u2", 0, &HYDRATE[..1], TODAY + 365 * DAY)).accepted,
        1
    );
    give(&mut ledger, TODAY, [heartbeat(sender(2, 0), None)]);
    assert_eq!(anomalies(&ledger), [("clock_skew", 1)]);
    assert_eq!(ledger.snapshot().episodes().next().unwrap().alive_until(), Some(at(TODAY)));
}

#[test]
fn workers_an_hour_apart_are_counted_and_a_slow_hydration_is_not() {
    for (installed, expected) in [(0, vec![]), (3600 * SECOND, vec![("clock_skew", 1)])] {
        let mut ledger = Ledger::new();
        give(&mut ledger, TODAY, reach(1, "u1", 0, &HYDRATE, 0));
        give(&mut ledger, TODAY, reach(1, "u1", 1, &HYDRATE[..2], installed));
        give(&mut ledger, TODAY, reach(1, "u1", 1, &HYDRATE[2..], 3600 * SECOND));
        assert_eq!(anomalies(&ledger), expected);
    }
}
