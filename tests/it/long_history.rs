//! Answers that read only part of history are those that all of it would give.

use serde_json::{Value, json};

use crate::support::*;

/// Three replicas of five runs, whose last is live. Their episodes are interleaved, and in files.
fn history() -> (tempfile::TempDir, Served) {
    let folder = tempfile::tempdir().unwrap();
    let start = || serve(&[&["--data-dir", folder.path().to_str().unwrap()], &BRIEF[..]].concat());
    let mut random = fastrand::Rng::with_seed(5);
    for run in 1..=5 {
        let (server, mut body) = (start(), String::new());
        for (number, replica) in (0..90).flat_map(|n| ["a", "b", "c"].map(|replica| (n, replica))) {
            let (id, own) =
                (format!("u{number}"), format!(r#","replica":"{replica}","run":{run}"#));
            let facts = json!({
                "replica": replica, "run": run, "depends_on": [{"export_id": format!("u{}", number / 2)}],
                "operators": [{"operator": "Map", "busy_micros": random.u32(..)}],
            });
            let at = format!(
                "09:00:{:02}.{:06}Z",
                number / 2,
                number % 2 * 500_000 + random.u64(..500_000)
            );
            body += &(events(&id, number, &["installed"], &own) + &observation(&id, number, facts));
            body += &events(&id, number, &["hydrated"], &own).replace("09:00:00Z", &at);
        }
        server.post(&body.replace("03-01", &format!("03-0{}", run / 2 + 1)));
        eventually("270", || server.rows("SELECT count(*) FROM episodes"));
        stop(server);
    }
    let server = start();
    (folder, server)
}

#[test]
fn a_filter_that_is_pushed_into_the_files_keeps_the_rows_that_it_would_keep_outside() {
    let (_folder, server) = history();
    let of_runs =
        ["history", "history_events", "operators", "dependencies", "reports.critical_path"];
    let cases = of_runs.iter().flat_map(|relation| {
        ["replica = 'b' AND run = 2", "run = 3", "replica IN ('a', 'c') AND export_id = 'u0'"]
            .map(|it| (*relation, it))
    });
    for (relation, filter) in cases.chain([("reports.regressions", "replica = 'b'")]) {
        let sorted = |filter: &str| {
            let rows = server.rows(&format!("SELECT * FROM {relation} WHERE {filter}"));
            let mut rows = Vec::from_iter(rows.split_terminator("; ").map(String::from));
            rows.sort();
            rows
        };
        let pushed = sorted(filter);
        assert!(!pushed.is_empty(), "{relation} {filter}");
        assert_eq!(pushed, sorted(&format!("({filter})::text = 'true'")), "{relation} {filter}");
    }
    let steps = "SELECT string_agg(DISTINCT run || ':' || last, ' ' ORDER BY run || ':' || last) FROM \
                 (SELECT run, max(step) AS last FROM reports.critical_path GROUP BY replica, run)";
    assert_eq!(server.rows(steps), "1:8 2:8 3:8 4:8 5:8");
}

#[test]
fn the_first_rows_of_the_page_are_the_first_of_all() {
    let (_folder, server) = history();
    for sort in ["took", "health", "took&reverse=true", "export"] {
        let places = |limit: usize| {
            let head = format!("GET /timeline.json?sort={sort}&limit={limit} HTTP/1.1");
            let reply = request(&server.http, &head, "").unwrap().1;
            let page: Value =
                serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap();
            assert_eq!((&page["matching"], &page["healths"]["lost"]), (&json!(1350), &json!(1080)));
            let first = page["episodes"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|bar| bar["place"].as_u64() < Some(7));
            Vec::from_iter(first.map(|bar| {
                ["place", "replica", "run", "export_id", "workers"].map(|it| bar[it].clone())
            }))
        };
        assert_eq!(places(7).len(), 7);
        assert_eq!(places(7), places(2000), "{sort}");
    }
}
