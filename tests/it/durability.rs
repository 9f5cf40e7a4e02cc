//! The data directory: restarts, crashes, damage and a full disk.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::support::*;

#[test]
fn a_restart_finds_everything_as_it_was() {
    let folder = tempfile::tempdir().unwrap();
    let args = ["--data-dir", folder.path().to_str().unwrap()];
    let all = |server: &Served| {
        [
            "SELECT * FROM episode_events ORDER BY 3, 4, 5, 6",
            "SELECT * FROM episode_summary",
            "SELECT * FROM retention",
            "SHOW ALL",
        ]
        .map(|sql| server.rows(sql))
    };
    let server = serve(&args);
    server.post(&fs::read_to_string(SAMPLE).unwrap());
    server.rows("ALTER SYSTEM SET compute_lifecycle_retraction_delay = '1h'");
    let before = all(&server);
    assert_eq!(
        read(folder.path(), "SELECT count(*) FROM history").as_deref(),
        Ok("5"),
        "beside a running server"
    );
    assert!(hydralog(&["serve", args[0], args[1]]).2.contains("another process is writing"));
    drop(server);
    let server = serve(&args);
    assert_eq!(all(&server), before, "from the journal");
    stop(server);
    assert_eq!(all(&serve(&args)), before, "from the checkpoint");
}

/// Each round stores batches while it kills the server at a seeded moment. Every other round first
/// asks it to stop, so that the kill lands in or near a checkpoint and its compaction.
fn kill_at_seeded_points(rounds: u64) {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(11));
    let (mut next, mut acknowledged) = (0, Vec::new());
    let start = || serve(&[&["--data-dir", folder.path().to_str().unwrap()], &BRIEF[..]].concat());
    let mut stopping = Duration::ZERO;
    for round in 0..rounds {
        // A whole checkpoint now and then gives later ones files to merge, and says how long one
        // takes.
        if round % 8 == 0 {
            let (server, began) = (start(), Instant::now());
            stop(server);
            stopping = began.elapsed();
        }
        let server = start();
        let pauses =
            [Duration::from_micros(random.u64(..60_000)), stopping.mul_f64(1.2 * random.f64())];
        let address = server.http.clone();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                std::thread::sleep(pauses[0]);
                if round % 2 == 1 {
                    server.signal("-TERM");
                    std::thread::sleep(pauses[1]);
                }
            });
            loop {
                next += 1;
                let batch: String = (next * 10..next * 10 + 10)
                    .map(|n| events(&format!("u{next}"), n, &LIFE, ""))
                    .collect();
                match post(&address, &batch) {
                    Ok((200, _)) => acknowledged.push(format!("u{next}")),
                    _ => break,
                }
            }
        });
    }
    let stored = read(folder.path(), "SELECT export_id FROM history GROUP BY 1").unwrap();
    let stored: std::collections::HashSet<_> = stored.split("; ").collect();
    assert!(!acknowledged.is_empty() && acknowledged.iter().all(|id| stored.contains(id.as_str())));
    let uneven = "SELECT export_id FROM history GROUP BY 1 HAVING count(*) <> 10 UNION ALL \
                  SELECT export_id FROM history_events GROUP BY 1 HAVING count(*) <> 40";
    assert_eq!(
        read(folder.path(), uneven).as_deref(),
        Ok(""),
        "a batch is there once and whole, or not at all"
    );
    // The last kill may have left files under their pending names.
    stop(start());
    let parquet = files(folder.path())
        .into_iter()
        .filter(|path| path.extension().is_some_and(|e| e == "parquet"))
        .count();
    assert!((1..=24).contains(&parquet), "{parquet} files");
}

#[test]
fn kill_9_loses_and_doubles_nothing() {
    kill_at_seeded_points(20);
}

#[test]
#[ignore = "slow"]
fn kill_9_at_200_points_loses_and_doubles_nothing() {
    kill_at_seeded_points(200);
}

#[test]
fn a_query_on_one_day_reads_only_that_day_and_history_expires() {
    let folder = tempfile::tempdir().unwrap();
    let args = [&["--data-dir", folder.path().to_str().unwrap()], &BRIEF[..]].concat();
    let server = serve(&args);
    server.post(
        &(events("u1", 1, &LIFE, "") + &events("u2", 2, &LIFE, "").replace("03-01", "03-02")),
    );
    eventually("0", || server.rows("SELECT count(*) FROM episodes"));
    stop(server);
    for path in
        files(folder.path()).iter().filter(|path| path.to_str().unwrap().contains("day=2026-03-01"))
    {
        fs::write(path, vec![0; fs::read(path).unwrap().len()]).unwrap();
    }
    assert_eq!(
        read(folder.path(), "SELECT export_id FROM history WHERE installed_at >= '2026-03-02'")
            .as_deref(),
        Ok("u2")
    );
    assert!(read(folder.path(), "SELECT export_id FROM history").is_err());
    let server = serve(&[&args[..], &["--set", "hydration_history_retention_period=1s"]].concat());
    eventually("true", || {
        block_on(async { connect(&server.url).await.query("SELECT * FROM history").await })
            .is_ok_and(|t| t.rows.is_empty())
            .to_string()
    });
    stop(server);
    assert!(files(folder.path()).iter().all(|path| !path.to_str().unwrap().contains("parquet")));
}

