//! Activity, samples, channels and findings of two processes, by each route: live, after kills, and in history.

use crate::hosts;
use crate::support::*;

#[track_caller]
fn is_all_there(source: &[&str]) {
    let findings = "SELECT operator, explanation LIKE '%read 500 records and wrote 62,500 during%kept 250%' \
                    FROM findings WHERE kind = 'amplifying'";
    eventually("Join,t", || csv(source, findings));
    let held = "SELECT count(DISTINCT worker_id), sum(records), count(bytes) FROM activity";
    eventually("4,500,0", || csv(source, held));
    let edges = "SELECT from_operator, to_operator, records FROM channels WHERE records > 250";
    eventually("Join,Filter,62500", || csv(source, edges));
    let last = "SELECT records, process_memory BETWEEN 1e6 AND memory_limit FROM samples \
                ORDER BY sampled_at DESC LIMIT 1";
    eventually("500,t", || csv(source, last));
    assert!(why(source, &[]).contains("Finding, amplifying: Join A read 500 records"));
    let page = saved_page(source, &[]).2.unwrap();
    for part in [
        r#""findings":["amplifying""#,
        r#""focus":"["#,
        r#""records":62500"#,
        r#""process_memory":"#,
    ] {
        assert!(page.contains(part), "{part}");
    }
}

/// Each process is listed, and its rows add up.
#[track_caller]
fn has_both_processes(source: &[&str]) {
    let sums = "SELECT process, sum(bytes) = min(process_memory) FROM reports.memory GROUP BY 1 ORDER BY 1";
    eventually("0,t; 2,t", || csv(source, sums));
    let (code, report, _) = hydralog(&[&["report"], source, &["memory"]].concat());
    assert!(code == 0 && report.contains("amplifying") && report.contains(" MB |"), "{report}");
}

#[test]
fn a_collector_has_them_live_after_its_own_restart_and_in_history() {
    hosts::run_if_asked();
    let folder = tempfile::tempdir().unwrap();
    let directory = folder.path().join("data");
    let stored = ["--data-dir", directory.to_str().unwrap()];
    let server = serve(&stored);
    let cluster = hosts::start_cluster("has a cross join", &collector_of(&server), folder.path());
    is_all_there(&["--url", &server.url]);
    has_both_processes(&["--url", &server.url]);
    assert_eq!(metrics(&server, r#"replica_findings{replica="default",kind="amplifying"} "#), "1");
    let [size, limit] = ["replica_memory_bytes", "replica_memory_limit_bytes"].map(|name| {
        metrics(&server, &format!(r#"{name}{{replica="default"}} "#)).parse::<u64>().unwrap()
    });
    assert!((1 << 20..limit).contains(&size), "{size} of {limit}");
    is_all_there(&stored);
    hosts::kill_at_once(cluster);
    drop(server);

    let server = serve(&stored);
    is_all_there(&["--url", &server.url]);
    server.rows("ALTER SYSTEM SET compute_lifecycle_retraction_delay = '0s'");
    server.rows("ALTER SYSTEM RETIRE REPLICA 'default'");
    eventually("0", || server.rows("SELECT count(*) FROM episodes"));
    stop(server);
    is_all_there(&stored);
}

#[test]
fn an_event_file_has_them_live_and_after_a_kill() {
    hosts::run_if_asked();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("events.jsonl");
    let source = ["--events", file.to_str().unwrap()];
    let cluster =
        hosts::start_cluster("has a cross join", &format!("file:{}", source[1]), folder.path());
    is_all_there(&source);
    has_both_processes(&source);
    hosts::kill_at_once(cluster);
    is_all_there(&source);
    has_both_processes(&source);
}
