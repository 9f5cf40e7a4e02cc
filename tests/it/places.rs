//! Places from another engine reach SQL and `why`, and outlive a kill of the collector, in history too.

use serde_json::json;

use crate::support::*;

#[test]
fn places_from_another_engine_are_served_and_stored() {
    let folder = tempfile::tempdir().unwrap();
    let stored = ["--data-dir", folder.path().to_str().unwrap()];
    let server = serve(&stored);
    let cost = json!({"operator": "Scan", "location": "plan.go:12", "records_out": 7, "peak_bytes": 4096, "context": "in Q1"});
    let blocker = json!({"cause": "unread", "operator": "Scan", "location": "plan.go:12", "stack": "plan.go:12\r\nmain.go:3\n"});
    let whereabouts = json!({
        "event": "worker_state", "worker_id": 0, "occurred_at": "2026-03-01T09:00:09Z",
        "silent_since": "2026-03-01T09:00:04Z", "is_busy": true, "is_in_operator": true,
        "dataflow_id": 1, "export_id": "u1", "operator": "Sort", "location": "plan.go:40",
        "stack": Vec::from_iter((1..20).map(|line| format!("sort.go:{line}"))).join("\n"),
    });
    let lines = [
        events("u1", 1, &["installed", "started"], ""),
        events("u2", 2, &["installed", "started"], ""),
        events("u3", 3, &["installed", "started"], ""),
        observation("u3", 3, json!({"operators": [cost], "blockers": [blocker]})),
        events("u3", 3, &["dropped"], ""),
        format!("{whereabouts}\n"),
    ];
    assert_eq!(server.post(&lines.concat()).0, 200);
    let is_all_there = |source: &[&str]| {
        let blockers = "SELECT export_id, cause, operator, location, replace(stack, chr(10), ' ') FROM blockers ORDER BY 1";
        let stack = Vec::from_iter((1..=8).map(|line| format!("sort.go:{line}"))).join(" ");
        let expected = format!(
            "u1,worker_silent,Sort,plan.go:40,{stack}; u2,starved,Sort,plan.go:40,{stack}; \
             u3,unread,Scan,plan.go:12,plan.go:12 main.go:3"
        );
        eventually(&expected, || csv(source, blockers));
        let operators = "SELECT location, records_out, peak_bytes, context FROM operators";
        assert_eq!(csv(source, operators), "plan.go:12,7,4096,in Q1");
        let answer = why(source, &["u2"]);
        assert!(answer.contains("Sort (plan.go:40)") && answer.contains("part of u1"), "{answer}");
    };
    is_all_there(&["--url", &server.url]);
    is_all_there(&stored);
    drop(server);

    let server = serve(&stored);
    is_all_there(&["--url", &server.url]);
    server.rows("ALTER SYSTEM SET compute_lifecycle_retraction_delay = '0s'");
    server.rows("ALTER SYSTEM RETIRE REPLICA 'default'");
    eventually("0", || server.rows("SELECT count(*) FROM episodes"));
    stop(server);
    is_all_there(&stored);
}
