use super::*;
use crate::insight::reports::stuck;
use crate::ledger::Dependency;

const WEEK: i64 = 7 * 86_400;

impl Scene {
    /// `reader` stands still, and reads `read`.
    fn wait_for(&mut self, reader: &EpisodeKey, read: &str, second: i64) {
        let depends_on = vec![Dependency::on(read)];
        self.observe(reader, second, Observation { depends_on, ..Default::default() });
        self.hold(reader, &[Cause::Dependency], second);
    }

    /// Each of `ids`, of `workers`, reaches `stage`.
    fn reach_on(
        &mut self,
        key: &EpisodeKey,
        stage: Stage,
        ids: impl Iterator<Item = u32>,
        workers: u32,
    ) {
        for id in ids {
            self.record(key, stage, 0, |event| {
                (event.worker_id, event.workers) = (id, Some(workers))
            });
        }
    }
}

#[test]
fn an_export_is_not_called_ready_above_what_holds_it_nor_held_while_it_is_idle() {
    let (mut scene, orders, totals) =
        (Scene::new(), key("default", 1, "orders"), key("default", 1, "totals"));
    for export in [&orders, &totals] {
        scene.hydrate(export, None, 0, 1);
        scene.advance(export, 1, false);
    }
    scene.hold(&orders, &[Cause::Input], 2);
    scene.wait_for(&totals, "orders", 2);
    for id in ["orders", "totals"] {
        let idle = scene.why(Why::default().export(id), 10);
        assert!(
            idle.contains("is ready") && idle.contains("It is idle") && !idle.contains("held"),
            "{idle}"
        );
    }
    scene.hold(&orders, &[Cause::Capability], 10);
    for id in ["orders", "totals"] {
        let held = scene.why(Why::default().export(id), 11);
        assert!(
            held.starts_with(&format!("{id} is held back")) && !held.contains("is ready"),
            "{held}"
        );
    }
}

