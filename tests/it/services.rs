//! Real services that only call `watch_all`, a plain server, and a gate with no flags.

use std::process::Stdio;
use std::time::{Duration, Instant, UNIX_EPOCH};

use timely::dataflow::InputHandleVec;
use timely::dataflow::operators::{Exchange, Inspect, Probe};
use timely::worker::Worker;

use crate::faults::programs::hold_at;
use crate::hosts;
use crate::support::*;

/// Builds a dataflow that passes records on, and panics for a 13.
fn build(worker: &mut Worker, name: &str) -> InputHandleVec<u64, u8> {
    let mut input = InputHandleVec::new();
    worker.dataflow_named(name, |scope| {
        let records = input.to_stream(scope).exchange(|record| u64::from(*record));
        records.inspect(|record| assert_ne!(*record, 13, "unlucky")).probe();
    });
    input
}

/// What a host does that `is a service that` does `kind`.
pub fn work(worker: &mut Worker, kind: &str, is_stopped: &dyn Fn() -> bool) {
    let (began, index) = (Instant::now(), worker.index());
    let clock = |behind: u64| UNIX_EPOCH.elapsed().unwrap().as_millis() as u64 - behind;
    let mut orders = build(worker, "orders");
    let (mut other, mut narrow) = (InputHandleVec::new(), InputHandleVec::<u32, u8>::new());
    match kind {
        "has a second timestamp" => {
            worker.dataflow_named("narrow", |scope| drop(narrow.to_stream(scope)))
        }
        "leaks" => worker.dataflow_named("leaky", |scope| drop(hold_at(other.to_stream(scope), 3))),
        "rebuilds" => {
            orders.advance_to(1);
            drop(std::mem::replace(&mut orders, build(worker, "orders")));
        }
        "loads, jumps and rests" if index == 0 => {
            orders.send_batch(&mut vec![0, 1, 2, 3]);
            worker.step();
        }
        _ => {}
    }
    let (loads_at, mut query) = (clock(0), None);
    for round in (1..).take_while(|_| !is_stopped()) {
        orders.advance_to(match kind {
            "loads at the time of day" => loads_at,
            "is an hour behind" => clock(3_600_000).max(*orders.time()),
            "keeps up with the clock" => clock(0).max(*orders.time()),
            "stops an input" if index == 1 => round.min(3),
            "rests" => 3,
            "loads, jumps and rests" => 1 << 40,
            _ => round,
        });
        other.advance_to(round);
        match kind {
            "runs queries" if began.elapsed().as_secs() % 2 == 0 => {
                query.get_or_insert_with(|| build(worker, "Dataflow"));
            }
            "runs queries" => query = None,
            "exits in its panic hook" if round == 20 && index == 1 => orders.send(13),
            _ => {}
        }
        if kind != "hangs" || round < 20 {
            worker.step();
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// What it does; its rows of `reports.stuck`, and so none if it is well; and what `why` says.
const SERVICES: [(&str, &str, &str); 11] = [
    ("counts", "", "is ready"),
    ("rests", "", "It is idle"),
    ("keeps up with the clock", "", "taken for milliseconds since 1970"),
    ("rebuilds", "", "orders#1 (orders) on rebuilds is ready"),
    ("runs queries", "", "is ready"),
    ("loads at the time of day", "orders hydrating", "has been hydrating"),
    ("is an hour behind", "orders lagging", "behind the time of day"),
    ("stops an input", "orders held", "by the source Input A on worker 1: it has not advanced"),
    ("has a second timestamp", "narrow unknown", "Its timestamp type is not u64"),
    ("leaks", "leaky held", "by the operator Hold A on worker 1"),
    ("hangs", "orders held", "it has not stepped"),
];

#[test]
fn at_the_defaults_every_broken_service_is_found_and_every_healthy_one_passes() {
    hosts::run_if_asked();
    let server = serve(&[]);
    let _hosts = SERVICES.map(|(kind, ..)| {
        hosts::start_as(
            kind,
            &[&format!("is a service that {kind}"), &collector_of(&server), "-w", "2"],
        )
    });
    for (kind, stuck, words) in SERVICES {
        // One that is held becomes lagging or degraded, if the test is slow.
        let sql = format!(
            "SELECT DISTINCT export_id, CASE WHEN '{stuck}' LIKE '%held' AND state IN ('lagging', \
             'degraded') THEN 'held' ELSE state END FROM reports.stuck WHERE replica = '{kind}'"
        );
        eventually(stuck, || server.rows(&sql));
        let source = ["--url", &server.url, "--replica", kind];
        eventually(words, || {
            Some(why(&source, &["orders"]) + &why(&source, &[]))
                .filter(|why| !why.contains(words))
                .unwrap_or(words.into())
        });
        let timeout = if stuck.is_empty() { "60s" } else { "0" };
        let (code, err) = wait(&server, &["--replica", kind, "--timeout", timeout]);
        assert_eq!(code, i32::from(!stuck.is_empty()), "one that {kind}: {err}");
        assert!(stuck.is_empty() || !why(&source, &[]).contains("is ready"), "one that {kind}");
    }
    assert_eq!(wait(&server, &["--replica", "rebuilds", "--timeout", "0", "orders"]).0, 0);
    assert_eq!(
        wait(&server, &["--replica", "runs queries", "--stable-for", "3s", "--timeout", "60s"]).0,
        0
    );
}

#[test]
fn a_load_at_the_minimum_hydrates_a_process_that_only_receives_it() {
    hosts::run_if_asked();
    let (server, folder) = (serve(&[]), tempfile::tempdir().unwrap());
    let role = "is a service that loads, jumps and rests";
    let cluster = hosts::start_cluster(role, &collector_of(&server), folder.path());
    eventually("orders ready", || server.rows("SELECT export_id, health FROM status"));
    hosts::kill_at_once(cluster);
}

#[test]
fn a_killed_host_is_lost_with_its_blockers_however_its_file_is_reached() {
    hosts::run_if_asked();
    let folder = tempfile::tempdir().unwrap();
    let [path, link, copy] =
        ["events.jsonl", "link", "copy"].map(|name| folder.path().join(name).display().to_string());
    let host = hosts::start(&["is a service that leaks", &format!("file:{path}"), "-w", "2"]);
    let blockers = "leaky,capability,1,Hold";
    eventually(blockers, || csv(&["--events", &path], BLOCKERS));
    drop(host);
    std::os::unix::fs::symlink(&path, &link).unwrap();
    std::fs::copy(&path, &copy).unwrap();
    let beside = format!("{path}.live");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 4);
    for files in [&[&*path][..], &[&link], &[&path, &beside], &[&copy]] {
        let source = [&["--events"], files].concat();
        let answer = why(&source, &[]);
        assert!(
            answer.contains("and then its process died or hung at T, without saying goodbye"),
            "{answer}"
        );
        assert_eq!(answer.contains("by the operator Hold"), files != [&copy], "{answer}");
        assert_eq!(
            hydralog(&[&["report", "--fail-if-any"], &source[..], &["stuck"]].concat()).0,
            1
        );
    }
}

#[test]
fn a_panic_is_told_though_a_hook_exits_before_anything_unwinds() {
    hosts::run_if_asked();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("events.jsonl").display().to_string();
    let role = "is a service that exits in its panic hook";
    // Delivery gets a tenth of a second, which a busy machine can miss.
    eventually("true", || {
        let mut host = Process(
            hosts::command(&[role, &format!("file:{path}"), "-w", "2"])
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        let _open = host.0.stdin.take();
        assert_eq!(host.0.wait().unwrap().code(), Some(1));
        let answer = hydralog(&["why", "--events", &path]).1;
        (answer.contains("just after a panic at tests/it/services.rs:")
            && answer.contains("unlucky"))
        .to_string()
    });
}

#[test]
fn a_dead_run_is_still_explained_when_its_delay_is_over_and_its_successor_owes_its_exports() {
    hosts::run_if_asked();
    let folder = tempfile::tempdir().unwrap();
    let args = [&["--data-dir", folder.path().to_str().unwrap()][..], &BRIEF].concat();
    let server = serve(&args);
    let start = |server: &Served, kind: &str| {
        hosts::start(&[&format!("is a service that {kind}"), &collector_of(server), "-w", "2"])
    };
    let host = start(&server, "leaks");
    eventually("leaky capability 1 Hold", || server.rows(BLOCKERS));
    let program = format!("t {} t", host.0.id());
    drop(host);
    server.rows("ALTER SYSTEM SET replica_heartbeat_timeout = '1s'");
    let replicas = |columns: &str, server: &Served| {
        server
            .rows(&format!("SELECT {columns} FROM replicas WHERE pid > 0 AND replica LIKE 'it-%'"))
    };
    eventually("dead", || replicas("trouble", &server));
    server.rows("ALTER SYSTEM RESET replica_heartbeat_timeout");
    stop(server);

    let server = serve(&args);
    assert_eq!(replicas("executable = replica, pid, host <> ''", &server), program);
    assert!(why(&["--url", &server.url], &[]).contains("by the operator Hold A on worker 1"));
    let _host = start(&server, "counts");
    eventually("missing", || replicas("trouble", &server));
    let (code, err) = wait(&server, &["--timeout", "0"]);
    assert!(code == 1 && err.contains("has not built leaky"), "{err}");
    assert_eq!(wait(&server, &["--without", "leaky"]).0, 0);
}
