//! Programs that each stop at a known line. A comment `here: NAME` marks one that a test expects.

use std::hint::black_box;
use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::sync::{Barrier, Mutex, mpsc};
use std::time::{Duration, Instant};

use differential_dataflow::input::Input;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Concat, Operator, Probe, ToStream};
use timely::dataflow::{InputHandleVec, StreamVec};
use timely::worker::Worker;

type Numbers = InputHandleVec<u64, u64>;

/// Runs on each of two workers, and never returns.
pub fn run(name: &str, worker: &mut Worker) -> ! {
    let _inputs = match name {
        "spin" | "recv" | "lock" | "sleep" | "socket" => vec![stuck_in_a_map(worker, name.into())],
        "join" => return_never(exploding_join(worker), worker),
        "barrier" => vec![barrier(worker)],
        "inputs" => two_inputs(worker),
        "helper" => vec![built_in_a_helper(worker)],
        "unread" => unread(worker),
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
