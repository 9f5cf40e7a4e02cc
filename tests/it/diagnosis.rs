//! What is said of real programs with faults: live, after kills, and from each kind of source.

use serde_json::json;

use crate::support::*;
use crate::{faults, hosts};

const EVERY_FAULT: &str = "both,capability,1,Leak; both,input,0,Input; endless,iterating,,Iterate; \
    input,input,2,Input; joined,dependency,,ArrangedSource; loop,capability,2,Leak; \
    orders,input,0,Input; plain,capability,2,Leak; region,capability,2,Leak; \
    slow,computing,1,Slow; totals,dependency,,ArrangedSource";

/// Everything that is known of the host that `has every fault`, on this many workers.
#[track_caller]
fn has_every_fault(source: &[&str], workers: u32) {
    eventually(EVERY_FAULT, || csv(source, BLOCKERS));
    let hot = format!(
        "SELECT busiest_worker, skew > 0.8 * {workers}, operator, worker_id, records_in, \
                p.busy_time = sum(o.busy_time) OVER () \
         FROM profiles AS p JOIN operators AS o USING (export_id) WHERE p.export_id = 'hot' \
         ORDER BY o.busy_time DESC LIMIT 1"
    );
    eventually(&format!("2,t,Inspect,2,{},t", 50 * workers), || csv(source, &hot));
    let reads = "SELECT d.export_id, h.export_id FROM dependencies AS d \
                 JOIN history AS h ON on_dataflow_id = h.dataflow_id ORDER BY 1";
    assert_eq!(csv(source, reads), "joined,orders; totals,joined");
}

#[test]
fn each_fault_of_two_processes_is_named_live_and_after_they_and_the_collector_are_killed() {
    hosts::run_if_asked();
    let folder = tempfile::tempdir().unwrap();
    let directory = folder.path().join("data");
    let stored = ["--data-dir", directory.to_str().unwrap()];
    let server = serve(&stored);
    let live = ["--url", &server.url];
    let cluster = hosts::start_cluster("has every fault", &collector_of(&server), folder.path());
    has_every_fault(&live, 4);
    assert_eq!(
        why(&live, &["totals"]),
        "totals has been hydrating for D.\n  \
           It waits for joined, which has been hydrating for D.\n    \
             It waits for orders, which has been hydrating for D.\n      \
               It has been held at time 0 for D by the source Input A on worker 0: it has not advanced.\n"
    );
    let stuck = hydralog(&[&["report", "stuck", "--format", "csv"], &live[..]].concat()).1;
    let cause = |id| stuck.lines().find(|line| line.contains(id)).unwrap().rsplit(',').nth(2);
    assert_eq!([",plain,", ",endless,"].map(cause), [Some("capability"), Some("iterating")]);

    hosts::kill_at_once(cluster);
    server.rows("ALTER SYSTEM SET replica_heartbeat_timeout = '1s'");
    eventually("lost", || server.rows("SELECT fate FROM episodes WHERE export_id = 'plain'"));
    has_every_fault(&live, 4);
    // This is answered once all before it is on disk.
    server.rows("ALTER SYSTEM RESET replica_heartbeat_timeout");
    drop(server);
    has_every_fault(&stored, 4);

    let server = serve(&[&stored[..], &BRIEF].concat());
    server.rows("ALTER SYSTEM RETIRE REPLICA 'default'");
    eventually("0", || server.rows("SELECT count(*) FROM episodes"));
    stop(server);
    assert!(files(&directory).iter().any(|path| path.extension() == Some("parquet".as_ref())));
    has_every_fault(&stored, 4);
    let answer = why(&stored, &["plain"]);
    let expected = "plain had been hydrating for at least D when its process died or hung at T, \
        without saying goodbye.\n  It was held at time 0 \
        for D by the operator Leak A on worker 2: it is idle, and holds a capability that its inputs \
        have passed.\n";
    assert!(answer.starts_with(expected), "{answer}");
}

#[test]
fn each_fault_of_a_killed_host_is_named_from_its_file_or_its_directory() {
    hosts::run_if_asked();
    for (kind, flag) in [("file", "--events"), ("dir", "--data-dir")] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(kind).display().to_string();
        let source = [flag, &path];
        let host = hosts::start(&["has every fault", &format!("{kind}:{path}"), "-w", "3"]);
        has_every_fault(&source, 3);
        drop(host);
        if kind == "dir" {
            stop(serve(&source));
        }
        assert_eq!(csv(&source, "SELECT fate FROM episodes WHERE export_id = 'slow'"), "lost");
        has_every_fault(&source, 3);
        let answer = why(&source, &["hot"]);
        assert!(
            answer.contains("; worker 2 did ") && answer.contains("D  Inspect A (in Region)\n"),
            "{answer}"
        );
    }
}

