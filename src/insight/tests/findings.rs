//! Each rule, with facts that show its fault and like ones that do not.

use serde_json::{Value, json};

use super::*;
use crate::insight::findings::findings;
use crate::insight::usage::{Ending, Phase, Usage};

const MB: u64 = 1_000_000;

/// Each finding's kind, operator and worker, and all its words. `workers` say these at second 100.
fn found_in(phase: Phase, workers: &[Value]) -> (String, String) {
    let parse = |facts: &Value| serde_json::from_value(facts.clone()).unwrap();
    let usage = Usage::new(phase, (0..).map(Some).zip(workers.iter().map(parse)).collect());
    let (mut briefly, mut words) = (Vec::new(), String::new());
    for finding in findings(&usage) {
        let operator = finding.operator.map_or("-".into(), |name| name.operator);
        let worker = finding.worker.map_or("-".into(), |worker| worker.to_string());
        briefly.push(format!("{} {operator} {worker}", finding.kind.name()));
        words += &format!("{} {}\n", finding.explanation, finding.advice);
    }
    (briefly.join("; "), words)
}

fn hydrated() -> Phase {
    Phase { began_at: at(0), hydrated_at: Some(at(1)), ending: Ending::NotYet }
}

fn found(workers: &[Value]) -> (String, String) {
    found_in(hydrated(), workers)
}

fn active(operators: Value) -> Value {
    json!({"activity": {"until": at(100), "period_micros": 10_000_000, "by_operator": operators}})
}

#[test]
fn amplifying_takes_a_hundredfold_and_ten_thousand_over_all_workers() {
    let join = |read: u64, written: u64| {
        active(json!([{"operator": "Join", "records_in": read, "records_out": written}]))
    };
    let (briefly, words) = found(&[join(60, 0), join(40, 10_000)]);
    assert_eq!(briefly, "amplifying Join 1");
    assert!(words.starts_with("Join read 100 records and wrote 10,000 in 10s."), "{words}");
    for like in [
        [join(61, 0), join(40, 10_000)],
        [join(1, 0), join(1, 9_999)],
        [join(0, 1 << 30), join(0, 0)],
    ] {
        assert_eq!(found(&like).0, "");
    }
}

#[test]
fn an_operator_that_still_answers_a_large_batch_is_not_amplifying() {
    let join = |earlier: u64| {
        let stretch = json!({"since": at(70), "records_in": earlier, "records_out": 9 * MB});
        active(
            json!([{"operator": "Join", "records_in": 5, "records_out": MB, "stretch": stretch}]),
        )
    };
    assert_eq!(found(&[join(MB)]).0, "");
    assert!(found(&[join(9)]).1.contains("read 9 records and wrote 9,000,000 in 30s"));
}

#[test]
fn a_filter_that_discards_nearly_all_is_named_and_the_finding_of_hydration_stays() {
    let program = |kept: u64, arranged: Option<u64>| {
        let edge =
            |number, from, to| json!({"number": number, "from_address": from, "to_address": to});
        let mut facts = active(json!([]));
        facts["channels"] = json!([edge(0, "j", "m"), edge(1, "m", "f")]);
        facts["operators"] = json!([
            {"operator": "Join", "address": "j", "records_in": 2000, "records_out": MB},
            {"operator": "Filter", "address": "f", "records_in": MB, "records_out": kept, "peak_records": arranged},
        ]);
        found(&[facts]).1
    };
    let words = program(1000, None);
    assert!(
        words.contains("during hydration. Filter f then discarded nearly all: it kept 1,000 of")
    );
    for words in [program(MB / 2, None), program(1000, Some(1000))] {
        assert!(words.contains("wrote 1,000,000") && !words.contains("Filter"), "{words}");
    }
}

