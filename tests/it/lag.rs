//! After hydration: what falls behind, why, and the gate that waits for it to catch up.

use std::process::{Command, Stdio};
use std::time::Duration;

use hydralog::ledger::Timestamp;
use serde_json::json;

use crate::hosts;
use crate::support::*;

const THRESHOLD: [&str; 2] = ["--set", "compute_lag_threshold=1s"];
const STATUS: &str = "SELECT export_id, health, frontier, lag > '0s' FROM status \
                      WHERE export_id <> 'moving' ORDER BY 1";
const BEHIND: &str = "held,lagging,3,t; joined,ready,3,f; orders,ready,3,f; totals,ready,3,f";
const HELD_BY: &str = "held,capability,1,Hold; joined,dependency,,ArrangedSource; \
                       orders,input,0,Input; totals,dependency,,ArrangedSource";

#[test]
fn a_capability_and_an_input_that_stay_after_hydration_are_explained_and_outlive_their_host() {
    hosts::run_if_asked();
    let folder = tempfile::tempdir().unwrap();
    let directory = folder.path().join("data");
    let stored = ["--data-dir", directory.to_str().unwrap()];
    let server = serve(&[&stored[..], &THRESHOLD].concat());
    let live = ["--url", &server.url];
    let cluster = hosts::start_cluster("has fallen behind", &collector_of(&server), folder.path());
    eventually(BEHIND, || csv(&live, STATUS));
    eventually(HELD_BY, || csv(&live, BLOCKERS));
    assert_eq!(
        why(&live, &[]),
        "held has been lagging for D.\n  \
           Its frontier is 3, and last moved D ago; it is D behind its inputs.\n  \
           It has been held at time 3 for D by the operator Hold A on worker 1: it is idle, and \
           holds a capability that its inputs have passed.\n"
    );
    let answer = why(&live, &["totals"]);
    let root = "\n      It is idle: the source Input A on worker 0 is at rest.";
    assert!(answer.contains("it waits for joined") && answer.contains(root), "{answer}");
    assert_eq!(
        server.rows("SELECT export_id, state, workers, cause, runs FROM reports.stuck"),
        "held lagging 1 capability 1"
    );
    assert_eq!(
        server.rows("SELECT ready, lagging FROM reports.overview WHERE replica = 'default'"),
        "4 1"
    );

    let (code, err) = wait(&server, &["--timeout", "0"]);
    assert!(code == 1 && err.contains("held on default: lagging: at time 3, "), "{err}");
    assert!(err.contains("; cause: capability at Hold on worker 1 (it is idle"), "{err}");
    let (code, err) = wait(&server, &["--timeout", "0", "--max-lag", "1h"]);
    assert!(code == 1 && err.contains("held back: an operator keeps a capability"), "{err}");
    assert_eq!(wait(&server, &["--max-lag", "0", "moving", "totals"]).0, 0);

    hosts::kill_at_once(cluster);
    server.rows("ALTER SYSTEM SET replica_heartbeat_timeout = '1s'");
    eventually("", || csv(&live, STATUS));
    server.rows("ALTER SYSTEM RESET replica_heartbeat_timeout");
    drop(server);
    assert_eq!(csv(&stored, BLOCKERS), HELD_BY);
    let answer = why(&stored, &[]);
    assert!(answer.starts_with("held ") && answer.contains("by the operator Hold A"), "{answer}");
}

#[test]
fn a_file_and_a_directory_show_the_lag_and_do_not_grow_with_the_frontier() {
    hosts::run_if_asked();
    for (kind, flag) in [("file", "--events"), ("dir", "--data-dir")] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(kind).display().to_string();
        let source = [&[flag, &path], &THRESHOLD[..]].concat();
        let host = hosts::start(&["has fallen behind", &format!("{kind}:{path}"), "-w", "3"]);
        eventually(BEHIND, || csv(&source, STATUS));
        eventually(HELD_BY, || csv(&source, BLOCKERS));
        let lasting = || match kind {
            "dir" => journal_size(folder.path()),
            _ => std::fs::metadata(&path).unwrap().len(),
        };
        let frontier = || csv(&source, "SELECT frontier FROM status WHERE export_id = 'moving'");
        let before = lasting();
        for _ in 0..3 {
            let last = frontier();
            eventually("true", || (frontier() != last).to_string());
        }
        assert!(before > 0 && lasting() == before, "{kind}: from {before} to {}", lasting());
        drop(host);
        assert_eq!(csv(&source, BLOCKERS), HELD_BY, "{kind}");
    }
}

