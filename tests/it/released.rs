//! A host written against the first release, commit 4e130a0. It must keep working as it is.

use std::sync::Arc;
use std::time::Duration;

use hydralog::client::{Client, ClientError, Target};
use hydralog::engine::Engine;
use hydralog::events::{Replay, parse, parse_time, read_file, write_line};
use hydralog::ledger::{Assignment, Event, Fate, Ledger, Population, RunId, Stage, limits};
use hydralog::reports::{Report, introspection_check_sql, readiness_sql};
use hydralog::server::{Access, Secret, Server};
use hydralog::sql::datafusion::arrow::datatypes::DataType;
use hydralog::sql::datafusion::catalog::TableProvider;
use hydralog::sql::datafusion::logical_expr::{DmlStatement, LogicalPlan};
use hydralog::sql::datafusion::prelude::SessionContext;
use hydralog::sql::datafusion::sql::sqlparser::tokenizer::TokenWithSpan;
use hydralog::sql::extension::{
    Extension, Guard, Object, ObjectKind, Objects, Planner, Publisher, Write,
};
use hydralog::sql::{Database, Interval, SqlError, SqlResult, Table, Type, Value, catalog};
use hydralog::testdrive::{Options, junit, run_text};
use hydralog::timeline::{Filter, Timeline};
use hydralog::{Builder, Collector, Error, Export, ExportSpec, Hydralog, Recorder, Watched};
use timely::dataflow::operators::ToStream;

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Runtime::new().unwrap().block_on(work)
}

fn cells(table: Table) -> Vec<String> {
    table.rows.into_iter().flatten().flatten().collect()
}

#[test]
fn it_records_to_a_file_and_a_collector_and_asks_about_both() {
    let folder = tempfile::tempdir().unwrap();
    let (file, data) = (folder.path().join("events.jsonl"), folder.path().join("data"));
    let collecting = Hydralog::builder().data_dir(&data).start().unwrap();
    let mut access = Access::default();
    access.http_token = Some(Secret::new("token").unwrap());
    let database = Database::new(&collecting).unwrap().with_query_memory(64 << 20);
    let server = Server::builder(database).sql_addr("127.0.0.1:0").http_addr("127.0.0.1:0");
    let server = server.access(access).max_connections(8).start().unwrap();

    let collector =
        Collector::new(format!("http://{}", server.http_addr().unwrap())).token("token");
    let builder: Builder = Hydralog::builder().replica("blue").run(7).keep_ledger(false);
    let builder = builder.event_file(&file).collector(collector);
    let hydralog = builder.flush_timeout(Duration::from_secs(60)).start().unwrap();
    let recorder: Recorder = hydralog.recorder(0, 1);
    let spec = ExportSpec::new("u1").name("totals").sink().as_of("3").detail("owner", "billing");
    let mut export: Export = recorder.install(spec, 1);
    export.hydrated();
    export.written();
    assert!(export.has_reached(Stage::Written));
    hydralog.flush().unwrap();

    let target: Target = format!("postgres://{}/hydralog", server.sql_addr()).parse().unwrap();
    block_on(async {
        let client: Client = target.connect().await.unwrap();
        let sql = "SELECT replica, run, name, stage, fate FROM hydralog.episodes";
        assert_eq!(
            cells(client.query(sql).await.unwrap()),
            ["blue", "7", "totals", "written", "live"]
        );
        assert_eq!(client.query(&readiness_sql(Some("blue"))).await.unwrap().rows.len(), 1);
        assert!(client.query(introspection_check_sql()).await.unwrap().rows.is_empty());
        for report in Report::ALL {
            client.query(&report.sql()).await.unwrap();
        }
        let refusal: ClientError = client.query("SELECT nothing").await.unwrap_err();
        assert_eq!(refusal.code.as_deref(), Some("42703"));
        let tables = client.script(&Timeline::sql(&Filter::default())).await.unwrap();
        assert_eq!(Timeline::new(&tables).counts(), (1, 1));
    });

    export.drop_because("done");
    hydralog.flush().unwrap();
    let replayed = Replay::default().keep_all(true).run(read_file(&file).unwrap());
    for source in [Hydralog::frozen(replayed.ledger), Hydralog::read_data_dir(&data)] {
        let snapshot = source.unwrap().snapshot().unwrap();
        let episode = snapshot.episodes().next().unwrap();
        assert_eq!(episode.run(), &RunId::new("blue", 7));
        assert!(matches!(episode.fate(), Fate::Dropped { .. }));
    }
}

