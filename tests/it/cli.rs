//! The command line.

use std::process::{Command, Stdio};

use crate::support::*;

fn report(name: &str) -> String {
    let (code, out, err) = hydralog(&[
        "report",
        "--events",
        SAMPLE,
        "--at",
        "2026-03-01 09:00:10.1",
        "--format",
        "csv",
        name,
    ]);
    assert_eq!(code, 0, "{err}");
    out
}

#[test]
fn the_demo_shows_a_runaway_a_reused_id_a_finding_and_a_stall() {
    let (code, out, _) = hydralog(&["demo", "--workers", "2"]);
    assert_eq!(code, 0);
    for expected in [
        " u3        | 00:00:",
        "never_converges | started  | dropped",
        "two_hops        | hydrated | dropped | t",
        "Finding, amplifying: Join [8, 6] read 800 records and wrote 160,000",
        "by the operator Enrich [9, 3] on worker 1",
    ] {
        assert!(out.contains(expected), "{out}");
    }
}

#[test]
fn reports_answer_about_the_sample() {
    assert!(
        report("overview").ends_with("default,live,0,1,1,1,2,0,u2,00:00:02.001,,0,0,0,0,\n"),
        "{}",
        report("overview")
    );
    assert!(
        report("durations")
            .lines()
            .nth(1)
            .unwrap()
            .starts_with("default,u2,2,,live,00:00:00.01,00:00:02.001,")
    );
    assert!(
        report("stuck").contains("default,u2,6,,silent,")
            && report("stuck").contains(",u4,4,,write_blocked,")
    );
    assert!(
        report("dropped").lines().nth(1).unwrap().starts_with("default,u3,3,,dropped,started,")
    );
    assert!(
        report("reused").contains("default,u2,2,1,")
            && report("replicas").contains("default,0,live,2,5,2,")
    );
    assert_eq!(report("check").matches(",ok,0,").count(), 5);
    assert!(
        hydralog(&["report", "--events", SAMPLE, "regressions"])
            .1
            .contains("| 3s             | 2.001s ")
    );
    assert!(
        hydralog(&["report", "--events", SAMPLE]).1.lines().count() <= 36,
        "the overview fits a screen"
    );
}

#[test]
fn exit_codes_tell_failure_from_bad_input() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).display().to_string()
    };
    let (refused, broken, config) = (
        file("r", &events("u1", 1, &["written"], "")),
        file("b", "\n{\"export_id\":1}"),
        file("c", "sql_adr: x"),
    );
    let busy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (busy, empty) =
        (busy.local_addr().unwrap().to_string(), folder.path().display().to_string());
    let cases: [(&[&str], _, &str); 9] = [
        (&["query", "--events", SAMPLE, "SELECT x"], 1, "column \"x\" does not exist"),
        (
            &["query", "--events", SAMPLE, "--at", "2027-01-01", "SELECT 1"],
            0,
            "4 episodes had left by then; --keep-all",
        ),
        (&["query", "--events", &broken, "SELECT 1"], 2, "b:2: event is missing"),
        (&["report", "--events", &refused, "check"], 1, "the rules refused 1 event"),
        (&["serve", "--config", &config], 2, "unknown field `sql_adr`"),
        (&["serve", "--sql-addr", &busy], 2, "cannot listen on"),
        (&["serve", "--sql-addr", "0.0.0.0:0"], 2, "not loopback"),
        (&["serve", "--set", "introspection_interval=1h"], 2, "10ms to 1min"),
        (&["testdrive", &empty], 2, "no .td scripts found"),
    ];
    for (args, code, message) in cases {
        let (actual, _, err) = hydralog(args);
        assert!(actual == code && err.contains(message), "{args:?}: {actual}, {err}");
    }
}

#[test]
fn users_text_stays_text_and_a_dump_reads_back() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    std::fs::write(path("in"), events("=1+1\\u001b[2J</script>", 1, &["installed"], "")).unwrap();
    let dump = |file: &str, format| {
        hydralog(&[
            "query",
            "--events",
            &path(file),
            "--format",
            format,
            "SELECT * FROM episode_events",
        ])
        .1
    };
    assert!(dump("in", "table").contains("=1+1\\u{1b}[2J") && dump("in", "csv").contains(",'=1+1"));
    for format in ["csv", "json"] {
        std::fs::write(path(format), dump("in", format)).unwrap();
        assert_eq!(dump(format, "json"), dump("in", "json"));
    }
    for output in ["t.html", "t.json"] {
        assert_eq!(hydralog(&["timeline", "--events", &path("in"), "-o", &path(output)]).0, 0);
    }
    assert_eq!(std::fs::read_to_string(path("t.html")).unwrap().matches("</script>").count(), 3);
    let trace: serde_json::Value =
        serde_json::from_slice(&std::fs::read(path("t.json")).unwrap()).unwrap();
    assert_eq!(trace["traceEvents"][2]["name"], "queued");
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let mut command = Command::new(BINARY);
    command.args(["query", "--events", SAMPLE, "SELECT * FROM generate_series(1, 50000)"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn wait_passes_only_on_the_current_episode_on_all_workers() {
    let (folder, address) = (tempfile::tempdir().unwrap(), free_address());
    let args = ["--data-dir", folder.path().to_str().unwrap(), "--sql-addr", &address];
    let (server, both) = (serve(&args), |lines: String| {
        lines.clone() + &lines.replace("\"worker_id\":0", "\"worker_id\":1")
    });
    let url = server.url.clone();
    let fails = |args: &[&str], why: &str| {
        let (code, _, err) = hydralog(&[&["wait", "--url", &url, "--timeout", "0"], args].concat());
        assert!(code == 1 && err.contains(why), "{err}");
    };
    fails(&[], "no live user exports");
    fails(&["--replica", "green"], "no live user exports on green");
    let sink = r#","workers":2,"details":{"sink":true}"#;
    server.post(
        &(both(events("u1", 1, &["installed", "hydrated"], sink))
            + &events("u1", 2, &["installed", "hydrated"], sink)),
    );
    fails(&["u1"], "u1 on default: started, not hydrated on worker 1");
    server.post(&both(events("u1", 2, &["installed", "hydrated"], sink)));
    assert_eq!(hydralog(&["wait", "--url", &url]).0, 0);
    fails(&["--stage", "written"], "hydrated, not written");

    let mut waiting = Process(
        Command::new(BINARY)
            .args(["wait", "--url", &url, "--stage", "written", "--timeout", "1m"])
            .stderr(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    std::io::Read::read_exact(waiting.0.stderr.as_mut().unwrap(), &mut [0; 8]).unwrap();
    drop(server);
    let server = serve(&args);
    server.post(&events("u1", 2, &["written"], ""));
    assert!(waiting.0.wait().unwrap().success(), "it rides out a restart");
    server.post(&events("u1", 2, &["dropped"], ""));
    fails(&["u1"], "gave up");
}
