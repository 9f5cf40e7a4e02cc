use std::time::Duration;

use super::*;
use crate::insight::gate::{Criteria, Judge, Readiness};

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
fn a_criterion_that_the_server_does_not_know_is_refused() {
    assert!(serde_json::from_str::<Criteria>(r#"{"replica": "blue"}"#).is_ok());
    assert!(serde_json::from_str::<Criteria>(r#"{"max_memory": 1}"#).is_err());
}
