//! Random real dataflows, with nested loops and later as-ofs, and one planted fault in each.

use td::container::CapacityContainerBuilder;
use td::dataflow::StreamVec;
use td::dataflow::channels::pact::Pipeline;
use td::dataflow::operators::vec::Map;
use td::dataflow::operators::{Concat, Enter, Exchange, Leave, Operator, Probe};
use td::progress::Timestamp;

use super::loops::counted;
use super::*;

const DATAFLOWS: u64 = 60;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Input,
    Capability,
    Unread,
}

struct Builder {
    random: fastrand::Rng,
    fault: Fault,
    culprit: usize,
    /// How many more operators come before the faulty one.
    before_fault: isize,
}

type Numbers<'scope, T> = StreamVec<'scope, T, u64>;

impl Builder {
    /// One operator, or a few that branch and meet.
    fn operator<'scope, T: Timestamp>(
        &mut self,
        numbers: Numbers<'scope, T>,
    ) -> Numbers<'scope, T> {
        self.before_fault -= 1;
        let numbers = if self.before_fault == -1 { self.faulty(numbers) } else { numbers };
        match self.random.u8(..4) {
            0 => numbers.exchange(|n| *n),
            1 => numbers.clone().map(|_| 0).concat(waiting(numbers)),
            2 => {
                let outer = numbers.scope();
                outer.region(|inner| waiting(numbers.enter(inner)).leave(outer))
            }
            _ => waiting(numbers),
        }
    }

    fn faulty<'scope, T: Timestamp>(&self, numbers: Numbers<'scope, T>) -> Numbers<'scope, T> {
        let culprit = self.culprit;
        match self.fault {
            Fault::Input => numbers,
            Fault::Capability => leak(numbers, culprit),
            Fault::Unread => {
                let is_deaf = numbers.scope().index() == culprit;
                let numbers = numbers.exchange(move |_| culprit as u64);
                numbers.unary::<CapacityContainerBuilder<Vec<u64>>, _, _, _>(
                    Pipeline,
                    "Deaf",
                    |_, _| {
                        move |input, output| {
                            if !is_deaf {
                                input.for_each(|time, data| {
                                    output.session(&time).give_container(data)
                                });
                            }
                        }
                    },
                )
            }
        }
    }

    fn body<'scope>(&mut self, mut numbers: Numbers<'scope, u64>) -> Numbers<'scope, u64> {
        while self.before_fault >= 0 || self.random.bool() {
            numbers = match self.random.u8(..3) {
                0 => self.operator(numbers),
                1 => counted::<_, u16>(numbers, 1, |inner| self.operator(inner)),
                _ => counted::<_, u64>(numbers, 1, |outer| {
                    let mut outer = self.operator(outer);
                    for _ in 0..self.random.u8(1..3) {
                        outer = counted::<_, u64>(outer, 1, |inner| self.operator(inner));
                    }
                    self.operator(outer)
                }),
            };
        }
        numbers
    }
}

/// Keeps each time until its input has passed it, and then sends the largest number of that time.
fn waiting<T: Timestamp>(numbers: Numbers<'_, T>) -> Numbers<'_, T> {
    numbers.unary_frontier::<CapacityContainerBuilder<Vec<u64>>, _, _, _>(
        Pipeline,
        "Wait",
        |_, _| {
            let mut kept = std::collections::BTreeMap::new();
            move |(input, frontier), output| {
                input.for_each(|time, data| {
                    #[cfg(feature = "timely")]
                    let capability = time.retain_stamp(0)[0].clone();
                    #[cfg(not(feature = "timely"))]
                    let capability = time.retain(0);
                    let (_, largest) =
                        kept.entry(capability.time().clone()).or_insert((capability, 0));
                    *largest = data.drain(..).fold(*largest, u64::max);
                });
                kept.retain(|time, (capability, largest)| {
                    let is_open = frontier.less_equal(time);
                    if !is_open {
                        output.session(&*capability).give(*largest);
                    }
                    is_open
                });
            }
        },
    )
}

fn planted(seed: u64) -> Builder {
    let mut random = fastrand::Rng::with_seed(seed);
    let fault = [Fault::Input, Fault::Capability, Fault::Unread][random.usize(..3)];
    Builder { fault, culprit: random.usize(..WORKERS), before_fault: random.isize(0..6), random }
}

#[test]
fn the_one_planted_fault_is_the_one_named() {
    let program = start(|hydralog, worker, _| {
        let recorder = hydralog.watch_all::<u64>(worker);
        let build = |seed| {
            let (mut builder, mut input, as_of) =
                (planted(seed), InputHandleVec::new(), seed % 2 * 5);
            recorder.set_as_of(worker, as_of);
            worker.dataflow_named(&format!("s{seed:03}"), |scope| {
                drop(builder.body(input.to_stream(scope)).probe())
            });
            let is_stuck = builder.fault == Fault::Input && worker.index() == builder.culprit;
            // A step between two moves leaves the second one unannounced, if an earlier time is held.
            for time in [1, as_of + 1].into_iter().filter(|_| !is_stuck) {
                input.send(2);
                input.advance_to(time);
                worker.step();
            }
            input
        };
        Vec::from_iter((0..DATAFLOWS).map(build))
    });
    let expected = (0..DATAFLOWS).map(|seed| match planted(seed) {
        Builder { fault: Fault::Input, culprit, .. } => format!("s{seed:03} input {culprit} Input"),
        Builder { fault: Fault::Capability, culprit, .. } => {
            format!("s{seed:03} capability {culprit} Leak")
        }
        Builder { fault: Fault::Unread, .. } => format!("s{seed:03} unread Deaf"),
    });
    let expected = Vec::from_iter(expected);
    // Which worker has left a record unread shows only if it sent that to itself.
    program.comes_to(&Vec::from_iter(expected.iter().map(|line| &**line)), |snapshot, episode| {
        let culprit = planted(episode.export_id()[1..].parse().unwrap()).culprit.to_string();
        let lines = blocker_lines_of(snapshot, episode).into_iter();
        lines
            .map(|line| {
                line.replace(&format!("unread {culprit}"), "unread").replace("unread -", "unread")
            })
            .collect()
    });
}
