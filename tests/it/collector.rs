//! The collector, and processes that report to it.

use std::io::Write;
use std::process::Command;
use std::time::Duration;

use hydralog::{Collector, Hydralog};
use timely::dataflow::InputHandleVec;

use crate::support::*;

#[test]
fn a_request_is_taken_whole_or_not_at_all() {
    let server = serve(&[]);
    let good = events("u1", 1, &["installed", "installed", "written", "hydrated"], "");
    let (status, reply) = server.post(&format!("{good}{{\"event\":\"started\"}}"));
    assert!(status == 400 && reply.contains("line 5: export_id is missing"), "{reply}");
    assert_eq!(server.rows("SELECT count(*) FROM episodes"), "0");
    assert!(server.post(&good).1.contains(r#""accepted":2,"repeated":1,"refused":1"#));
    assert_eq!(server.post(&" ".repeat(17 << 20)).0, 413);
    let (status, reply) =
        request(&server.http, &format!("{POST}\r\nHydralog-Protocol: 2"), "").unwrap();
    assert!(status == 400 && reply.contains("speaks protocol version 1, not 2"));
    let metrics = request(&server.http, "GET /metrics HTTP/1.1", "").unwrap().1;
    let series = [
        r#"hydralog_exports{population="user",stage="hydrated"} 1"#,
        r#"hydralog_anomalies_total{kind="repeat"} 1"#,
        r#"hydralog_hydration_seconds_count{population="user"} 1"#,
    ];
    assert!(
        series.iter().all(|line| metrics.contains(line)) && !metrics.contains("u1"),
        "{metrics}"
    );
}

#[test]
fn overload_says_when_to_come_back() {
    let server = serve(&[]);
    // Twice what may be in progress at once, each held open by its last byte.
    let hogs = [0; 8].map(|_| {
        let mut socket = std::net::TcpStream::connect(&server.http).unwrap();
        let length = 16 << 20;
        let head =
            format!("{POST}\r\nHost: localhost\r\nConnection: close\r\nContent-Length: {length}");
        socket.write_all(format!("{head}\r\n\r\n{}", " ".repeat(length - 1)).as_bytes()).unwrap();
        socket
    });
    hogs.iter().for_each(|mut socket| socket.write_all(b" ").unwrap());
    let replies = hogs.map(|socket| std::io::read_to_string(socket).unwrap());
    let says_when =
        |reply: &String| reply.starts_with("HTTP/1.1 429") && reply.contains("retry-after: 1");
    assert!(replies.iter().any(says_when), "{replies:?}");
    assert_eq!(server.post("     ").0, 200);
}

#[test]
fn a_reporter_sheds_routine_episodes_and_leaves_no_ghost() {
    let address = free_address();
    let collector = Collector::new(format!("http://{address}")).buffer_bytes(20_000);
    let hydralog = Hydralog::builder()
        .collector(collector)
        .flush_timeout(Duration::from_secs(60))
        .start()
        .unwrap();
    let (recorder, args) = (hydralog.recorder(0, 1), ["--http-addr", &address]);
    let server = serve(&args);
    let (live, mut ghost) = (recorder.install("u1", 1), recorder.install("t2", 2));
    hydralog.flush().unwrap();
    server.signal("-STOP");
    ghost.hydrated();
    drop((ghost, recorder.install("u3", 3), recorder.install("t4", 4)));
    (5..500).for_each(|n| recorder.install(format!("t{n}"), n).hydrated());
    hydralog.snapshot().unwrap();
    server.signal("-CONT");
    assert!(hydralog.flush().unwrap_err().to_string().contains("ended episodes were shed"));
    assert_eq!(server.rows("SELECT export_id FROM episodes WHERE fate = 'live'"), "u1");
    assert_eq!(
        server.rows("SELECT export_id, fate FROM episodes WHERE dataflow_id IN (3, 4) ORDER BY 1"),
        "t4 dropped; u3 dropped"
    );
    eventually("t", || server.rows("SELECT count > 0 FROM anomalies WHERE kind = 'shed'"));

    drop(server);
    let server = serve(&args);
    eventually("u1 live", || server.rows("SELECT export_id, fate FROM episodes"));
    drop((live, recorder, hydralog));
    assert_eq!(server.rows("SELECT fate FROM episodes"), "dropped", "stopping flushes");
}

/// One process of the cluster below, until it is killed.
fn cluster_process(args: &str) {
    let [collector, process, first, second] = args.split(' ').collect::<Vec<_>>()[..] else {
        panic!("{args}")
    };
    let hydralog = Hydralog::to_collector(collector).unwrap();
    let (process, addresses) = (process.parse().unwrap(), vec![first.into(), second.into()]);
    let communication = timely::CommunicationConfig::Cluster {
        threads: 2,
        process,
        addresses,
        report: false,
        zerocopy: false,
    };
    let workers = timely::execute(
        timely::Config { communication, worker: Default::default() },
        move |worker| {
            let mut input = InputHandleVec::<u64, u8>::new();
            let _export =
                hydralog.attach(worker).watch(worker, "u1", 0, |scope| input.to_stream(scope));
            for _ in 0..1200 {
                worker.step_or_park(Some(Duration::from_millis(100)));
            }
        },
    );
    drop(workers);
}

#[test]
fn a_crash_loop_of_two_processes_shows_every_attempt() {
    // The cluster's processes are this test, run again with their arguments in this variable.
    if let Ok(args) = std::env::var("CLUSTER_PROCESS") {
        return cluster_process(&args);
    }
    let server = serve(&["--set", "replica_heartbeat_timeout=3s"]);
    for attempt in 1..=2 {
        let hosts = [free_address(), free_address()].join(" ");
        let start = |process| {
            let mut command = Command::new(std::env::current_exe().unwrap());
            command
                .args(["--exact", "collector::a_crash_loop_of_two_processes_shows_every_attempt"])
                .stdout(std::process::Stdio::null());
            Process(
                command
                    .env("CLUSTER_PROCESS", format!("http://{} {process} {hosts}", server.http))
                    .spawn()
                    .unwrap(),
            )
        };
        let _processes = [0, 1].map(start);
        let started =
            "SELECT count(*), count(DISTINCT run) FROM episode_events WHERE event = 'started'";
        eventually(&format!("{} {attempt}", 4 * attempt), || server.rows(started));
    }
    eventually("started lost; started lost", || server.rows("SELECT stage, fate FROM episodes"));
    assert_eq!(
        server.rows("SELECT status, workers FROM replicas WHERE executable LIKE 'it-%'"),
        "lost 4; lost 4"
    );
}
