//! How runs and episodes end, and what is ready meanwhile.

use super::*;

/// The cause of the one episode of `run`, and its `alive_until` in seconds.
fn ending(ledger: &Ledger, run: u64) -> (String, Option<i64>) {
    let snapshot = ledger.snapshot();
    let episode = snapshot.episodes().find(|episode| episode.run().run == run).unwrap();
    (episode.cause().unwrap_or("").into(), episode.alive_until().map(|at| at.micros() / SECOND))
}

fn ended_by(ledger: &Ledger) -> Vec<Option<EndedBy>> {
    ledger.snapshot().runs().map(Run::ended_by).collect()
}

fn with_details(mut inputs: Vec<Input>, key: &str, value: serde_json::Value) -> Vec<Input> {
    if let Some(Input::Event(event)) = inputs.first_mut() {
        event.details = Some(Details::new(&[(key.into(), value)].into_iter().collect()));
    }
    inputs
}

/// Run 1 starts `u1`, and sends a heartbeat every ten seconds for 17 minutes. Its clock is behind.
fn hydrating(with_times: bool) -> Ledger {
    let mut ledger = Ledger::new();
    give(&mut ledger, 2 * SECOND, reach(1, "u1", 0, &HYDRATE[..2], 0));
    for second in (10..=1020).step_by(10) {
        let sent_at = with_times.then_some(second * SECOND);
        give(&mut ledger, (second + 2) * SECOND, [heartbeat(sender(1, 0), sent_at)]);
    }
    ledger
}

#[test]
fn a_lost_episode_was_alive_until_its_last_heartbeat_on_its_own_clock() {
    for with_times in [true, false] {
        let mut ledger = hydrating(with_times);
        assert_eq!((ending(&ledger, 1), ended_by(&ledger)), (("".into(), None), vec![None]));
        ledger.advance(at(1060 * SECOND));
        assert_eq!(ending(&ledger, 1), ("silence".into(), Some(1020)));
        give(&mut ledger, 1061 * SECOND, [heartbeat(sender(2, 0), None)]);
        assert_eq!(ended_by(&ledger), [Some(EndedBy::Silence), None], "the first reason stands");
    }
}

#[test]
fn a_run_ends_by_its_successor_or_by_saying_goodbye() {
    let mut ledger = hydrating(true);
    give(&mut ledger, 1030 * SECOND, [heartbeat(sender(2, 0), None)]);
    assert_eq!(ending(&ledger, 1), ("successor".into(), Some(1020)));
    assert_eq!(ended_by(&ledger), [Some(EndedBy::Successor), None]);
    give(&mut ledger, 1030 * SECOND, [Input::Goodbye(sender(1, 0))]);
    assert_eq!(ending(&ledger, 1), ("exit".into(), Some(1020)));
    assert_eq!(ended_by(&ledger), [Some(EndedBy::Exit), None]);
}

#[test]
fn a_run_of_two_processes_was_alive_until_the_first_of_them_died() {
    let mut ledger = hydrating(true);
    for second in 1023..1060 {
        give(&mut ledger, second * SECOND, [heartbeat(sender(1, 1), Some(second * SECOND))]);
    }
    assert_eq!(ending(&ledger, 1), ("silence".into(), Some(1020)));
}

#[test]
fn a_run_in_the_ledgers_own_process_was_alive_until_the_ledger_stopped() {
    let mut ledger = Ledger::new();
    give(&mut ledger, 0, [Input::Announce { run: sender(1, 0).run, workers: 2 }]);
    give(&mut ledger, 0, reach(1, "u1", 0, &HYDRATE[..2], 0));
    ledger.advance(at(1020 * SECOND));
    give(&mut ledger, 5000 * SECOND, [Input::Restarted]);
    assert_eq!(ending(&ledger, 1), ("silence".into(), Some(1020)));
}

