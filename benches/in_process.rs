//! Memory and speed inside one process. Prints rows of a Markdown table; `benches/run` adds the
//! rest.

mod measure;

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use differential_dataflow::input::InputSession;
use hydralog::ledger::{Details, Event, Ledger, Population, RunId, Stage, Timestamp};
use hydralog::{ExportSpec, Hydralog};
use timely::container::CapacityContainerBuilder;
use timely::dataflow::operators::Probe;
use timely::dataflow::{ProbeHandle, operators::generic::operator::empty};
use timely::logging_core::Logger;

use self::measure::*;

/// As in the `hydralog` binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Five minutes at 200 a second.
const STORM: u64 = 60_000;
const STAGES: [(Stage, i64); 4] = [
    (Stage::Installed, 0),
    (Stage::Started, 400),
    (Stage::Hydrated, 20_000),
    (Stage::Dropped, 90_000),
];

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Resident megabytes, after the collection that `hydralog serve` runs every few seconds.
fn resident() -> f64 {
    // SAFETY: `mi_collect` has no preconditions.
    unsafe { libmimalloc_sys::mi_collect(true) };
    megabytes()
}

/// Folds episodes of 8 workers that start `gap` microseconds apart, and gives nanoseconds an event.
fn fold(
    ledger: &mut Ledger,
    episodes: std::ops::Range<u64>,
    gap: i64,
    id: fn(u64) -> String,
) -> f64 {
    let (mut total, mut events, run) = (0.0, Vec::new(), Arc::default());
    for dataflow in episodes.clone() {
        let as_of = [("as_of".into(), (1_772_355_600_000 + dataflow).to_string().into())];
        let (details, mut event) = (
            Details::new(&as_of.into_iter().collect()),
            Event::new(&id(dataflow), dataflow, 0, Stage::Installed, Timestamp::MIN),
        );
        event.run = Arc::clone(&run);
        for ((stage, after), worker) in
            STAGES.into_iter().flat_map(|stage| (0..8).map(move |worker| (stage, worker)))
        {
            (event.stage, event.worker_id, event.workers) = (stage, worker, Some(8));
            event.occurred_at =
                Timestamp::from_micros(dataflow as i64 * gap + after + i64::from(worker) * 13);
            event.details = (stage == Stage::Installed).then(|| details.clone());
            events.push(event.clone());
        }
        if events.len() >= 8192 || dataflow + 1 == episodes.end {
            total += seconds(|| {
                events.iter().for_each(|event| {
                    assert_eq!(ledger.record(event.occurred_at, event).accepted, 1)
                })
            });
            events.clear();
        }
    }
    total * 1e9 / (32 * episodes.count()) as f64
}

fn ledger() {
    let (idle, mut ledger, transient) = (resident(), Ledger::new(), |n| format!("t{n}"));
    fold(&mut ledger, 0..STORM, 4999, transient);
    let (held, grown) = (ledger.snapshot().retention(Population::Transient), resident() - idle);
    let per_row = held.bytes as f64 / held.row_count as f64;
    let measured = format!(
        "{per_row:.1} bytes a row for {} rows ({:.1} MB; resident memory grew {grown:.1} MB)",
        held.row_count,
        held.bytes as f64 / 1e6
    );
    row("the storm, lingering", "at most 12 bytes a row", measured);
    let nanos =
        median((0..9).map(|_| fold(&mut Ledger::new(), 0..STORM, 4999, transient)).collect());
    row("folding events", "5 million a second", format!("{:.1} million a second", 1e3 / nanos));

    let mut users = Ledger::new();
    fold(&mut users, 0..1000, 1000, |n| format!("u{n}"));
    row(
        "1,000 dropped user objects on 8 workers",
        "under 1 MB",
        format!("{:.2} MB", users.snapshot().retention(Population::User).bytes as f64 / 1e6),
    );
    drop((ledger, users));

    let reused: fn(u64) -> String = |_| "t1".into();
    for (name, episodes, id) in [
        ("ten times the storm for 30 minutes", 60 * STORM, transient as fn(_) -> _),
        ("one id reused a million times", 1_000_000, reused),
    ] {
        let (mut ledger, fifth) = (Ledger::new(), episodes / 5);
        let parts = [0, 1, 2, 3, 4].map(|part| {
            (fold(&mut ledger, part * fifth..(part + 1) * fifth, 500, id), resident() - idle)
        });
        ledger.advance(Timestamp::from_micros(i64::MAX));
        let (first, last, after) = (parts[0], parts[4], resident() - idle);
        let measured = format!(
            "first fifth {:.0} ns an event, {:.0} MB; last fifth {:.0} ns, {:.0} MB; once idle \
             {after:.0} MB",
            first.0, first.1, last.0, last.1
        );
        row(name, "flat, and given back", measured);
    }
}

fn recording() {
    const CALLS: usize = 2000;
    let hydralog = Hydralog::start().unwrap();
    let recorder = hydralog.recorder(0, 1);
    let logger = Logger::<CapacityContainerBuilder<Vec<(Duration, (u64, u64))>>>::new(
        Instant::now(),
        Duration::ZERO,
        |_, batch| {
            black_box(batch);
        },
    );
    let ids: Vec<_> = (0..CALLS).map(|n| format!("t{n}")).collect();
    let rounds: Vec<_> = (0..201)
        .map(|round| {
            let mut exports = Vec::with_capacity(CALLS);
            let log = seconds(|| (0..CALLS as u64).for_each(|n| logger.log(black_box((n, round)))));
            let install =
                seconds(|| {
                    exports.extend(ids.iter().map(|id| {
                        recorder.install(ExportSpec::new(id).as_of("1772355600000"), round)
                    }))
                });
            let stage = seconds(|| exports.iter_mut().for_each(hydralog::Export::started));
            drop(exports);
            hydralog.snapshot().unwrap();
            [log, install, stage].map(|time| time * 1e9 / CALLS as f64)
        })
        .collect();
    for (name, target, at) in [
        ("recording a stage", "1.5 times `Logger::log`", 2),
        ("recording `installed`", "10 times `Logger::log`", 1),
    ] {
        let [ratio, own, log] = [
            rounds.iter().map(|r| r[at] / r[0]).collect(),
            rounds.iter().map(|r| r[at]).collect(),
            rounds.iter().map(|r| r[0]).collect(),
        ]
        .map(median);
        row(name, target, format!("{ratio:.2} times ({own:.0} ns against {log:.0} ns)"));
    }
}

