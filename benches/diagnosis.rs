//! What diagnosis costs a host. Prints rows of a Markdown table; an argument chooses one part.

mod measure;
mod search;

use std::any::type_name;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Barrier, OnceLock};
use std::time::{Duration, Instant};

use differential_dataflow::input::InputSession;
use differential_dataflow::logging::DifferentialEvent;
use hydralog::Hydralog;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::operators::generic::operator::empty;
use timely::dataflow::operators::vec::{Filter, Map};
use timely::dataflow::operators::{Concat, ConnectLoop, Feedback, Inspect, Probe, ToStream};
use timely::dataflow::{InputHandleVec, ProbeHandle};
use timely::logging::{OperatesSummaryEvent, TimelyEvent, TimelyProgressEvent};
use timely::order::Product;
use timely::progress::Timestamp;
use timely::progress::reachability::logging::TrackerEvent;
use timely::worker::Worker;

use self::measure::*;

/// The sides of a comparison.
const PLAIN: usize = 0;
const DIAGNOSED: usize = 1;
/// The loggers that these programs use, with empty actions; and all that diagnosis registers.
const EMPTY_LOGGERS: usize = 2;
const ALL_EMPTY_LOGGERS: usize = 3;

/// Keeps no ledger, so that memory is the worker's alone.
fn recording() -> Hydralog {
    Hydralog::builder().keep_ledger(false).start().unwrap()
}

fn diagnosis_loggers() -> &'static [String] {
    static NAMES: OnceLock<Vec<String>> = OnceLock::new();
    let names = |worker: &mut Worker| {
        recording().watch_all::<u64>(worker);
        worker.log_register().unwrap().names().map(String::from).collect()
    };
    NAMES
        .get_or_init(|| std::thread::spawn(move || timely::execute_directly(names)).join().unwrap())
}

fn prepare(side: usize, hydralog: &Hydralog, worker: &mut Worker) {
    fn ignore<E: 'static>(worker: &Worker, name: &str) {
        type Events<E> = CapacityContainerBuilder<Vec<(Duration, E)>>;
        worker.log_register().unwrap().insert::<Events<E>, _>(name, |_, _| {});
    }
    fn ignore_scope<T: Timestamp>(worker: &Worker) {
        ignore::<TrackerEvent<T>>(worker, &format!("timely/reachability/{}", type_name::<T>()));
        ignore::<TimelyProgressEvent<T>>(worker, &format!("timely/progress/{}", type_name::<T>()));
    }
    if side == DIAGNOSED {
        hydralog.watch_all::<u64>(worker);
    } else if side != PLAIN {
        // No dataflow here asks for the others, so their types do not matter.
        for name in diagnosis_loggers().iter().filter(|_| side == ALL_EMPTY_LOGGERS) {
            ignore::<()>(worker, name);
        }
        let summaries = format!("timely/summary/{}", type_name::<u64>());
        if side == ALL_EMPTY_LOGGERS {
            ignore::<OperatesSummaryEvent<u64>>(worker, &summaries);
        }
        ignore::<TimelyEvent>(worker, "timely");
        ignore::<DifferentialEvent>(worker, "differential/arrange");
        ignore_scope::<u64>(worker);
        ignore_scope::<Product<u64, u64>>(worker);
    }
}

fn search(side: usize, hydralog: Hydralog, nodes: u32, rounds: u64) -> [f64; 2] {
    timely::execute_directly(move |worker| {
        prepare(side, &hydralog, worker);
        search::search(worker, nodes, rounds)
    })
}

/// Seconds for 2,000 rounds of one record through 20 operators that do nothing.
fn chain(side: usize, hydralog: Hydralog) -> f64 {
    timely::execute_directly(move |worker| {
        prepare(side, &hydralog, worker);
        let (mut input, probe) = (InputHandleVec::<u64, u64>::new(), ProbeHandle::new());
        worker.dataflow(|scope| {
            (0..20).fold(input.to_stream(scope), |stream, _| stream.map(|n| n)).probe_with(&probe);
        });
        seconds(|| send_rounds(worker, &mut input, &probe))
    })
}

