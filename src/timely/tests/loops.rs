//! Loops of each kind are looked into, and one that cannot be is blamed as a whole.

use differential_dataflow::AsCollection;
use differential_dataflow::dynamic::{feedback_summary, pointstamp::PointStamp};
use differential_dataflow::input::Input;
use differential_dataflow::operators::Iterate;
use differential_dataflow::operators::iterate::Variable;
use td::dataflow::StreamVec;
use td::dataflow::operators::vec::{Filter, Map};
use td::dataflow::operators::{Concat, ConnectLoop, Enter, Exchange, Feedback, Leave, Probe};
use td::order::Product;
use td::progress::Timestamp;

use super::*;

/// A loop that counts in `C`, around `body`. A record goes round until it is 0.
pub fn counted<'scope, T: Timestamp, C: Timestamp>(
    numbers: StreamVec<'scope, T, u64>,
    step: C::Summary,
    body: impl for<'inner> FnOnce(
        StreamVec<'inner, Product<T, C>, u64>,
    ) -> StreamVec<'inner, Product<T, C>, u64>,
) -> StreamVec<'scope, T, u64> {
    let outer = numbers.scope();
    outer.iterative::<C, _, _>(|inner| {
        let (handle, again) = inner.feedback(Product::new(Default::default(), step));
        let result = body(numbers.enter(inner).concat(again).exchange(|n| *n));
        result.clone().filter(|n| *n > 0).map(|n| n - 1).connect_loop(handle);
        result.leave(outer)
    })
}

type Build = for<'scope> fn(StreamVec<'scope, u64, u64>) -> StreamVec<'scope, u64, u64>;

/// A dataflow that is given `number` at time 0. With `keeps_coming`, it then gets a 0 at each later time.
fn run(number: u64, keeps_coming: bool, is_added: bool, build: Build) -> Program {
    start(move |hydralog, worker, stop| {
        let recorder = hydralog.watch_all::<u64>(worker);
        if is_added {
            recorder.diagnose_scope::<Product<u64, i32>>(worker);
            recorder.diagnose_scope::<Product<u64, u128>>(worker);
            recorder.diagnose_scope::<Product<Product<u64, u128>, i8>>(worker);
        }
        let mut input = InputHandleVec::new();
        worker.dataflow_named("loop", |scope| drop(build(input.to_stream(scope)).probe()));
        input.send(number);
        input.advance_to(1);
        for time in (2..).take_while(|_| keeps_coming && !stop.is_set()) {
            input.send(0);
            input.advance_to(time);
            worker.step();
            std::thread::sleep(Duration::from_millis(5));
        }
        input
    })
}

#[test]
fn a_capability_that_is_kept_in_a_loop_of_any_counter_or_depth() {
    let builds: [Build; 5] = [
        |numbers| counted::<_, u16>(numbers, 1, |inner| leak(inner, 1)),
        |numbers| counted::<_, i32>(numbers, 1, |inner| leak(inner, 1)),
        |numbers| {
            counted::<_, u64>(numbers, 1, |outer| {
                counted::<_, u64>(outer, 1, |inner| leak(inner, 1))
            })
        },
        |numbers| {
            counted::<_, u64>(numbers, 1, |outer| {
                leak(counted::<_, u64>(outer, 1, |inner| inner), 1)
            })
        },
        |numbers| {
            counted::<_, u128>(numbers, 1, |outer| {
                counted::<_, i8>(outer, 1, |inner| leak(inner, 1))
            })
        },
    ];
    let rounds =
        ["round 0", "round 0", "round 0 within round 0", "round 0", "round 0 within round 0"];
    for (build, rounds) in builds.into_iter().zip(rounds) {
        let blocker = run(3, false, true, build).stays_blocked_by("loop capability 1 Leak");
        assert!(blocker.explanation.unwrap().ends_with(&format!(", in {rounds}")));
    }
}

