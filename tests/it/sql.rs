//! The relations, in process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hydralog::Hydralog;
use hydralog::events::{Recording, Replay, parse_time};
use hydralog::ledger::{Event, Ledger, Stage, Timestamp};
use hydralog::reports::introspection_check_sql;
use hydralog::sql::Database;
use timely::dataflow::operators::ToStream;

use crate::support::{SAMPLE, block_on, text};

const LIFECYCLE: &str = "mz_compute_lifecycle_events_per_worker";

fn rows(database: &Database, sql: &str) -> String {
    text(&block_on(database.query(sql)).unwrap())
}

#[test]
fn the_sample_recording_gives_its_known_answers() {
    let at = |time: &str| {
        let at = parse_time(&format!("2026-03-01 {time}")).ok();
        let mut recording = Recording::default();
        recording.add_file(SAMPLE).unwrap();
        Database::new(&Hydralog::frozen(Replay::default().at(at).play(recording).ledger).unwrap())
            .unwrap()
    };
    let counts = format!(
        "SELECT (SELECT count(*) FROM {LIFECYCLE}), (SELECT count(*) FROM \
         mz_compute_exports_per_worker), (SELECT count(*) FROM episodes)"
    );
    for (time, expected) in [
        ("09:00:10.1", "29 5 6"),
        ("last", "34 6 7"),
        ("09:05:06", "34 6 7"),
        ("09:05:06.001", "28 6 6"),
        ("09:05:14.011", "20 6 3"),
    ] {
        assert_eq!(rows(&at(time), &counts), expected, "{time}");
    }
    let millis = "SELECT round(extract(epoch FROM hydration_time) * 1000) FROM episodes ORDER BY \
                  dataflow_id";
    assert_eq!(rows(&at("last"), millis), "1500; 2001; NULL; 600; 4; 3000; 9");
}

#[test]
fn a_reader_sees_the_rules_hold_while_workers_churn_reused_ids() {
    let (hydralog, stop) = (Hydralog::start().unwrap(), Arc::new(AtomicBool::new(false)));
    let (database, stopped) = (Database::new(&hydralog).unwrap(), stop.clone());
    let workers = timely::execute(timely::Config::process(3), move |worker| {
        let (recorder, mut exports) = (hydralog.attach(worker), [None, None, None]);
        for round in (0..).take_while(|_| !stopped.load(Ordering::Relaxed)) {
            let export = recorder.watch(worker, format!("t{}", round % 3), 0u64, |scope| {
                [1u8].to_stream(scope).container::<Vec<_>>()
            });
            while round % 2 == 0 && !export.is_hydrated() && !stopped.load(Ordering::Relaxed) {
                worker.step_or_park(Some(std::time::Duration::from_millis(1)));
            }
            exports[round % 3] = Some(export);
        }
        worker
            .installed_dataflows()
            .into_iter()
            .for_each(|dataflow| worker.drop_dataflow(dataflow));
    });
    let mut violations = String::new();
    for look in 0.. {
        violations += &rows(&database, introspection_check_sql());
        if look > 20
            && rows(&database, "SELECT count(*) > 200 FROM episodes WHERE superseded") == "t"
        {
            break;
        }
    }
    stop.store(true, Ordering::Relaxed);
    assert!(workers.unwrap().join().iter().all(Result::is_ok));
    assert_eq!(violations + &rows(&database, "SELECT * FROM anomalies"), "");
}

