//! The queries behind `report check`, on tables that break the rules. A ledger never makes those.

use hydralog::Hydralog;
use hydralog::reports::{Report, introspection_check_sql};
use hydralog::sql::Database;

use crate::support::*;

/// A sound episode, as `stage@second`.
const SOUND: &str =
    "installed@1 started@2 hydrated@3 write_blocked@4 write_unblocked@5 written@6 dropped@7";

/// One worker's rows of one dataflow of `u1`.
fn rows(worker: u32, dataflow: u32, stages: &str) -> Vec<String> {
    let row = |stage: &str| {
        let (event, second) = stage.split_once('@').unwrap();
        format!("{worker}, {dataflow}, '{event}', TIMESTAMPTZ '2026-03-01 09:00:0{second}Z'")
    };
    stages.split_whitespace().map(row).collect()
}

/// A subquery with these rows, each of which is about `u1`, and a last one that is left out.
fn table(columns: &str, rows: &[String], stand_in: &str) -> String {
    let rows: String = rows.iter().map(|row| format!("('r', 1, 'u1', {row}), ")).collect();
    format!(
        "(SELECT * FROM (VALUES {rows}('r', 0, '', {stand_in})) \
         AS t (replica, run, export_id, {columns}) WHERE run = 1)"
    )
}

/// The rules that `sql` finds broken, when its relations are replaced by these.
fn broken(sql: &str, (of_events, events): (&str, &[String]), (other, by): (&str, &str)) -> String {
    let columns = "worker_id, dataflow_id, event, occurred_at";
    let events = table(columns, events, &rows(0, 0, "none@0")[0]);
    assert!(sql.contains(of_events) && sql.contains(other));
    let sql = sql.replace(of_events, &events).replace(other, by);
    let sql = format!("SELECT left(\"check\", 2) FROM ({sql}) WHERE result <> 'ok' ORDER BY 1");
    text(&block_on(Database::new(&Hydralog::start().unwrap()).unwrap().query(&sql)).unwrap())
}

/// Each of `episodes` is `dataflow_id, superseded, fate`.
fn by_the_report(events: &[String], episodes: &[&str]) -> String {
    let episodes: Vec<_> = episodes.iter().map(|row| row.to_string()).collect();
    let episodes = table("dataflow_id, superseded, fate", &episodes, "0, true, ''");
    let sql = Report::named("check").unwrap().sql_with(&Default::default());
    broken(&sql, ("hydralog.episode_events", events), ("hydralog.episodes", &episodes))
}

/// Each of `exports` is `worker_id, dataflow_id`.
fn by_introspection(events: &[String], exports: &[&str]) -> String {
    let exports: Vec<_> = exports.iter().map(|row| row.to_string()).collect();
    broken(
        introspection_check_sql(),
        ("mz_introspection.mz_compute_lifecycle_events_per_worker", events),
        (
            "mz_introspection.mz_compute_exports_per_worker",
            &table("worker_id, dataflow_id", &exports, "0, 0"),
        ),
    )
}

/// What both queries say of one worker's rows, when the other relation agrees with those.
fn by_both(stages: &str) -> [String; 2] {
    let (events, is_dropped) = (rows(0, 1, stages), stages.contains("dropped"));
    let episode = if is_dropped { "1, false, 'dropped'" } else { "1, false, 'live'" };
    let exports: &[_] = if is_dropped { &[] } else { &["0, 1"] };
    [by_the_report(&events, &[episode]), by_introspection(&events, exports)]
}

#[test]
fn sound_rows_break_no_rule() {
    for stages in [SOUND, "installed@1", "installed@1 started@1 hydrated@1 written@1"] {
        assert_eq!(by_both(stages), ["", ""], "{stages}");
    }
}

#[test]
fn a_repeated_stage_breaks_rule_1() {
    assert_eq!(by_both(&format!("{SOUND} started@2")), ["R1", "R1"]);
}

#[test]
fn two_current_incarnations_break_rule_2() {
    let mixed = [rows(0, 1, "installed@1"), rows(1, 2, "installed@2")].concat();
    assert_eq!(by_the_report(&mixed, &["1, false, 'live'", "2, false, 'live'"]), "R2");
    assert_eq!(by_the_report(&mixed, &["1, true, 'live'", "2, false, 'live'"]), "");
    assert_eq!(by_introspection(&mixed, &["0, 1", "1, 2"]), "R2");
}

#[test]
fn each_unmet_need_and_each_step_back_in_time_breaks_rule_3() {
    let hydrated = "installed@1 started@2 hydrated@3";
    let cases = [
        "started@2",
        "installed@1 hydrated@3",
        "installed@1 started@2 write_blocked@4",
        "installed@1 started@2 written@6",
        &format!("{hydrated} write_unblocked@5"),
        &format!("{hydrated} write_blocked@4 written@6"),
        "installed@1 started@0",
        "installed@1 started@2 hydrated@1",
        &format!("{hydrated} write_blocked@2"),
        &format!("{hydrated} write_blocked@4 write_unblocked@3"),
        &format!("{hydrated} written@2"),
        &format!("{hydrated} write_blocked@4 write_unblocked@5 written@4"),
        &format!("{hydrated} dropped@2"),
    ];
    for stages in cases {
        let [report, introspection] = by_both(stages);
        assert_eq!(report, "R3", "{stages}");
        // The query that other servers get too has no rule about a blocked write.
        assert!(introspection == "R3" || stages.contains("blocked"), "{stages}");
    }
}

#[test]
fn each_kind_of_orphan_breaks_rule_4() {
    let (live, dropped) = (rows(0, 1, "installed@1"), rows(0, 1, SOUND));
    assert_eq!(by_the_report(&live, &[]), "R4", "rows of no episode");
    assert_eq!(by_the_report(&[], &["1, false, 'live'"]), "R4", "an episode with no rows");
    assert_eq!(by_the_report(&live, &["1, false, 'dropped'"]), "R4", "no mark of its drop");
    assert_eq!(by_introspection(&live, &[]), "R4", "neither an export nor a drop");
    assert_eq!(by_introspection(&dropped, &["0, 1"]), "R4", "both");
    assert_eq!(by_introspection(&[], &["0, 1"]), "R4", "an export with no rows");
    assert_eq!(by_introspection(&live, &["0, 2"]), "R4", "an export of another dataflow");
}

#[test]
fn an_episode_that_is_in_history_twice_fails_the_check() {
    for (dataflows, expected) in [(["1", "2"], ""), (["1", "1"], "hi")] {
        let history = table("dataflow_id", &dataflows.map(String::from), "0");
        let sql = Report::named("check").unwrap().sql_with(&Default::default());
        assert_eq!(
            broken(&sql, ("hydralog.episode_events", &[]), ("hydralog.history", &history)),
            expected
        );
    }
}
