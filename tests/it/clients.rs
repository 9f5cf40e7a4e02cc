//! The clients that people have, at their defaults. Each browses the schema, reads every relation,
//! passes parameters and, if it has one, uses its pool.

use std::process::Command;

use crate::outside::python;
use crate::support::*;

/// A server with episodes, a diagnosis and a table of the engine's.
fn filled() -> Served {
    let server = serve(&[]);
    server.post(&std::fs::read_to_string(SAMPLE).unwrap());
    let blockers = serde_json::json!({"blockers": [{"cause": "input"}]});
    server
        .post(&(events("u9", 9, &["installed", "started"], "") + &observation("u9", 9, blockers)));
    server.rows("CREATE TABLE t (a int NOT NULL, b text); INSERT INTO t VALUES (1, 'x')");
    server
}

fn succeeds(command: &mut Command) -> String {
    let (code, out, err) = run(command);
    assert_eq!((code, &*err), (0, ""), "{command:?}: {out}");
    out
}

#[test]
#[ignore = "needs psql"]
fn psql_lists_and_describes_relations() {
    let server = serve(&[]);
    let psql = |command| succeeds(Command::new("psql").args(["-XAt", &server.url, "-c", command]));
    psql("CREATE TABLE t (a int)");
    assert!(
        psql("\\dt").contains("hydralog|episodes|table") && psql("\\dt").contains("public|t|table")
    );
    assert!(psql("\\dv").contains("mz_compute_exports|view"));
    let episodes = psql("\\d episodes");
    assert!(
        ["run|bigint|", "details|jsonb|", "queue_time|interval|"]
            .iter()
            .all(|column| episodes.contains(column)),
        "{episodes}"
    );
    assert!(
        psql("\\d mz_introspection.mz_compute_exports").starts_with("export_id|text|")
            && psql("\\d t").starts_with("a|integer|")
    );
}

#[test]
#[ignore = "needs Python with psycopg"]
fn psycopg_reads_every_type_in_text_and_binary() {
    python("psycopg_check.py", &[&serve(&["--events", SAMPLE]).url]);
}

#[test]
#[ignore = "needs psql"]
fn psql_shows_descriptions_and_runs_its_other_commands() {
    let server = filled();
    let url = format!("{}?target_session_attrs=read-write", server.url);
    for (command, expected) in [
        ("\\d+ episodes", "export_id|text||||extended|||The export's id, which may be reused."),
        ("\\d+ reports.stuck", "The replica"),
        ("\\d+ t", "a|integer||||plain|||\n"),
        ("\\dt+ status", "hydralog|status|table|hydralog|permanent|heap||One row for each live"),
        ("\\dv+ reports.*", "reports|stuck|view|"),
        ("\\d", "public|t|table|hydralog\n"),
        ("\\df", ""),
        ("\\df age", "pg_catalog|age|"),
        ("\\du", "hydralog|"),
        ("\\dn+", "reports|hydralog|"),
        ("\\l", "hydralog|hydralog|UTF8|"),
        ("\\dx", ""),
        ("\\dT", ""),
        ("\\dp t", "public|t|table|"),
        ("\\sv mz_compute_exports", "SELECT"),
        ("\\copy t (b, a) TO STDOUT CSV", "x,1\n"),
    ] {
        let out = succeeds(Command::new("psql").args(["-XAt", &url, "-c", command]));
        assert!(
            out.contains(expected) && out.is_empty() == expected.is_empty(),
            "{command}: {out}"
        );
    }
}

#[test]
#[ignore = "needs Python with pgcli"]
fn pgcli_completes_names_and_describes_relations() {
    python("pgcli_check.py", &[&filled().url]);
}

#[test]
#[ignore = "needs Python with SQLAlchemy, psycopg, psycopg2 and pandas"]
fn sqlalchemy_reflects_every_relation_with_either_driver() {
    python("sqlalchemy_check.py", &[&filled().url]);
}

#[test]
#[ignore = "needs Python with asyncpg"]
fn asyncpg_uses_a_pool_and_arrays() {
    python("asyncpg_check.py", &[&filled().url]);
}

#[test]
#[ignore = "needs Python with adbc-driver-postgresql"]
fn adbc_reads_every_relation_by_binary_copy() {
    python("adbc_check.py", &[&filled().url]);
}

#[test]
#[ignore = "needs Node.js with pg"]
fn node_postgres_uses_a_pool_and_arrays() {
    succeeds(Command::new("node").args(["tests/clients/node_check.cjs", &filled().url]));
}

#[test]
#[ignore = "needs Java, with the PostgreSQL driver in CLASSPATH"]
fn jdbc_reads_metadata_and_every_column() {
    let server = filled();
    let url = server.url.replace("postgres://hydralog@", "jdbc:postgresql://");
    succeeds(Command::new("java").args([
        "-Duser.timezone=Europe/Berlin",
        "tests/clients/JdbcCheck.java",
        &url,
    ]));
}