#[test]
fn what_is_going_on_comes_before_an_old_failure_and_others_in_trouble_are_named() {
    let (mut scene, old, live) = (Scene::new(), key("blue", 1, "u1"), key("green", 1, "u1"));
    scene.hydrate(&old, None, 0, 1);
    scene.reach_with(&old, Stage::Dropped, 2, r#"{"cause": "panic", "message": "no such key"}"#);
    scene.kill(&old, 2);
    let alone = scene.why(Why::default(), 3);
    assert!(
        alone.starts_with(
            "u1 on blue hydrated in 1s, and then a panic dropped it at 1970-01-01 00:00:02 UTC."
        ),
        "{alone}"
    );
    assert!(alone.contains("it panicked: no such key"), "{alone}");

    scene.hydrate(&live, None, 3 * WEEK, 3 * WEEK);
    scene.hold(&live, &[Cause::Capability], 3 * WEEK);
    let both = scene.why(Why::default(), 3 * WEEK);
    assert!(
        both.starts_with("u1 on green is held back") && both.contains("This is run 1 of green"),
        "{both}"
    );
    assert!(both.contains("Also in trouble: u1 on blue (panicked)."), "{both}");

    scene.0.apply(at(3 * WEEK), &Input::Dismiss(old.run.clone()));
    scene.hold(&live, &[], 3 * WEEK);
    let after = scene.why(Why::default(), 3 * WEEK);
    assert!(after.starts_with("u1 on green is ready") && !after.contains("blue"), "{after}");
}

#[test]
fn with_none_in_trouble_a_program_that_is_running_comes_before_a_slower_one_that_is_over() {
    let (mut scene, batch) = (Scene::new(), key("batch", 1, "u1"));
    scene.hydrate(&batch, None, 0, 500);
    scene.reach_with(&batch, Stage::Dropped, 500, r#"{"cause": "completed"}"#);
    scene.0.apply(at(500), &Input::Retire(batch.run.clone()));
    scene.hydrate(&key("service", 1, "u1"), None, 600, 601);
    assert!(scene.why(Why::default(), 602).starts_with("u1 on service is ready"));
}

#[test]
fn a_name_means_the_export_that_was_rebuilt_under_it() {
    let (mut scene, first) = (Scene::new(), key("default", 1, "orders"));
    scene.start(&first, None, 0);
    scene.reach(&first, Stage::Dropped, 1);
    scene.hydrate(&key("default", 1, "orders#2").with_dataflow(2), Some("orders"), 1, 2);
    assert!(
        scene.why(Why::default().export("orders"), 3).starts_with("orders#2 (orders) is ready")
    );
}

#[test]
fn an_answer_says_where_it_stops_following_a_chain_and_calls_a_circle_one() {
    for (length, is_circle, last_words) in [
        (12, false, "It waits for u8. This answer stops at 8 exports"),
        (
            3,
            true,
            "It waits for u0. That closes a circle, in which none can go on: u0, then u1, then u2, then u0.",
        ),
    ] {
        let (mut scene, export) = (Scene::new(), |number| key("default", 1, &format!("u{number}")));
        (0..length).for_each(|number| scene.start(&export(number), None, 0));
        for number in 0..length - u32::from(!is_circle) {
            scene.wait_for(&export(number), &format!("u{}", (number + 1) % length), 0);
        }
        let answer = scene.why(Why::default().export("u0"), 5);
        assert!(answer.contains(last_words), "{answer}");
    }
}

#[test]
fn the_last_worker_to_hydrate_is_named() {
    let (mut scene, export) = (Scene::new(), key("default", 1, "u1"));
    scene.reach_on(&export, Stage::Installed, 0..64, 64);
    scene.reach_on(&export, Stage::Hydrated, (0..64).filter(|id| *id != 41), 64);
    let answer = scene.why(Why::default(), 5);
    assert!(
        answer.contains("It has hydrated on 63 of 64 workers, but not on worker 41."),
        "{answer}"
    );
}

#[test]
fn an_episode_of_one_worker_is_not_blamed_on_the_other_workers_of_its_run() {
    let (mut scene, wide, narrow) =
        (Scene::new(), key("default", 1, "wide"), key("default", 1, "narrow"));
    scene.reach_on(&wide, Stage::Installed, 0..4, 4);
    scene.start(&narrow, None, 0);
    let silence = Some(Silence { since: at(0), is_busy: None, whereabouts: Default::default() });
    scene.0.apply(
        at(0),
        &Input::Worker(WorkerState { run: wide.run.clone(), worker_id: 3, at: at(0), silence }),
    );
    let answer = scene.why(Why::default().export("narrow"), 5);
    assert!(!answer.contains("worker 3") && !answer.contains("workers"), "{answer}");
    let rows = scene
        .ask(5, stuck)
        .unwrap()
        .into_iter()
        .filter(|row| row.export_id.as_deref() == Some("narrow"));
    assert_eq!(
        Vec::from_iter(rows.map(|row| (row.state, row.workers))),
        [("hydrating", Some("0".into()))]
    );
}

#[test]
fn blockers_that_differ_in_their_time_are_not_merged_and_only_functions_bring_the_hint() {
    for (location, hints) in [("shop::plan", 1), ("src/plan.rs:7", 0), ("step 7 of the plan", 0)] {
        let (mut scene, export) = (Scene::new(), key("default", 1, "orders"));
        scene.start(&export, None, 0);
        let at = |time: &str| Blocker {
            operator: Some("Input".into()),
            location: Some(location.into()),
            time: Some(time.into()),
            ..Blocker::new(Cause::Input)
        };
        scene.observe(
            &export,
            1,
            Observation { blockers: Some(vec![at("0"), at("1")]), ..Default::default() },
        );
        let answer = scene.why(Why::default(), 9);
        assert!(answer.contains("at time 0") && answer.contains("at time 1"), "{answer}");
        assert_eq!(answer.matches("line-tables-only").count(), hints, "{answer}");
    }
}

#[test]
fn it_is_kept_where_only_so_many_silent_workers_are() {
    let (mut scene, export) = (Scene::new(), key("default", 1, "orders"));
    scene.start(&export, None, 0);
    for worker_id in (0..100).chain(0..100) {
        let whereabouts = Whereabouts { stack: Some("a.rs:1".into()), ..Default::default() }.into();
        let silence = Some(Silence { since: at(0), is_busy: None, whereabouts });
        let state = WorkerState { run: export.run.clone(), worker_id, at: at(1), silence };
        scene.0.apply(at(1), &Input::Worker(state));
    }
    let snapshot = scene.0.snapshot();
    let silences = snapshot.run(&export.run).unwrap().silent_workers.values();
    assert_eq!(silences.filter(|silence| silence.whereabouts.stack.is_some()).count(), 64);
}
