//! `hydralog demo`: differential dataflows over seeded data, and then SQL about their lives.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use differential_dataflow::operators::Iterate;
use differential_dataflow::{AsCollection, VecCollection};
use hydralog::client::Why;
use hydralog::server::Config;
use hydralog::sql::Database;
use hydralog::{ExportSpec, Hydralog, Recorder, Watched};
use timely::container::CapacityContainerBuilder;
use timely::dataflow::Scope;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::{Operator, ToStream};
use timely::worker::Worker;

use crate::args::{Demo, Format};
use crate::exit::{Exit, Outcome, note, unusable};
use crate::{output, serve};

const NODES: u32 = 20_000;
const EDGES: usize = 40_000;

const QUERIES: [(&str, &str); 3] = [
    (
        "How long did each export take to hydrate?",
        "SELECT export_id,
       max(occurred_at) FILTER (WHERE event = 'hydrated')
     - min(occurred_at) FILTER (WHERE event = 'started') AS hydration_time
FROM mz_compute_lifecycle_events_per_worker GROUP BY export_id ORDER BY export_id",
    ),
    (
        "What became of the ones that are gone?",
        "SELECT export_id, dataflow_id, name, stage, fate, superseded, hydration_time
FROM hydralog.episodes WHERE fate <> 'live' ORDER BY dataflow_id",
    ),
    (
        "u2 was installed twice. Does each worker still have each stage at most once?",
        "SELECT dataflow_id, event, count(*) AS rows, count(DISTINCT worker_id) AS workers
FROM mz_compute_lifecycle_events_per_worker WHERE export_id = 'u2'
GROUP BY dataflow_id, event ORDER BY min(occurred_at)",
    ),
];

/// Each question, and the export that it is about.
const EXPLAINED: [(&str, &str); 2] = [
    ("One export is ready, but has a finding. What is it?", "siblings"),
    ("One export has not hydrated. Why?", "totals"),
];

/// The last dataflow has come to its stall.
const STALLED: &str = "SELECT 1 FROM blockers WHERE export_id = 'u5' AND cause = 'capability'";

pub async fn run(args: Demo) -> Outcome {
    let hydralog = Hydralog::builder()
        .replica("default")
        .set("introspection_interval", "250ms")
        .start()
        .map_err(unusable)?;
    let database = Database::new(&hydralog).map_err(unusable)?;
    note(format!("Running differential dataflows on {} timely workers...\n", args.workers));
    let over = Arc::new(AtomicBool::new(false));
    let is_over = over.clone();
    let _workers = timely::execute(timely::Config::process(args.workers.into()), move |worker| {
        let recorder = hydralog.attach(worker);
        recorder.diagnose::<u64>(worker);
        let mut live = compute(worker, &recorder);
        live.push(blow_up(worker, &recorder));
        live.push(stall(worker, &recorder));
        // A worker says what holds it back between steps, so it steps until the demo is over.
        while !is_over.load(Ordering::Relaxed) {
            worker.step_or_park(Some(Duration::from_millis(100)));
        }
        live.into_iter().for_each(|export| export.drop_dataflow(worker));
    })
    .map_err(Exit::Failed)?;
    let outcome = ask(database, &args).await;
    over.store(true, Ordering::Relaxed);
    outcome
}

async fn ask(database: Database, args: &Demo) -> Outcome {
    let query =
        async |sql: &str| database.query(sql).await.map_err(|error| Exit::Failed(error.message));
    while query(STALLED).await?.rows.is_empty() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    for (question, sql) in QUERIES {
        let table = query(sql).await?;
        writeln!(std::io::stdout(), "-- {question}\n{sql};\n")?;
        output::print(&table, Format::Table)?;
        writeln!(std::io::stdout())?;
    }
    for (question, export) in EXPLAINED {
        let why = Why::default().export(export).answer(query).await?.unwrap_or_default();
        writeln!(
            std::io::stdout(),
            "-- {question}\nhydralog why {export}\n\n{}\n",
            why.join("\n")
        )?;
    }
    match args.serve {
        true => {
            serve::until_stopped(
                database,
                &args.addresses,
                &Config::default(),
                "the demo stays open until Ctrl-C",
            )
            .await
        }
        false => Ok(()),
    }
}

