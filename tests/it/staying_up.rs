//! A collector that nobody attends to: with few files, after a kill, and while nothing happens.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::json;

use crate::support::*;

#[test]
#[cfg(unix)]
fn more_senders_than_open_files_are_all_stored_and_leave_room_for_a_health_check() {
    let folder = tempfile::tempdir().unwrap();
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 200 && exec "$0" "$@""#, BINARY]);
    let server =
        start(limited, &[&["--data-dir", folder.path().to_str().unwrap()], &BRIEF[..]].concat());
    let senders = Vec::from_iter((0..250).map(|number| {
        let body = events(&format!("u{number}"), number, &LIFE, "");
        let head = format!("{POST}\r\nHost: localhost\r\nContent-Length: {}", body.len());
        let mut socket = TcpStream::connect(&server.http).unwrap();
        // An idle connection is closed after ten seconds, which would also make room.
        socket.set_read_timeout(Some(std::time::Duration::from_secs(8))).unwrap();
        write!(socket, "{head}\r\n\r\n{body}").unwrap();
        let status = BufReader::new(&socket).lines().next().unwrap().unwrap();
        assert_eq!(status, "HTTP/1.1 200 OK", "sender {number}");
        socket
    }));
    assert_eq!(request(&server.http, "GET /healthz HTTP/1.1", "").unwrap().0, 200);
    assert_eq!(server.rows("SELECT count(*) FROM history"), senders.len().to_string());
    stop(server);
}

const FRESHNESS: &str = "SELECT export_id, health, lag > '9 minutes' FROM status ORDER BY 1";

fn caught_up(id: &str, dataflow: u64) -> String {
    observation(id, dataflow, json!({"frontier": {"time": "5", "is_caught_up": true}}))
}

#[test]
fn after_a_kill_a_frontier_is_unknown_until_it_is_given_again() {
    let folder = tempfile::tempdir().unwrap();
    let stored = ["--data-dir", folder.path().to_str().unwrap()];
    let server = serve(&stored);
    for (id, dataflow) in [("u1", 1), ("u2", 2), ("u3", 3)] {
        server.post(
            &(events(id, dataflow, &["installed", "hydrated"], "") + &caught_up(id, dataflow)),
        );
    }
    stop(server);
    let server = serve(&stored);
    assert_eq!(server.rows(FRESHNESS), "u1 ready f; u2 ready f; u3 ready f", "nothing was lost");
    let behind = json!({"frontier": {"time": "5", "inputs_passed_at": "2026-03-01T09:00:00Z"}});
    server.post(&observation("u2", 2, behind));
    eventually("u1 ready f; u2 lagging t; u3 ready f", || read(folder.path(), FRESHNESS).unwrap());
    drop(server);

    let doubted = "u1 unknown NULL; u2 lagging t; u3 unknown NULL";
    assert_eq!(read(folder.path(), FRESHNESS).unwrap(), doubted);
    stop(serve(&stored));
    let server = serve(&stored);
    assert_eq!(server.rows(FRESHNESS), doubted, "a clean stop brings no news");
    assert!(why(&["--url", &server.url], &["u1"]).contains("The collector was killed"));
    assert_eq!(wait(&server, &["--timeout", "0s", "u1"]).0, 1);
    server.post(&caught_up("u1", 1));
    assert_eq!(server.rows(FRESHNESS), "u1 ready f; u2 lagging t; u3 unknown NULL");
}

#[test]
fn only_what_has_changed_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let (stored, file) =
        (["--data-dir", folder.path().to_str().unwrap()], folder.path().join("observations"));
    let server = serve(&stored);
    let exports = (0..200).map(|number| {
        let id = format!("u{number}");
        events(&id, number, &["installed", "started"], "") + &caught_up(&id, number)
    });
    server.post(&exports.collect::<String>());
    let frontiers =
        || read(folder.path(), "SELECT count(frontier), max(frontier) FROM status").unwrap();
    eventually("200 5", frontiers);
    let before = std::fs::read(&file).unwrap();
    server.post(&observation("u7", 7, json!({"frontier": {"time": "6"}})));
    // What was said of this one before it hydrated must be stored anew.
    server.post(&events("u8", 8, &["hydrated"], ""));
    eventually("200 6", frontiers);
    let after = std::fs::read(&file).unwrap();
    assert!(
        after.starts_with(&before) && after.len() < before.len() + 400,
        "{} bytes",
        after.len()
    );

    // A power cut may leave anything where nothing was synced.
    drop(server);
    std::fs::write(&file, [&after[..], b"not a frame, nor zeros"].concat()).unwrap();
    assert_eq!(frontiers(), "200 6");
}
