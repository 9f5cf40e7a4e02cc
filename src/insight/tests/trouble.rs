use super::*;
use crate::insight::page::{Filter, Timeline};

/// The replicas of the page's rows in order, each with whether it is in trouble.
fn page(scene: &mut Scene, filter: &Filter, second: i64) -> Vec<(String, bool)> {
    let mut bars = scene.ask(second, |records| Timeline::read(records, filter)).unwrap().episodes;
    bars.sort_by_key(|bar| bar.place);
    bars.iter().map(|bar| (bar.key.run.replica.to_string(), bar.is_in_trouble)).collect()
}

const WORST_FIRST: [&str; 6] = ["degraded", "stuck", "panicked", "killed", "behind", "died"];

/// One export on each of `replicas`, to which happens what the replica is called.
fn scene_of(replicas: &[&str]) -> Scene {
    let mut scene = Scene::new();
    let keys = Vec::from_iter(replicas.iter().map(|replica| key(replica, 1, "u1")));
    for (key, replica) in keys.iter().zip(replicas) {
        scene.start(key, None, 0);
        // The mildest are the slowest, which would put them first among equals.
        match *replica {
            "stuck" | "killed" => {}
            "died" => scene.reach(key, Stage::Hydrated, 5),
            "healthy" => scene.reach(key, Stage::Hydrated, 9),
            _ => scene.reach(key, Stage::Hydrated, 1),
        }
        match *replica {
            "degraded" => scene.fall_silent(key, 10, true),
            "panicked" => scene.reach_with(key, Stage::Dropped, 10, r#"{"cause": "panic"}"#),
            "behind" => {
                scene.advance(key, 10, true);
                scene.hold(key, &[Cause::Capability], 10);
            }
            _ => {}
        }
    }
    for key in keys.iter().filter(|key| ["killed", "behind", "died"].contains(&&*key.run.replica)) {
        scene.kill(key, 100);
    }
    scene
}

#[test]
fn why_and_the_page_rank_every_kind_of_trouble_alike() {
    for (worst, replica) in WORST_FIRST.iter().enumerate() {
        let replicas = [&WORST_FIRST[worst..], &["healthy"]].concat();
        let mut scene = scene_of(&replicas);
        let expected = replicas.iter().map(|replica| (replica.to_string(), *replica != "healthy"));
        assert_eq!(page(&mut scene, &Filter::default(), 101), Vec::from_iter(expected));
        let answer = scene.why(Why::default(), 101);
        assert!(answer.starts_with(&format!("u1 on {replica} ")), "{answer}");
    }
}

#[test]
fn a_failure_that_a_newer_run_or_episode_has_followed_is_no_trouble() {
    for successor in [key("killed", 2, "u1"), key("panicked", 1, "u1").with_dataflow(2)] {
        let mut scene = scene_of(&[&successor.run.replica]);
        scene.hydrate(&successor, None, 101, 102);
        let rows = page(&mut scene, &Filter::default(), 103);
        assert_eq!(Vec::from_iter(rows.iter().map(|(_, in_trouble)| *in_trouble)), [false, false]);
        assert!(scene.why(Why::default(), 103).contains(" is ready: it hydrated in 1s"));
    }
}

#[test]
fn a_page_of_many_episodes_is_the_same_stretch_of_the_whole_order() {
    let (mut scene, mut random) = (Scene::new(), fastrand::Rng::with_seed(1));
    for number in 0..2500 {
        let key = key(&format!("r{}", number % 500), 1, &format!("u{number}"));
        scene.hydrate(&key, None, 0, random.i64(1..100));
    }
    let all = page(&mut scene, &Filter { limit: Some(2500), ..Filter::default() }, 100);
    let stretch = Filter { offset: 30, limit: Some(20), ..Filter::default() };
    assert_eq!(page(&mut scene, &stretch, 100), all[30..50]);
}
