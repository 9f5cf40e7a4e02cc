//! The Postgres wire, as tokio-postgres sees it.

use std::io::{Read, Write};
use std::time::{Duration, SystemTime};

use tokio_postgres::NoTls;

use crate::support::{
    SAMPLE, STARTUP, block_on, events, eventually, open, serve, sql_socket, state,
};

const ENDLESS: &str = "SELECT count(*) FROM generate_series(1, 9999999999999)";

#[test]
fn parameters_and_results_travel_in_binary() {
    let server = serve(&["--events", SAMPLE]);
    block_on(async {
        let mut client = open(&server.url).await;
        let sql = "SELECT export_id, hydrated_at, superseded, ARRAY[run, dataflow_id] FROM \
                   episodes \
                   WHERE export_id = $1 AND dataflow_id > $2 AND installed_at > $3 AND fate = \
                   ANY($4::text[]) LIMIT $5";
        let row = client
            .query_one(sql, &[&"u1", &0i64, &SystemTime::UNIX_EPOCH, &vec!["live"], &1i64])
            .await
            .unwrap();
        assert_eq!((row.get(0), row.get(2), row.get(3)), ("u1", false, vec![0i64, 1]));
        assert_eq!(
            row.get::<_, SystemTime>(1),
            SystemTime::UNIX_EPOCH + Duration::from_millis(1_772_355_601_510)
        );
        let text = "'); DROP TABLE t; -- \\' $2";
        assert_eq!(client.query_one("SELECT $1", &[&text]).await.unwrap().get::<_, &str>(0), text);

        let transaction = client.transaction().await.unwrap();
        let portal = transaction.bind("SELECT * FROM episodes", &[]).await.unwrap();
        for (most, count) in [(5, 5), (i32::MAX, 2)] {
            assert_eq!(transaction.query_portal(&portal, most).await.unwrap().len(), count);
        }
    });
}

#[test]
fn errors_have_their_sqlstates_and_the_session_lives() {
    const WIDE: &str = "(SELECT range(k) AS a FROM generate_series(500000, 500000) AS k)";
    const MANY: &str = "generate_series(1, 9999999) AS n";
    const DIVERGING: &str = "SELECT a FROM t UNION ALL SELECT a + 1000 FROM x";
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, "query_memory: 16MB").unwrap();
    let server = serve(&["--config", config.path().to_str().unwrap()]);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("out.csv").display().to_string();
    let doubling: String = (1..40)
        .map(|n| format!(", c{n} AS (SELECT * FROM c{0} UNION ALL SELECT * FROM c{0})", n - 1))
        .collect();
    let cases = [
        ("SELEC 1".to_owned(), "42601"),
        ("SELECT * FROM nowhere".into(), "42P01"),
        ("SELECT nothing FROM episodes".into(), "42703"),
        ("SELECT nothing(1)".into(), "42883"),
        ("SELECT fate, count(*) FROM episodes".into(), "42803"),
        ("ALTER SYSTEM SET introspection_interval = '1ms'".into(), "22023"),
        ("SET nothing = 1".into(), "42704"),
        ("SET statement_timeout = 100".into(), "ok"),
        (ENDLESS.into(), "57014"),
        ("BEGIN; RESET statement_timeout; SELECT 1 / 0".into(), "22012"),
        ("SELECT 1".into(), "25P02"),
        (format!("COMMIT; {ENDLESS}"), "57014"),
        ("RESET ALL".into(), "ok"),
        (format!("SELECT '{}'", "x".repeat(2 << 20)), "54000"),
        (format!("SELECT 1{}", "+1".repeat(400_000)), "54001"),
        (format!("SELECT 1{}", "+1".repeat(100)), "ok"),
        (format!("SELECT {}1{}", "(".repeat(9000), ")".repeat(9000)), "54001"),
        (format!("SELECT 1{}", " UNION SELECT 1, 2".repeat(9000)), "54001"),
        (format!("WITH c0 AS (SELECT 1){doubling} SELECT * FROM c39"), "54001"),
        ("SELECT repeat('x', 2000000000)".into(), "53200"),
        ("SELECT generate_series(1, 99999999999)".into(), "53200"),
        (
            "SELECT repeat('x', 1000000), n % 3000 FROM generate_series(1, 6000) AS n \
             GROUP BY 2 ORDER BY count(*)"
                .into(),
            "53200",
        ),
        (
            "SELECT array_agg(repeat(n::text, 100)) FROM generate_series(1, 9999999) AS n".into(),
            "53200",
        ),
        (
            "SELECT array_agg(repeat(n::text, 1000)) FROM generate_series(1, 50000) AS n".into(),
            "53200",
        ),
        (
            "SELECT repeat(n::text, 1000) FROM generate_series(1, 50000) AS n ORDER BY 1".into(),
            "53200",
        ),
        (format!("SELECT a, n FROM {WIDE}, {MANY}"), "53200"),
        (format!("SELECT (SELECT a FROM {WIDE}), n FROM {MANY}"), "53200"),
        (format!("SELECT a, unnest(a) FROM {WIDE}"), "53200"),
        (format!("SELECT count(*) FROM (SELECT unnest(a) FROM {WIDE})"), "ok"),
        (format!("SELECT sum(n) OVER () FROM {MANY}"), "53200"),
        (format!("SELECT array_agg(n) OVER () FROM {MANY}"), "0A000"),
        ("SELECT array_agg(oid) OVER () FROM pg_catalog.pg_type".into(), "0A000"),
        (format!("CREATE TABLE t (a int); INSERT INTO t SELECT * FROM {MANY}"), "53200"),
        ("INSERT INTO t SELECT * FROM generate_series(1, 1000)".into(), "ok"),
        ("SELECT count(*) FROM t AS x, t AS y".into(), "53200"),
        ("SELECT count(*) FROM t AS x JOIN t AS y USING (a)".into(), "ok"),
        (format!("WITH MUTUALLY RECURSIVE x (a int) AS ({DIVERGING}) SELECT * FROM x"), "53200"),
        ("SELECT fate FROM history ORDER BY hydration_time > '1s', installed_at".into(), "ok"),
        (format!("COPY (SELECT 1) TO '{file}'"), "42501"),
        (format!("CREATE EXTERNAL TABLE x STORED AS CSV LOCATION '{SAMPLE}'"), "0A000"),
        (format!("SELECT * FROM '{SAMPLE}'"), "42P01"),
        ("SELECT 1 INTO x".into(), "0A000"),
    ];
    block_on(async {
        let client = open(&server.url).await;
        for (sql, expected) in cases {
            assert_eq!(state(&client, &sql).await, expected, "{sql:.80}");
        }
    });
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn cancelling_or_hanging_up_drops_a_transient_export() {
    let server = serve(&[]);
    let spin = "WITH MUTUALLY RECURSIVE x (a int) AS (SELECT 1 EXCEPT ALL SELECT a FROM x) \
                SELECT * FROM x";
    block_on(async {
        let (client, watcher) = (open(&server.url).await, open(&server.url).await);
        let started = async || {
            while watcher
                .query("SELECT 1 FROM episodes WHERE fate = 'live'", &[])
                .await
                .unwrap()
                .is_empty()
            {}
        };
        let cancel =
            async { (started().await, client.cancel_token().cancel_query(NoTls).await.unwrap()) };
        assert_eq!(tokio::join!(state(&client, spin), cancel).0, "57014");
        while !watcher.query("SELECT * FROM mz_compute_exports", &[]).await.unwrap().is_empty() {}
        tokio::select! { _ = state(&client, spin) => unreachable!(), () = started() => {} }
    });
    eventually("t1 dropped; t2 dropped", || {
        server.rows("SELECT export_id, fate FROM episodes ORDER BY 1")
    });
}