#[test]
fn a_reading_from_the_middle_of_hydration_gives_way_to_its_totals() {
    let join =
        |written: u64| json!([{"operator": "Join", "records_in": 40, "records_out": written}]);
    let mut facts = active(join(MB));
    facts["operators"] = join(2 * MB);
    for (hydrated_at, expected) in [(101, "2,000,000 during hydration"), (50, "1,000,000 in 10s")] {
        let phase = Phase { hydrated_at: Some(at(hydrated_at)), ..hydrated() };
        let (briefly, words) = found_in(phase, &[facts.clone()]);
        assert!(briefly == "amplifying Join -" && words.contains(expected), "{words}");
    }
}

#[test]
fn skewed_takes_most_of_half_a_second_that_matters_to_its_worker() {
    let worker = |millis: u64, beside: u64| {
        active(json!([
            {"operator": "Reduce", "records_in": 9, "busy_micros": 1000 * millis},
            {"operator": "(other)", "busy_micros": 1000 * beside},
        ]))
    };
    assert_eq!(found(&[worker(50, 0), worker(450, 0), worker(50, 0)]).0, "skewed Reduce 1");
    assert_eq!(found(&[worker(900, 0), active(json!([]))]).0, "skewed Reduce 0");
    assert_eq!(found(&[worker(700, 0), worker(300, 0)]).0, "");
    assert_eq!(found(&[worker(490, 0), worker(0, 0)]).0, "");
    assert_eq!(found(&[worker(900, 9000), worker(0, 9000)]).0, "");
    assert_eq!(found(&[worker(9000, 0)]).0, "");
    // The other worker is at another stage, or inside the same call.
    assert_eq!(found(&[worker(900, 0), worker(0, 900)]).0, "");
    let mut in_call = worker(0, 0);
    in_call["activity"]["uncounted_micros"] = 900_000.into();
    assert_eq!(found(&[worker(900, 0), in_call]).0, "");
}

#[test]
fn growing_takes_half_a_minute_a_size_and_more_than_a_wait_for_a_merge() {
    let arrange = |records: u64, since: i64, merges: Value| {
        let rise = json!({"since": at(since), "records": 1000, "merges": merges});
        found(&[active(json!([{"operator": "Arrange", "records": records, "rise": rise}]))])
    };
    let (briefly, words) = arrange(MB, 70, json!({"is_shared": true}));
    assert_eq!(briefly, "growing Arrange -");
    assert!(words.contains("for 30s, from 1,000 records to 1,000,000 records"), "{words}");
    assert!(words.contains("set_logical_compaction"));
    let merged = |grew_at: Option<i64>, removed: u64, is_shared: bool| json!({"last_at": at(99), "grew_at": grew_at.map(at), "removed": removed, "is_shared": is_shared});
    for (removed, is_shared) in [(MB, true), (0, false)] {
        let (briefly, words) = arrange(MB, 10, merged(Some(60), removed, is_shared));
        assert!(!briefly.is_empty() && !words.contains("set_logical_compaction"), "{words}");
    }
    assert_eq!(arrange(MB - 1, 70, json!({})).0, "");
    assert_eq!(arrange(MB, 71, json!({})).0, "");
    assert_eq!(arrange(MB, 10, merged(None, 0, true)).0, "");
    assert_eq!(arrange(MB, 10, merged(Some(20), 0, true)).0, "");

    let map = |then: u64, now: u64| {
        let rise = json!({"since": at(60), "bytes": then});
        found(&[active(json!([{"operator": "Map", "bytes": now, "rise": rise}]))]).0
    };
    assert_eq!(
        [map(MB, 32 * MB), map(MB, 31 * MB), map(90 * MB, 99 * MB)],
        ["growing Map -", "", ""]
    );
}

