//! Health after hydration, and what alerts are told of it.

use super::*;

/// `u1` hydrates on both workers of run 1, at the first second.
fn hydrated() -> Ledger {
    let mut ledger = Ledger::new();
    give(
        &mut ledger,
        SECOND,
        [0, 1].into_iter().flat_map(|at| reach(1, "u1", at, &HYDRATE, SECOND)),
    );
    ledger
}

fn observe(ledger: &mut Ledger, second: i64, worker_id: u32, observation: Observation) {
    let (key, origin) = (EpisodeKey::new(&sender(1, 0).run, "u1", 1), Origin::Changing);
    let at = at(second * SECOND);
    let observed = Observed { key, worker_id, at, observation, origin };
    give(ledger, at.micros(), [Input::Observe(Box::new(observed))]);
}

/// A frontier that its inputs passed at that second, or have not.
fn frontier(time: &str, passed: Option<i64>) -> Observation {
    let (inputs_passed_at, is_caught_up) =
        (passed.map(|second| at(second * SECOND)), passed.is_none());
    let frontier = Frontier { inputs_passed_at, is_caught_up, ..Frontier::new(time) };
    Observation { frontier: Some(frontier), ..Observation::default() }
}

/// Its health at `second`, since when, and for how long alerts hear that it has not been ready.
fn standing(ledger: &mut Ledger, second: i64) -> (Health, i64, i64) {
    give(ledger, second * SECOND, []);
    let (health, since) = health(ledger)[0];
    let age =
        ledger.snapshot().vitals()["default"].exports[Population::User as usize].not_ready_micros;
    (health, since / SECOND, age / SECOND)
}

#[test]
fn an_export_lags_from_the_threshold_until_it_catches_up_though_its_frontier_moves() {
    let mut ledger = hydrated();
    observe(&mut ledger, 10, 0, frontier("3", Some(10)));
    assert_eq!(standing(&mut ledger, 70), (Health::Ready, 1, 0));
    assert_eq!(standing(&mut ledger, 75), (Health::Lagging, 70, 5));
    observe(&mut ledger, 100, 0, frontier("4", Some(20)));
    assert_eq!(standing(&mut ledger, 100), (Health::Lagging, 70, 30));
    observe(&mut ledger, 110, 0, frontier("9", None));
    assert_eq!(standing(&mut ledger, 500), (Health::Ready, 110, 0));
}

#[test]
fn the_worker_that_is_furthest_behind_counts() {
    let mut ledger = hydrated();
    observe(&mut ledger, 10, 0, frontier("3", Some(10)));
    observe(&mut ledger, 30, 1, frontier("5", None));
    let snapshot = ledger.snapshot();
    let Freshness { frontier, advanced_at, lag_micros, .. } =
        snapshot.freshness(snapshot.episodes().next().unwrap());
    assert_eq!((frontier.as_deref(), advanced_at), (Some("3"), Some(at(10 * SECOND))));
    assert_eq!(lag_micros, Some(20 * SECOND));
    assert_eq!(
        snapshot.vitals()["default"].exports[Population::User as usize].lag_micros,
        lag_micros
    );
}

#[test]
fn a_senders_slow_clock_is_no_lag() {
    let mut ledger = hydrated();
    observe(&mut ledger, 10, 0, frontier("3", Some(10)));
    give(&mut ledger, 3600 * SECOND, [heartbeat(sender(1, 0), Some(11 * SECOND))]);
    assert_eq!(standing(&mut ledger, 3601).0, Health::Ready);
}

#[test]
fn a_silent_worker_degrades_what_has_hydrated_until_it_steps_again() {
    let mut ledger = hydrated();
    let say = |ledger: &mut Ledger, second: i64, since: Option<i64>| {
        let silence = since.map(|second| Silence {
            since: at(second * SECOND),
            is_busy: None,
            whereabouts: Default::default(),
        });
        let state =
            WorkerState { run: sender(1, 0).run, worker_id: 1, at: at(second * SECOND), silence };
        give(ledger, second * SECOND, [Input::Worker(state)]);
    };
    say(&mut ledger, 15, Some(10));
    assert_eq!(standing(&mut ledger, 40), (Health::Ready, 1, 0));
    assert_eq!(standing(&mut ledger, 42), (Health::Degraded, 40, 2));
    say(&mut ledger, 50, None);
    assert_eq!(standing(&mut ledger, 60), (Health::Ready, 50, 0));
}

#[test]
fn an_episode_keeps_its_last_blockers_however_young_and_knows_whether_it_was_only_idle() {
    let (leak, rest) = (Cause::Capability, Cause::Input);
    for (cause, passed, was_held) in
        [(leak, None, true), (rest, Some(5), true), (rest, None, false)]
    {
        let second = 11;
        let mut ledger = hydrated();
        let held = Some(vec![Blocker::new(cause)]);
        observe(&mut ledger, 10, 0, Observation { blockers: held, ..frontier("3", passed) });
        let drop = |at| reach(1, "u1", at, &[Stage::Dropped], second * SECOND);
        give(&mut ledger, second * SECOND, [0, 1].into_iter().flat_map(drop));
        let snapshot = ledger.snapshot();
        let episode = snapshot.episodes().next().unwrap();
        assert_eq!((snapshot.blockers(episode).len(), episode.ended_held()), (1, was_held));
    }
}

#[test]
fn an_export_has_not_been_ready_since_its_installation_whatever_stages_it_has_passed() {
    let mut ledger = Ledger::new();
    give(&mut ledger, 0, reach(1, "u1", 0, &HYDRATE[..1], 0));
    give(&mut ledger, 50 * SECOND, reach(1, "u1", 0, &HYDRATE[1..2], 50 * SECOND));
    assert_eq!(standing(&mut ledger, 60), (Health::Hydrating, 50, 60));
}
