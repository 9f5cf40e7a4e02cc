//! Dataflows that each have a fault. `tests/it` runs the same ones in processes of their own.

use std::time::{Duration, Instant};

use differential_dataflow::AsCollection;
use differential_dataflow::input::{Input, InputSession};
use differential_dataflow::operators::Iterate;
use td::container::CapacityContainerBuilder;
use td::dataflow::StreamVec;
use td::dataflow::channels::pact::Pipeline;
use td::dataflow::operators::{Enter, Exchange, Inspect, Leave, Operator, ToStream};
use td::progress::Timestamp;
use td::worker::Worker;

use super::td;

pub type Numbers = InputSession<u64, u64, isize>;

/// No worker has this index.
pub const NOBODY: usize = 99;

pub fn burn(time: Duration) {
    let began = Instant::now();
    while began.elapsed() < time {}
}

/// Gives the input some numbers, and advances it unless `is_stuck`.
pub fn feed(mut input: Numbers, is_stuck: bool) -> Numbers {
    (0..20).for_each(|number| input.insert(number));
    input.advance_to(u64::from(!is_stuck));
    input.flush();
    input
}

/// Passes records on, and on `worker` keeps its first capability for ever.
pub fn leak<'scope, T: Timestamp, D: 'static + Clone>(
    stream: StreamVec<'scope, T, D>,
    worker: usize,
) -> StreamVec<'scope, T, D> {
    let is_faulty = stream.scope().index() == worker;
    stream.unary::<CapacityContainerBuilder<Vec<D>>, _, _, _>(Pipeline, "Leak", |capability, _| {
        let kept = is_faulty.then_some(capability);
        move |input, output| {
            let _ = &kept;
            input.for_each(|time, data| output.session(&time).give_container(data));
        }
    })
}

/// Passes records on. On worker 1 its capability follows its input as far as `limit`, and stays.
pub fn hold_at<T: Timestamp>(stream: StreamVec<'_, T, u8>, limit: T) -> StreamVec<'_, T, u8> {
    let is_faulty = stream.scope().index() == 1;
    stream.unary_frontier::<CapacityContainerBuilder<Vec<u8>>, _, _, _>(
        Pipeline,
        "Hold",
        |first, _| {
            let kept = is_faulty.then(|| first.delayed(&limit));
            move |(input, _), output| {
                let _ = &kept;
                input.for_each(|time, data| output.session(&time).give_container(data));
            }
        },
    )
}

#[derive(Clone, Copy)]
pub enum Place {
    Outermost,
    Region,
    Loop,
}

/// Arrangements before and after `place`, at which worker `leaker` keeps a capability.
pub fn pipeline(worker: &mut Worker, name: &str, place: Place, leaker: usize) -> Numbers {
    worker.dataflow_named(name, |scope| {
        let (input, numbers) = scope.new_collection();
        let numbers = numbers.distinct();
        let numbers = match place {
            Place::Outermost => leak(numbers.inner, leaker).as_collection(),
            Place::Region => scope
                .region(|inner| {
                    let leaked = leak(numbers.inner.enter(inner), leaker).as_collection();
                    leaked.distinct().inner.leave(scope)
                })
                .as_collection(),
            Place::Loop => numbers.iterate(|_, inner| {
                leak(inner.distinct().inner, leaker).as_collection().map(|n: u64| n / 2).distinct()
            }),
        };
        numbers.count().probe();
        input
    })
}

/// Worker 0 does not advance one input, and worker 1 keeps a capability after the other.
pub fn two_faults(worker: &mut Worker) -> [Numbers; 2] {
    let (a, b) = worker.dataflow_named("both", |scope| {
        let ((a, left), (b, right)) = (scope.new_collection(), scope.new_collection());
        left.concat(leak(right.inner, 1).as_collection()).count().probe();
        (a, b)
    });
    [feed(a, worker.index() == 0), feed(b, false)]
}

pub fn endless_loop(worker: &mut Worker) -> Numbers {
    let input = worker.dataflow_named("endless", |scope| {
        let (input, numbers) = scope.new_collection();
        numbers.iterate(|_, inner| inner.map(|n: u64| n + 100).distinct()).count().probe();
        input
    });
    feed(input, false)
}

/// On worker 1, an operator works a little at each step, and never finishes.
pub fn slow_operator(worker: &mut Worker) -> Numbers {
    let input = worker.dataflow_named("slow", |scope| {
        let (input, numbers) = scope.new_collection();
        let slow = numbers.inner.unary::<CapacityContainerBuilder<Vec<_>>, _, _, _>(
            Pipeline,
            "Slow",
            |capability, info| {
                let again = scope.activator_for(info.address);
                let work = (scope.index() == 1).then_some((capability, again));
                move |input, output| {
                    input.for_each(|time, data| output.session(&time).give_container(data));
                    if let Some((_, again)) = &work {
                        burn(Duration::from_millis(2));
                        again.activate();
                    }
                }
            },
        );
        slow.as_collection().count().probe();
        input
    });
    feed(input, false)
}

/// Each worker's 50 records go to worker 2, where an operator in a region takes 2 ms for each.
pub fn hot_key(worker: &mut Worker) {
    worker.dataflow_named::<u64, _, _>("hot", |scope| {
        let hot = (0..50u64).to_stream(scope).container::<Vec<_>>().exchange(|_| 2);
        scope.region(|inner| {
            hot.enter(inner).inspect(|_| std::thread::sleep(Duration::from_millis(2))).leave(scope)
        });
    })
}

/// Three dataflows, each of which imports the one before. The first waits for worker 0's input.
pub fn chain(worker: &mut Worker) -> Numbers {
    let (input, mut trace) = worker.dataflow_named("orders", |scope| {
        let (input, numbers) = scope.new_collection();
        (input, numbers.arrange_by_self().trace)
    });
    for name in ["joined", "totals"] {
        trace = worker.dataflow_named(name, |scope| {
            trace.import(scope).as_collection(|n: &u64, _| *n).arrange_by_self().trace
        });
    }
    feed(input, worker.index() == 0)
}
