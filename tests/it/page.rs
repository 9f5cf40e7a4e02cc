//! The timeline. The scripts that drive it in Chromium are in `tests/clients/page`.

use std::process::Command;

use hydralog::timeline::{Filter, Sort, Timeline};

use crate::support::*;

#[test]
fn one_round_trip_gives_the_timeline_that_several_do() {
    let server = serve(&["--events", SAMPLE]);
    let mut filter = Filter::default();
    (filter.sort, filter.reverse, filter.critical_path) = (Sort::Installed, true, true);
    (filter.offset, filter.limit) = (1, Some(5));
    block_on(async {
        let client = &connect(&server.url).await;
        let once = Timeline::new(&client.script(&Timeline::sql(&filter)).await.unwrap());
        let loaded = Timeline::load(&filter, |sql| async move { client.query(&sql).await }).await;
        assert_eq!(once.counts(), (5, 7));
        assert_eq!(serde_json::json!(once), serde_json::json!(loaded.unwrap()));
    });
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
