//! Programs that each stop at a known line. A comment `here: NAME` marks one that a test expects.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::sync::{Barrier, Mutex, mpsc};
use std::time::{Duration, Instant};

use differential_dataflow::input::{Input, InputSession};
use differential_dataflow::trace::TraceReader;
use hydralog::Hydralog;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Concat, Operator, Probe, ToStream};
use timely::dataflow::{InputHandleVec, ProbeHandle, StreamVec};
use timely::progress::frontier::AntichainRef;
use timely::worker::Worker;

type Numbers = InputHandleVec<u64, u64>;

/// Runs on each of two workers, and never returns.
pub fn run(name: &str, hydralog: &Hydralog, worker: &mut Worker) -> ! {
    let _inputs = match name {
        "spin" | "recv" | "lock" | "sleep" | "socket" => vec![stuck_in_a_map(worker, name.into())],
        "join" => return_never(exploding_join(worker), worker),
        "barrier" => vec![barrier(worker)],
        "inputs" => two_inputs(worker),
        "helper" => vec![built_in_a_helper(worker)],
        "unread" => unread(worker),
        "swells" | "swells-to-100-MB" | "doubles" => {
            vec![cheap(worker), swelling(hydralog, worker, name.into())]
        }
        _ => vec![cheap(worker), stuck_in_a_map(worker, "spin".into())],
    };
    return_never((), worker)
}

fn return_never<K>(_kept: K, worker: &mut Worker) -> ! {
    loop {
        worker.step_or_park(None); // here: step
    }
}

#[inline(never)]
fn never_return(how: &str) {
    static HELD: Mutex<()> = Mutex::new(());
    let (_sender, receiver) = mpsc::channel::<()>();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(1000))).unwrap();
    std::thread::spawn(|| std::mem::forget(HELD.lock())).join().unwrap();
    match how {
        "recv" => receiver.recv().unwrap(), // here: recv
        "lock" => drop(HELD.lock()),        // here: lock
        "sleep" => std::thread::sleep(Duration::from_secs(1000)), // here: sleep
        "socket" => socket.read_exact(&mut [0]).unwrap(), // here: socket
        _ => burn(Duration::from_secs(1000)),
    }
    panic!("{how} was cut short");
}

#[inline(never)]
#[rustfmt::skip]
fn burn(time: Duration) { let began = Instant::now(); while black_box(began.elapsed()) < time {} } // here: spin

#[inline(never)]
fn stuck_in_a_map(worker: &mut Worker, how: String) -> Numbers {
    let (mut input, index) = (Numbers::new(), worker.index());
    worker.dataflow_named("guilty", |scope| {
        let hang = move |n| {
            never_return(&how); // here: closure
            black_box(n)
        };
        input.to_stream(scope).map(|n| n + 1).map(hang).probe(); // here: map
    });
    if index == 1 {
        input.send(1);
    }
    input.advance_to(1);
    input
}

pub fn cheap(worker: &mut Worker) -> Numbers {
    let mut input = Numbers::new();
    worker.dataflow_named("cheap", |scope| drop(input.to_stream(scope).probe()));
    input
}

#[inline(never)]
fn exploding_join(worker: &mut Worker) -> impl Sized + use<> {
    let mut input = worker.dataflow_named::<u64, _, _>("guilty", |scope| {
        let (input, numbers) = scope.new_collection::<((), u32), isize>();
        let dear = |_: &(), a: &u32, b: &u32| {
            burn(Duration::from_millis(1));
            a ^ b
        };
        numbers.clone().join_map(numbers, dear).probe(); // here: join
        input
    });
    (0..1000).for_each(|n| input.insert(((), n)));
    input.advance_to(1);
    input.flush();
    input
}

#[inline(never)]
fn barrier(worker: &mut Worker) -> Numbers {
    let mut input = cheap(worker);
    if worker.index() == 1 {
        Barrier::new(2).wait(); // here: barrier
    }
    input.advance_to(1);
    input
}

#[inline(never)]
fn two_inputs(worker: &mut Worker) -> Vec<Numbers> {
    let (mut moving, mut stopped) = (Numbers::new(), Numbers::new());
    worker.dataflow_named("both", |scope| {
        let first = moving.to_stream(scope);
        let second = stopped.to_stream(scope); // here: stopped
        first.concat(second).probe();
    });
    moving.advance_to(1);
    vec![moving, stopped]
}

