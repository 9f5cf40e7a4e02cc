//! Against other programs: PostgreSQL as the reference for answers, and real clients.

use std::process::Command;

use crate::support::*;

pub fn postgres() -> String {
    std::env::var("HYDRALOG_TEST_POSTGRES")
        .expect("set HYDRALOG_TEST_POSTGRES to a scratch PostgreSQL's URL")
}

pub fn python(script: &str, args: &[&str]) {
    let (code, out, err) =
        run(Command::new("python3").arg(format!("tests/clients/{script}")).args(args));
    assert_eq!(code, 0, "{out}{err}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_sql_scripts_pass_against_postgresql() {
    let (code, out, err) =
        hydralog(&["testdrive", "--url", &postgres(), "testdrive/sql", "tests/fixtures/postgres"]);
    assert!(code == 0 && out.ends_with("6 passed, 0 failed\n"), "{out}{err}");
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

/// Has pyarrow, pandas, polars and DuckDB read `directory`, and give the answers of `server`.
fn dataframes_agree_with(server: &Served, directory: &std::path::Path, id: &str) {
    let counts = ["history", "history_events"].map(|relation| {
        // The other tools see only the episodes that have left the ledger.
        server.rows(&format!(
            "SELECT count(*), count(*) FILTER (WHERE export_id = '{id}') FROM {relation} AS h \
             LEFT ANTI JOIN episodes AS e USING (replica, run, export_id, dataflow_id)"
        ))
    });
    python("dataframes_check.py", &[directory.to_str().unwrap(), id, &counts[0], &counts[1]]);
}

#[test]
#[ignore = "needs Python with pyarrow, pandas, polars and duckdb"]
fn dataframes_count_each_row_once_while_the_server_merges_files() {
    let folder = tempfile::tempdir().unwrap();
    let server = serve(&[&["--data-dir", folder.path().to_str().unwrap()], &BRIEF[..]].concat());
    let named = |end: &str| {
        let all = files(folder.path());
        all.iter().filter(|path| path.to_str().unwrap().ends_with(end)).count()
    };
    for round in 1..=3 {
        let batch: String = (0..10).map(|n| events(&format!("u{n}"), round, &LIFE, "")).collect();
        let later = batch.replace("09:00:00", &format!("09:00:0{round}"));
        assert!(server.post(&later).1.contains(r#""accepted":30"#));
        // The events of this round's checkpoint are the last file to be published.
        eventually("1", || named(&format!("{round:010}-1.parquet")).to_string());
        assert_eq!(server.rows("SELECT count(*) FROM history"), format!("{round}0"));
        dataframes_agree_with(&server, folder.path(), "u3");
    }
    assert!(named(".retired") > 0, "no file was replaced");
}

#[test]
#[ignore = "needs Python with pyarrow, pandas, polars and duckdb"]
fn dataframes_filter_the_history_of_an_upgraded_directory() {
    let folder = copy_of("data-v1-killed");
    let args = ["--data-dir", folder.path().to_str().unwrap()];
    stop(serve(&args));
    dataframes_agree_with(&serve(&args), folder.path(), "u1");
}