#[test]
fn workers_that_fall_asleep_degrade_their_exports_and_the_gate_says_why() {
    hosts::run_if_asked();
    let server = serve(&["--set", "compute_worker_silence_threshold=1s"]);
    let _host = hosts::start(&["has fallen asleep", &collector_of(&server), "-w", "2"]);
    let stuck = "SELECT state, workers, cause FROM reports.stuck";
    eventually("degraded 0,1 worker_silent", || server.rows(stuck));
    // Where they are is known only once symbols have been read, which may be before this or after.
    let mut answer = String::new();
    eventually("seen", || {
        answer = why(&["--url", &server.url], &[]);
        let is_seen = answer.contains("by workers 0, 1: it has not stepped, and is ")
            && answer.contains("and uses no CPU, outside any operator.");
        if is_seen { "seen".into() } else { answer.clone() }
    });
    assert!(answer.starts_with("moving has been degraded for D."), "{answer}");
    let (code, err) = wait(&server, &["--timeout", "0", "--max-lag", "1h", "moving"]);
    assert!(
        code == 1 && err.contains("a worker is silent") && err.contains("worker_silent"),
        "{err}"
    );
}

/// Posts lines as if they were of this moment.
fn post_now(server: &Served, lines: &str) {
    post_at(server, &server.rows("SELECT now()"), lines);
}

fn post_at(server: &Served, time: &str, lines: &str) {
    let (status, reply) = server.post(&lines.replace("2026-03-01T09:00:00Z", time));
    assert_eq!(status, 200, "{reply}");
}

#[test]
fn another_engine_reports_its_frontier_and_the_gate_passes_only_a_lag_that_it_knows() {
    let server = serve(&[]);
    let frontier = |id, own| post_now(&server, &observation(id, 1, json!({"frontier": own})));
    let minutes_ago = |minutes: u64| {
        let now: Timestamp = hydralog::events::parse_time(&server.rows("SELECT now()")).unwrap();
        now.minus(Duration::from_secs(60 * minutes)).to_string()
    };
    let refusal = |args: &[&str], words: &str| {
        let (code, err) = wait(&server, &[&["--timeout", "0"], args].concat());
        assert!(code == 1 && err.contains(words), "{args:?}: {err}");
    };
    post_now(&server, &events("u1", 1, &["installed", "hydrated"], ""));
    assert_eq!(wait(&server, &[]).0, 0);
    refusal(&["--max-lag", "1h"], "its lag is unknown: it has reported no frontier");
    frontier("u1", json!({"time": "7"}));
    refusal(&["--max-lag", "1h"], "its lag is unknown: diagnosis is off");

    frontier("u1", json!({"time": "8", "is_caught_up": true, "wallclock": minutes_ago(10)}));
    let lags =
        "SELECT health, frontier, lag, extract(epoch FROM wallclock_lag)::int / 60 FROM status";
    assert_eq!(server.rows(lags), "lagging 8 00:00:00 10");
    refusal(&[], "behind the time of day, over 1m");
    refusal(&["--max-lag", "5m"], "behind the time of day, over 5m");
    assert_eq!(wait(&server, &["--max-lag", "1h"]).0, 0);
    assert!(why(&["--url", &server.url], &[]).contains("it moves, but too slowly"));

    // A sink that may not write is `writing` whatever its lag.
    post_now(&server, &events("u2", 1, &["installed", "hydrated", "write_blocked"], ""));
    assert_eq!(wait(&server, &["u2"]).0, 0);
    frontier("u2", json!({"time": "3", "inputs_passed_at": minutes_ago(2)}));
    refusal(&["u2"], "behind its inputs, over 1m");
}