/// As [`chain`], with an export that is not diagnosed. Only `is_followed` has its frontier read.
fn watched_chain(is_followed: bool) -> f64 {
    let hydralog = recording();
    timely::execute_directly(move |worker| {
        // The first worker to install an export reports its process's frontiers.
        drop(hydralog.recorder(0, 2).watch(worker, "first", 0u64, empty::<_, Vec<()>>));
        let (mut input, probe) = (InputHandleVec::<u64, u64>::new(), ProbeHandle::new());
        let _export =
            hydralog.recorder(u32::from(!is_followed), 2).watch(worker, "u1", 0, |scope| {
                (0..20)
                    .fold(input.to_stream(scope), |stream, _| stream.map(|n| n))
                    .probe_with(&probe)
            });
        seconds(|| send_rounds(worker, &mut input, &probe))
    })
}

fn send_rounds(
    worker: &mut Worker,
    input: &mut InputHandleVec<u64, u64>,
    probe: &ProbeHandle<u64>,
) {
    for time in 1..=2000 {
        input.send(time);
        input.advance_to(time);
        worker.step_while(|| probe.less_than(&time));
    }
}

fn following() {
    let times = side_by_side::<2>(901, |side| watched_chain(side == 1));
    row(
        "following the frontier of that chain, not diagnosed",
        "at most 1% slower",
        slower(&times, 1, 0),
    );
}

fn hydration() {
    let hydralog = recording();
    let times = side_by_side::<3>(401, |side| search(side, hydralog.clone(), 100_000, 0)[0]);
    let [plain, loggers] = [PLAIN, EMPTY_LOGGERS].map(|other| slower(&times, DIAGNOSED, other));
    let measured = format!("{loggers}; against no logger {plain}");
    row("hydrating a search, diagnosed", "at most 1.5% slower than empty loggers", measured);
}

fn rounds() {
    let hydralog = recording();
    let updates = side_by_side::<4>(201, |side| search(side, hydralog.clone(), 1000, 200)[1]);
    let empty = side_by_side::<4>(201, |side| chain(side, hydralog.clone()));
    for (name, times) in
        [("rounds of one update to it", updates), ("a chain of empty operators", empty)]
    {
        let [all, used, plain] =
            [ALL_EMPTY_LOGGERS, EMPTY_LOGGERS, PLAIN].map(|other| slower(&times, DIAGNOSED, other));
        let measured =
            format!("{all}; against only those in use {used}; against no logger {plain}");
        row(name, "at most 5% slower than empty loggers", measured);
    }
}

/// Seconds that the process's threads have had on a core.
fn cpu() -> f64 {
    let time = |task: std::io::Result<std::fs::DirEntry>| {
        let text = std::fs::read_to_string(task.ok()?.path().join("schedstat")).ok()?;
        text.split(' ').next()?.parse::<f64>().ok()
    };
    std::fs::read_dir("/proc/self/task").unwrap().filter_map(time).sum::<f64>() / 1e9
}

/// Runs `build` on 8 workers, which then park until `measure` has returned.
fn beside_workers<R, K>(
    hydralog: &Hydralog,
    build: impl Fn(&mut Worker) -> K + Send + Sync + 'static,
    measure: impl FnOnce() -> R,
) -> R {
    let (hydralog, built, stop) = (hydralog.clone(), Arc::new(Barrier::new(9)), Arc::new(()));
    let (barrier, running) = (built.clone(), Arc::downgrade(&stop));
    let workers = timely::execute(timely::Config::process(8), move |worker| {
        hydralog.watch_all::<u64>(worker);
        let _kept = build(worker);
        barrier.wait();
        while running.strong_count() > 0 {
            worker.step_or_park(None);
        }
    });
    built.wait();
    let (workers, result) = (workers.unwrap(), measure());
    drop(stop);
    workers.guards().iter().for_each(|worker| worker.thread().unpark());
    result
}

fn maps(worker: &mut Worker, count: usize, advance_to: u64) -> InputHandleVec<u64, u64> {
    let mut input = InputHandleVec::new();
    worker.dataflow(|scope| _ = (0..count).fold(input.to_stream(scope), |all, _| all.map(|n| n)));
    input.send(0);
    input.advance_to(advance_to);
    input
}

/// The files in a folder, and in those inside it.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

fn bytes_in(folder: &Path) -> u64 {
    files_in(folder).iter().flat_map(|path| path.metadata()).map(|metadata| metadata.len()).sum()
}

/// The lines of an event file and of the facts beside it. A sign of life is not among them.
fn lines_in(folder: &Path) -> HashSet<String> {
    let files = files_in(folder).into_iter().filter(|it| it.extension() == Some("jsonl".as_ref()));
    let texts = Vec::from_iter(files.flat_map(std::fs::read_to_string));
    texts.iter().flat_map(|text| text.lines()).map(String::from).collect()
}