#[test]
fn a_subscriber_that_falls_behind_is_cut_off() {
    let server = serve(&["--set", "introspection_interval=10ms"]);
    server.rows("CREATE TABLE t (a bigint)");
    block_on(async {
        let (reader, writer) = (open(&server.url).await, open(&server.url).await);
        reader.batch_execute("BEGIN; DECLARE c CURSOR FOR SUBSCRIBE t").await.unwrap();
        let copy = writer
            .copy_out("COPY (SUBSCRIBE mz_compute_exports_per_worker) TO STDOUT")
            .await
            .unwrap();
        let first = futures::StreamExt::next(&mut std::pin::pin!(copy)).await.unwrap().unwrap();
        assert!(first.ends_with(b"\t1\tt1\t0\t0\n"), "{first:?}");
        let writer = open(&server.url).await;
        writer
            .batch_execute(
                "INSERT INTO t SELECT * FROM generate_series(1, 100001); SELECT \
                              count(*) FROM t; INSERT INTO t VALUES (0); SELECT count(*) FROM t",
            )
            .await
            .unwrap();
        assert_eq!(state(&reader, "FETCH ALL c WITH (timeout = '60s')").await, "54000");
    });
    assert_eq!(server.post(&events("u1", 1, &["installed"], "")).0, 200);
}

#[test]
fn statements_sent_together_commit_together_or_say_what_was_kept() {
    let server = serve(&[]);
    server.rows("CREATE TABLE t (a int)");
    block_on(async {
        let client = open(&server.url).await;
        let hint = async |sql| {
            let error = client.batch_execute(sql).await.unwrap_err();
            error.as_db_error().unwrap().hint().unwrap_or_default().to_owned()
        };
        assert_eq!(hint("INSERT INTO t VALUES (1); SELECT 1 / 0").await, "");
        let read_only = "SET TRANSACTION READ ONLY; INSERT INTO t VALUES (2)";
        assert_eq!(state(&client, read_only).await, "25006");
        let kept = hint("INSERT INTO t VALUES (3); SELECT * FROM t; SELECT 1 / 0").await;
        assert!(kept.starts_with("Earlier statements of this request have taken effect"), "{kept}");
        let copy = "INSERT INTO t VALUES (4); INSERT INTO t SELECT a + 10 FROM t";
        assert_eq!(state(&client, copy).await, "ok");
    });
    assert_eq!(server.rows("SELECT a FROM t ORDER BY a"), "3; 4; 13; 14");
}

#[test]
fn what_was_sent_before_terminate_is_carried_out() {
    let server = serve(&[]);
    server.rows("CREATE TABLE t (a bigint)");
    let slow = "SELECT count(*) FROM generate_series(1, 3000000) AS n WHERE n % 3 = 0";
    let send = |sql: &str| {
        let mut socket = sql_socket(&server);
        let length = (sql.len() as u32 + 5).to_be_bytes();
        socket.write_all(STARTUP).unwrap();
        let mut greeting = Vec::new();
        while !greeting.ends_with(b"Z\0\0\0\x05I") {
            assert_eq!((&socket).take(1).read_to_end(&mut greeting).unwrap(), 1);
        }
        socket.write_all(&[b"Q", &length[..], sql.as_bytes(), b"\0X\0\0\0\x04"].concat()).unwrap();
        socket
    };
    drop(send(&format!("INSERT INTO t {slow}")));
    eventually("1000000", || server.rows("SELECT a FROM t"));
    let (mut socket, mut reply) = (send(slow), Vec::new());
    socket.shutdown(std::net::Shutdown::Write).unwrap();
    socket.read_to_end(&mut reply).unwrap();
    assert!(String::from_utf8_lossy(&reply).contains("1000000"), "{reply:?}");
}
