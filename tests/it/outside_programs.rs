//! Materialize's relations, for programs that only report.

use crate::support::*;

#[test]
fn an_outside_program_is_unhydrated_until_it_has_hydrated_and_again_once_it_is_dead() {
    let server = serve(&["--set", "replica_heartbeat_timeout=1h"]);
    let blue = r#","replica":"blue","name":"orders""#;
    let hydrated = events("u1", 1, &["hydrated"], blue).replace("09:00:00Z", "09:00:02Z");
    let unhydrated = || {
        server.rows(
            "SELECT o.name, o.type, r.name FROM mz_internal.mz_hydration_statuses h \
             JOIN mz_cluster_replicas r ON r.id = h.replica_id \
             JOIN mz_objects o ON o.id = h.object_id AND o.cluster_id = r.cluster_id \
             WHERE NOT h.hydrated",
        )
    };
    let times = || server.rows("SELECT * FROM mz_internal.mz_compute_hydration_times ORDER BY 1");
    server.post(&events("u1", 1, &["installed", "hydrated"], r#","replica":"green""#));
    server.post(&events("u1", 1, &["installed"], blue));
    server.post(&events("t1", 2, &["installed"], r#","replica":"blue""#));
    assert_eq!([unhydrated(), times()], ["orders export blue", "blue u1 NULL; green u1 0"]);
    server.post(&hydrated);
    assert_eq!([unhydrated(), times()], ["", "blue u1 2000000000; green u1 0"]);

    server.post(r#"{"event":"heartbeat","replica":"blue"}"#);
    server.rows("ALTER SYSTEM SET replica_heartbeat_timeout = '1s'");
    eventually("orders export blue", unhydrated);
    server.rows("ALTER SYSTEM RETIRE REPLICA 'blue'");
    assert_eq!([unhydrated(), times()], ["", "green u1 0"]);
}

#[test]
fn a_recordings_history_has_the_episodes_that_have_left() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let an_hour_later = events("u2", 2, &["installed"], "").replace("T09", "T10");
    std::fs::write(&file, events("u1", 1, &LIFE, "") + &an_hour_later).unwrap();
    let source = ["--events", file.path().to_str().unwrap()];
    let whole = [source[0], source[1], "--keep-all"];
    assert_eq!(csv(&source, "SELECT export_id FROM episodes"), "u2");
    assert_eq!(csv(&source, "SELECT export_id FROM history ORDER BY 1"), "u1; u2");
    for sql in ["SELECT * FROM history_events ORDER BY 3, 6", "SELECT * FROM reports.dropped"] {
        assert_eq!(csv(&source, sql), csv(&whole, sql));
    }
}
