//! The metrics that alerts read, the rules, and the page for the person who is paged.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::hosts;
use crate::support::*;

/// The series of `prefix` that are not zero.
fn nonzero(server: &Served, prefix: &str) -> String {
    let all = metrics(server, prefix);
    let is_zero = |line: &&str| line.rsplit(' ').next().and_then(|n| n.parse().ok()) == Some(0.0);
    all.split("; ").filter(|line| !is_zero(line)).collect::<Vec<_>>().join("; ")
}

#[test]
fn counters_start_at_zero_tell_an_exit_from_a_death_and_leave_with_their_replica() {
    let server = serve(&["--set", "replica_heartbeat_timeout=1s"]);
    assert!(metrics(&server, "anomalies_total").contains(r#"{kind="out_of_order"} 0"#));
    let post = |run: u32, stages: &[&str], more: &str| {
        server.post(&events("u1", 1, stages, &format!(r#","replica":"a","run":{run}{more}"#)))
    };
    let beat = |run: u32, is_last: bool| {
        server.post(&format!(
            r#"{{"event":"heartbeat","replica":"a","run":{run},"goodbye":{is_last}}}"#
        ))
    };
    let of_a = |name: &str| nonzero(&server, &format!("replica_{name}{{replica=\"a\""));
    post(1, &["installed", "hydrated"], "");
    let zeros = r#""exit"} 0; "silence"} 0; "successor"} 0"#;
    assert_eq!(metrics(&server, r#"replica_runs_ended_total{replica="a",ended_by="#), zeros);
    assert_eq!(of_a("exports"), r#",population="user",health="ready"} 1"#);
    assert_eq!(of_a("not_ready_seconds"), "");
    beat(1, true);
    assert_eq!([of_a("runs_ended_total"), of_a("dead")], [r#",ended_by="exit"} 1"#, ""]);

    post(2, &["installed"], "");
    assert!(of_a("not_ready_seconds").starts_with(r#",population="user"} "#));
    post(3, &["installed"], "");
    post(3, &["dropped"], r#","details":{"cause":"panic"}"#);
    beat(3, true);
    beat(3, true);
    assert_eq!([of_a("panics_total"), of_a("dead")], ["} 1", "} 1"]);
    server.rows("ALTER SYSTEM RETIRE REPLICA 'a'");
    assert_eq!(of_a("dead"), "");
    post(4, &["installed", "hydrated"], "");
    beat(4, false);
    eventually("} 1", || of_a("dead"));
    assert_eq!(
        of_a("runs_ended_total"),
        r#",ended_by="exit"} 2; ,ended_by="silence"} 1; ,ended_by="successor"} 1"#
    );
    server.rows("ALTER SYSTEM RETIRE REPLICA 'a'");
    let ending = server.rows("SELECT ended_by FROM replicas WHERE replica = 'a' AND run = 4");
    assert_eq!([of_a("dead"), ending], ["", "silence"]);
    assert_eq!(of_a("runs_begun_total"), "} 4");
    assert_eq!(of_a("unhydrated_episodes_total"), r#",population="user"} 2"#);

    server.rows("ALTER SYSTEM SET compute_lifecycle_retraction_delay = 0");
    eventually("false", || metrics(&server, "").contains(r#"replica="a""#).to_string());
}

#[test]
fn a_replicas_name_stays_one_label() {
    let server = serve(&[]);
    server.post(&events("u1", 1, &["installed"], r#","replica":"a\"} 1\nb\\""#));
    assert!(metrics(&server, "replica_dead").contains(r#"{replica="a\"} 1\nb\\"} 0"#));
}

#[test]
#[ignore = "needs promtool"]
fn the_alert_rules_pass_their_tests_and_read_only_series_that_exist() {
    hosts::run_if_asked();
    let (code, out, err) =
        run(Command::new("promtool").args(["test", "rules", "deploy/alerts.test.yml"]));
    assert_eq!(code, 0, "{out}{err}");
    // Only a replica with a process has the series of memory.
    let server = serve(&[]);
    let _host = hosts::start_as("blue", &["has no fault", &collector_of(&server), "-w", "2"]);
    eventually("true", || metrics(&server, "").contains("replica_memory_bytes{").to_string());
    let (all, rules) = (metrics(&server, ""), include_str!("../../deploy/alerts.yml"));
    let names = regex::Regex::new(r"hydralog_(\w+)").unwrap();
    for name in names.captures_iter(rules) {
        assert!(
            ["{", " "].iter().any(|next| all.contains(&format!("; {}{next}", &name[1]))),
            "{}",
            &name[0]
        );
    }
}

#[test]
#[ignore = "needs promtool"]
fn every_command_on_the_on_call_page_works() {
    hosts::run_if_asked();
    let page = std::fs::read_to_string("docs/on-call.md").unwrap();
    let mut blocks = page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let server = serve(&["--set", "compute_lag_threshold=1s"]);
    let mut next = || {
        let mut shell = Command::new("bash");
        let folder = Path::new(BINARY).parent().unwrap().display();
        let script = format!("start-green() {{ echo; }}\n{}", blocks.next().unwrap());
        shell.args(["-euo", "pipefail", "-c", &script]).env("URL", &server.url);
        shell.env("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap()));
        shell
    };
    let start =
        |replica, role| hosts::start_as(replica, &[role, &collector_of(&server), "-w", "2"]);
    let _blue = start("blue", "has no fault");

    let mut deploy = Process(next().stdout(Stdio::piped()).spawn().unwrap());
    std::io::Read::read_exact(deploy.0.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    let green = start("green", "has no fault");
    assert!(deploy.0.wait().unwrap().success());

    drop(green);
    let _green = start("green", "has fallen behind");
    let stuck = "SELECT export_id, state, cause FROM reports.stuck";
    eventually("held lagging capability", || server.rows(stuck));
    let expected: [&[&str]; 7] = [
        &["SUCCESS: 11 rules"],
        &["| lagging |", "by the operator Hold"],
        &[" green ", "| (unknown) |", " MB |"],
        &["| successor", "| lost "],
        &["| totals ", "| blue"],
        &["| held "],
        &[],
    ];
    for phrases in expected {
        let (code, out, err) = run(&mut next());
        assert!(
            code == 0 && phrases.iter().all(|phrase| out.contains(phrase)),
            "{phrases:?}: {out}{err}"
        );
    }
    assert_eq!(blocks.next(), None);
    assert_eq!(server.rows("SELECT ended_by FROM replicas WHERE replica = 'blue'"), "exit");
}
