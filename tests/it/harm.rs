//! Statements and senders that would take a collector down.

use std::time::Duration;

use crate::support::{Served, block_on, events, eventually, metrics, open, request, serve, state};

const MILLION: &str = "generate_series(1, 1000000)";

/// A join that runs for hours, and gives no row after its first moments.
fn endless() -> String {
    format!("SELECT count(*) FROM {MILLION} a(v), {MILLION} b(v) WHERE a.v + b.v = 7")
}

fn list(count: usize, item: fn(usize) -> String) -> String {
    Vec::from_iter((0..count).map(item)).join(", ")
}

fn serve_with_memory(bound: &str, args: &[&str]) -> Served {
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, format!("query_memory: {bound}")).unwrap();
    serve(&[&["--config", config.path().to_str().unwrap()], args].concat())
}

/// Fails, rather than hangs, if the server never answers.
fn answered<T>(work: impl Future<Output = T>) -> T {
    block_on(async {
        tokio::time::timeout(Duration::from_secs(240), work).await.expect("an answer")
    })
}

/// Waits until the server has stopped computing.
fn comes_to_rest(server: &Served) {
    let ticks = || {
        let stat =
            std::fs::read_to_string(format!("/proc/{}/stat", server.process.0.id())).unwrap();
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>()
    };
    eventually("at rest", || {
        let before = ticks();
        std::thread::sleep(Duration::from_millis(500));
        if ticks() - before <= 1 { "at rest" } else { "computing" }.into()
    });
}

#[test]
fn a_timeout_ends_the_work_wherever_it_is() {
    let (server, zeros) = (serve(&[]), format!("(SELECT v, v / 9999999 AS k FROM {MILLION} t(v))"));
    let statements = [
        endless(),
        format!("SELECT count(*) FROM {zeros} a JOIN {zeros} b ON a.k = b.k AND a.v + b.v = 7"),
        format!("SELECT count(*) FROM {zeros} a WHERE k IN (SELECT k FROM {zeros} b)"),
        format!("SELECT max(m) FROM (SELECT median(v) OVER (ORDER BY v) m FROM {MILLION} t(v))"),
        format!(
            "SELECT max(levenshtein(repeat('a', 3000) || v, repeat('b', 3000))) FROM {MILLION} t(v)"
        ),
        format!(
            "SELECT count(*) FROM {MILLION} t(v) GROUP BY CUBE ({})",
            list(12, |n| format!("v / {n}1"))
        ),
        format!("SELECT 1{}", "+1".repeat(490)),
        format!("SELECT count(*) FROM {MILLION} t(v) WHERE v::text ~ (v || '?[^a]{{0,900}}c')"),
        format!(
            "SELECT count(*) FROM {MILLION} t(v) WHERE repeat('a', 3000) || v LIKE repeat('%a_', 500) || v || 'b'"
        ),
        "WITH RECURSIVE x (n) AS (SELECT 1 UNION ALL SELECT n FROM x) SELECT count(*) FROM x"
            .into(),
        format!("BEGIN; DECLARE c CURSOR FOR {}; FETCH c", endless()),
    ];
    answered(async {
        let client = open(&server.url).await;
        for sql in statements {
            client.batch_execute("SET statement_timeout = '500ms'").await.unwrap();
            assert_eq!(state(&client, &sql).await, "57014", "{sql:.200}");
            assert_eq!(state(&client, "ROLLBACK; RESET ALL; SELECT 1").await, "ok");
        }
        for long in [
            "SELECT levenshtein(repeat('a', 300000), repeat('b', 300000))",
            "SELECT repeat('a', 300000) LIKE repeat('%a_', 3000) || 'b'",
            "SELECT regexp_like(repeat('ab', 500000), 'a(a|b){900}c')",
        ] {
            assert_eq!(state(&client, long).await, "54000", "{long}");
        }
    });
    comes_to_rest(&server);
}

#[test]
fn everything_answers_beside_endless_statements_and_hanging_up_ends_them() {
    let (server, sql) = (serve(&[]), endless());
    answered(async {
        let mut clients = Vec::new();
        for _ in 0..20 {
            clients.push(open(&server.url).await);
        }
        let busy =
            futures::future::select_all(clients.iter().map(|own| Box::pin(state(own, &sql))));
        let others = async {
            tokio::time::sleep(Duration::from_secs(3)).await;
            assert_eq!(state(&open(&server.url).await, "SELECT * FROM status").await, "ok");
            assert_eq!(server.post(&events("u1", 1, &["installed"], "")).0, 200);
            assert_eq!(request(&server.http, "GET /healthz HTTP/1.1", "").unwrap().0, 200);
            assert!(!metrics(&server, "rows").is_empty());
            clients[0].cancel_token().cancel_query(tokio_postgres::NoTls).await.unwrap();
        };
        let ((code, which, _), ()) = tokio::join!(busy, others);
        assert_eq!((&*code, which), ("57014", 0));
    });
    comes_to_rest(&server);
}