#[test]
fn a_panic_degrades_an_export_and_stays_its_cause() {
    let mut ledger = Ledger::new();
    (0..2).for_each(|worker| _ = give(&mut ledger, 0, reach(1, "u1", worker, &HYDRATE, 0)));
    let drop = |worker, cause: &str| {
        with_details(reach(1, "u1", worker, &[Stage::Dropped], 7), "cause", cause.into())
    };
    give(&mut ledger, 9, drop(1, "panic"));
    assert_eq!(
        (health(&ledger), ending(&ledger, 1).0),
        (vec![(Health::Degraded, 7)], "panic".into())
    );
    give(&mut ledger, 9, [heartbeat(sender(2, 0), None)]);
    assert_eq!((health(&ledger), ending(&ledger, 1).0), (vec![], "panic".into()));
    give(&mut ledger, 9, drop(0, "cancelled"));
    assert_eq!(ending(&ledger, 1).0, "panic");
}

#[test]
fn an_export_is_ready_only_once_every_worker_has_hydrated_and_a_sink_has_written() {
    let mut ledger = Ledger::new();
    let steps = [
        (
            with_details(reach(1, "u1", 0, &HYDRATE[..1], 1), "sink", true.into()),
            (Health::Waiting, 1),
        ),
        (reach(1, "u1", 0, &HYDRATE[1..], 2), (Health::Hydrating, 2)),
        (reach(1, "u1", 1, &HYDRATE, 3), (Health::Writing, 3)),
        (reach(1, "u1", 0, &[Stage::WriteBlocked, Stage::WriteUnblocked], 4), (Health::Writing, 3)),
        (reach(1, "u1", 0, &[Stage::Written], 5), (Health::Ready, 5)),
        (vec![heartbeat(sender(1, 0), None), heartbeat(sender(1, 1), Some(6))], (Health::Ready, 5)),
        (vec![Input::Goodbye(sender(1, 1))], (Health::Degraded, 6)),
    ];
    for (inputs, expected) in steps {
        give(&mut ledger, 9, inputs);
        assert_eq!(health(&ledger), [expected]);
    }
}

#[test]
fn an_export_of_unknown_size_waits_for_the_other_workers_of_its_run() {
    let mut ledger = Ledger::new();
    ledger.record(at(0), &event("u0", 0, 1, Stage::Installed, 0, None));
    HYDRATE.iter().for_each(|stage| _ = ledger.record(at(0), &event("u1", 1, 0, *stage, 0, None)));
    assert_eq!(health(&ledger), [(Health::Waiting, 0), (Health::Hydrating, 0)]);
}

#[test]
fn finished_jobs_without_heartbeats_do_not_fill_the_ledger() {
    let mut ledger = Ledger::new();
    let mut job = |number: usize, now| {
        let run = Arc::new(RunId::new(&format!("job{number}"), 0));
        let event = |stage| Event { run: run.clone(), ..event("u1", 1, 0, stage, now, Some(1)) };
        give(&mut ledger, now, [Stage::Installed, Stage::Dropped].map(event).map(Input::Event))
    };
    assert!((0..limits::REPLICAS).all(|number| job(number, 0).accepted == 2));
    let refused = job(9999, 0);
    assert!(refused.limits.contains(Limit::Replicas) && refused.refused == 2);
    assert_eq!(job(9999, 300 * SECOND).accepted, 2);
    assert_eq!(ledger.snapshot().runs().count(), 1);
}

#[test]
fn two_programs_with_one_name_are_both_told_and_the_older_lives_again_in_the_end() {
    let (mut ledger, older, newer) =
        (Ledger::new(), heartbeat(sender(1, 0), None), heartbeat(sender(2, 0), None));
    give(
        &mut ledger,
        0,
        [reach(1, "u1", 0, &HYDRATE, 0), vec![older.clone(), newer.clone()]].concat(),
    );
    assert!(!give(&mut ledger, SECOND, [older.clone()]).name_clash, "that one was on its way");
    for heartbeat in [&older, &newer, &older] {
        assert!(give(&mut ledger, 2 * SECOND, [heartbeat.clone()]).name_clash);
    }
    assert_eq!(anomalies(&ledger), [("name_clash", 1)]);

    give(&mut ledger, 3 * SECOND, [Input::Goodbye(sender(2, 0))]);
    assert!(give(&mut ledger, 3 * SECOND, [older]).resync);
    give(&mut ledger, 3 * SECOND, live_state(sender(1, 0), reach(1, "u1", 0, &HYDRATE, 0)));
    assert_eq!((ended_by(&ledger), health(&ledger).len()), (vec![None], 1));
}
