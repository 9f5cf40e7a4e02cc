//! Real processes that are killed, panic, exit and restart, and what is said of them.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::hosts;
use crate::support::*;

const STATUS: &str = "SELECT health FROM status";

#[test]
fn the_gate_does_not_pass_a_run_that_was_just_killed() {
    hosts::run_if_asked();
    let server = serve(&[]);
    let host = hosts::start(&["hydrates", &collector_of(&server), "-w", "2"]);
    assert_eq!(wait(&server, &["u1"]).0, 0);
    drop(host);
    // The server has read the last request by the time that it answers a later one.
    server.post("");
    for args in [&["--timeout", "0", "u1"][..], &["--timeout", "0"]] {
        let (code, err) = wait(&server, args);
        assert!(code == 1 && err.contains("not all its processes have been heard"), "{err}");
    }
    assert_eq!(server.rows(STATUS), "ready", "its silence is still within the timeout");
}

#[test]
fn the_gate_can_wait_for_the_next_run() {
    hosts::run_if_asked();
    let server = serve(&[]);
    let start = || hosts::start(&["hydrates", &collector_of(&server)]);
    let host = start();
    assert_eq!(wait(&server, &["u1"]).0, 0);
    let (code, err) = wait(&server, &["--since", "now", "--timeout", "0"]);
    assert!(code == 1 && err.contains("no live user exports in a run that began since"), "{err}");
    hosts::stop(host);
    assert_eq!(server.rows("SELECT ended_by FROM replicas WHERE replica = 'default'"), "exit");
    assert!(wait(&server, &["u1"]).1.contains("gave up"));

    let mut gate = std::process::Command::new(BINARY);
    gate.args(["wait", "--url", &server.url, "--since", "now", "u1"]);
    let mut gate = Process(gate.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
    let mut said = BufReader::new(gate.0.stderr.take().unwrap()).lines();
    assert!(said.next().unwrap().unwrap().contains("u1: not installed in a run that began since"));
    let _host = start();
    assert!(gate.0.wait().unwrap().success());
}

#[test]
fn the_gate_does_not_pass_on_the_others_when_one_replica_dies_meanwhile() {
    let server = serve(&["--set", "replica_heartbeat_timeout=3s"]);
    let stages = ["installed", "hydrated"];
    server.post(
        &(events("u1", 1, &stages, r#","replica":"a""#)
            + &events("u1", 1, &stages, r#","replica":"b""#)),
    );
    server.post(r#"{"event":"heartbeat","replica":"b"}"#);
    let (code, err) = wait(&server, &["--timeout", "4s"]);
    assert!(code == 1 && err.ends_with("b: its run was lost\n"), "{err}");
}

#[test]
fn a_panic_on_one_worker_shows_everywhere_while_the_process_lives_on() {
    hosts::run_if_asked();
    let server = serve(&[]);
    let args = ["survives a panic", &collector_of(&server), "-w", "2"];
    let _host = Process(hosts::command(&args).stderr(Stdio::null()).spawn().unwrap());
    let state = "SELECT health, stage, cause FROM status JOIN episodes USING (export_id)";
    eventually("degraded hydrated panic", || server.rows(state));
    let report = |name| hydralog(&["report", "--url", &server.url, "--format", "csv", name]).1;
    let overview = report("overview");
    let line = overview.lines().find(|line| line.starts_with("default,")).unwrap();
    assert!(line.starts_with("default,live,0,0,0,0,") && line.ends_with(",0,1,0,0,"), "{overview}");
    assert!(report("stuck").contains(",degraded,") && report("stuck").contains(",1,worker_gone,"));
    assert!(report("dropped").contains("cannot digest 42 at tests/it/hosts.rs:"));
    let metrics = request(&server.http, "GET /metrics HTTP/1.1", "").unwrap().1;
    assert!(metrics.contains(r#"{population="user",stage="hydrated"} 0"#));
    assert!(metrics.contains(r#"{population="user",stage="degraded"} 1"#));
    for args in [&["--timeout", "0"][..], &["u1"]] {
        let (code, err) = wait(&server, args);
        assert!(code == 1 && err.contains("degraded") && err.contains("(panic)"), "{err}");
    }
}

#[test]
fn a_panic_arrives_though_the_process_exits_at_once() {
    hosts::run_if_asked();
    let (server, folder) = (serve(&[]), tempfile::tempdir().unwrap());
    let [file, directory] =
        ["events.jsonl", "data"].map(|name| folder.path().join(name).display().to_string());
    let destinations = [
        (collector_of(&server), ["--url", &server.url]),
        (format!("file:{file}"), ["--events", &file]),
        (format!("dir:{directory}"), ["--data-dir", &directory]),
    ];
    for (destination, source) in destinations {
        for _ in 0..5 {
            let mut host = Process(
                hosts::command(&["panics", &destination, "-w", "2"])
                    .stderr(Stdio::piped())
                    .spawn()
                    .unwrap(),
            );
            let said = std::io::read_to_string(host.0.stderr.take().unwrap()).unwrap();
            assert!(said.contains("the host's own hook"), "{said}");
        }
        let sql = "SELECT count(*) FROM episodes JOIN episode_events AS v USING (run) \
                   WHERE cause = 'panic' AND v.details->>'message' = 'cannot digest 42' \
                     AND v.details->>'location' LIKE 'tests/it/hosts.rs:%'";
        assert_eq!(csv(&source, sql), "5", "{destination}");
    }
}

#[test]
fn a_file_and_a_directory_show_until_when_a_killed_host_was_alive() {
    hosts::run_if_asked();
    let folder = tempfile::tempdir().unwrap();
    let [file, directory] =
        ["events.jsonl", "data"].map(|name| folder.path().join(name).display().to_string());
    let sql = "SELECT fate, cause, alive_until - started_at > '1s' FROM episodes";
    for (destination, source) in [
        (format!("file:{file}"), ["--events", &file]),
        (format!("dir:{directory}"), ["--data-dir", &directory]),
    ] {
        let host = hosts::start(&["stalls", &destination]);
        eventually("live,,", || csv(&source, sql));
        // Each look at the bytes that differs from the last is one more sign of life.
        let bytes =
            || Vec::from_iter(files(folder.path()).iter().map(|path| std::fs::read(path).ok()));
        for _ in 0..3 {
            let before = bytes();
            eventually("true", || (bytes() != before).to_string());
        }
        let stuck = hydralog(&[&["report", "stuck", "--format", "csv"], &source[..]].concat()).1;
        assert!(stuck.contains(",hydrating,") && !stuck.contains("+00,00:00:00"), "{stuck}");
        drop(host);
        assert_eq!(csv(&source, sql), "lost,silence,t");
    }

    let clean = folder.path().join("clean.jsonl");
    hosts::stop(hosts::start(&["hydrates", &format!("file:{}", clean.display())]));
    assert!(clean.exists() && !clean.with_added_extension("live").exists());
}

#[test]
fn each_process_of_a_cluster_judges_its_own_workers_in_its_own_ledger() {
    hosts::run_if_asked();
    let folder = tempfile::tempdir().unwrap();
    let cluster = hosts::start_cluster("checks its own ledger", "", folder.path());
    cluster.into_iter().for_each(hosts::stop);
}

#[test]
fn a_teardown_in_one_process_is_not_hydration_in_another() {
    hosts::run_if_asked();
    let (server, folder) = (serve(&[]), tempfile::tempdir().unwrap());
    let cluster = hosts::start_cluster("tears down", &collector_of(&server), folder.path());
    cluster.into_iter().for_each(hosts::stop);
    let stages = "SELECT event, count(*) FROM episode_events GROUP BY 1 HAVING event <> 'started' ORDER BY 1";
    eventually("dropped 4; installed 4", || server.rows(stages));
}

#[test]
fn a_host_says_once_that_its_token_is_wrong_or_its_name_is_taken() {
    hosts::run_if_asked();
    let first_words = |server: &Served, then: &dyn Fn()| {
        let mut host = hosts::command(&["hydrates", &collector_of(server)]);
        let mut host = Process(
            host.env("HYDRALOG_HTTP_TOKEN", "wrong").stderr(Stdio::piped()).spawn().unwrap(),
        );
        let mut said = BufReader::new(host.0.stderr.take().unwrap()).lines().map(Result::unwrap);
        let first = said.next().unwrap();
        then();
        drop(host);
        assert_eq!(said.next(), None);
        first
    };
    let mut command = std::process::Command::new(BINARY);
    command.env("HYDRALOG_HTTP_TOKEN", "right").env("HYDRALOG_SQL_PASSWORD", "alpha");
    let mut server = start(command, &[]);
    server.url = server.url.replace('@', ":alpha@");
    let counted =
        || eventually("unauthorized", || server.rows("SELECT kind FROM anomalies WHERE count > 3"));
    let said = first_words(&server, &counted);
    assert!(said.contains("401") && said.contains("HYDRALOG_HTTP_TOKEN"), "{said}");

    let server = serve(&[]);
    server.post(r#"{"event":"heartbeat","run":9000000000000000000}"#);
    let said = first_words(&server, &|| {
        assert_eq!(server.rows("SELECT kind, count FROM anomalies"), "name_clash 1")
    });
    assert!(said.contains("replica \"default\"") && said.contains("Builder::replica"), "{said}");
}

#[test]
fn an_operator_retires_a_replica_that_left_without_a_word() {
    let server = serve(&BRIEF);
    server.post(&events("u1", 1, &["installed", "hydrated"], r#","replica":"nightly job""#));
    let retire = |name| {
        hydralog(&["query", "--url", &server.url, &format!("ALTER SYSTEM RETIRE REPLICA '{name}'")])
    };
    assert!(retire("nightly jo").2.contains("Did you mean \"nightly job\"?"));
    assert!(retire("quickstart.r1").2.contains("the server's own process"));
    server.rows("ALTER SYSTEM SET compute_lifecycle_retraction_delay = '1h'");
    assert_eq!(retire("nightly job").0, 0);
    assert_eq!(server.rows("SELECT fate, cause FROM episodes"), "lost exit");
    server.rows("ALTER SYSTEM RESET ALL");
    eventually("quickstart.r1", || server.rows("SELECT replica FROM replicas"));
}
