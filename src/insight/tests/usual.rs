use super::*;
use crate::insight::reports::regressions;
use crate::insight::usual::Hydrations;

fn usual(scene: &mut Scene, key: &EpisodeKey) -> Option<String> {
    scene.ask(0, |records| {
        let hydrations = Hydrations::read(records, &Selection::ALL).unwrap();
        hydrations.usual(&lifecycle(records, key)).map(|usual| usual.to_string())
    })
}

#[test]
fn another_export_with_the_same_id_lends_no_time() {
    for replica in ["etl", "search"] {
        let (mut scene, stuck) = (Scene::new(), key("etl", 2, "u2"));
        scene.hydrate(&key(replica, 1, "u2"), Some("by_title"), 0, 3);
        scene.start(&stuck, Some("never"), 10);
        assert_eq!(usual(&mut scene, &stuck), None);
        assert!(!scene.why(Why::default(), 20).contains("usually"));
        scene.reach(&stuck, Stage::Hydrated, 30);
        assert_eq!(
            scene.ask(30, |records| regressions(records, &Selection::ALL, None)).unwrap().len(),
            0
        );
    }
}

#[test]
fn a_borrowed_time_says_where_it_is_from() {
    let (mut scene, green) = (Scene::new(), key("green", 1, "u2"));
    scene.start(&green, Some("totals"), 0);
    scene.hydrate(&key("other", 1, "u2"), Some("unrelated"), 0, 100);
    for (replica, took, expected) in [
        ("blue", 4, "4s on blue"),
        ("red", 8, "6s on blue and red"),
        ("cyan", 9, "8s on blue, cyan and red"),
        ("pink", 9, "8.5s on blue and 3 other replicas"),
    ] {
        scene.hydrate(&key(replica, 1, "u2"), Some("totals"), 0, took);
        assert_eq!(usual(&mut scene, &green).unwrap(), expected);
        let answer = scene.why(Why::default(), 100);
        assert!(answer.contains(&format!("; it usually takes {expected}.")), "{answer}");
    }
}

#[test]
fn an_unnamed_dataflow_borrows_only_from_its_own_replica() {
    let (mut scene, new) = (Scene::new(), key("etl", 2, "dataflow-0"));
    scene.hydrate(&key("search", 1, "dataflow-0"), None, 0, 3);
    scene.hydrate(&key("etl", 1, "dataflow-0"), None, 0, 5);
    scene.start(&new, None, 10);
    assert_eq!(usual(&mut scene, &key("etl", 1, "dataflow-0")), None);
    assert_eq!(usual(&mut scene, &new).unwrap(), "5s");
}

#[test]
fn why_and_the_report_take_the_median_of_the_same_latest_hydrations() {
    let mut scene = Scene::new();
    // The 150 oldest are slow, and too old to count. The next 101 take 1 to 101 seconds.
    for (run, took) in (1..).zip([500; 150].into_iter().chain(1..=101).chain([7])) {
        scene.hydrate(&key("blue", run, "u1"), None, 1000 * run as i64, 1000 * run as i64 + took);
    }
    assert!(scene.why(Why::default(), 0).contains("it hydrated in 7s; it usually takes 51s."));
    let rows = scene.ask(0, |records| regressions(records, &Selection::ALL, None)).unwrap();
    let figures = rows.iter().map(|row| (row.took_micros, row.usual_micros, row.compared));
    assert_eq!(Vec::from_iter(figures), [(7_000_000, 51_000_000, 101)]);
}