#[test]
fn statements_that_would_blow_up_are_refused() {
    let chain = list(19, |n| {
        format!("c{} AS (SELECT CASE WHEN x > {n} THEN x ELSE x + 1 END x FROM c{n})", n + 1)
    });
    let series = "generate_series(1, 100000) t(x)";
    let cases = [
        (
            format!("SELECT 1 FROM {series} GROUP BY CUBE ({})", list(32, |n| format!("x + {n}"))),
            "54001",
        ),
        (
            format!("WITH c0 AS (SELECT x FROM {series}), {chain} SELECT * FROM c19 WHERE x = 3"),
            "54001",
        ),
        (
            format!(
                "SELECT {} FROM {series}",
                list(60, |n| format!("repeat(x::text, 2000 + {n})"))
            ),
            "53200",
        ),
        (format!("SELECT {}", list(60, |n| format!("repeat('x', 20000000 + {n})"))), "53200"),
        (format!("SELECT {}'x'{}", "encode(".repeat(40), "::bytea, 'hex')".repeat(40)), "53200"),
        (format!("SELECT 1{}", "+select".repeat(140_000)), "54001"),
        (format!("SELECT {}", "CAST(".repeat(40)), "54001"),
        (format!("SELECT {}1{}", "1 WHERE 1 IN (SELECT ".repeat(11), ")".repeat(11)), "54001"),
        (format!("SELECT 1 AS a ORDER BY {}", list(2000, |_| "a".into())), "54001"),
        (format!("SELECT {} FROM {series}", list(1600, |n| format!("sum(x + {n})"))), "54001"),
        (
            format!("SELECT 1 FROM {}", list(120, |n| format!("generate_series(1, 1) t{n}"))),
            "54001",
        ),
    ];
    let server = serve_with_memory("32MB", &[]);
    answered(async {
        let client = open(&server.url).await;
        for (sql, expected) in cases {
            assert_eq!(state(&client, &sql).await, expected, "{sql:.80}");
        }
    });
}

#[test]
fn sessions_share_one_bound_and_get_it_back() {
    let server = serve_with_memory("32MB", &[]);
    let sort = "SELECT v FROM generate_series(1, 300000) t(v) ORDER BY v % 1000, v";
    let hold = format!("BEGIN; DECLARE c CURSOR FOR {sort}; FETCH c");
    answered(async {
        let mut holders = Vec::new();
        let refused = loop {
            assert!(holders.len() < 24, "each session has a bound of its own");
            let client = open(&server.url).await;
            match &*state(&client, &hold).await {
                "ok" => holders.push(client),
                "53200" => break client,
                other => panic!("{other}"),
            }
        };
        assert_eq!(state(&refused, "ROLLBACK; SELECT * FROM reports.stuck").await, "ok");
        for holder in holders {
            holder.batch_execute("COMMIT").await.unwrap();
        }
        while state(&refused, &format!("ROLLBACK; {hold}")).await != "ok" {}
    });
}

#[test]
fn a_stalled_subscriber_is_cut_off_by_the_size_of_its_backlog() {
    let server = serve_with_memory("32MB", &[]);
    let insert = "INSERT INTO t SELECT repeat('x', 16000) || v FROM generate_series(1, 100) s(v);\
                  SELECT count(*) FROM t";
    answered(async {
        let (reader, writer) = (open(&server.url).await, open(&server.url).await);
        let subscribe = "CREATE TABLE t (a text); BEGIN; DECLARE c CURSOR FOR SUBSCRIBE t";
        reader.batch_execute(subscribe).await.unwrap();
        for _ in 0..6 {
            writer.batch_execute(insert).await.unwrap();
        }
        assert_eq!(state(&reader, "FETCH ALL c WITH (timeout = '10s')").await, "54000");
    });
}