#[test]
fn a_scope_that_cannot_be_read_is_blamed_as_a_whole_and_not_through_its_neighbour() {
    let alone: Build = |numbers| counted::<_, u128>(numbers, 1, |inner| leak(inner, 1));
    let nested: Build = |numbers| {
        counted::<_, u64>(numbers, 1, |outer| counted::<_, i8>(outer, 1, |inner| leak(inner, 1)))
    };
    for (build, address) in [(alone, "[0, 2]"), (nested, "[0, 2, 4]")] {
        let blocker = run(3, false, false, build).stays_blocked_by("loop capability - Iterative");
        assert_eq!(blocker.address.unwrap(), address);
    }
    run(3, true, false, alone).is_blocked_by(&["loop capability - Iterative"]);
}

#[test]
fn an_endless_loop_stays_in_sight_and_is_the_inner_one_if_that_is_so() {
    fn slowly<T: Timestamp>(numbers: StreamVec<'_, T, u64>) -> StreamVec<'_, T, u64> {
        numbers.map(|n| (std::thread::sleep(Duration::from_micros(200)), n).1)
    }
    let builds: [(Build, _, _); 3] = [
        (|numbers| counted::<_, u16>(numbers, 1, slowly), "[0, 2]", "running, in round"),
        (|numbers| counted::<_, u128>(numbers, 1, |inner| inner), "[0, 2]", "running"),
        (
            |numbers| {
                counted::<_, u64>(numbers, 1, |outer| {
                    counted::<_, u64>(outer, 1, |inner| inner).filter(|_| false)
                })
            },
            "[0, 2, 4]",
            "within round 0",
        ),
    ];
    for (build, address, words) in builds {
        let blocker =
            run(u64::MAX, false, false, build).stays_blocked_by("loop iterating - Iterative");
        assert_eq!(blocker.address.unwrap(), address);
        assert!(blocker.explanation.unwrap().contains(words));
    }
}

/// Two loops in one scope of `PointStamp`s, one inside the other. The inner one never ends, or else it
/// keeps a capability.
fn dynamic(worker: &mut Worker, is_endless: bool) -> Numbers {
    let input = worker.dataflow_named("dynamic", |scope| {
        let (input, numbers) = scope.new_collection::<u64, isize>();
        scope
            .iterative::<PointStamp<u64>, _, _>(|inner| {
                let level = |level| Product::new(0, feedback_summary::<u64>(level, 1));
                let (outer_variable, outer) = Variable::new_from(numbers.enter(inner), level(1));
                let (inner_variable, values) = Variable::new_from(outer, level(2));
                let values =
                    leak(values.inner, if is_endless { NOBODY } else { 1 }).as_collection();
                let next = values.map(move |n| if is_endless { n + 100 } else { n / 2 }).distinct();
                inner_variable.set(next.clone());
                let result = next.leave_dynamic(2).distinct();
                outer_variable.set(result.clone());
                result.leave_dynamic(1).leave(scope)
            })
            .probe();
        input
    });
    feed(input, false)
}

#[test]
fn loops_that_share_a_point_stamp() {
    watched(|worker, _| dynamic(worker, false)).stays_blocked_by("dynamic capability 1 Leak");
    watched(|worker, _| dynamic(worker, true)).comes_to(&["true"], |snapshot, episode| {
        let words =
            snapshot.blockers(episode).into_iter().filter_map(|(_, blocker)| blocker.explanation);
        words
            .map(|words| {
                (words.contains("running") && words.ends_with("within round 0")).to_string()
            })
            .collect()
    });
}

#[test]
fn healthy_nested_loops_are_never_accused() {
    let program = watched(|worker, _| {
        let input = worker.dataflow_named("nested", |scope| {
            let (input, numbers) = scope.new_collection();
            let lower =
                |n: u64| (std::thread::sleep(Duration::from_millis(2)), n.saturating_sub(1)).1;
            // The outer `distinct` waits, for many ticks, while the inner loop counts down.
            let all = numbers.iterate(|_, outer| {
                outer
                    .clone()
                    .iterate(|_, inner| inner.map(lower).distinct())
                    .concat(outer)
                    .distinct()
            });
            all.probe();
            input
        });
        let mut input = feed(input, true);
        input.insert(150);
        feed(input, false)
    });
    program.comes_to(&["hydrated"], |snapshot, episode| {
        let blockers = snapshot.blockers(episode);
        assert!(!blockers.iter().any(|(_, blocker)| blocker.cause.is_neglect()), "{blockers:?}");
        vec![episode.stage().name().into()]
    });
}
