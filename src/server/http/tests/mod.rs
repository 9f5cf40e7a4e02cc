//! Broken and healthy services, on whose verdict `status`, `stuck`, the gate, `why` and the alerts agree.

mod service;

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use self::service::{MINUTES, Service};
use crate::insight::Why;
use crate::insight::gate::Judge;
use crate::insight::records::Records;
use crate::insight::reports::stuck;
use crate::ledger::Health;

/// What a service does, what `why` then says, and the alerts that fire; none if it is healthy.
type Row = (&'static str, fn(&mut Service), &'static str, &'static [&'static str]);

const PANIC: &str =
    r#"{"details": {"cause": "panic", "message": "no such key", "location": "a.rs:7"}}"#;

fn panic_in(service: &mut Service, id: &str) {
    service.report(id, &["dropped"], serde_json::from_str(PANIC).unwrap());
}

fn with_orders(service: &mut Service) -> &mut Service {
    service.build("orders");
    service.wait(60);
    service
}

const HEALTHY: &[Row] = &[
    ("is idle", |s| with_orders(s).stand("orders", "input", false), "orders on api is ready", &[]),
    (
        "is deployed every five minutes",
        |s| {
            for _ in 0..5 {
                with_orders(s).wait(240);
                s.exit();
                s.restart();
            }
            s.build("orders");
        },
        "orders on api is ready",
        &[],
    ),
    (
        "has rebuilt an export after a panic",
        |s| {
            panic_in(with_orders(s), "orders");
            s.build("orders#2");
        },
        "orders#2 (orders) on api is ready",
        &[],
    ),
    (
        "runs a query of two seconds every five, and was killed in one",
        |s| {
            s.build("orders");
            for query in 0..359 {
                let id = format!("dataflow-{query}");
                s.begin(&id);
                s.wait(2);
                if query == 100 {
                    s.restart();
                    s.build("orders");
                } else {
                    s.report(&id, &["hydrated", "dropped"], json!({}));
                }
                s.wait(3);
            }
        },
        "hydrated in",
        &[],
    ),
    (
        "was killed, retired, and came back with other exports",
        |s| {
            with_orders(s).alive.clear();
            s.wait(40);
            s.retire();
            s.restart();
            s.build("totals");
        },
        "totals on api is ready",
        &[],
    ),
];

const BROKEN: &[Row] = &[
    ("never hydrates", |s| s.begin("orders"), "has been hydrating for 30m", &["Stuck"]),
    (
        "leaks a capability",
        |s| with_orders(s).stand("orders", "capability", true),
        "has been lagging",
        &["Lagging"],
    ),
    (
        "has a source that stopped",
        |s| with_orders(s).stand("orders", "input", true),
        "has been lagging",
        &["Lagging"],
    ),
    (
        "has a worker in an endless loop",
        |s| {
            let since = with_orders(s).time();
            s.post("worker_state", json!({"silent_since": since, "is_busy": true}));
        },
        "burning CPU",
        &["Lagging", "Stuck"],
    ),
    (
        "has a dataflow that cannot be followed",
        |s| {
            with_orders(s).begin("narrow");
            s.report("narrow", &["observation"], json!({"unfollowed": "it counts in u32"}));
        },
        "narrow on api is of unknown health.\n  It counts in u32.",
        &["Stuck"],
    ),
    (
        "loses an export to a panic and lives on",
        |s| {
            with_orders(s).build("totals");
            panic_in(s, "totals");
        },
        "has lost totals to a panic at a.rs:7: no such key",
        &["Panicked"],
    ),
    (
        "is killed every eight minutes while hydrating",
        |s| {
            for _ in 0..3 {
                s.begin("orders");
                s.wait(480);
                s.restart();
            }
            s.begin("orders");
        },
        "has ended 3 times in a row without having hydrated",
        &["CrashLooping", "Stuck"],
    ),
    (
        "exits cleanly and unhydrated, twenty seconds after each start",
        |s| {
            while !s.is_over() {
                s.begin("orders");
                s.wait(20);
                s.exit();
                s.wait(45);
                s.restart();
            }
        },
        "times in a row without having hydrated",
        &["CrashLooping"],
    ),
    (
        "restarts and builds nothing",
        |s| with_orders(s).restart(),
        "has not built orders, which its previous run kept",
        &["Incomplete", "Unbuilt"],
    ),
    (
        "builds one of its 200 exports",
        |s| {
            (0..200).for_each(|number| s.build(&format!("u{number}")));
            with_orders(s).exit();
            s.restart();
            s.build("orders");
        },
        "has not built u0, u1, u10, u100, u101 and 195 more",
        &["Incomplete", "Unbuilt"],
    ),
    (
        "dies",
        |s| with_orders(s).alive.clear(),
        "its process died or hung at 2027-01-15 08:01:00 UTC",
        &["Dead"],
    ),
    ("dies with no episodes", |s| s.alive.clear(), "without saying goodbye", &["Dead"]),
    (
        "hides a stuck one of the same name",
        |s| {
            s.begin("orders");
            s.restart();
            s.alive.push(1);
            s.build("orders");
        },
        "shares its name with another program",
        &["Unseen"],
    ),
    (
        "has an export refused",
        |s| with_orders(s).begin(&"x".repeat(300)),
        "has had an export refused",
        &["Unseen"],
    ),
    (
        "has shed episodes",
        |s| with_orders(s).shed = 9,
        "has shed 9 ended episodes",
        &["Incomplete"],
    ),
    (
        "reports to a collector whose disk is full",
        |s| with_orders(s).ledger.set_storage_failure(Some("cannot store events: no space".into())),
        "cannot store events: no space",
        &["CannotStore"],
    ),
    (
        "dies while that is so",
        |s| {
            with_orders(s).ledger.set_storage_failure(Some("cannot store events: no space".into()));
            s.alive.clear();
        },
        "without saying goodbye",
        &["CannotStore", "Dead"],
    ),
];

