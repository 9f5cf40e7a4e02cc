//! Against other programs: PostgreSQL as the reference for answers, and real clients.

use std::process::Command;

use crate::durability::{BRIEF, stop};
use crate::support::*;

fn postgres() -> String {
    std::env::var("HYDRALOG_TEST_POSTGRES")
        .expect("set HYDRALOG_TEST_POSTGRES to a scratch PostgreSQL's URL")
}

fn python(script: &str, args: &[&str]) {
    let (code, out, err) =
        run(Command::new("python3").arg(format!("tests/clients/{script}")).args(args));
    assert_eq!(code, 0, "{out}{err}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_sql_scripts_pass_against_postgresql() {
    let (code, out, err) =
        hydralog(&["testdrive", "--url", &postgres(), "testdrive/sql", "tests/fixtures/postgres"]);
    assert!(code == 0 && out.ends_with("3 passed, 0 failed\n"), "{out}{err}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn maintained_views_match_postgresql_under_random_writes() {
    let views = [
        "SELECT a, b * 2 AS c, s || '!' AS t FROM l WHERE a > 1 OR s IS NULL",
        "SELECT l.a, r.b, coalesce(l.s, r.s) AS s FROM l, r WHERE l.a = r.a AND l.b < r.b",
        "SELECT x.b, y.s FROM l AS x JOIN r AS y USING (a, s) JOIN l AS z ON z.b = y.b + 1",
        "SELECT s, count(*) AS n, count(DISTINCT b) AS d, sum(b) AS t, min(a) AS lo, max(a) \
         FILTER (WHERE b > 1) AS hi, \
         avg(b::float8) AS m FROM l GROUP BY s HAVING count(*) > 1",
        "SELECT count(b) AS n, sum(a) AS t, max(s) AS s FROM r WHERE a = 0",
        "SELECT DISTINCT a % 2 AS parity, s FROM l",
        "SELECT a FROM l UNION SELECT b FROM r UNION ALL SELECT 1",
        "SELECT a, s FROM l EXCEPT ALL SELECT a, s FROM r",
        "SELECT b FROM l EXCEPT SELECT a FROM r WHERE b = 1",
        "WITH MUTUALLY RECURSIVE p (x int, y int) AS (SELECT a, b FROM l UNION SELECT x, b FROM \
         p JOIN r ON y = a) SELECT * FROM p",
    ];
    let server = serve(&[]);
    block_on(async {
        let (ours, theirs) = (connect(&server.url).await, connect(&postgres()).await);
        ours.execute(
            "CREATE CLUSTER c SIZE 'scale=1,workers=3', REPLICATION FACTOR 2; SET cluster = c",
        )
        .await
        .unwrap();
        for table in ["l", "r"] {
            ours.execute(&format!("CREATE TABLE {table} (a int, b int, s text)")).await.unwrap();
            theirs
                .execute(&format!("CREATE TEMPORARY TABLE {table} (a int, b int, s text)"))
                .await
                .unwrap();
        }
        for (n, view) in views.iter().enumerate() {
            ours.execute(&format!("CREATE MATERIALIZED VIEW v{n} AS {view}")).await.unwrap();
        }
        let mut random = fastrand::Rng::with_seed(2);
        for step in 0..60 {
            let mut pick = |choices: &[&'static str]| choices[random.usize(..choices.len())];
            let (table, numbers) = (pick(&["l", "r"]), ["0", "1", "2", "3", "NULL"]);
            let rows = [0; 3].map(|_| {
                format!(
                    "({}, {}, {})",
                    pick(&numbers),
                    pick(&numbers),
                    pick(&["'x'", "'y'", "NULL"])
                )
            });
            let write = match step % 3 {
                2 => format!(
                    "DELETE FROM {table} WHERE {} IS NOT DISTINCT FROM {}",
                    pick(&["a", "b"]),
                    pick(&numbers)
                ),
                _ => format!("INSERT INTO {table} VALUES {}", rows.join(", ")),
            };
            ours.execute(&write).await.and(theirs.execute(&write).await).unwrap();
            for (n, view) in views.iter().enumerate() {
                let mut actual = ours.query(&format!("SELECT * FROM v{n}")).await.unwrap().rows;
                let mut expected = theirs
                    .query(
                        &view.replace("MUTUALLY RECURSIVE p (x int, y int)", "RECURSIVE p (x, y)"),
                    )
                    .await
                    .unwrap()
                    .rows;
                actual.sort();
                expected.sort();
                assert_eq!(actual, expected, "{view}, after {write}");
            }
        }
    });
}

#[test]
#[ignore = "needs psql"]
fn psql_lists_and_describes_relations() {
    let server = serve(&[]);
    let psql = |command| {
        let (code, out, err) = run(Command::new("psql").args(["-XAt", &server.url, "-c", command]));
        assert_eq!((code, &*err), (0, ""), "{command}");
        out
    };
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
#[ignore = "needs Python with duckdb"]
fn duckdb_reads_settled_history_in_place() {
    let folder = tempfile::tempdir().unwrap();
    let server = serve(&[&["--data-dir", folder.path().to_str().unwrap()], &BRIEF[..]].concat());
    server.post(&std::fs::read_to_string(SAMPLE).unwrap());
    eventually("0", || {
        server.rows("SELECT lingering_episodes FROM retention WHERE population = 'user'")
    });
    stop(server);
    python("duckdb_check.py", &[folder.path().to_str().unwrap()]);
}

#[test]
#[ignore = "needs Python with playwright, and Chromium"]
fn the_timeline_works_in_a_browser() {
    let (folder, mut command) = (tempfile::tempdir().unwrap(), Command::new(BINARY));
    let page = folder.path().join("t.html").display().to_string();
    assert_eq!(hydralog(&["timeline", "--events", SAMPLE, "-o", &page]).0, 0);
    command.env("HYDRALOG_HTTP_TOKEN", "tau");
    python("timeline_check.py", &[&page, &start(command, &[]).http, "tau"]);
}
