use std::ops::Range;

use super::*;
use crate::insight::watch::Watch;

/// Looks at each of `seconds`, which are ticks. Gives each message's second and first line.
fn said(watch: &mut Watch, scene: &mut Scene, seconds: Range<i64>) -> Vec<String> {
    let messages = seconds.flat_map(|second| {
        let messages = scene.ask(second, |records| watch.look(records));
        messages.into_iter().map(move |lines| format!("{second}: {}", lines[0]))
    });
    messages.collect()
}

fn hydrating() -> (Watch, Scene, EpisodeKey) {
    let (mut scene, export) = (Scene::new(), key("default", 1, "orders"));
    scene.start(&export, None, 0);
    (Watch::default(), scene, export)
}

#[test]
fn a_cause_is_reported_once_after_five_ticks_and_once_when_it_clears() {
    let (mut watch, mut scene, export) = hydrating();
    scene.hold(&export, &[Cause::Input], 1);
    assert_eq!(said(&mut watch, &mut scene, 1..50), ["6: orders has been hydrating for 6s."]);
    scene.reach(&export, Stage::Hydrated, 50);
    assert_eq!(
        said(&mut watch, &mut scene, 50..99),
        ["50: orders is no longer held back. It is ready: it hydrated in 50s."]
    );
}

#[test]
fn causes_that_keep_changing_are_not_reported_but_a_new_one_that_lasts_is() {
    let (mut watch, mut scene, export) = hydrating();
    for second in (0..40).step_by(4) {
        scene.hold(&export, &[[Cause::Input, Cause::Capability][second as usize / 4 % 2]], second);
        assert_eq!(said(&mut watch, &mut scene, second..second + 4), [""; 0]);
    }
    assert_eq!(said(&mut watch, &mut scene, 40..50).len(), 1);
    scene.hold(&export, &[Cause::Capability, Cause::Input], 50);
    assert_eq!(said(&mut watch, &mut scene, 50..70), ["55: orders has been hydrating for 55s."]);
}

#[test]
fn a_cause_that_goes_out_of_sight_for_a_moment_has_not_cleared() {
    let (mut watch, mut scene, export) = hydrating();
    scene.hold(&export, &[Cause::Capability], 0);
    assert_eq!(said(&mut watch, &mut scene, 0..10).len(), 1);
    scene.hold(&export, &[], 10);
    assert_eq!(said(&mut watch, &mut scene, 10..12), [""; 0]);
    scene.hold(&export, &[Cause::Capability], 12);
    assert_eq!(said(&mut watch, &mut scene, 12..30), [""; 0]);
    scene.hold(&export, &[], 30);
    assert_eq!(
        said(&mut watch, &mut scene, 30..50),
        ["34: orders is no longer held back. It has been hydrating for 34s."]
    );
}

#[test]
fn an_idle_program_is_not_reported() {
    let (mut watch, mut scene, export) = hydrating();
    scene.reach(&export, Stage::Hydrated, 1);
    scene.advance(&export, 1, false);
    scene.hold(&export, &[Cause::Input], 2);
    assert_eq!(said(&mut watch, &mut scene, 2..100), [""; 0]);
    scene.fall_silent(&export, 100, false);
    assert_eq!(said(&mut watch, &mut scene, 100..130), [""; 0]);
}

#[test]
fn a_stall_after_hydration_is_reported_once_though_it_comes_to_lag() {
    let (mut watch, mut scene, export) = hydrating();
    scene.reach(&export, Stage::Hydrated, 1);
    scene.advance(&export, 1, true);
    scene.hold(&export, &[Cause::Capability], 2);
    assert_eq!(said(&mut watch, &mut scene, 2..200).len(), 1);
    scene.reach(&export, Stage::Dropped, 200);
    assert_eq!(
        said(&mut watch, &mut scene, 200..210),
        ["200: orders hydrated in 1s, and then it was dropped at 1970-01-01 00:03:20 UTC."]
    );
}

#[test]
fn a_source_that_stops_is_reported_but_one_that_is_always_that_slow_only_the_first_time() {
    let (mut watch, mut scene, export) = hydrating();
    scene.reach(&export, Stage::Hydrated, 1);
    let counts = [10..20, 20..30, 30..40, 40..80].map(|pause| {
        scene.advance(&export, pause.start, true);
        scene.hold(&export, &[Cause::Input], pause.start);
        let lines = said(&mut watch, &mut scene, pause);
        lines.iter().filter(|line| line.contains("orders is held back")).count()
    });
    assert_eq!(counts, [1, 0, 0, 1]);
}

#[test]
fn a_lag_with_no_single_cause_is_reported() {
    let (mut watch, mut scene, export) = hydrating();
    scene.reach(&export, Stage::Hydrated, 1);
    scene.advance(&export, 1, true);
    let lines = said(&mut watch, &mut scene, 1..200);
    assert!(
        matches!(&lines[..], [only] if only.ends_with("has been lagging for 5s.")),
        "{lines:?}"
    );
}

#[test]
fn of_many_long_batches_only_the_first_is_reported() {
    let (mut watch, mut scene, export) = hydrating();
    scene.reach(&export, Stage::Hydrated, 1);
    let counts = [10, 20, 30].map(|second| {
        scene.advance(&export, second, true);
        scene.hold(&export, &[Cause::Computing], second);
        let during = said(&mut watch, &mut scene, second..second + 8).len();
        scene.advance(&export, second + 8, false);
        scene.hold(&export, &[], second + 8);
        (during, said(&mut watch, &mut scene, second + 8..second + 10).len())
    });
    assert_eq!(counts, [(1, 1), (0, 0), (0, 0)]);
}

#[test]
fn a_thousand_exports_that_are_held_at_once_take_five_messages() {
    let (mut watch, mut scene) = (Watch::default(), Scene::new());
    for number in 0..1000 {
        let export = key("default", 1, &format!("u{number}"));
        scene.start(&export, None, 0);
        scene.hold(&export, &[Cause::Input], 0);
    }
    let lines = said(&mut watch, &mut scene, 4..8);
    assert_eq!((lines.len(), &*lines[4]), (5, "5: 996 more exports are held back."));
}

#[test]
fn a_long_call_is_reported_with_its_line_though_long_work_was_before_and_only_once() {
    let (mut watch, mut scene, export) = hydrating();
    scene.hold(&export, &[Cause::Computing], 0);
    assert_eq!(said(&mut watch, &mut scene, 1..10).len(), 1);
    let counts = [7, 8].map(|line| {
        let whereabouts = Whereabouts { stack: Some(format!("a.rs:{line}")), ..Default::default() };
        scene.be_seen(&export, 10 * line, true, whereabouts);
        said(&mut watch, &mut scene, 10 * line..10 * line + 10).len()
    });
    assert_eq!(counts, [1, 0]);
}

#[test]
fn a_ready_export_is_not_idle_if_its_worker_sleeps_inside_an_operator() {
    for (operator, messages) in [(None, 0), (Some("Lookup".into()), 1)] {
        let (mut watch, mut scene, export) = hydrating();
        scene.reach(&export, Stage::Hydrated, 1);
        scene.be_seen(&export, 2, false, Whereabouts { operator, ..Default::default() });
        assert_eq!(said(&mut watch, &mut scene, 2..20).len(), messages);
    }
}