#[inline(never)]
#[rustfmt::skip]
fn keep_capability(stream: StreamVec<'_, u64, u64>) -> StreamVec<'_, u64, u64> {
    type Output = CapacityContainerBuilder<Vec<u64>>;
    black_box(stream.unary::<Output, _, _, _>(Pipeline, "Keep", |kept, _| move |_, _| _ = black_box(&kept))) // here: helper
}

#[inline(never)]
fn built_in_a_helper(worker: &mut Worker) -> Numbers {
    let mut input = Numbers::new();
    worker.dataflow_named("helped", |scope| {
        keep_capability(input.to_stream(scope)).probe(); // here: caller
    });
    input.advance_to(1);
    input
}

#[inline(never)]
fn unread(worker: &mut Worker) -> ! {
    let (mut input, mut has_read) = (Numbers::new(), false);
    worker.dataflow_named("neglected", |scope| {
        let numbers = input.to_stream(scope);
        #[rustfmt::skip]
        numbers.sink(Pipeline, "Once", move |(input, _)| { if !has_read { input.for_each(|_, _| has_read = true) } }); // here: once
    });
    for time in 1.. {
        input.send(time);
        input.advance_to(time);
        worker.step();
        std::thread::sleep(Duration::from_millis(20));
    }
    unreachable!()
}

/// Three hundred maps, of which one is dear and one keeps 64 MB. It runs to its end.
#[inline(never)]
pub fn one_dear_map(worker: &mut Worker) {
    worker.dataflow_named::<u64, _, _>("maps", |scope| {
        let mut numbers = (0..64u64).to_stream(scope).container::<Vec<_>>();
        for _ in 0..150 {
            numbers = numbers.map(|n| n + 1);
        }
        let dear = |n| (burn(Duration::from_millis(10)), n).1;
        numbers = numbers.map(dear); // here: dear
        let mut kept = Vec::new();
        let hoard = move |n| {
            // Half is freed at once, and never counts.
            drop(black_box(vec![1u8; 1 << 20]));
            kept.extend((0..1000).map(|_| black_box(vec![1u8; 1000])));
            [n, n]
        };
        numbers = numbers.flat_map(hoard); // here: hoard
        numbers.clone().probe();
        for _ in 0..150 {
            numbers = numbers.map(|n| n + 1);
        }
    });
}

/// After hydration, a call on worker 1 allocates and does not return.
fn swelling(hydralog: &Hydralog, worker: &mut Worker, how: String) -> Numbers {
    let swell = move |_| -> u64 {
        let (mut blocks, mut doubling) = (Vec::new(), Vec::<u8>::with_capacity(100 << 20));
        if how == "doubles" {
            loop {
                doubling.reserve_exact(2 * black_box(&doubling).capacity());
            }
        }
        drop(doubling);
        let (count, size) = if how == "swells" { (usize::MAX, 1 << 20) } else { (100_000, 976) };
        while blocks.len() < count {
            blocks.push(black_box(Vec::<u8>::with_capacity(size)));
        }
        blocks.shrink_to_fit();
        loop {
            std::thread::park();
        }
    };
    let mut input = Numbers::new();
    worker.dataflow_named("swelling", |scope| {
        input.to_stream(scope).map(swell).probe(); // here: swell
    });
    input.advance_to(1);
    // This waits for its symbols, which take memory too.
    hydralog.flush().unwrap();
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(1) {
        worker.step_or_park(Some(Duration::from_millis(10)));
    }
    if worker.index() == 1 {
        input.send(0);
    }
    input.advance_to(2);
    input
}

/// One map is dear at time 0, and another afterwards.
pub fn two_maps(worker: &mut Worker, is_over: &dyn Fn() -> bool) {
    let rest =
        |is_dear: bool| std::thread::sleep(Duration::from_millis(if is_dear { 50 } else { 0 }));
    let (mut input, probe) = (Numbers::new(), ProbeHandle::new());
    worker.dataflow_named("maps", |scope| {
        let early = input.to_stream(scope).map(move |time| (rest(time == 0), time).1); // here: early
        early.map(move |time| rest(time > 0)).probe_with(&probe); // here: late
    });
    for time in (0..).take_while(|_| !is_over()) {
        input.send(time);
        input.advance_to(time + 1);
        worker.step_while(|| probe.less_equal(&time) && !is_over());
    }
}

/// Each record takes 256 bytes and more. Two arrangements have the same changes to 250 keys, of which
/// one is never compacted. Another is a sliding window, and another gains keys.
pub fn arrangements(worker: &mut Worker, is_over: &dyn Fn() -> bool) {
    const WINDOW: u64 = 130_000;
    let (probe, me) = (ProbeHandle::new(), worker.index() as u64);
    let mut all = ["leaky", "compacted", "window", "gaining"].map(|name| {
        let mut input = InputSession::<u64, (u64, [u64; 32]), isize>::new();
        let trace = worker.dataflow_named(name, |scope| {
            let arranged = input.to_collection(scope).arrange_by_key(); // here: arranged
            arranged.stream.probe_with(&probe);
            arranged.trace
        });
        (name, input, trace)
    });
    for time in (0..).take_while(|_| !is_over()) {
        let keys = || (0..250).filter(|key| key % 2 == me);
        for (name, input, trace) in &mut all {
            match (*name, time) {
                ("window", 0) => (0..WINDOW / 2).for_each(|n| input.insert((2 * n + me, [0; 32]))),
                ("window", _) => {
                    for key in keys().map(|key| key + 250 * (time - 1)) {
                        input.remove((key, [0; 32]));
                        input.insert((key + WINDOW, [0; 32]));
                    }
                }
                ("gaining", _) => {
                    for key in keys().flat_map(|key| [key, key + 250]) {
                        input.insert((key + 500 * time, [0; 32]));
                    }
                }
                _ => {
                    for key in keys() {
                        input.update((key, [time; 32]), -isize::from(time > 0));
                        input.insert((key, [time + 1; 32]));
                    }
                }
            }
            input.advance_to(time + 1);
            input.flush();
            if *name != "leaky" {
                trace.set_logical_compaction(AntichainRef::new(&[time]));
                trace.set_physical_compaction(AntichainRef::new(&[time]));
            }
        }
        worker.step_or_park_while(Some(Duration::from_millis(5)), || {
            probe.less_equal(&time) && !is_over()
        });
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// 300,000 records of 256 bytes, in batches that the program's own handle merges, outside any operator.
/// It calls `after_merging` each time.
pub fn merged_by_the_program(
    worker: &mut Worker,
    after_merging: &mut dyn FnMut(),
) -> impl Sized + use<> {
    let (mut input, probe) = (InputSession::<u64, [u64; 32], isize>::new(), ProbeHandle::new());
    let mut trace = worker.dataflow_named("merged", |scope| {
        let arranged = input.to_collection(scope).arrange_by_self();
        arranged.stream.probe_with(&probe);
        arranged.trace
    });
    for time in 0..30 {
        (0..10_000).for_each(|n| input.insert([10_000 * time + n; 32]));
        input.advance_to(time + 1);
        input.flush();
        worker.step_while(|| probe.less_equal(&time));
        trace.set_physical_compaction(AntichainRef::new(&[time + 1]));
        after_merging();
    }
    worker.step();
    (input, trace)
}

/// Arranges `rounds` times `count` records of `make`, and joins them with nothing. The program makes
/// each record, and the join's calls merge their batches.
pub fn joined_with_nothing<V: differential_dataflow::ExchangeData>(
    worker: &mut Worker,
    (rounds, count): (u64, u64),
    make: fn(u64) -> V,
) -> impl Sized + use<V> {
    let (mut input, probe) = (InputSession::<u64, (u64, V), isize>::new(), ProbeHandle::new());
    let mut nothing = InputSession::<u64, (u64, ()), isize>::new();
    worker.dataflow_named("joined", |scope| {
        let arranged = input.to_collection(scope).arrange_by_key(); // here: pointing
        let other = nothing.to_collection(scope).arrange_by_key();
        arranged.join_core(other, |key, _, ()| Some(*key)).probe_with(&probe);
    });
    for time in 0..rounds {
        (time * count..(time + 1) * count).for_each(|key| input.insert((key, make(key))));
        input.advance_to(time + 1);
        nothing.advance_to(time + 1);
        input.flush();
        nothing.flush();
        worker.step_while(|| probe.less_equal(&time));
    }
    (input, nothing)
}

/// Two arrangements of strings whose merges remove much, and so leave spare room, and an operator that
/// keeps 60 MB of strings of its own. Those take the addresses that the merges have freed.
pub fn hoarding_beside_windows(worker: &mut Worker, after_round: &dyn Fn()) -> impl Sized + use<> {
    let mut inputs = [(); 2].map(|()| InputSession::<u64, (u64, String), isize>::new());
    let (probe, mut hoard) = (ProbeHandle::new(), BTreeMap::new());
    worker.dataflow_named("joined", |scope| {
        let [left, right] = inputs.each_mut().map(|input| input.to_collection(scope));
        let keep = move |(_, _, change): &(_, _, isize)| {
            if *change > 0 {
                hoard.insert(hoard.len(), "h".repeat(400));
            }
        };
        left.clone().inspect(keep).probe_with(&probe);
        left.join_map(right, |key, _, _| *key).probe_with(&probe);
    });
    for time in 0..150u64 {
        for (side, input) in (0..).zip(&mut inputs) {
            let record = |time, n| (2 * (time * 1000 + n) + side, "w".repeat(400));
            for n in 0..1000 {
                input.insert(record(time, n));
                time.checked_sub(15).into_iter().for_each(|then| input.remove(record(then, n)));
            }
            input.advance_to(time + 1);
            input.flush();
        }
        worker.step_while(|| probe.less_equal(&time));
        after_round();
    }
    inputs
}