#[test]
fn a_loop_that_could_converge_is_given_many_more_rounds_than_one_that_cannot_cancel() {
    let running = |round: u64, [earlier, later]: [u64; 2], lacks: bool| {
        let half = |each: u64| json!({"rounds": round / 2, "records": round / 2 * each});
        let progress = json!({
            "operator": "Iterate", "round": round, "earlier": half(earlier), "later": half(later),
            "lacks_consolidation": lacks,
        });
        found(&[json!({"loops": [progress]})])
    };
    let (briefly, words) = running(3735, [200, 200], true);
    assert!(briefly == "diverging Iterate -" && words.contains("consolidate"), "{words}");
    let (briefly, words) = running(20_001, [200, 200], false);
    assert!(!briefly.is_empty() && !words.contains("consolidate"), "{words}");
    assert_ne!(running(20, [200, 90_000], true).0, "");
    assert_eq!(running(10_000, [200, 200], false).0, "");
    assert_eq!(running(50_000, [200, 190], false).0, "");
    assert_eq!(running(3735, [200, 60], true).0, "");
    assert_eq!(running(20, [200, 200], true).0, "");
}

fn process(megabytes: u64, climb: Option<(i64, u64)>) -> Value {
    let climb = climb.map(|(since, rate)| {
        let resident = (megabytes - (100 - since) as u64 * rate) * MB;
        json!({"since": at(since), "resident": resident, "bytes_per_second": rate * MB})
    });
    let mut facts = active(json!([
        {"operator": "Map", "records": 9 * MB, "bytes": MB},
        {"operator": "Join", "location": "plan.rs:88", "bytes": megabytes * MB / 2},
    ]));
    facts["processes"] =
        json!([{"at": at(100), "resident": megabytes * MB, "limit": 4000 * MB, "climb": climb}]);
    facts
}

#[test]
fn the_limit_is_foreseen_but_not_from_any_load() {
    let (briefly, words) = found(&[process(3200, Some((95, 40)))]);
    assert_eq!(briefly, "out_of_memory Join -");
    let expected = "The process has 3.2 GB of its limit of 4.0 GB, and gains 40 MB a second: the limit \
                    is about 20s away. The largest holder is Join (plan.rs:88), with 1.6 GB.";
    assert!(words.starts_with(expected), "{words}");
    assert_ne!(found(&[process(1000, Some((60, 10)))]).0, "");
    assert_eq!(found(&[process(1000, Some((60, 4)))]).0, "");
    assert_eq!(found(&[process(1000, Some((80, 10)))]).0, "");
    assert_eq!(found(&[process(3900, None)]).0, "");
    let hydrating = Phase { hydrated_at: None, ..hydrated() };
    assert_eq!(found_in(hydrating, &[process(1000, Some((60, 10)))]).0, "");
    assert_ne!(found_in(hydrating, &[process(2100, Some((60, 10)))]).0, "");
}

#[test]
fn an_end_is_put_down_to_memory_only_if_it_was_abrupt_and_near_the_limit_or_an_allocation_failed() {
    let ended = |ending, facts| found_in(Phase { ending, ..hydrated() }, &[facts]);
    assert!(
        ended(Ending::Abrupt, process(3500, None)).1.starts_with("The process last had 3.5 GB")
    );
    assert_ne!(ended(Ending::Abrupt, process(2500, Some((98, 900)))).0, "");
    assert_eq!(ended(Ending::Abrupt, process(2500, Some((60, 10)))).0, "");
    assert_eq!(ended(Ending::Orderly, process(3990, Some((60, 10)))).0, "");
    for (bytes, blamed) in [(MB, "out_of_memory Join -"), (1 << 50, "out_of_memory Sort -")] {
        let mut facts = process(100, None);
        facts["processes"][0]["failure"] =
            json!({"at": at(100), "bytes": bytes, "inside": {"operator": "Sort"}});
        let (briefly, words) = ended(Ending::Abrupt, facts);
        assert!(briefly == blamed && words.contains("failed in Sort"), "{words}");
    }
}

#[test]
fn with_no_bytes_the_operator_with_most_records_is_not_told_to_hold_less() {
    let mut facts = process(3200, Some((95, 40)));
    facts["activity"]["by_operator"] = json!([{"operator": "Arrange", "records": 30_000}]);
    let words = found(&[facts]).1;
    assert!(
        words.contains("In records, the largest holder is Arrange")
            && words.contains("Use Tracking"),
        "{words}"
    );
}