/// This worker's share of a random graph that is the same in every run.
fn edges(scope: Scope<'_, u64>, count: usize) -> VecCollection<'_, u64, (u32, u32)> {
    let mut random = fastrand::Rng::with_seed(7);
    let all = std::iter::repeat_with(move || ((random.u32(..NODES), random.u32(..NODES)), 0, 1));
    all.take(count).skip(scope.index()).step_by(scope.peers()).to_stream(scope).as_collection()
}

/// Runs the dataflows one after another, and gives those that stay live.
fn compute(worker: &mut Worker, recorder: &Recorder) -> Vec<Watched<u64>> {
    let named = |id: &str, name: &str| ExportSpec::new(id).name(name);
    let hydrate = |worker: &mut Worker, export: Watched<u64>| {
        worker.step_or_park_while(None, || !export.is_hydrated());
        export
    };
    let two_hops = |worker: &mut Worker, count| {
        let export = recorder.watch(worker, named("u2", "two_hops"), 0, |scope| {
            let edges = edges(scope, count);
            edges
                .clone()
                .map(|(from, to)| (to, from))
                .join_map(edges, |_, from, to| (*from, *to))
                .inner
        });
        hydrate(worker, export)
    };

    let degrees = recorder.watch(worker, named("u1", "degrees"), 0, |scope| {
        edges(scope, EDGES).map(|edge| edge.0).count().inner
    });
    let degrees = hydrate(worker, degrees);
    let first_two_hops = two_hops(worker, EDGES / 4);
    let reachable = recorder.watch(worker, named("u3", "reachable"), 0, |scope| {
        let edges = edges(scope, EDGES);
        let roots = edges.clone().map(|edge| edge.0).filter(|node| *node < 10);
        roots
            .clone()
            .iterate(|inner, reached| {
                edges
                    .enter(inner)
                    .semijoin(reached)
                    .map(|edge| edge.1)
                    .concat(roots.enter(inner))
                    .distinct()
            })
            .inner
    });
    let reachable = hydrate(worker, reachable);

    // Counts upwards for ever, so it is dropped while it is still hydrating.
    let runaway = recorder.watch(worker, named("u4", "never_converges"), 0, |scope| {
        edges(scope, 100)
            .map(|edge| edge.0)
            .iterate(|_, numbers| numbers.map(|n| n.wrapping_add(NODES)).distinct())
            .inner
    });
    for query in 1..=3 {
        let export = recorder.watch(worker, format!("t{query}"), 0, |scope| {
            edges(scope, EDGES / 10)
                .filter(move |edge| edge.0 % 3 == query % 3)
                .map(|edge| edge.0)
                .count()
                .inner
        });
        // Its dataflow is complete, so only the handle is left to drop.
        drop(hydrate(worker, export));
    }
    runaway.drop_dataflow(worker);

    first_two_hops.drop_because("reconciliation");
    vec![degrees, two_hops(worker, EDGES), reachable]
}

/// A dataflow that is ready, but costs too much: it pairs all edges, and only then compares their ends.
fn blow_up(worker: &mut Worker, recorder: &Recorder) -> Watched<u64> {
    let export = recorder.watch(worker, ExportSpec::new("u6").name("siblings"), 0, |scope| {
        let all = edges(scope, 400).map(|edge| ((), edge));
        all.clone().join(all).filter(|(_, (left, right))| left.0 == right.0).inner
    });
    worker.step_or_park_while(None, || !export.is_hydrated());
    export
}

/// A dataflow with a common mistake: on the last worker, an operator keeps its first capability.
fn stall(worker: &mut Worker, recorder: &Recorder) -> Watched<u64> {
    recorder.watch(worker, ExportSpec::new("u5").name("totals"), 0, |scope| {
        let edges = edges(scope, 1000).inner;
        let enriched = edges.unary::<CapacityContainerBuilder<Vec<_>>, _, _, _>(
            Pipeline,
            "Enrich",
            |capability, _| {
                let forgotten = (scope.index() + 1 == scope.peers()).then_some(capability);
                move |input, output| {
                    let _ = &forgotten;
                    input.for_each(|time, data| output.session(&time).give_container(data));
                }
            },
        );
        enriched.as_collection().map(|edge| edge.0).count().inner
    })
}