/// `LIMIT` hides the scan from aggregates and filters, and `||` hides its partitioning.
#[test]
fn narrowed_and_partitioned_scans_give_the_same_answers_as_plain_ones() {
    let (mut ledger, mut random) = (Ledger::new(), fastrand::Rng::with_seed(9));
    for (dataflow, worker) in (0..2500).flat_map(|dataflow| [(dataflow, 0), (dataflow, 1)]) {
        for (step, stage) in [Stage::Installed, Stage::Started, Stage::Hydrated, Stage::Dropped]
            .into_iter()
            .enumerate()
            .take(random.usize(1..5))
        {
            let at = Timestamp::from_micros(step as i64 * 1000 + random.i64(0..1000));
            ledger.record(
                at,
                &Event::new(
                    &format!("an export called {}", dataflow % 2300),
                    dataflow,
                    worker,
                    stage,
                    at,
                ),
            );
        }
    }
    let database = Database::new(&Hydralog::frozen(ledger).unwrap()).unwrap();
    let plain = format!(
        "(SELECT export_id || '' AS export_id, worker_id, event, occurred_at FROM {LIFECYCLE} \
         LIMIT 1000000)"
    );
    let queries = [
        "SELECT export_id, max(occurred_at) FILTER (WHERE event = 'hydrated') - min(occurred_at) \
         FILTER (WHERE event = 'started') FROM @ l GROUP BY 1 ORDER BY 1",
        "SELECT export_id, worker_id, count(*) FILTER (WHERE event IN ('dropped', 'hydrated')) \
         FROM @ l GROUP BY 1, 2 ORDER BY 1, 2",
        "SELECT export_id, min(occurred_at), count(*) FILTER (WHERE event = 'dropped') FROM @ l \
         WHERE event IN ('started', 'dropped') GROUP BY 1 ORDER BY 1",
        "SELECT max(occurred_at) FILTER (WHERE event = 'started' AND worker_id = 0) FROM @ l \
         WHERE export_id IN ('an export called 7', 'none')",
        "SELECT event, export_id, count(*), avg(worker_id), bool_or(worker_id = 1) FROM @ l \
         GROUP BY 1, 2 ORDER BY 1, 2",
        "SELECT export_id, nullif(worker_id, 1), n % 3, sum(n), count(event) \
         FROM @ l LEFT JOIN generate_series(1, 9000) AS n ON export_id = 'an export called ' || n / 9 \
         GROUP BY 1, 2, 3 ORDER BY 1, 2, 3",
        "SELECT export_id, worker_id * 4096, count(*) FROM @ l GROUP BY 1, 2 ORDER BY 1, 2",
        "SELECT count(*) FROM @ l JOIN (SELECT export_id || '' AS id FROM episodes) AS e ON \
         l.export_id = e.id",
    ];
    for query in queries {
        let sql = |from: &str| format!("SET cluster = 'default'; {}", query.replace('@', from));
        assert!(rows(&database, &sql(LIFECYCLE)) == rows(&database, &sql(&plain)), "{query}");
    }
}

#[test]
fn a_hosts_own_context_reads_fresh_snapshots() {
    let (hydralog, context) =
        (Hydralog::start().unwrap(), hydralog::sql::datafusion::prelude::SessionContext::new());
    context.register_catalog("h", hydralog::sql::catalog(&hydralog).unwrap());
    let count = || {
        block_on(async {
            context.sql("SELECT * FROM h.mz_introspection.mz_compute_exports").await?.count().await
        })
        .unwrap()
    };
    let export = hydralog.recorder(0, 1).install("u1", 0);
    assert_eq!(count(), 1);
    drop(export);
    assert_eq!(count(), 0);
}

#[test]
fn an_id_with_more_rows_than_a_batch_is_grouped_whole() {
    let mut ledger = Ledger::new();
    for (dataflow, worker) in (0..9000).flat_map(|dataflow| [(dataflow, 0), (dataflow, 1)]) {
        let (id, at) = (["a", "c"].get(dataflow as usize).unwrap_or(&"b"), Timestamp::default());
        ledger.record(at, &Event::new(id, dataflow, worker, Stage::Installed, at));
    }
    let database = Database::new(&Hydralog::frozen(ledger).unwrap()).unwrap();
    let sql =
        "SELECT export_id, worker_id, count(*) FROM episode_events GROUP BY 1, 2 ORDER BY 1, 2";
    assert!(rows(&database, &format!("EXPLAIN {sql}")).contains("GroupById"));
    assert_eq!(rows(&database, sql), "a 0 1; a 1 1; b 0 8998; b 1 8998; c 0 1; c 1 1");
}