#[test]
fn a_worker_asleep_is_told_from_one_that_burns_in_another_process() {
    hosts::run_if_asked();
    for (role, words) in
        [("has a worker asleep", "no CPU"), ("has a worker burning", "burning CPU")]
    {
        let (server, folder) = (serve(&[]), tempfile::tempdir().unwrap());
        let source = ["--url", &server.url];
        let cluster = hosts::start_cluster(role, &collector_of(&server), folder.path());
        let is_named = || {
            eventually("totals,worker_silent,2,", || csv(&source, BLOCKERS));
            eventually("true", || why(&source, &[]).contains(words).to_string());
        };
        is_named();
        hosts::kill_at_once(cluster);
        server.rows("ALTER SYSTEM SET replica_heartbeat_timeout = '1s'");
        eventually("lost", || server.rows("SELECT fate FROM episodes"));
        is_named();
    }
}

#[test]
fn the_size_of_a_host_that_is_killed_inside_one_call_is_known() {
    hosts::run_if_asked();
    let (server, folder) = (serve(&[]), tempfile::tempdir().unwrap());
    let [file, directory] =
        ["events.jsonl", "data"].map(|name| folder.path().join(name).display().to_string());
    let sql = format!("SELECT peak_memory / {} FROM profiles", faults::GREED);
    for (destination, source) in [
        (collector_of(&server), ["--url", &server.url]),
        (format!("file:{file}"), ["--events", &file]),
        (format!("dir:{directory}"), ["--data-dir", &directory]),
    ] {
        let host = hosts::start(&["has outgrown its memory", &destination]);
        eventually("1", || csv(&source, &sql));
        drop(host);
        let (size, said) =
            (csv(&source, "SELECT round(peak_memory / 1e6) FROM profiles"), why(&source, &[]));
        assert!(said.contains(&format!("ts process reached {size} MB")), "{size}: {said}");
        assert!(!said.contains("diagnosis is off"), "{said}");
    }
}

#[test]
fn a_collector_that_restarts_with_nothing_is_told_again_and_names_stay_text() {
    hosts::run_if_asked();
    let address = ["--http-addr", &free_address()];
    let _host = hosts::start(&["has a capability kept", &format!("http://{}", address[1])]);
    for _ in 0..2 {
        let server = serve(&address);
        eventually("capability Leak", || server.rows("SELECT cause, operator FROM blockers"));
        let answer = why(&["--url", &server.url], &[]);
        assert!(answer.contains("DROP TABLE t") && answer.contains("Leak"), "{answer}");
        assert!(!answer.contains('\u{1b}') && answer.lines().count() == 2, "{answer:?}");
    }
}

#[test]
fn another_engine_gives_observations_through_the_protocol() {
    let folder = tempfile::tempdir().unwrap();
    let server = serve(&["--data-dir", folder.path().to_str().unwrap()]);
    let source = ["--url", &server.url];
    assert!(why(&source, &[]).starts_with("exit 1: "));
    let hydrate = |dataflow, join_micros: u64| {
        let costs = (0..70).map(|id| json!({"operator_id": id, "operator": "Map", "address": format!("[{dataflow}, {id}]"), "busy_micros": 1000}));
        let join = json!({"operator_id": 70, "operator": "Join", "address": format!("[{dataflow}, 70]"), "busy_micros": join_micros});
        let costs = json!({"operators": Vec::from_iter(costs.chain([join]))});
        server.post(
            &(events("u1", dataflow, &["installed", "started"], "")
                + &observation("u1", dataflow, costs)
                + &events("u1", dataflow, &["hydrated"], "")),
        )
    };
    hydrate(1, 30_000);
    hydrate(2, 5_000_000);
    let sums = "SELECT count(*), sum(busy_time), max(busy_time) FILTER (WHERE operator = '(other)') FROM operators WHERE dataflow_id = 1";
    assert_eq!(server.rows(sums), "65 00:00:00.1 00:00:00.007");
    assert!(why(&source, &["u1"]).contains("; Join A changed most, from D to D."));

    server.post(&events("u2", 3, &["installed"], ""));
    assert_eq!(csv(&source, BLOCKERS), "u2,queued,,");
    server.post(&events("u2", 3, &["started"], ""));
    assert!(why(&source, &[]).contains("diagnosis is off for it"));
    let journal = || journal_size(folder.path());
    let before = journal();
    for partition in 0..200 {
        let blocker = json!({"cause": "input", "explanation": format!("partition {partition} has no leader")});
        assert_eq!(server.post(&observation("u2", 3, json!({"blockers": [blocker]}))).0, 200);
    }
    assert_eq!(server.rows("SELECT explanation FROM blockers"), "partition 199 has no leader");
    assert_eq!(journal(), before, "observations are not journalled one by one");

    let (status, reply) = server.post(&observation("u2", 3, json!({"blockers": [{"time": "1"}]})));
    assert!(status == 400 && reply.contains("missing field `cause`"), "{reply}");
    server.post(&observation("u2", 3, json!({"blockers": []})));
    assert_eq!(csv(&source, BLOCKERS), "");
}

#[test]
fn why_names_the_workers_that_have_said_nothing() {
    let server = serve(&[]);
    server.post(&events("u1", 1, &["installed", "started", "hydrated"], r#","workers":3"#));
    let said = why(&["--url", &server.url], &[]);
    assert!(said.contains("\n  Nothing has been heard of it from workers 1, 2: "), "{said}");
}