#[test]
fn why_chooses_an_export_that_ended_lagging_over_a_healthy_one() {
    let goodbye = json!({"event": "heartbeat", "goodbye": true}).to_string();
    for (fate, ending) in
        [("its program exited", goodbye), ("it was dropped", events("behind", 2, &["dropped"], ""))]
    {
        let server = serve(&[]);
        let ago = |time: &str| server.rows(&format!("SELECT now() - interval '{time}'"));
        // Among exports that are equally well, the slowest to hydrate is chosen.
        post_at(&server, &ago("1 hour"), &events("slow", 1, &["installed", "started"], ""));
        post_at(&server, &ago("1 second"), &events("behind", 2, &["installed", "started"], ""));
        post_now(&server, &events("slow", 1, &["hydrated"], ""));
        post_now(&server, &events("behind", 2, &["hydrated"], ""));
        let held = json!({
            "frontier": {"time": "3", "inputs_passed_at": ago("5 minutes")},
            "blockers": [{"cause": "capability", "operator": "Keeper"}],
        });
        post_now(&server, &observation("behind", 2, held));
        post_now(&server, &ending);
        let answer = why(&["--url", &server.url], &[]);
        let state = format!("behind hydrated in D, and then {fate} at T");
        assert!(answer.starts_with(&state) && answer.contains("operator Keeper"), "{answer}");
    }
}

#[test]
fn the_engines_exports_report_their_frontiers() {
    let server = serve(&["--set", "introspection_interval=50ms"]);
    server.rows("CREATE TABLE t (a int); CREATE INDEX by_a ON t (a)");
    let status = "SELECT health, lag, frontier IS NOT NULL FROM status WHERE name = 'by_a'";
    eventually("ready 00:00:00 t", || server.rows(status));
    let frontier = || server.rows("SELECT frontier FROM status WHERE name = 'by_a'");
    let before = frontier();
    server.rows("INSERT INTO t VALUES (1)");
    eventually("true", || (frontier() != before).to_string());
    assert_eq!(wait(&server, &["--max-lag", "5s", "by_a"]).0, 0);
}

#[test]
fn a_service_that_keeps_restarting_is_never_stable_until_it_stops_that() {
    hosts::run_if_asked();
    let server = serve(&[]);
    let mut gates = [&[][..], &["u1"]].map(|exports| {
        let mut gate = Command::new(BINARY);
        gate.args(["wait", "--url", &server.url, "--stable-for", "8s"]).args(exports);
        Process(gate.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap())
    });
    let start = || hosts::start(&["hydrates", &collector_of(&server)]);
    // Each run is ready, and together they last for longer than the period.
    for _ in 0..5 {
        let (since, _host) = (server.rows("SELECT now()"), start());
        assert_eq!(wait(&server, &["--since", &since, "--stable-for", "1s"]).0, 0);
    }
    // The last was killed, but reads as ready until its heartbeats are missed.
    let (code, err) = wait(&server, &["--stable-for", "1s", "--timeout", "3s"]);
    assert!(code == 1 && err.contains("have been heard"), "{err}");
    assert!(gates.iter_mut().all(|gate| gate.0.try_wait().unwrap().is_none()));

    let _host = start();
    for gate in &mut gates {
        let said = std::io::read_to_string(gate.0.stderr.take().unwrap()).unwrap();
        assert!(gate.0.wait().unwrap().success() && said.contains("stable for only"), "{said}");
    }
}

#[test]
fn steady_heartbeats_add_nothing_to_the_journal_and_outlive_two_kills() {
    let folder = tempfile::tempdir().unwrap();
    let stored = ["--data-dir", folder.path().to_str().unwrap()];
    let server = serve(&stored);
    let beat = |second: u32| {
        let at = format!("2026-03-01T09:00:{second:02}Z");
        server.post(&json!({"event": "heartbeat", "occurred_at": at}).to_string())
    };
    let journal = || journal_size(folder.path());
    server.post(&events("u1", 1, &["installed", "hydrated"], ""));
    (1..4).for_each(|second| drop(beat(second)));
    let before = journal();
    (4..50).for_each(|second| drop(beat(second)));
    let heard = "SELECT all_heard_at FROM replicas WHERE replica = 'default'";
    eventually(&server.rows(heard), || csv(&stored, heard));
    assert_eq!(journal(), before);

    drop(server);
    let server = serve(&stored);
    server.rows("ALTER SYSTEM RESET replica_heartbeat_timeout");
    drop(server);
    std::fs::remove_file(folder.path().join("observations")).unwrap();
    let server = serve(&[&stored[..], &["--set", "replica_heartbeat_timeout=1s"]].concat());
    eventually("2026-03-01 09:00:49+00", || server.rows("SELECT alive_until FROM episodes"));
}