/// Seconds to hydrate and then update a join and count, on one worker.
fn workload(hydralog: Option<Hydralog>) -> f64 {
    timely::execute_directly(move |worker| {
        let (mut input, probe, mut random) = (
            InputSession::<u64, (u32, u32), isize>::new(),
            ProbeHandle::new(),
            fastrand::Rng::with_seed(1),
        );
        let recorder = hydralog.map(|hydralog| hydralog.attach(worker));
        seconds(|| {
            let _export = worker.dataflow(|scope| {
                let export = recorder.map(|recorder| recorder.install_in(scope, "u1", 0));
                let edges = input.to_collection(scope);
                let output = edges.clone().join_map(edges, |_, a, b| a ^ b).count().inner;
                export
                    .iter()
                    .fold(output, |output, export| export.observe(output))
                    .probe_with(&probe);
                export
            });
            for round in 1..=50 {
                (0..if round == 1 { 50_000 } else { 1000 })
                    .for_each(|_| input.insert((random.u32(..50_000), random.u32(..50_000))));
                input.advance_to(round);
                input.flush();
                worker.step_while(|| probe.less_than(&round));
            }
        })
    })
}

/// Microseconds to create, run and drop an empty dataflow.
fn churn(hydralog: Option<Hydralog>) -> f64 {
    timely::execute_directly(move |worker| {
        let recorder = hydralog.map(|hydralog| hydralog.attach(worker));
        let once = |_| {
            let _export = match &recorder {
                Some(recorder) => Some(recorder.watch(worker, "t1", 0u64, empty::<_, Vec<()>>)),
                None => {
                    worker.dataflow::<u64, _, _>(|scope| Some(empty::<_, Vec<()>>(scope)).and(None))
                }
            };
            while worker.step() {}
        };
        seconds(|| (0..10_000).for_each(once)) * 100.0
    })
}

fn attached() {
    let hydralog = Hydralog::start().unwrap();
    let of_side = |side| (side == 1).then(|| hydralog.clone());
    let times = side_by_side::<2>(901, |side| workload(of_side(side)));
    row("a differential workload, attached", "at most 1% slower", slower(&times, 1, 0));
    let times = side_by_side::<2>(5, |side| churn(of_side(side)));
    let [plain, watched] = [0, 1].map(|side| median(times.iter().map(|pair| pair[side]).collect()));
    row(
        "creating and dropping an empty dataflow",
        "",
        format!("{watched:.1} µs attached, {plain:.1} µs not"),
    );
}

fn parsing() {
    let mut options = hydralog::testdrive::Options::default();
    options.parse_only = true;
    let script =
        "> SELECT a, b\n  FROM t\n1 \"x y\"\n# note\n$ set a=1 b={\"c\": 2}\n".repeat(175_000);
    let report = hydralog::testdrive::run_text("big.td", &script, &options);
    assert!(report.failure.is_none() && script.len() > 10_000_000);
    row(
        "parsing a 10 MB `.td` script",
        "under 1 s",
        format!("{:.2} s", report.elapsed.as_secs_f64()),
    );
}

/// Seconds to fold `size` of an awkward kind of input.
fn awkward(kind: &str, size: u32) -> f64 {
    let (mut ledger, now) = (Ledger::new(), Timestamp::from_micros(0));
    let event = |run, id: u64, worker, workers, stage| {
        let mut event = Event::new(&format!("u{id}"), id, worker, stage, now);
        (event.run, event.workers) = (Arc::new(RunId::new("r", run)), Some(workers));
        event
    };
    let mut events = Vec::new();
    for (stage, _) in &STAGES[..3] {
        if kind == "workers" {
            events.push(event(1, 0, 0, 1, *stage));
            let rows = (0..size).flat_map(|worker| (0..20).map(move |id| (worker, id)));
            events.extend(rows.map(|(worker, id)| event(0, id, worker, size, *stage)));
        } else {
            let rows = (0..size.into()).flat_map(|run| (0..4).map(move |id| (run, id)));
            events.extend(rows.map(|(run, id)| event(run, id, 0, 1, *stage)));
        }
    }
    seconds(|| {
        events.iter().for_each(|event| assert_eq!(ledger.record(now, event).accepted, 1));
        ledger.advance(now.plus(Duration::from_secs(3600)));
    })
}

fn growth() {
    for (name, kind, size) in [
        ("late events of a lost run, 4,090 workers against 409", "workers", 409),
        ("a crash loop, 10,000 runs against 1,000", "runs", 1000),
    ] {
        let times = side_by_side::<2>(5, |side| awkward(kind, [size, 10 * size][side]));
        let ratio = median(times.iter().map(|[small, large]| large / small).collect());
        row(name, "about 10 times the time", format!("{ratio:.1} times"));
    }
}

fn main() {
    ledger();
    growth();
    recording();
    attached();
    parsing();
}
