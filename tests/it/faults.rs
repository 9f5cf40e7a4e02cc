//! What the hosts with faults do after their one line.

#[path = "../../src/timely/tests/programs.rs"]
pub mod programs;

use std::time::{Duration, Instant};

use differential_dataflow::input::Input;
use timely as td;
use timely::dataflow::InputHandleVec;
use timely::dataflow::operators::{Inspect, ToStream};
use timely::worker::Worker;

use self::programs::*;

/// How much the host that `outgrows its memory` takes.
pub const GREED: usize = 200 << 20;

const HOSTILE_NAME: &str = "a\u{1b}[31m'; DROP TABLE t; --\n";

pub fn work(worker: &mut Worker, role: &str, is_stopped: &dyn Fn() -> bool) {
    let (mut inputs, mut moving, index) = (Vec::new(), None, worker.index());
    let wait = |pass: fn(Duration)| {
        while !is_stopped() {
            pass(Duration::from_millis(200));
        }
    };
    match role {
        "has every fault" => {
            hot_key(worker);
            inputs.push(feed(pipeline(worker, "input", Place::Loop, NOBODY), index == 2));
            for (name, place) in
                [("plain", Place::Outermost), ("region", Place::Region), ("loop", Place::Loop)]
            {
                inputs.push(feed(pipeline(worker, name, place, 2), false));
            }
            moving = Some(feed(pipeline(worker, "healthy", Place::Loop, NOBODY), false));
            inputs.extend(two_faults(worker));
            inputs.extend([endless_loop, slow_operator, chain].map(|build| build(worker)));
        }
        "has a worker asleep" | "has a worker burning" => {
            inputs.push(feed(pipeline(worker, "totals", Place::Outermost, NOBODY), false));
            if index == 2 {
                wait(if role.ends_with("asleep") { std::thread::sleep } else { burn });
            }
        }
        "has a capability kept" => {
            inputs.push(feed(pipeline(worker, HOSTILE_NAME, Place::Outermost, 0), false));
        }
        "has a late input" => {
            inputs.push(feed(pipeline(worker, HOSTILE_NAME, Place::Outermost, NOBODY), true));
            moving = Some(feed(pipeline(worker, "healthy", Place::Loop, NOBODY), false));
        }
        "has a cross join" => {
            let [mut left, mut right] = worker.dataflow_named("pairs", |scope| {
                let ((a, left), (b, right)) = (scope.new_collection(), scope.new_collection());
                let pairs = left.map(|n: u64| ((), n)).join(right.map(|n: u64| ((), n)));
                pairs.filter(|(_, (a, b))| a == b).probe();
                [a, b]
            });
            for number in (0..250).filter(|number| number % worker.peers() == index) {
                left.insert(number as u64);
                right.insert(number as u64);
            }
            inputs.extend([left, right].map(|mut input: Numbers| {
                input.advance_to(1);
                input.flush();
                input
            }));
        }
        "has fallen behind" | "has fallen asleep" | "has no fault" => {
            return after_hydration(worker, role, is_stopped);
        }
        // It takes the memory inside one call, from which it never returns.
        "has outgrown its memory" => worker.dataflow_named::<u64, _, _>("greedy", |scope| {
            [1u8].to_stream(scope).container::<Vec<_>>().inspect(|byte| {
                let _held = std::hint::black_box(vec![*byte; GREED]);
                let _ = std::io::read_to_string(std::io::stdin());
                std::process::exit(0);
            });
        }),
        _ => panic!("no host {role}"),
    }
    let began = Instant::now();
    while !is_stopped() {
        if let Some(input) = &mut moving {
            input.advance_to(1 + began.elapsed().as_millis() as u64 / 100);
            input.flush();
        }
        worker.step_or_park(Some(Duration::from_millis(100)));
    }
}

/// `moving` goes on from one time to the next. Behind, `held` has a capability at time 3, and
/// worker 0 stops there the input of `orders`, which `joined` reads, and `totals` through that.
fn after_hydration(worker: &mut Worker, role: &str, is_stopped: &dyn Fn() -> bool) {
    let [mut moving, mut held] = [(); 2].map(|()| InputHandleVec::<u64, u8>::new());
    worker.dataflow_named("moving", |scope| drop(moving.to_stream(scope)));
    let mut orders = (role == "has fallen behind").then(|| {
        worker.dataflow_named("held", |scope| drop(hold_at(held.to_stream(scope), 3)));
        chain(worker)
    });
    if let Some(orders) = &mut orders {
        orders.advance_to(if worker.index() == 0 { 3 } else { 1 << 40 });
        orders.flush();
    }
    let began = Instant::now();
    while !is_stopped() {
        let time = 1 + began.elapsed().as_millis() as u64;
        [&mut moving, &mut held].into_iter().for_each(|input| input.advance_to(time));
        if role != "has fallen asleep" || time < 2000 {
            worker.step();
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}
