use super::*;
use crate::insight::gate::{Criteria, Goal};
use crate::insight::reports::stuck;
use crate::ledger::Dependency;

/// Whether `why`, the report `stuck`, a gate and an export that reads it each take `u1` for ready.
fn verdicts(scene: &mut Scene, second: i64) -> [bool; 4] {
    let criteria =
        Criteria { exports: vec!["u1".into()], goal: Goal::Written, ..Default::default() };
    let stuck = scene.ask(second, stuck).unwrap();
    let look = scene.ask(second, |records| criteria.look(records, &[]));
    [
        scene.why(Why::default().export("u1"), second).starts_with("u1 is ready"),
        stuck.iter().all(|row| row.export_id.as_deref() != Some("u1")),
        look.runs[0].exports[0].shortfall.is_none(),
        !scene.why(Why::default().export("reader"), second).contains("waits for u1"),
    ]
}

fn sink_and_reader() -> (Scene, EpisodeKey) {
    let (mut scene, sink, reader) =
        (Scene::new(), key("default", 1, "u1"), key("default", 1, "reader"));
    scene.reach_with(&sink, Stage::Installed, 0, r#"{"sink": true}"#);
    scene.start(&reader, None, 0);
    let depends_on = vec![Dependency::on("u1")];
    scene.observe(&reader, 0, Observation { depends_on, ..Default::default() });
    (scene, sink)
}

#[test]
fn every_answer_agrees_on_what_is_ready() {
    let (mut scene, sink) = sink_and_reader();
    assert_eq!(verdicts(&mut scene, 0), [false; 4]);
    for stage in [Stage::Started, Stage::Hydrated, Stage::WriteBlocked, Stage::WriteUnblocked] {
        scene.reach(&sink, stage, 1);
        assert_eq!(verdicts(&mut scene, 1), [false; 4], "{stage}");
    }
    scene.reach(&sink, Stage::Written, 2);
    scene.advance(&sink, 2, true);
    assert_eq!(verdicts(&mut scene, 3), [true; 4]);
    assert_eq!(verdicts(&mut scene, 200), [false; 4], "lagging");
    scene.advance(&sink, 200, false);
    assert_eq!(verdicts(&mut scene, 200), [true; 4]);
    scene.fall_silent(&sink, 200, false);
    assert_eq!(verdicts(&mut scene, 201)[..3], [false; 3], "held back");
    assert_eq!(verdicts(&mut scene, 300)[..3], [false; 3], "degraded");
}

#[test]
fn a_sink_that_ended_before_it_wrote_had_not_become_ready() {
    for has_written in [false, true] {
        let (mut scene, sink) = sink_and_reader();
        scene.reach(&sink, Stage::Hydrated, 1);
        if has_written {
            scene.reach(&sink, Stage::Written, 1);
        }
        scene.reach(&sink, Stage::Dropped, 2);
        assert_eq!(scene.ask(3, |records| lifecycle(records, &sink).is_ready()), has_written);
        let answer = scene.why(Why::default().export("reader"), 3);
        assert_eq!(answer.contains("It waits for u1"), !has_written, "{answer}");
    }
}
