//! The reports, and what they make of lost episodes, wrong clocks, and the files that a crash leaves.

use std::process::{Command, Stdio};

use hydralog::reports::Report;
use serde_json::json;

use crate::support::*;

/// The lines for the stages of one episode on a single worker, each at so many seconds past nine.
fn lines(run: u32, id: &str, stages: &[(&str, u32)]) -> String {
    let line = |(stage, second): &(&str, u32)| {
        let at = format!("09:{:02}:{:02}", second / 60, second % 60);
        events(id, 1, &[stage], &format!(r#","run":{run},"workers":1"#)).replace("09:00:00", &at)
    };
    stages.iter().map(line).collect()
}

#[test]
fn a_lost_episode_took_at_least_until_its_last_heartbeat_in_every_report() {
    let (server, folder) = (serve(&[]), tempfile::tempdir().unwrap());
    server.post(&lines(1, "u1", &[("installed", 0), ("hydrated", 10), ("dropped", 20)]));
    server.post(&lines(2, "u0", &[("installed", 60), ("hydrated", 61)]));
    server.post(&lines(2, "u1", &[("installed", 60), ("started", 64)]));
    server.post(r#"{"event":"heartbeat","run":2,"occurred_at":"2026-03-01T09:18:04Z"}"#);
    server.post(r#"{"event":"heartbeat","run":3}"#);
    let report = |name| hydralog(&["report", "--url", &server.url, "--format", "csv", name]);
    let expected = [
        ("overview", ",u1,00:17:00,at least,"),
        ("durations", "default,u1,1,,lost,00:00:04,00:17:00,,at least\n"),
        ("dropped", ",lost,started,f,successor,2026-03-01 09:01:00+00,00:17:04,at least,\n"),
        ("regressions", "default,u1,1,,00:17:00,00:00:10,1,102"),
        ("replicas", ",2026-03-01 09:00:10+00,00:00:10,,successor,\n"),
        ("replicas", ",2026-03-01 09:01:01+00,,00:17:04,successor,"),
    ];
    for (name, line) in expected {
        let (code, out, err) = report(name);
        assert!(code == 0 && out.contains(line), "{name}: {out}{err}");
        assert!(err.contains("clocks disagree") && err.contains("behind the ledger's"), "{err}");
    }
    let trace = folder.path().join("trace.json");
    hydralog(&["timeline", "--url", &server.url, "-o", trace.to_str().unwrap()]);
    let trace: serde_json::Value = serde_json::from_slice(&std::fs::read(trace).unwrap()).unwrap();
    let slices = trace["traceEvents"].as_array().unwrap().iter();
    let cut = slices
        .filter(|slice| slice["args"]["duration"] == "at least" && slice["name"] == "hydrating");
    assert_eq!(Vec::from_iter(cut.map(|slice| &slice["dur"])), [1_020_000_000]);
}

#[test]
fn events_come_from_several_files_and_stdin_and_a_torn_line_costs_a_warning() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, text: String| {
        let path = folder.path().join(name);
        std::fs::write(&path, text).map(|()| path.display().to_string()).unwrap()
    };
    let of = |id| lines(1, id, &[("installed", 0), ("hydrated", 1)]);
    let (a, b, c) =
        (file("a", of("u1")), file("b", of("u2") + "{\"export_id\":\"u"), file("c", of("u3")));
    let sql = "SELECT count(*) AS n FROM status WHERE health = 'ready'";
    let spellings: [&[&str]; 3] = [
        &["--events", &a, &b, "-", sql],
        &["--events", &a, "--events", &b, "--events", "-", sql],
        &[sql, "--events", "-", &a, &b],
    ];
    for args in spellings {
        let stdin = Stdio::from(std::fs::File::open(&c).unwrap());
        let (code, out, err) =
            run(Command::new(BINARY).args(["query", "--format", "csv"]).args(args).stdin(stdin));
        assert_eq!((code, &*out), (0, "n\n3\n"), "{err}");
        assert!(err.contains(&format!("warning: {b}:3: the line is cut short")), "{err}");
    }
    assert_eq!(
        hydralog(&["report", "--events", &a, &c, "durations", "--format", "csv"]).1.lines().count(),
        3
    );
    for (args, cause) in [
        (["report", "--events", &a, "stuk"], "nor one of the reports"),
        (["query", "--events", &a, &b], "give the SQL"),
    ] {
        let (code, _, err) = hydralog(&args);
        assert!(code == 2 && err.contains(cause), "{err}");
    }
}

/// `lines`, moved to another replica.
fn on(replica: &str, lines: String) -> String {
    lines.replace("{\"export_id\"", &format!(r#"{{"replica":"{replica}","export_id""#))
}

fn hydration(run: u32, id: &str, [from, to]: [u32; 2], facts: serde_json::Value) -> String {
    let facts =
        observation(id, 1, facts).replace(r#""worker_id""#, &format!(r#""run":{run},"worker_id""#));
    lines(run, id, &[("installed", from), ("started", from)])
        + &facts
        + &lines(run, id, &[("hydrated", to)])
}

#[test]
fn each_report_is_a_view_and_can_be_of_one_replica() {
    let holder = tempfile::NamedTempFile::new().unwrap();
    let activity =
        serde_json::json!({"activity": {"by_operator": [{"operator": "Scan", "bytes": 9}]}});
    let holding = events("u1", 1, &["installed"], "") + &observation("u1", 1, activity.clone());
    std::fs::write(&holder, on("holder", holding)).unwrap();
    let server = serve(&["--events", SAMPLE, holder.path().to_str().unwrap()]);
    for report in Report::ALL {
        let view = server.rows(&format!("SELECT * FROM reports.{}", report.name()));
        assert!(
            !view.is_empty() && view == server.rows(&report.sql_with(&Default::default())),
            "{}: {view}",
            report.name()
        );
    }

    let server = serve(&[]);
    for replica in ["blue", "it's green"] {
        server.post(&on(
            replica,
            lines(1, "u1", &[("installed", 0), ("hydrated", 1), ("dropped", 2)]),
        ));
        server.post(&on(replica, lines(2, "u1", &[("installed", 3), ("hydrated", 5)])));
        let facts = serde_json::json!({"run": 2, "activity": activity["activity"]});
        server.post(&on(replica, observation("u1", 1, facts)));
    }
    let report = |args: &[&str]| {
        hydralog(&[&["report", "--url", &server.url, "--format", "csv"], args].concat())
    };
    server.post(&on("it's green", lines(2, "u2", &[("installed", 3)])));
    assert_eq!(report(&["stuck", "--fail-if-any", "--replica", "blue"]).0, 0);
    assert_eq!(report(&["stuck"]).0, 0);
    let (code, out, err) = report(&["stuck", "--fail-if-any"]);
    assert!(code == 1 && out.contains(",u2,") && err.contains("`stuck` has 1 row"), "{err}");
    let (code, _, err) = report(&["stuck", "--fail-if-any", "--replica", "bleu"]);
    assert!(code == 2 && err.contains("these are: blue, it's green"), "{err}");
    server.post(&on("blue", lines(2, "u2", &[("installed", 3)])));
    for name in Report::ALL.iter().map(|report| report.name()) {
        let (code, out, err) = report(&[name, "--replica", "it's green"]);
        assert!(code == 0 && !out.contains("blue"), "{name}: {out}{err}");
        assert!(out.contains("it's green") || name == "check", "{name}: {out}");
    }
}

#[test]
fn stuck_counts_the_runs_of_a_crash_loop_also_between_two_of_them() {
    let server = serve(&[]);
    let stuck = || {
        server
            .rows("SELECT export_id, state, since, not_ready_since, runs FROM reports.stuck")
            .replace("2026-03-01 09:", "")
    };
    let attempt = |run| lines(run, "u1", &[("installed", 60 * run), ("started", 60 * run + 1)]);
    server.post(&attempt(1));
    server.post(&lines(2, "u1", &[("installed", 120), ("hydrated", 130)]));
    server.post(&attempt(3));
    assert_eq!(stuck(), "u1 hydrating 03:01+00 03:00+00 1");
    server.rows("ALTER SYSTEM RETIRE REPLICA 'default'");
    assert_eq!(stuck(), "", "nobody waits for a replica that is retired");
    server.post(&(attempt(4) + &attempt(5)));
    assert_eq!(stuck(), "u1 hydrating 05:01+00 03:00+00 3");
    server.post(r#"{"event":"heartbeat","run":5,"goodbye":true}"#);
    assert_eq!(stuck(), "u1 lost 05:01+00 03:00+00 3");
    server.post(&lines(6, "u1", &[("installed", 400), ("hydrated", 401)]));
    assert_eq!(stuck(), "");
}

#[test]
fn regressions_compares_replicas_and_names_the_operator_that_grew_most() {
    let server = serve(&[]);
    let costs = |dataflow: u32, seconds: [u64; 2]| {
        let cost = |(at, name): (usize, &str)| json!({"operator": name, "address": format!("[{dataflow}, {at}]"), "busy_micros": seconds[at] * 1_000_000});
        json!({"operators": Vec::from_iter(["Reduce", "Join"].into_iter().enumerate().map(cost))})
    };
    server.post(&on("blue", hydration(1, "u1", [0, 10], costs(3, [60, 1]))));
    server.post(&on("green", hydration(1, "u1", [20, 120], costs(4, [70, 31]))));
    let report = |args: &[&str]| {
        let (_, out, err) = hydralog(
            &[&["report", "regressions", "--url", &server.url, "--format", "csv"], args].concat(),
        );
        out.lines().skip(1).chain(err.lines()).collect::<Vec<_>>().join("; ")
    };
    assert_eq!(report(&[]), r#"green,u1,1,,00:01:40,00:00:10,1,10,,blue,"Join [4, 1]",00:00:30"#);

    server.post(&on("green", hydration(2, "u1", [200, 300], json!({"blockers": []}))));
    assert_eq!(report(&[]), "green,u1,1,,00:01:40,00:01:40,1,1,,,,");
    assert_eq!(report(&["--against", "blue"]), "green,u1,1,,00:01:40,00:00:10,1,10,,blue,,");
    assert_eq!(report(&["--against", "green"]), "blue,u1,1,,00:00:10,00:01:40,2,0.1,,green,,");
    assert!(report(&["--against", "bleu"]).contains("no replica \"bleu\""));
}

#[test]
fn the_expected_time_is_the_median_on_the_replica_or_else_on_any_also_from_files() {
    let folder = tempfile::tempdir().unwrap();
    let server = serve(&[&["--data-dir", folder.path().to_str().unwrap()], &BRIEF[..]].concat());
    for (run, seconds) in [(1, 2), (2, 50), (3, 4)] {
        server.post(&on("blue", lines(run, "u1", &[("installed", 0), ("hydrated", seconds)])));
    }
    eventually("1", || server.rows("SELECT count(*) FROM episodes"));
    stop(server);
    let server = serve(&["--data-dir", folder.path().to_str().unwrap()]);
    let started = [("installed", 0), ("started", 0)];
    server.post(&on("green", lines(1, "u1", &started) + &lines(1, "u2", &started)));
    server.post(&on("red", lines(1, "u1", &[("installed", 0), ("hydrated", 8)])));
    assert_eq!(
        server.rows("SELECT replica, expected_hydration_time, expected_from FROM status ORDER BY 1, export_id"),
        "blue 00:00:26 NULL; green 00:00:06 blue,red; green NULL NULL; red 00:00:04 blue"
    );
    let (_, err) = wait(&server, &["--timeout", "0", "--replica", "green"]);
    assert!(
        err.contains("not hydrated on worker 0; it usually takes 6s on blue and red\n"),
        "{err}"
    );
    assert!(why(&["--url", &server.url], &["--replica", "green", "u1"]).contains("usually takes"));
}

#[test]
fn the_critical_path_follows_the_dependency_that_hydrated_last() {
    let server = serve(&[]);
    let export = |id, times, on: &[&str]| {
        let on = Vec::from_iter(on.iter().map(|id| json!({"export_id": id})));
        server.post(&hydration(1, id, times, json!({"depends_on": on})));
    };
    let path = || server.rows("SELECT step, export_id, took, bound FROM reports.critical_path");
    export("ancient", [0, 1], &[]);
    export("slow", [5, 35], &["ancient", "last"]);
    export("quick", [5, 8], &[]);
    export("aside", [5, 44], &[]);
    export("joined", [6, 42], &["quick", "slow"]);
    export("last", [6, 45], &["joined", "quick"]);
    assert_eq!(path(), "1 slow 00:00:30 NULL; 2 joined 00:00:07 NULL; 3 last 00:00:03 NULL");

    let unfinished = hydration(1, "stuck", [6, 0], json!({"depends_on": [{"export_id": "aside"}]}));
    server.post(unfinished.trim_end().rsplit_once('\n').unwrap().0);
    server.post(r#"{"event":"heartbeat","run":1,"occurred_at":"2026-03-01T09:01:00Z"}"#);
    server.post(r#"{"event":"heartbeat","run":1,"goodbye":true}"#);
    assert_eq!(path(), "1 aside 00:00:39 NULL; 2 stuck 00:00:16 at least");
}
