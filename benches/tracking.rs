//! What `Tracking` costs a host. Prints rows of a Markdown table; an argument chooses one part.
//!
//! Operators have places only if this is not stripped. `benches/run` builds it with line tables.

mod measure;
mod search;

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use differential_dataflow::input::Input;
use hydralog::ledger::Population;
use hydralog::{Hydralog, Tracking};
use timely::dataflow::InputHandleVec;
use timely::dataflow::operators::vec::Map;
use timely::worker::Worker;

use self::measure::*;

/// The system's allocator, bare or tracked, so that one run can compare the two.
struct Either;

#[global_allocator]
static ALLOCATOR: Either = Either;
static TRACKING: Tracking<System> = Tracking::new(System);
static IS_BARE: AtomicBool = AtomicBool::new(false);

macro_rules! either {
    ($method:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?) => {
        unsafe fn $method(&self, $($argument: $type),*) $(-> $result)? {
            match IS_BARE.load(Relaxed) {
                true => unsafe { System.$method($($argument),*) },
                false => unsafe { TRACKING.$method($($argument),*) },
            }
        }
    };
}

// SAFETY: Either way each call goes to `System`, with the caller's own arguments.
unsafe impl GlobalAlloc for Either {
    either!(alloc(layout: Layout) -> *mut u8);
    either!(alloc_zeroed(layout: Layout) -> *mut u8);
    either!(dealloc(pointer: *mut u8, layout: Layout));
    either!(realloc(pointer: *mut u8, layout: Layout, size: usize) -> *mut u8);
}

const BARE: usize = 0;
const TRACKED: usize = 1;

/// Times `work` on a diagnosed worker, with each allocator in turn.
fn compare(count: usize, work: fn(&mut Worker) -> f64) -> Vec<[f64; 2]> {
    let hydralog = Hydralog::builder().keep_ledger(false).start().unwrap();
    let times = side_by_side(count, |side| {
        IS_BARE.store(side == BARE, Relaxed);
        let theirs = hydralog.clone();
        let time = timely::execute_directly(move |worker| {
            theirs.watch_all::<u64>(worker);
            work(worker)
        });
        hydralog.flush().unwrap();
        time
    });
    IS_BARE.store(false, Relaxed);
    times
}

fn hydration() {
    let times = compare(201, |worker| search::search(worker, 100_000, 0)[0]);
    row("`Tracking`, hydrating the search", "at most 1% slower", slower(&times, TRACKED, BARE));
}

/// Counts 200,000 words, each of which is written, changed and copied.
fn strings() {
    let times = compare(201, |worker| {
        seconds(|| {
            worker.dataflow::<u64, _, _>(|scope| {
                let words = scope
                    .new_collection_from(0..200_000u64)
                    .1
                    .map(|n| format!("word {}", n % 50_000));
                words.flat_map(|word| [word.to_uppercase(), word.clone()]).count();
            });
            while worker.step() {}
        })
    });
    row(
        "`Tracking`, a workload of short strings",
        "at most 3% slower",
        slower(&times, TRACKED, BARE),
    );
    let times = compare(201, |worker| {
        let mut input = InputHandleVec::<u64, u64>::new();
        let churn = |n: u64| {
            (0..1000).map(|_| black_box(String::from("a word")).len() as u64).sum::<u64>() + n
        };
        worker.dataflow(|scope| drop(input.to_stream(scope).map(churn)));
        (0..1000).for_each(|n| input.send(n));
        drop(input);
        seconds(|| while worker.step() {})
    });
    row("`Tracking`, nothing but allocating and freeing", "", slower(&times, TRACKED, BARE));
}

fn maps(worker: &mut Worker, count: usize) {
    let mut input = InputHandleVec::<u64, u64>::new();
    worker.dataflow(|scope| _ = (0..count).fold(input.to_stream(scope), |all, _| all.map(|n| n)));
    input.send(0);
}

fn building() {
    let times = compare(51, |worker| seconds(|| maps(worker, 2000)));
    let mut more =
        Vec::from_iter(times.iter().map(|[bare, tracked]| (tracked - bare) / 2000.0 * 1e6));
    more.sort_by(f64::total_cmp);
    row("building 2,000 operators", "at most 50 µs more for each", format!("{:.1} µs", more[25]));
}

fn memory() {
    timely::execute_directly(move |worker| {
        let hydralog = Hydralog::builder().keep_ledger(false).start().unwrap();
        hydralog.watch_all::<u64>(worker);
        let sizes = [(); 5].map(|()| {
            for count in 1..=20_000 {
                maps(worker, 3);
                while worker.step() {}
                // The queue is bounded, but how long it gets depends on the scheduler.
                (count % 200 == 0).then(|| hydralog.flush());
            }
            megabytes()
        });
        let measured = format!("{:.1} MB after a fifth, {:.1} MB at the end", sizes[0], sizes[4]);
        row("100,000 dataflows from one place", "flat memory", measured);
    });
}

fn stored() {
    let hydralog = Hydralog::start().unwrap();
    let theirs = hydralog.clone();
    let work = move |worker: &mut Worker| {
        theirs.watch_all::<u64>(worker);
        maps(worker, 198);
    };
    timely::execute(timely::Config::process(8), work).unwrap();
    hydralog.flush().unwrap();
    let held = hydralog.snapshot().unwrap().retention(Population::User);
    let measured = format!("{:.1} kB with its episode", held.bytes as f64 / 1e3);
    row("a diagnosis of 8 workers and 200 operators", "under 24 kB", measured);
}

fn main() {
    let only = std::env::args().skip(1).find(|arg| !arg.starts_with('-'));
    let parts: [(&str, fn()); 5] = [
        ("memory", memory),
        ("hydration", hydration),
        ("strings", strings),
        ("building", building),
        ("stored", stored),
    ];
    for (_, part) in parts.iter().filter(|part| only.as_ref().is_none_or(|only| only == part.0)) {
        part();
    }
}