#[test]
fn it_watches_a_dataflow_and_reads_it_from_its_own_context() {
    let hydralog = Hydralog::start().unwrap();
    let attached = hydralog.clone();
    timely::execute_directly(move |worker| {
        let numbers: Watched<u64> = attached
            .attach(worker)
            .watch(worker, "numbers", 0, |scope| (0..10u64).to_stream(scope).container::<Vec<_>>());
        worker.step_while(|| !numbers.is_hydrated());
    });
    let context = SessionContext::new();
    context.register_catalog("lifecycle", catalog(&hydralog).unwrap());
    let sql = "SELECT * FROM lifecycle.hydralog.episodes WHERE stage = 'hydrated'";
    assert_eq!(block_on(async { context.sql(sql).await?.count().await }).unwrap(), 1);
}

#[test]
fn it_drives_a_ledger_and_serializes_its_values() {
    let (mut ledger, at) = (Ledger::new(), parse_time("2026-03-01 09:00").unwrap());
    let assignment = Assignment::parse("introspection_interval", "2s").unwrap();
    ledger.set(at, assignment);
    let (event, mut line) =
        (Event::new("t1", 1, limits::WORKERS - 1, Stage::Installed, at), String::new());
    write_line(&event, &mut line);
    assert_eq!(ledger.record(at, &parse(&line, None).unwrap()[0]).accepted, 1);
    let snapshot = ledger.snapshot();
    assert_eq!(snapshot.retention(Population::Transient).live_episodes, 1);
    assert!(snapshot.runs().zip(snapshot.episodes()).any(|(run, episode)| run.shows(episode)));
    assert_eq!(serde_json::to_string(&assignment).unwrap(), r#"{"setting":5,"value":2000000}"#);
    assert_eq!(
        serde_json::from_value::<Event>(serde_json::to_value(&event).unwrap()).unwrap(),
        event
    );
    assert!(matches!(Hydralog::builder().set("nothing", "1").start(), Err(Error::Setting(_))));
    assert_eq!(Type::of(&DataType::Int64), Type::Int8);
    let hour = Value::Interval(Interval { months: 0, days: 0, micros: 3_600_000_000 });
    assert_eq!(Value::parse("1 hour", &Type::Interval), Ok(hour));
}

/// An engine with one table, which it cannot read.
struct OneTable(Arc<Objects>);

#[async_trait::async_trait]
impl Extension for OneTable {
    fn objects(&self) -> Arc<Objects> {
        self.0.clone()
    }

    fn relation(&self, _: &str) -> Option<Arc<dyn TableProvider>> {
        None
    }

    async fn define(&self, _: &[TokenWithSpan], planner: &Planner) -> SqlResult<String> {
        Err(SqlError::unsupported(format!("creating in {}", planner.cluster())))
    }

    fn plan_recursive(&self, query: &[TokenWithSpan], planner: &Planner) -> SqlResult<LogicalPlan> {
        planner.plan(&query[3..], &[])
    }

    async fn compute(&self, plan: LogicalPlan, _: &Planner) -> SqlResult<LogicalPlan> {
        Ok(plan)
    }

    async fn prepare_write(&self, _: DmlStatement, _: &Planner) -> SqlResult<(Write, u64)> {
        Err(SqlError::out_of_memory())
    }

    fn commit(&self, _: Vec<Write>) -> SqlResult<()> {
        Ok(())
    }

    async fn subscribe(&self, _: LogicalPlan, mut to: Publisher, _: &Planner) -> SqlResult<Guard> {
        Ok(Box::new(to.publish(0, Vec::new())))
    }
}

#[test]
fn it_adds_its_own_engine_or_the_built_in_one_and_runs_a_script() {
    let hydralog = Hydralog::start().unwrap();
    let table = Object { id: "u1".into(), name: "t".into(), kind: ObjectKind::Table };
    let own = OneTable(Arc::new(Objects { objects: vec![table], clusters: Vec::new() }));
    let own = Database::new(&hydralog).unwrap().with_extension(Arc::new(own));
    let sql = "WITH MUTUALLY RECURSIVE SELECT name FROM mz_tables";
    assert_eq!(cells(block_on(own.query(sql)).unwrap()), ["t"]);
    let refusal = block_on(own.script("CREATE TABLE u (a int)")).unwrap_err();
    assert_eq!(refusal.message, "creating in quickstart is not supported");

    let built_in = own.with_extension(Engine::start(&hydralog).unwrap());
    let sql = "CREATE TABLE u (a int); INSERT INTO u VALUES (4); SELECT a FROM u";
    assert_eq!(cells(block_on(built_in.query(sql)).unwrap()), ["4"]);

    let report = run_text("one.td", "> SELECT 1\n1\n", &Options::default());
    assert!(report.failure.is_none() && junit(&[report]).contains(r#"<testcase name="one.td""#));
}
