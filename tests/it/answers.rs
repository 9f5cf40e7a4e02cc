//! What a host says by itself, and answers that must not depend on where an episode is kept.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use hydralog::{Error, Hydralog};
use serde_json::json;

use crate::hosts;
use crate::support::*;

#[test]
fn a_host_explains_a_stall_on_its_stderr_once_and_says_when_it_ends() {
    hosts::run_if_asked();
    let mut command = hosts::command(&["has a late input", "stderr:"]);
    let mut host = Process(command.stderr(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(host.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let title = r"hydralog: a\u{1b}[31m'; DROP TABLE t; --\n";
    let (first, second) = (lines.next().unwrap(), lines.next().unwrap());
    assert!(first.starts_with(&format!("{title} has been hydrating for ")), "{first}");
    assert!(second.starts_with("  It has been held at time 0 for "), "{second}");
    assert!(second.contains("by the source Input ["), "{second}");
    drop(host.0.stdin.take());
    let rest = Vec::from_iter(lines);
    assert!(matches!(&rest[..], [last] if last.starts_with(title)), "{rest:?}");
}

#[test]
fn a_host_without_a_ledger_says_so_and_one_with_nothing_recorded_says_that() {
    let folder = tempfile::tempdir().unwrap();
    let to_file = Hydralog::to_file(folder.path().join("events.jsonl")).unwrap();
    assert!(matches!(to_file.why(), Err(Error::NoLedger)));
    assert!(Hydralog::start().unwrap().why().unwrap().starts_with("no export is recorded."));
}

#[test]
fn an_episode_is_explained_and_drawn_alike_from_the_ledger_and_from_historys_files() {
    let folder = tempfile::tempdir().unwrap();
    let directory = ["--data-dir", folder.path().to_str().unwrap()];
    let server = serve(&directory);
    let costs = json!([{"operator": "Join", "address": "[1, 2]", "busy_micros": 7000}]);
    let blockers = json!([{"cause": "computing", "operator": "Join", "address": "[1, 2]"}]);
    server.post(&events("u1", 1, &LIFE, r#","name":"totals""#));
    server.post(&events("u1", 2, &["installed", "started"], r#","name":"totals""#));
    server.post(&observation("u1", 2, json!({"operators": costs, "blockers": blockers})));
    server.post(&events("u1", 2, &["dropped"], r#","details":{"cause":"cancelled"}"#));
    let episodes = |server: &Served| {
        let (_, reply) = request(&server.http, "GET /timeline.json HTTP/1.1", "").unwrap();
        let (_, body) = reply.split_once("\r\n\r\n").unwrap();
        serde_json::from_str::<serde_json::Value>(body).unwrap()["episodes"].take()
    };
    let (answer, drawn) = (why(&["--url", &server.url], &[]), episodes(&server));
    assert!(answer.contains("(cancelled)") && answer.contains("100%"), "{answer}");
    assert_eq!(drawn.as_array().unwrap().len(), 2);
    stop(server);

    let server = serve(&[&directory[..], &BRIEF[..]].concat());
    eventually("0", || server.rows("SELECT count(*) FROM episodes"));
    stop(server);
    let is_parquet =
        |path: &std::path::PathBuf| path.extension().is_some_and(|end| end == "parquet");
    assert!(files(folder.path()).iter().any(is_parquet));
    assert_eq!(why(&directory, &[]), answer);
    assert_eq!(episodes(&serve(&directory)), drawn);
}
