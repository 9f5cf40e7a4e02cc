//! A replica's last run stays, and tells its successor which exports to have.

use super::*;

const DAY: i64 = 86_400 * SECOND;

/// The one worker of `run` reaches each of `stages` with a dataflow of `id`, at `second`.
fn take(ledger: &mut Ledger, run: u64, (id, dataflow): (&str, u64), stages: &[Stage], second: i64) {
    let micros = second * SECOND;
    let events = stages.iter().map(|stage| Event {
        run: sender(run, 0).run,
        name: id.split_once('#').map(|(name, _)| name.into()),
        ..event(id, dataflow, 0, *stage, micros, Some(1))
    });
    let beat = heartbeat(sender(run, 0), Some(micros));
    give(
        ledger,
        micros,
        [Input::CollectorWasDown, beat].into_iter().chain(events.map(Input::Event)),
    );
}

fn troubles(ledger: &Ledger) -> Vec<String> {
    let snapshot = ledger.snapshot();
    let all = snapshot.troubles_of(snapshot.newest_run("default").unwrap());
    let words = |trouble: &RunTrouble| match trouble.export() {
        Some(id) => format!("{} {id}", trouble.kind()),
        None => trouble.kind().into(),
    };
    all.iter().map(words).collect()
}

fn held(ledger: &Ledger) -> (usize, usize) {
    let snapshot = ledger.snapshot();
    (snapshot.runs().count(), snapshot.episodes().count())
}

fn killed() -> Ledger {
    let mut ledger = Ledger::new();
    take(&mut ledger, 1, ("u1", 1), &HYDRATE, 0);
    take(&mut ledger, 1, ("t1", 2), &HYDRATE, 0);
    give(&mut ledger, DAY, []);
    ledger
}

#[test]
fn a_dead_run_stays_with_its_user_episodes_until_a_successor_or_its_retirement() {
    assert_eq!((held(&killed()), troubles(&killed())), ((1, 1), vec!["dead".into()]));
    let successor = heartbeat(sender(2, 0), None);
    for (input, runs) in [(successor, 1), (Input::Dismiss(sender(1, 0).run), 0)] {
        let mut ledger = killed();
        give(&mut ledger, DAY, [input]);
        assert_eq!(held(&ledger), (runs, 0));
        assert_eq!(ledger.snapshot().retention(Population::User).expired, 1);
    }
}

#[test]
fn a_run_that_dies_with_no_episodes_is_still_dead() {
    let mut ledger = Ledger::new();
    give(&mut ledger, 0, [heartbeat(sender(1, 0), None)]);
    give(&mut ledger, DAY, []);
    assert_eq!(troubles(&ledger), ["dead"]);
}

#[test]
fn kept_episodes_leave_with_history_and_first_of_all_for_a_budget() {
    let mut ledger = killed();
    give(&mut ledger, 31 * DAY, []);
    assert_eq!((held(&ledger), troubles(&ledger)), ((1, 0), vec!["dead".into()]));

    let mut ledger = killed();
    ledger.set(at(DAY), assignment("compute_lifecycle_memory_budget", "64kB"));
    let other = Arc::new(RunId::new("other", 1));
    while ledger.snapshot().retention(Population::User).expired == 0 {
        let dataflow = ledger.snapshot().episodes().count() as u64;
        let life = [Stage::Installed, Stage::Dropped].map(|stage| {
            Input::Event(Event {
                run: other.clone(),
                ..event("u1", dataflow, 0, stage, DAY, Some(1))
            })
        });
        give(&mut ledger, DAY, life);
        assert_eq!(ledger.snapshot().retention(Population::User).evicted, 0);
    }
    assert!(ledger.snapshot().episodes().all(|episode| *episode.run() == *other));
}

#[test]
fn a_new_replica_takes_the_room_of_one_that_exited_before_that_of_one_that_died() {
    let mut ledger = killed();
    for number in 1..=limits::REPLICAS {
        let now = if number < limits::REPLICAS { DAY } else { 2 * DAY };
        let sender = Sender { run: Arc::new(RunId::new(&format!("job{number}"), 1)), process: 0 };
        ledger.apply(at(now), &Input::Goodbye(sender));
    }
    let snapshot = ledger.snapshot();
    let is_held = ["default", "job1", "job1024"].map(|name| snapshot.newest_run(name).is_some());
    assert_eq!((is_held, anomalies(&ledger)), ([true, false, true], vec![]));
}

#[test]
fn a_kept_run_does_not_outrank_a_later_start_with_a_smaller_number() {
    let mut ledger = killed();
    give(&mut ledger, DAY, reach(0, "u1", 0, &HYDRATE, DAY));
    assert_eq!(health(&ledger).len(), 1);
}