#[test]
fn honest_statements_are_answered() {
    let server = serve_with_memory("32MB", &[]);
    let extra = format!(r#","details":{{"a":[{}0]}}"#, "0,".repeat(7000));
    let line =
        |n| events(&format!("an export, u{n}"), n, &["installed"], if n < 3 { &extra } else { "" });
    assert!(server.post(&String::from_iter((0..2000).map(line))).1.contains(r#""accepted":2000"#));
    let any = Vec::from_iter((0..450).map(|n| format!("e.dataflow_id = {n}"))).join(" OR ");
    for (sql, expected) in [
        ("SELECT count(*), count(DISTINCT (replica, run, export_id, dataflow_id)) FROM history".into(), "2000 2000"),
        ("SELECT count(DISTINCT a) FROM (VALUES (ARRAY[1]), (ARRAY[1]), (ARRAY[2]), (NULL)) t(a)".into(), "2"),
        (format!("SELECT count(*) FROM episodes e WHERE {any}"), "450"),
        (format!("SELECT {}1{} FROM pg_class LIMIT 1", "abs(".repeat(40), ")".repeat(40)), "1"),
        (format!("SELECT {}1{}", "(".repeat(490), ")".repeat(490)), "1"),
        ("SELECT max(length(a.details::text)) FROM episodes a JOIN episodes b USING (export_id)".into(), "21010"),
        ("SELECT length(repeat('ab', 500000) || repeat('c', 1000000))".into(), "2000000"),
    ] {
        assert_eq!(server.rows(&sql), expected, "{sql:.80}");
    }
}

#[test]
fn a_replica_past_its_share_is_told_and_stays_refused_after_a_kill() {
    let folder = tempfile::tempdir().unwrap();
    let args = [
        "--data-dir",
        folder.path().to_str().unwrap(),
        "--set",
        "compute_lifecycle_live_budget=1MB",
    ];
    let install = |replica: &str, n| {
        let extra = format!(r#","replica":"{replica}","details":{{"a":"{}"}}"#, "x".repeat(16_000));
        events(&format!("u{n}"), n, &["installed"], &extra)
    };
    let server = serve(&args);
    let reply = server.post(&String::from_iter((0..100).map(|n| install("greedy", n)))).1;
    assert!(reply.contains(r#""refused":67"#) && reply.contains("live_budget"), "{reply}");
    assert!(server.post(&install("modest", 0)).1.contains(r#""accepted":1"#));
    drop(server);
    let counts = "SELECT replica, count(*) FROM episodes GROUP BY 1 ORDER BY 1";
    assert_eq!(serve(&args).rows(counts), "greedy 33; modest 1");
}

#[test]
fn heartbeats_are_heard_while_other_senders_fill_the_intake() {
    use std::io::Write;
    let server = serve(&[]);
    let head =
        format!("{}\r\nHost: localhost\r\nContent-Length: 20000000\r\n\r\n", crate::support::POST);
    let stall = |bytes| {
        let mut socket = std::net::TcpStream::connect(&server.http).unwrap();
        socket.write_all((head.clone() + &" ".repeat(bytes)).as_bytes()).unwrap();
        socket
    };
    let (mut run, filler) = (0, "\n".repeat(1 << 20));
    eventually("429", || {
        let _stalled = [16 << 20; 4].map(stall);
        std::thread::sleep(Duration::from_secs(1));
        run += 1;
        let beat = format!(r#"{{"event":"heartbeat","replica":"r","run":{run}}}"#);
        server.post(&(beat + &filler)).0.to_string()
    });
    assert_eq!(server.rows("SELECT max(run) FROM replicas WHERE replica = 'r'"), run.to_string());
}

#[test]
fn a_cancelled_join_frees_its_cluster_and_a_count_that_overflows_is_an_error() {
    let server = serve_with_memory("16GB", &[]);
    server.rows(
        "CREATE TABLE t (a bigint); INSERT INTO t SELECT * FROM generate_series(1, 60000);
         CREATE TABLE same (a bigint); INSERT INTO same SELECT 1 FROM generate_series(1, 60000)",
    );
    let doubling = "WITH MUTUALLY RECURSIVE x (a int) AS \
                    (SELECT 1 UNION ALL SELECT a FROM x UNION ALL SELECT a FROM x) SELECT count(*) FROM x";
    answered(async {
        let client = open(&server.url).await;
        let cross = "SET statement_timeout = '3s'; SELECT count(*) FROM t x, t y";
        assert_eq!(state(&client, cross).await, "57014");
        let four = "RESET ALL; SELECT count(*) FROM same a, same b, same c, same d";
        assert_eq!(state(&client, four).await, "22003");
        assert_eq!(state(&client, doubling).await, "22003");
    });
    assert_eq!(server.rows("SELECT count(*) FROM same a, same b, same c"), "216000000000000");
}

#[test]
fn introspection_works_while_a_cluster_is_resized() {
    let server = serve(&[]);
    answered(async {
        let (admin, reader) = (open(&server.url).await, open(&server.url).await);
        reader
            .batch_execute("CREATE CLUSTER c SIZE 'scale=1,workers=2'; SET cluster = c")
            .await
            .unwrap();
        let resize = async {
            for workers in 1..=16 {
                let sql = format!("ALTER CLUSTER c SET (SIZE 'scale=1,workers={workers}')");
                admin.batch_execute(&sql).await.unwrap();
            }
        };
        let read = async {
            loop {
                assert_eq!(
                    state(&reader, "SELECT * FROM mz_compute_exports_per_worker").await,
                    "ok"
                );
            }
        };
        tokio::select! { () = resize => {} () = read => {} }
    });
}