/// The 86,400 ticks of a day, at 10 ms each, of a count whose keys keep changing.
fn day() {
    const TICK: Duration = Duration::from_millis(10);
    let folder = tempfile::tempdir().unwrap();
    let builder = Hydralog::builder().event_file(folder.path().join("events.jsonl"));
    let hydralog = builder.set("introspection_interval", "10ms").start().unwrap();
    let place = folder.path().to_owned();
    let [first, .., last] = timely::execute_directly(move |worker| {
        hydralog.watch_all::<u64>(worker);
        let mut input = InputSession::<u64, u64, isize>::new();
        worker.dataflow(|scope| _ = input.to_collection(scope).map(|n| n % 100).count().probe());
        [(); 5].map(|()| {
            let (began, mut largest) = (Instant::now(), 0);
            while began.elapsed() < 86_400 / 5 * TICK {
                let time = *input.time();
                input.insert(time + 1000);
                input.remove(time);
                input.advance_to(time + 1);
                input.flush();
                worker.step();
                std::thread::sleep(TICK / 4);
                largest = largest.max(bytes_in(&place));
            }
            format!("{:.1} MB, and up to {} kB of files", megabytes(), largest / 1000)
        })
    });
    let measured = format!("{first} in the first fifth; {last} in the last");
    row("a day's ticks of steady running", "flat memory; under 1 MB of files", measured);
}

fn idle() {
    for (state, time) in [("hydrated", 1), ("stuck", 0)] {
        let folder = tempfile::tempdir().unwrap();
        let hydralog = Hydralog::to_file(folder.path().join("events.jsonl")).unwrap();
        let build = move |worker: &mut _| Vec::from_iter((0..1000).map(|_| maps(worker, 3, time)));
        let measured = beside_workers(&hydralog, build, || {
            std::thread::sleep(Duration::from_secs(20));
            let (before, began, cpu_before) = (lines_in(folder.path()), Instant::now(), cpu());
            std::thread::sleep(Duration::from_secs(30));
            let share = 100.0 * (cpu() - cpu_before) / began.elapsed().as_secs_f64();
            let after = lines_in(folder.path());
            let (sizes, others): (Vec<_>, Vec<_>) =
                after.difference(&before).partition(|line| line.contains(r#""processes":"#));
            let (sizes, others) = (sizes.len(), others.len());
            format!("{share:.2}%; new lines: {sizes} with the process's size, {others} others")
        });
        let name = format!("1,000 diagnosed exports on 8 workers, {state} and idle");
        row(&name, "under 1% of a core; only the process's size is written", measured);
    }
}

fn memory() {
    let flat = |name, sizes: &[f64]| {
        let measured = format!("{:.1} MB after a fifth, {:.1} MB at the end", sizes[0], sizes[4]);
        row(name, "flat memory", measured);
    };
    timely::execute_directly(move |worker| {
        let hydralog = recording();
        hydralog.watch_all::<u64>(worker);
        let fifth = |_| {
            for count in 1..=20_000 {
                drop(maps(worker, 3, 1));
                while worker.step() {}
                // The queue is bounded, but how long it gets depends on the scheduler.
                (count % 200 == 0).then(|| hydralog.flush());
            }
            megabytes()
        };
        flat("100,000 diagnosed dataflows, created and dropped", &[(); 5].map(fifth));

        let (sizes, size) = std::sync::mpsc::channel();
        worker.dataflow::<u64, _, _>(|scope| {
            scope.iterative::<u64, _, _>(|inner| {
                let (handle, again) = inner.feedback(Product::new(0, 1));
                let first = [0u64].to_stream(inner).container::<Vec<_>>();
                let counted = first.concat(again).map(|round| round + 1).inspect(move |round| {
                    round.is_multiple_of(200_000).then(|| sizes.send(megabytes()));
                });
                counted.filter(|round| *round < 1_000_000).connect_loop(handle);
            })
        });
        while worker.step() {}
        flat("a diagnosed loop of a million rounds", &Vec::from_iter(size.try_iter()));
    });
}

fn main() {
    let only = std::env::args().skip(1).find(|arg| !arg.starts_with('-'));
    let parts: [(&str, fn()); 6] = [
        ("memory", memory),
        ("hydration", hydration),
        ("rounds", rounds),
        ("following", following),
        ("idle", idle),
        ("day", day),
    ];
    for (_, part) in parts.iter().filter(|part| only.as_ref().is_none_or(|only| only == part.0)) {
        part();
    }
}