#[test]
fn a_run_owes_what_its_predecessor_had_to_the_end_whether_that_was_killed_or_tore_down() {
    for has_exited in [false, true] {
        let mut ledger = Ledger::new();
        for export in [("loader", 1), ("orders", 2), ("totals", 3)] {
            take(&mut ledger, 1, export, &HYDRATE, 0);
        }
        take(&mut ledger, 1, ("loader", 1), &[Stage::Dropped], 5);
        take(&mut ledger, 1, ("orders#4", 4), &HYDRATE, 10);
        take(&mut ledger, 1, ("orders", 2), &[Stage::Dropped], 10);
        if has_exited {
            take(&mut ledger, 1, ("orders#4", 4), &[Stage::Dropped], 20);
            take(&mut ledger, 1, ("totals", 3), &[Stage::Dropped], 21);
            give(&mut ledger, 22 * SECOND, [Input::Goodbye(sender(1, 0))]);
        }
        take(&mut ledger, 2, ("t1", 1), &HYDRATE, 3600);
        assert_eq!(troubles(&ledger), ["missing orders", "missing totals"]);
        take(&mut ledger, 2, ("orders", 2), &HYDRATE[..2], 3601);
        assert_eq!(troubles(&ledger), ["missing totals"]);
        take(&mut ledger, 2, ("orders", 2), &[Stage::Dropped], 3602);
        assert_eq!(troubles(&ledger), ["missing orders", "missing totals"], "it never hydrated");
    }
}

#[test]
fn a_query_that_was_in_flight_is_not_owed_nor_anything_of_a_run_that_was_retired() {
    for is_retired in [false, true] {
        let mut ledger = Ledger::new();
        take(&mut ledger, 1, ("orders", 0), &HYDRATE, 0);
        for query in 1..=4 {
            let (id, second) = (format!("dataflow-{query}"), 5 * query as i64);
            take(&mut ledger, 1, (&id, query), &HYDRATE[..2], second);
            let rest = if query < 4 { &[Stage::Hydrated, Stage::Dropped][..] } else { &[] };
            take(&mut ledger, 1, (&id, query), rest, second + 2);
        }
        give(&mut ledger, 23 * SECOND, is_retired.then(|| Input::Dismiss(sender(1, 0).run)));
        take(&mut ledger, 2, ("t1", 1), &HYDRATE, 24);
        assert_eq!(troubles(&ledger), Vec::from_iter((!is_retired).then_some("missing orders")));
    }
}

#[test]
fn an_export_that_was_left_out_on_purpose_is_owed_by_one_run_only_unless_that_fails() {
    for (stages, owed) in [(&HYDRATE[..], &[][..]), (&HYDRATE[..2], &["missing totals"])] {
        let mut ledger = Ledger::new();
        take(&mut ledger, 1, ("orders", 1), &HYDRATE, 0);
        take(&mut ledger, 1, ("totals", 2), &HYDRATE, 0);
        take(&mut ledger, 2, ("orders", 1), stages, 10);
        take(&mut ledger, 3, ("orders", 1), &HYDRATE, 20);
        assert_eq!(troubles(&ledger), owed);
    }
}

#[test]
fn runs_that_never_hydrate_add_up_until_one_does() {
    let mut ledger = Ledger::new();
    for run in 0..4 {
        take(&mut ledger, run, ("orders", 1), &HYDRATE[..2], 100 * run as i64);
        take(&mut ledger, run, ("orders", 1), &[], 100 * run as i64 + 20);
        assert_eq!(troubles(&ledger), Vec::from_iter((run == 3).then_some("crash_loop")));
    }
    assert_eq!(ledger.snapshot().vitals()["default"].exports[0].not_ready_micros, 80 * SECOND);
    take(&mut ledger, 3, ("orders", 1), &HYDRATE[2..], 330);
    assert_eq!(troubles(&ledger), [""; 0]);
}

#[test]
fn a_refusal_marks_its_own_run_even_before_that_is_known_and_ends_no_other() {
    let mut ledger = Ledger::new();
    take(&mut ledger, 1, ("orders", 1), &HYDRATE, 0);
    let too_long = "x".repeat(limits::ID_BYTES + 1);
    give(&mut ledger, 0, reach(2, &too_long, 0, &HYDRATE[..1], 0));
    assert_eq!((health(&ledger).len(), troubles(&ledger)), (1, vec![]));
    take(&mut ledger, 2, ("totals", 1), &HYDRATE, 1);
    assert_eq!(troubles(&ledger), ["refused", "missing orders"]);
}