fn played(script: fn(&mut Service)) -> Service {
    let mut service = Service::new();
    script(&mut service);
    service.wait(60 * MINUTES);
    service
}

/// Whether `status`, the report `stuck`, the gate and `why` each take it for well, and the last one's words.
fn verdicts(service: &Service) -> ([bool; 4], String) {
    let snapshot = service.ledger.snapshot();
    let records = Records::new(&snapshot, None);
    let has_no_trouble = snapshot.runs().all(|run| snapshot.troubles_of(run).is_empty());
    let status =
        has_no_trouble && snapshot.statuses().all(|(_, health, _)| health == Health::Ready);
    let mut gate = Judge::default();
    gate.began = Some(service.time().minus(Duration::from_secs(2)));
    let look = gate.criteria.look(&records, &[]);
    let why = Why::default().lines(&records).unwrap().unwrap();
    let says_well = why[0].contains(" is ready: ") || why[0].contains("and then it was dropped");
    let verdicts = [
        status,
        stuck(&records).unwrap().is_empty(),
        gate.judge(look).missing.is_empty(),
        says_well,
    ];
    (verdicts, why.join("\n"))
}

#[test]
fn every_answer_takes_a_healthy_service_for_well_and_no_answer_a_broken_one() {
    for (name, script, words, alerts) in HEALTHY.iter().chain(BROKEN) {
        let (verdicts, why) = verdicts(&played(*script));
        assert_eq!(verdicts, [alerts.is_empty(); 4], "one that {name}: {why}");
        assert!(why.contains(words), "one that {name}: {why}");
    }
}

#[test]
fn only_status_waits_for_a_threshold_before_it_says_that_a_stall_is_not_ready() {
    let stalls: [fn(&mut Service); 4] = [
        |s| s.stand("orders", "capability", false),
        |s| s.stand("orders", "input", true),
        |s| s.stand("orders", "iterating", true),
        |s| s.post("worker_state", json!({"silent_since": s.time()})),
    ];
    for stall in stalls {
        let mut service = Service::new();
        stall(with_orders(&mut service));
        service.wait(19);
        let (verdicts, why) = verdicts(&service);
        assert_eq!(verdicts, [true, false, false, false], "{why}");
    }
}

/// The scrapes as promtool's `input_series`.
fn series(scrapes: &[String]) -> Vec<Value> {
    let mut all = BTreeMap::<&str, Vec<&str>>::new();
    for (minute, scrape) in scrapes.iter().enumerate() {
        let samples = scrape.lines().filter(|line| !line.starts_with('#'));
        for (series, value) in samples.filter_map(|line| line.rsplit_once(' ')) {
            all.entry(series).or_insert_with(|| vec!["stale"; scrapes.len()])[minute] = value;
        }
    }
    all.iter()
        .map(|(series, values)| json!({"series": series, "values": values.join(" ")}))
        .collect()
}

#[test]
#[ignore = "needs promtool"]
fn the_shipped_rules_alert_for_each_broken_service_and_never_for_a_healthy_one() {
    let tests = HEALTHY.iter().chain(BROKEN).map(|(name, script, _, alerts)| {
        let firing = match alerts {
            [] => r#"max_over_time(ALERTS{alertstate="firing"}[30m])"#,
            _ => r#"ALERTS{alertstate="firing"}"#,
        };
        let sample =
            |alert| json!({"labels": format!(r#"{{alertname="Hydralog{alert}"}}"#), "value": 1});
        let check = json!({
            "expr": format!("max by (alertname) ({firing})"),
            "eval_time": format!("{MINUTES}m"),
            "exp_samples": Vec::from_iter(alerts.iter().map(sample)),
        });
        let input = series(&played(*script).scrapes);
        json!({"name": name, "interval": "1m", "input_series": input, "promql_expr_test": [check]})
    });
    let rules = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/alerts.yml");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        json!({"rule_files": [rules], "tests": Vec::from_iter(tests)}).to_string(),
    )
    .unwrap();
    let promtool =
        std::process::Command::new("promtool").args(["test", "rules"]).arg(file.path()).output();
    let output = promtool.unwrap();
    let said = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&said));
}
