//! What an explained timeline has of an episode's graph.

use super::*;
use crate::insight::page::{Filter, Timeline};
use crate::ledger::{Activity, Channel, OperatorActivity, OperatorName};

/// `count` operators in a row, with names of this length.
fn chain(count: usize, name_bytes: usize) -> Observation {
    let channel = |number| Channel {
        number,
        from_address: format!("[1, {number}]"),
        to_address: format!("[1, {}]", number + 1),
        to_operator: "x".repeat(name_bytes),
        ..Channel::default()
    };
    Observation {
        channels: Vec::from_iter((0..count - 1).map(channel)).into(),
        ..Default::default()
    }
}

fn explained(scene: &mut Scene, second: i64) -> Timeline {
    scene.ask(second, |records| Timeline::explained(records, &Filter::default())).unwrap()
}

#[test]
fn the_graph_opens_on_a_blocker_that_is_a_fault_and_else_on_the_first_finding() {
    let (blocked, amplifying) = ("[1, 0]", "[1, 2]");
    for (is_hydrated, cause, expected) in [
        (false, Cause::Input, blocked),
        (false, Cause::Computing, blocked),
        (true, Cause::Capability, blocked),
        (true, Cause::Input, amplifying),
        (true, Cause::Computing, amplifying),
        (false, Cause::Starved, amplifying),
    ] {
        let (mut scene, key) = (Scene::new(), key("blue", 1, "u1"));
        scene.start(&key, None, 0);
        if is_hydrated {
            scene.reach(&key, Stage::Hydrated, 1);
        }
        let name = OperatorName { address: Some(amplifying.into()), ..OperatorName::new("Join") };
        let join = OperatorActivity {
            name,
            records_in: 1,
            records_out: Some(50_000),
            ..Default::default()
        };
        let activity = Some(Activity { operators: vec![join], ..Default::default() });
        let blockers = Some(vec![Blocker { address: Some(blocked.into()), ..Blocker::new(cause) }]);
        scene.observe(&key, 2, Observation { activity, blockers, ..chain(3, 1) });
        let explanation = explained(&mut scene, 3).episodes.remove(0).explanation.unwrap();
        let focus = explanation.interior.unwrap().focus;
        assert_eq!(focus.as_deref(), Some(expected), "{is_hydrated} {cause:?}");
    }
}

#[test]
fn the_graphs_that_find_no_room_are_those_of_the_last_rows() {
    let (mut scene, graph) = (Scene::new(), chain(4000, 100));
    for number in 0..60 {
        let key = key("blue", 1, &format!("u{number}"));
        // The rows come in another order than the episodes.
        scene.hydrate(&key, None, 0, 1 + number * 7 % 60);
        scene.observe(&key, 100, graph.clone());
    }
    let mut timeline = explained(&mut scene, 100);
    let left_out = timeline.count_without_graph();
    assert!(
        left_out > 0 && serde_json::to_vec(&timeline).unwrap().len().abs_diff(32 << 20) < 1 << 20
    );
    timeline.episodes.sort_by_key(|bar| bar.place);
    for bar in &timeline.episodes {
        let has_graph = bar.explanation.as_ref().unwrap().interior.is_some();
        assert_eq!(has_graph, bar.place < 60 - left_out);
    }
}
