//! The timeline. The scripts that drive it in Chromium are in `tests/clients/page`.

use std::process::Command;

use hydralog::Hydralog;
use hydralog::events::{Recording, Replay};
use hydralog::timeline::{Filter, Sort};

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
    assert_eq!(serde_json::json!(remote), serde_json::json!(hydralog.timeline(&filter).unwrap()));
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