#[test]
fn an_episode_that_returns_with_its_process_is_in_the_history_once() {
    let folder = tempfile::tempdir().unwrap();
    let args = [
        &["--data-dir", folder.path().to_str().unwrap(), "--set", "replica_heartbeat_timeout=1s"],
        &BRIEF[..],
    ]
    .concat();
    let (server, installed) = (serve(&args), events("u1", 1, &["installed"], ""));
    server.post(&format!("{{\"event\":\"heartbeat\"}}\n{installed}"));
    eventually("lost", || server.rows("SELECT fate FROM episodes"));
    server.rows("ALTER SYSTEM RETIRE REPLICA 'default'");
    eventually("0", || server.rows("SELECT count(*) FROM episodes"));
    stop(server);
    let server = serve(&[&args[..], &["--set", "replica_heartbeat_timeout=1h"]].concat());
    assert_eq!(server.rows("SELECT fate FROM history"), "lost");
    server.post(&format!(
        "{{\"event\":\"sync_begin\",\"worker_ids\":[0]}}\n{installed}{{\"event\":\"sync_end\"}}"
    ));
    assert_eq!(server.rows("SELECT fate FROM history"), "live");
    stop(server);
    assert_eq!(read(folder.path(), "SELECT fate FROM history").as_deref(), Ok("live"));
}

/// A limit on the size of the server's files stands in for a full disk: writes fail part-way.
#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_refuses_writes_keeps_answering_and_recovers() {
    let (folder, mut shell) = (tempfile::tempdir().unwrap(), Command::new("sh"));
    shell.args(["-c", "trap '' XFSZ; exec \"$0\" \"$@\"", BINARY]);
    let server = start(shell, &["--data-dir", folder.path().to_str().unwrap()]);
    let limit = |bytes: &str| {
        assert_eq!(
            run(Command::new("prlimit")
                .args([format!("--pid={}", server.process.0.id()), format!("--fsize={bytes}:")]))
            .0,
            0
        )
    };
    let verdicts = || {
        let health = server.rows("SELECT health FROM status WHERE export_id = 'u9'");
        let gate = wait(&server, &["--timeout", "0", "u9"]).0;
        (health, gate, metrics(&server, "storage_failing "))
    };
    assert_eq!(
        server.post(&(events("u9", 0, &LIFE[..2], "") + &events("u1", 1, &LIFE, ""))).0,
        200
    );
    limit("100");
    for id in [2, 3] {
        let (status, reply) = server.post(&events(&format!("u{id}"), id, &LIFE, ""));
        assert!(status == 507 && reply.contains("cannot store events"), "{reply}");
    }
    assert_eq!(server.rows("SELECT export_id FROM history WHERE export_id < 'u2'"), "u1");
    assert_eq!(verdicts(), ("unknown".into(), 1, "1".into()));
    assert_eq!(request(&server.http, "GET /healthz HTTP/1.1", "").unwrap().0, 503);
    limit("unlimited");
    eventually("200", || {
        server.post(&(events("u2", 2, &LIFE, "") + &events("u3", 3, &LIFE, ""))).0.to_string()
    });
    assert_eq!(verdicts(), ("ready".into(), 0, "0".into()));
    drop(server);
    assert_eq!(
        read(folder.path(), "SELECT export_id FROM history ORDER BY 1").as_deref(),
        Ok("u1; u2; u3; u9")
    );
}

/// A kill leaves the page cache alone, so only the calls themselves show a missing sync. Which
/// order is safe is tested in `src/history/tests`; this shows that the real calls follow it.
#[test]
#[ignore = "needs strace"]
fn the_system_calls_sync_before_each_reply_rename_and_removal() {
    let (folder, mut strace) = (tempfile::tempdir().unwrap(), Command::new("strace"));
    let (data, log) = (folder.path().join("data"), folder.path().join("log"));
    let calls = "trace=/^(write|writev|fsync|fdatasync|rename.*|unlink.*)$";
    strace.args(["-D", "-f", "-y", "-e", calls, "-o", log.to_str().unwrap(), BINARY]);
    let server = start(strace, &[&["--data-dir", data.to_str().unwrap()], &BRIEF[..]].concat());
    // What starting wrote to the journal is synced by the time of this reply.
    assert_eq!(server.post("").0, 200);
    assert_eq!(server.post(&events("u1", 1, &LIFE, "")).0, 200);
    eventually("0", || server.rows("SELECT count(*) FROM episodes"));
    stop(server);
    let expected = [
        ("write", "HTTP/1.1 200"),
        ("write", "journal-0000000000>"),
        ("sync", "journal-0000000000>"),
        ("write", "HTTP/1.1 200"),
        ("write", ".pending>"),
        ("sync", ".pending>"),
        ("sync", "data/history>"),
        ("write", "checkpoint-v2.new>"),
        ("sync", "checkpoint-v2.new>"),
        ("rename", "checkpoint-v2\""),
        ("sync", "data>"),
        ("unlink", "journal-0000000000\""),
        ("rename", ".parquet\""),
    ];
    eventually("None", || {
        let log = fs::read_to_string(&log).unwrap();
        let mut calls = log.lines().filter_map(|line| line.split_once('('));
        let missing = expected.iter().find(|(name, argument)| {
            !calls.any(|call| call.0.contains(name) && call.1.contains(argument))
        });
        format!("{missing:?}")
    });
}
