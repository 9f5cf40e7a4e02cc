use std::time::{Duration, Instant};

use super::*;
use crate::insight::gate::{Criteria, Judge, Readiness, Stability};

fn judge_of(criteria: Criteria) -> Judge {
    let mut judge = Judge::default();
    judge.criteria = criteria;
    judge
}

/// The look goes through JSON, as it does between a server and a gate.
fn judge(judge: &mut Judge, scene: &mut Scene, second: i64) -> Readiness {
    let look = scene.ask(second, |records| judge.criteria.look(records, &[]));
    judge.judge(serde_json::from_str(&serde_json::to_string(&look).unwrap()).unwrap())
}

#[test]
fn a_shortfall_keeps_its_usual_time_between_the_looks_that_ask_for_it() {
    let (mut scene, new) = (Scene::new(), key("blue", 2, "u1"));
    scene.hydrate(&key("blue", 1, "u1"), Some("totals"), 0, 4);
    scene.start(&new, Some("totals"), 10);
    scene.hold(&new, &[Cause::Input], 11);
    let mut gate = judge_of(Criteria::default());
    for with_usual in [true, false] {
        gate.criteria.with_usual = with_usual;
        assert_eq!(
            judge(&mut gate, &mut scene, 12).missing,
            [
                "u1 (totals) on blue: started, not hydrated on worker 0; it usually takes 4s; cause: \
              input on worker 0"
            ]
        );
    }
}

#[test]
fn the_others_being_ready_does_not_pass_for_a_replica_that_died_during_the_wait() {
    let (mut scene, green) = (Scene::new(), key("green", 1, "u1"));
    scene.hydrate(&key("blue", 1, "u1"), None, 0, 1);
    scene.start(&green, None, 1);
    let mut gate = judge_of(Criteria::default());
    assert_eq!(judge(&mut gate, &mut scene, 2).ready, 1);
    scene.kill(&green, 3);
    assert_eq!(judge(&mut gate, &mut scene, 4).missing, ["green: its run was lost"]);
    assert_eq!(judge(&mut judge_of(Criteria::default()), &mut scene, 4).missing, [""; 0]);
}

#[test]
fn a_named_export_whose_run_is_replaced_is_hopeless_though_the_new_one_is_ready() {
    let mut scene = Scene::new();
    scene.start(&key("blue", 1, "u1"), Some("totals"), 0);
    let mut gate = judge_of(Criteria { exports: vec!["totals".into()], ..Default::default() });
    assert!(!judge(&mut gate, &mut scene, 1).is_hopeless);
    scene.hydrate(&key("blue", 2, "u1"), Some("totals"), 2, 3);
    let readiness = judge(&mut gate, &mut scene, 4);
    assert!(readiness.is_hopeless && !readiness.missing.is_empty());
}

#[test]
fn a_limit_on_lag_replaces_the_servers_and_needs_the_lag_to_be_known() {
    let (mut scene, export) = (Scene::new(), key("blue", 1, "u1"));
    scene.hydrate(&export, None, 0, 1);
    let missing = |scene: &mut Scene, limit, second| {
        let max_lag = Some(Duration::from_secs(limit));
        judge(&mut judge_of(Criteria { max_lag, ..Default::default() }), scene, second)
            .missing
            .concat()
    };
    assert!(missing(&mut scene, 5, 2).starts_with("u1 on blue: its lag is unknown"));
    scene.advance(&export, 2, true);
    assert_eq!(missing(&mut scene, 5, 7), "");
    assert_eq!(
        missing(&mut scene, 5, 8),
        "u1 on blue: lagging: at time 2, 6s behind its inputs, over 5s"
    );
    assert_eq!(missing(&mut scene, 900, 600), "");
}

#[test]
fn an_export_that_the_previous_run_kept_is_waited_for_unless_it_is_excused() {
    let mut scene = Scene::new();
    for (run, id) in [(1, "orders"), (1, "totals"), (2, "orders")] {
        scene.hydrate(&key("blue", run, id), None, 0, 0);
    }
    let mut missing = |criteria| judge(&mut judge_of(criteria), &mut scene, 1).missing.concat();
    assert!(
        missing(Criteria::default()).starts_with("blue has not built totals, which its previous")
    );
    assert_eq!(missing(Criteria { without: vec!["totals".into()], ..Default::default() }), "");
    assert_eq!(missing(Criteria { exports: vec!["orders".into()], ..Default::default() }), "");
}

#[test]
fn a_named_export_that_has_been_rebuilt_is_judged_by_its_newest_episode() {
    let (mut scene, first) = (Scene::new(), key("blue", 1, "orders"));
    scene.hydrate(&first, None, 0, 0);
    scene.reach(&first, Stage::Dropped, 1);
    scene.hydrate(&key("blue", 1, "orders#2").with_dataflow(2), Some("orders"), 1, 1);
    let mut gate = judge_of(Criteria { exports: vec!["orders".into()], ..Default::default() });
    let readiness = judge(&mut gate, &mut scene, 2);
    assert_eq!((readiness.ready, readiness.missing), (1, vec![]));
}

#[test]
fn a_run_from_before_the_wait_is_not_new_to_a_server_that_has_started_again() {
    for (installed_at, is_new) in [(0, false), (105, true)] {
        let (mut scene, export) = (Scene::new(), key("blue", 1, "u1"));
        scene.0.apply(at(110), &Input::Restarted);
        scene.hydrate(&export, None, installed_at, installed_at);
        let mut gate = judge_of(Criteria::default());
        gate.since = Some(at(100));
        assert_eq!(judge(&mut gate, &mut scene, 111).missing.is_empty(), is_new);
    }
}

#[test]
fn queries_that_come_and_go_restart_no_period_but_an_export_that_stays_has_its_own() {
    for (stays, expected) in [(false, 10), (true, 17)] {
        let (mut scene, mut gate) = (Scene::new(), judge_of(Criteria::default()));
        let (mut stability, start) = (Stability::new(Duration::from_secs(10)), Instant::now());
        scene.hydrate(&key("blue", 1, "orders"), None, 0, 0);
        let passed_at = (0..60).find(|&second| {
            let query =
                key("blue", 1, &format!("q{}", second / 5)).with_dataflow(second as u64 / 5 + 2);
            match second % 5 {
                _ if stays && second > 7 => {}
                1 => scene.start(&query, None, second),
                2 => scene.reach(&query, Stage::Hydrated, second),
                3 => scene.reach(&query, Stage::Dropped, second),
                _ => {}
            }
            let mut readiness = judge(&mut gate, &mut scene, second);
            stability.judge(&mut readiness, start + Duration::from_secs(second as u64));
            readiness.missing.is_empty()
        });
        assert_eq!(passed_at, Some(expected));
    }
}

#[test]
fn a_criterion_that_the_server_does_not_know_is_refused() {
    assert!(serde_json::from_str::<Criteria>(r#"{"replica": "blue"}"#).is_ok());
    assert!(serde_json::from_str::<Criteria>(r#"{"max_memory": 1}"#).is_err());
}
