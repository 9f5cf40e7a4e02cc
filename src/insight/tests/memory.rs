//! What `why`, stderr and the report say of findings and memory.

use serde_json::{Value, json};

use super::*;
use crate::insight::reports::memory;
use crate::insight::usage::samples;
use crate::insight::watch::Watch;
use crate::ledger::Sample;

const MB: u64 = 1_000_000;

fn say(scene: &mut Scene, export: &EpisodeKey, second: i64, facts: Value) {
    scene.observe(export, second, serde_json::from_value(facts).unwrap());
}

fn active(operators: Value) -> Value {
    json!({"activity": {"period_micros": 10_000_000, "by_operator": operators}})
}

/// Two ready exports of one run, of which `slow` took longer to hydrate.
fn service() -> (Scene, [EpisodeKey; 2]) {
    let slow = key("default", 1, "slow");
    let (mut scene, orders) = (Scene::new(), EpisodeKey::new(&slow.run, "orders", 2));
    scene.hydrate(&slow, None, 0, 9);
    scene.hydrate(&orders, None, 9, 10);
    (scene, [orders, slow])
}

fn amplifying(written: u64) -> Value {
    active(
        json!([{"operator": "Join", "records_in": 5, "records_out": written, "busy_micros": MB}]),
    )
}

#[test]
fn why_turns_to_an_export_with_a_finding_and_gives_what_is_so_now_before_hydrations_profile() {
    let (mut scene, [orders, _]) = service();
    say(
        &mut scene,
        &orders,
        9,
        json!({"operators": [{"operator": "Parse", "busy_micros": 800_000}]}),
    );
    say(&mut scene, &orders, 60, amplifying(5));
    assert!(scene.why(Why::default(), 60).starts_with("slow is ready"));
    say(&mut scene, &orders, 61, amplifying(MB));
    let why = scene.why(Why::default(), 61);
    let parts = [
        "orders is ready",
        "Finding, amplifying: Join",
        "In the last 10s",
        "During hydration",
        "Parse",
    ];
    let places = parts.map(|part| why.find(part));
    assert!(places[0] == Some(0) && places.is_sorted(), "{why}");
    // Figures that have stopped coming say until when they held.
    assert!(scene.why(Why::default(), 99).contains("In the 10s up to 1970-01-01 00:01:01 UTC"));
    assert!(!scene.why(Why::default().export("slow"), 99).contains("amplifying"));
}

#[test]
fn a_finding_is_announced_once_and_once_when_it_has_been_gone_for_ten_ticks() {
    let ((mut scene, [orders, _]), mut watch, mut said) = (service(), Watch::default(), Vec::new());
    for second in 20..70 {
        let is_so = (25..40).contains(&second) && second != 30;
        say(&mut scene, &orders, second, amplifying(if is_so { MB + second as u64 } else { 5 }));
        for lines in scene.ask(second, |records| watch.look(records)) {
            let line = lines.iter().find(|line| line.contains("amplifying")).unwrap();
            said.push(format!("{second}: {:.51}", line.trim()));
        }
    }
    let cleared = "50: orders no longer has the finding amplifying at Join";
    assert_eq!(said, ["25: Finding, amplifying: Join read 5 records and wrote ", cleared]);
}

#[test]
fn a_processs_parts_add_up_and_a_kill_leads_to_its_largest_holder() {
    let (mut scene, [orders, slow]) = service();
    let holder = |n: u64| json!({"operator": format!("Map{n}"), "bytes": n * MB});
    say(&mut scene, &slow, 20, active((1..=12).map(holder).collect()));
    let parts = |scene: &mut Scene, resident: u64| {
        let mut facts = active(json!([{"operator": "Join", "bytes": 600 * MB}]));
        facts["processes"] = json!([{"resident": resident * MB, "limit": 700 * MB}]);
        say(scene, &orders, 20, facts);
        let rows = scene.ask(20, memory).unwrap();
        let bytes = rows.iter().map(|row| row.bytes.unwrap_or(0)).sum::<u64>();
        assert_eq!(bytes - rows[rows.len() - 1].not_resident.unwrap_or(0), resident * MB);
        Vec::from_iter([0, 1, 10, 11].map(|at| rows[at].name.operator.clone())).join(" ")
    };
    assert_eq!(parts(&mut scene, 650), "Join Map12 (other) (not resident)");
    assert_eq!(parts(&mut scene, 690), "Join Map12 (other) (no operator)");
    // An idle export is told of its process through the one that holds most.
    assert!(scene.why(Why::default().export("slow"), 21).contains("Its process has 690 MB"));
    scene.kill(&orders, 22);
    let why = scene.why(Why::default(), 23);
    assert!(
        why.starts_with("orders") && why.contains("largest holder is Join, with 600 MB"),
        "{why}"
    );
}

#[test]
fn the_samples_of_two_processes_are_summed_and_the_fuller_one_counts() {
    let process = |offset: i64, records: u64, limit: u64| {
        let mut facts = Observation::default();
        let (records, process_memory, memory_limit) = (Some(records), Some(50), Some(limit));
        for second in 0..400 {
            let sample = Sample { records, process_memory, memory_limit, ..Default::default() };
            facts.samples.add(at(2 * second + offset), sample);
        }
        (None, facts)
    };
    let all = samples(&vec![process(0, 3, 900), process(1, 4, 60)]);
    let (until, last) = all[all.len() - 1];
    assert_eq!(
        (all.len(), until, last.records, last.memory_limit),
        (240, at(799), Some(7), Some(60))
    );
}
