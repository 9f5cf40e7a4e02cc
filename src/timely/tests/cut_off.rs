//! An import that closes is hydration only if it has read all of its arrangement.

use differential_dataflow::input::Input;
use differential_dataflow::logging::DifferentialEventBuilder;

use super::td::dataflow::operators::Probe;
use super::*;

/// What happens to `orders`, once `reader` has imported it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Then {
    IsDropped,
    /// That was before the import.
    WasDropped,
    ImportIsShutOff,
    Closes,
}

fn reading(then: Then, is_in_region: bool, replaces_logger: bool) -> Program {
    watched(move |worker, _| {
        if replaces_logger {
            let mut registry = worker.log_register().unwrap();
            registry.insert::<DifferentialEventBuilder, _>("differential/arrange", |_, _| {});
        }
        let index = worker.next_dataflow_index();
        let (input, other, mut trace) = worker.dataflow_named::<u64, _, _>("orders", |scope| {
            let ((input, numbers), (other, _)) =
                (scope.new_collection::<u64, isize>(), scope.new_collection::<u64, isize>());
            (input, other, numbers.arrange_by_self().trace)
        });
        worker.step();
        if then == Then::WasDropped {
            worker.drop_dataflow(index);
            worker.step();
        }
        let mut button = worker.dataflow_named("reader", |scope| {
            if is_in_region {
                scope.region(|inner| {
                    let (orders, button) = trace.import_core(inner, "Import");
                    orders.stream.probe();
                    button
                })
            } else {
                // With no reader, only its name tells that it is an import.
                trace.import_core(scope, "ArrangedSource").1
            }
        });
        worker.step();
        match then {
            Then::IsDropped => worker.drop_dataflow(index),
            Then::ImportIsShutOff => button.press(),
            Then::WasDropped | Then::Closes => {}
        }
        ((then != Then::Closes).then_some(input), other)
    })
}

fn reader_comes_to(program: Program, expected: &str) {
    program.comes_to(&[expected], |_, episode| {
        let ending = format!("{} {}", episode.stage(), episode.cause().unwrap_or("-"));
        Vec::from_iter((episode.export_id() == "reader").then_some(ending))
    });
}

#[test]
fn an_import_that_is_dropped_or_shut_off_does_not_hydrate_wherever_it_is() {
    for then in [Then::IsDropped, Then::WasDropped, Then::ImportIsShutOff] {
        for (is_in_region, replaces_logger) in [(false, false), (true, false), (false, true)] {
            println!("{then:?}; in a region: {is_in_region}; logger replaced: {replaces_logger}");
            reader_comes_to(reading(then, is_in_region, replaces_logger), "started cut_off");
        }
    }
}

#[test]
fn an_empty_arrangement_that_closes_hydrates_its_reader_though_its_own_dataflow_is_stuck() {
    for is_in_region in [false, true] {
        reader_comes_to(reading(Then::Closes, is_in_region, false), "hydrated completed");
    }
}

#[test]
fn a_trace_that_is_cloned_after_an_import_does_not_hide_that_it_was_cut_off() {
    let program = watched(|worker, _| {
        let index = worker.next_dataflow_index();
        let [(orders, mut imported), (other, cloned)] = ["orders", "other"].map(|name| {
            worker.dataflow_named::<u64, _, _>(name, |scope| {
                let (input, numbers) = scope.new_collection::<u64, isize>();
                (input, numbers.arrange_by_self().trace)
            })
        });
        drop(other);
        for _ in 0..100 {
            worker.step_or_park(Some(Duration::from_millis(1)));
        }
        let kept = worker.dataflow_named("reader", |scope| {
            let (orders, kept) = (imported.import(scope), cloned.clone());
            orders.stream.probe();
            kept
        });
        worker.step();
        worker.drop_dataflow(index);
        (orders, kept)
    });
    reader_comes_to(program, "started cut_off");
}
