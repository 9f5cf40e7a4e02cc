//! The timeline. The scripts that drive it in Chromium are in `tests/clients/page`.

use std::process::Command;

use hydralog::Hydralog;
use hydralog::events::{Recording, Replay};
use hydralog::timeline::{Filter, Sort};
use serde_json::json;

use crate::support::*;

#[test]
fn a_server_gives_through_its_sql_port_the_timeline_that_its_ledger_gives() {
    let mut recording = Recording::default();
    recording.add_file(SAMPLE).unwrap();
    let hydralog = Hydralog::frozen(Replay::default().play(recording).ledger).unwrap();
    let server = hydralog.serve("127.0.0.1:0").unwrap();
    let mut filter = Filter::default();
    (filter.sort, filter.reverse, filter.critical_path) = (Sort::Installed, true, true);
    (filter.offset, filter.limit) = (1, Some(5));
    let url = format!("postgres://{}/hydralog", server.sql_addr());
    let remote = block_on(async { connect(&url).await.timeline(&filter).await }).unwrap();
    assert_eq!(remote.counts(), (5, 7));
    assert_eq!(json!(remote), json!(hydralog.timeline(&filter).unwrap()));
}

#[test]
fn the_file_of_one_replica_says_nothing_of_another_from_the_ledger_or_from_history() {
    let directory = tempfile::tempdir().unwrap();
    let data = ["--data-dir", directory.path().to_str().unwrap()];
    let server = serve(&[&data[..], &["--set", "compute_lifecycle_retraction_delay=0"]].concat());
    // The other replica lends its usual time, and has what this one waits for.
    let other = r#","replica":"payroll""#;
    server.post(&events("u1", 1, &["installed", "started", "hydrated", "dropped"], other));
    server.post(&events("salaries", 2, &["installed"], other));
    server.post(&events("u1", 1, &["installed"], ""));
    let facts =
        json!({"blockers": [{"cause": "dependency"}], "depends_on": [{"export_id": "salaries"}]});
    server.post(&observation("u1", 1, facts));
    eventually("2", || server.rows("SELECT count(*) FROM episodes"));
    let check = |source: &[&str]| {
        let whole = saved_page(source, &[]).2.unwrap();
        assert!(
            whole.contains("usually takes 0") && whole.contains("waits for salaries on payroll")
        );
        let (code, err, file) = saved_page(source, &["--replica", "default"]);
        assert!(code == 0 && err.ends_with("with 1 episode\n"), "{err}");
        assert!(!file.unwrap().contains("payroll"));
    };
    check(&["--url", &server.url]);
    stop(server);
    check(&data);
}

#[test]
fn a_choice_that_matches_nothing_writes_nothing_and_fails() {
    let save = |args| saved_page(&["--events", SAMPLE], args);
    let refusal = "hydralog: no replica \"defualt\" is recorded; these are: default\n";
    assert_eq!(save(&["--replica", "defualt"]), (1, refusal.into(), None));
    let refusal = "hydralog: no chosen export has \"u9\" in its id or name\n";
    assert_eq!(save(&["--filter", "u9"]), (1, refusal.into(), None));
    assert!(save(&["--filter", "U2"]).1.ends_with("with 2 episodes\n"));
}

#[test]
fn a_limit_says_how_much_trouble_it_leaves_out() {
    let server = serve(&[]);
    for number in 0..9 {
        let stages = if number < 6 { &LIFE[..1] } else { &LIFE[..2] };
        server.post(&events(&format!("u{number}"), number, stages, ""));
    }
    let said = |limit| saved_page(&["--url", &server.url], &["--limit", limit]).1;
    assert!(said("3").contains("3 of 9 episodes; it leaves out 3 of the 6 in trouble"));
    assert!(said("6").contains("6 of 9 episodes; it leaves out none in trouble"));
}

fn browse(script: &str) {
    let (folder, mut server, mut python) =
        (tempfile::tempdir().unwrap(), Command::new(BINARY), Command::new("python3"));
    for command in [&mut server, &mut python].into_iter().filter(|_| script == "notices") {
        command.env("HYDRALOG_HTTP_TOKEN", "ταυ");
    }
    let server = start(server, &[]);
    python.args(["-B", &format!("tests/clients/page/{script}.py"), BINARY, &server.url]);
    python.args([&server.http, &server.process.0.id().to_string()]).arg(folder.path());
    let (code, out, err) = run(&mut python);
    assert_eq!(code, 0, "{out}{err}");
}

#[test]
#[ignore = "needs Python with playwright, and Chromium"]
fn opens_on_the_trouble_and_reaches_every_row() {
    browse("trouble");
}

#[test]
#[ignore = "needs Python with playwright, and Chromium"]
fn an_opened_episode_says_why_live_saved_and_in_the_trace() {
    browse("why");
}

#[test]
#[ignore = "needs Python with playwright, and Chromium"]
fn says_what_is_going_on() {
    browse("notices");
}

#[test]
#[ignore = "needs Python with playwright, and Chromium"]
fn updates_disturb_nothing_and_a_link_keeps_the_choices() {
    browse("live");
}

#[test]
#[ignore = "needs Python with playwright, and Chromium"]
fn fits_any_screen() {
    browse("layout");
}

#[test]
#[ignore = "needs Python with playwright, and Chromium"]
fn the_keyboard_and_the_pointer_reach_everything() {
    browse("pointing");
}

#[test]
#[ignore = "needs Python with playwright, and Chromium"]
fn a_saved_file_needs_no_network() {
    browse("saved");
}

#[test]
#[ignore = "needs Python with playwright, and Chromium"]
fn the_graph_opens_on_the_cause_and_folds_colours_and_finds() {
    browse("graph");
}

#[test]
#[ignore = "needs Python with playwright, and Chromium"]
fn a_graph_of_two_thousand_operators_stays_readable() {
    browse("large_graph");
}

#[test]
#[ignore = "needs Python with playwright, and Chromium"]
fn a_killed_run_shows_its_climb() {
    browse("course");
}

#[test]
#[ignore = "needs Python with playwright, and Chromium"]
fn names_in_any_script_stay_whole_and_in_order() {
    browse("names");
}

#[test]
#[ignore = "needs Python with playwright, and Chromium"]
fn the_list_and_the_panel_keep_their_places() {
    browse("scrolling");
}

#[test]
#[ignore = "needs Python with playwright, and Chromium"]
fn trouble_ends_and_a_wrong_clock_is_named() {
    browse("endings");
}
