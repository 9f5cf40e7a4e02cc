//! One sender's odd words harm nobody else, and reach no terminal raw.

use serde_json::{Value, json};

use crate::support::*;

/// Two runs of a replica, in which every number is `number` and every text `text`.
fn lines(number: u64, text: &str) -> String {
    let at = "2026-03-01T09:00:00Z";
    let operator = json!({
        "operator": text, "address": text, "location": text, "context": text, "operator_id": number,
        "busy_micros": number, "longest_step_micros": number, "records_in": number,
        "records_out": number, "peak_records": number, "peak_bytes": number, "records": number,
        "bytes": number, "rise": {"since": at, "records": 1, "bytes": 1},
    });
    let facts = json!({
        "event": "observation", "operators": [operator, operator], "peak_records": number,
        "peak_memory": number, "activity": {"period_micros": number, "by_operator": [operator]},
        "blockers": [{"cause": "computing", "operator": text, "explanation": text}],
        "processes": [{"resident": number, "limit": number, "in_operators": number}],
        "depends_on": [{"export_id": text, "dataflow_id": number}], "channel_records": [number],
    });
    let stages = ["installed", "started", "hydrated"].map(|stage| json!({"event": stage}));
    let mut all = Vec::<Value>::new();
    for (run, worker) in [(1, 0), (1, 1), (2, 0), (2, 1)] {
        for mut line in stages.iter().chain([&facts]).cloned() {
            let common = json!({
                "replica": text, "run": run, "export_id": text, "name": text, "dataflow_id": 1,
                "worker_id": worker, "workers": 2, "occurred_at": at,
            });
            line.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
            all.push(line);
        }
    }
    // Its clock is far ahead, which every report then warns of.
    let ahead = json!({
        "replica": text, "run": 2, "export_id": text, "dataflow_id": 2, "worker_id": 0,
        "event": "installed", "occurred_at": "2200-01-01T00:00:00Z",
    });
    all.iter().chain([&ahead]).map(|line| format!("{line}\n")).collect()
}

#[test]
fn every_answer_stands_and_is_printable_whatever_one_sender_says() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("page.html").display().to_string();
    for (number, text) in [(u64::MAX, "a\0b"), (i64::MAX as u64, "a\nFORGED\x1b[2J\r\u{202e}")] {
        let server = serve(&[]);
        assert_eq!(server.post(&lines(number, text)).0, 200);
        server.post(&events("plain", 1, &["installed"], ""));
        let mut said = metrics(&server, "");
        for (command, code) in [
            (&["why"][..], 0),
            (&["why", "plain"], 0),
            (&["timeline", "-o", &page], 0),
            (&["report"], 0),
            (&["report", "regressions"], 0),
            (&["report", "memory"], 0),
            (&["report", "--replica", "misspelt"], 2),
            (&["query", "SELECT * FROM mz_compute_exports"], 1),
            (&["wait", "--timeout", "0s"], 1),
        ] {
            let (actual, out, err) = hydralog(&[command, &["--url", &server.url]].concat());
            assert_eq!(actual, code, "{command:?}: {err}");
            said += &(out + &err);
        }
        assert!(said.contains("plain") && said.contains("clocks disagree"), "{said}");
        let is_raw = |line: &&str| {
            line.contains(['\0', '\x1b', '\r', '\u{202e}']) || line.starts_with("FORGED")
        };
        assert_eq!(said.split('\n').find(is_raw), None);
    }
}

#[test]
fn a_cause_from_a_newer_sender_is_kept_by_name_and_holds_the_gate() {
    let folder = tempfile::tempdir().unwrap();
    let stored = ["--data-dir", folder.path().to_str().unwrap()];
    let server = serve(&stored);
    let blockers = json!({"blockers": [{"cause": "throttled", "explanation": "by its quota"}]});
    let body = events("u1", 1, &["installed", "hydrated"], "") + &observation("u1", 1, blockers);
    assert_eq!(server.post(&body).0, 200);
    let (code, said) = wait(&server, &["--timeout", "0s"]);
    assert!(code == 1 && said.contains("a cause that this server does not know"), "{said}");
    stop(server);
    assert_eq!(
        serve(&stored).rows("SELECT cause, explanation FROM blockers"),
        "unknown its sender gives the cause \"throttled\": by its quota"
    );
}
