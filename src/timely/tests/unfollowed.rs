//! A dataflow that cannot be followed is an export of unknown health, and never a ready one.

use td::dataflow::operators::{Concat, ConnectLoop, Enter, Feedback, Probe, ToStream};
use td::logging::TimelyProgressEventBuilder;
use td::progress::reachability::logging::TrackerEventBuilder;

use super::*;
use crate::insight::Why;

impl Program {
    /// Each is `export health`. `why` must give `remedy` for the first.
    #[track_caller]
    fn is_unknown(&self, expected: &[&str], remedy: &str) {
        self.comes_to(expected, |snapshot, episode| {
            let health = snapshot.health(episode).map_or("-", |(health, _)| health.name());
            vec![format!("{} {health}", episode.export_id())]
        });
        let why = Why::default().export(expected[0].split(' ').next().unwrap());
        let lines = self.hydralog.explain(&why).unwrap().unwrap();
        assert!(lines[0].contains("unknown health") && lines[1].contains(remedy), "{lines:?}");
    }
}

fn advanced(worker: &mut Worker, name: &str) -> InputHandleVec<u64, u8> {
    let mut input = InputHandleVec::new();
    worker.dataflow_named(name, |scope| drop(input.to_stream(scope).probe()));
    input.advance_to(1);
    input
}

#[test]
fn another_timestamp_is_unknown_unless_it_is_watched_too_or_only_diagnosed() {
    let program = start(|hydralog, worker, _| {
        hydralog.watch_all::<u64>(worker).diagnose::<i64>(worker);
        hydralog.watch_all::<usize>(worker);
        let mut inputs = (
            InputHandleVec::<u32, u8>::new(),
            InputHandleVec::<usize, u8>::new(),
            InputHandleVec::<i64, u8>::new(),
        );
        worker.dataflow_named("narrow", |scope| drop(inputs.0.to_stream(scope)));
        worker.dataflow_named("second", |scope| drop(inputs.1.to_stream(scope)));
        worker.dataflow_named("chosen", |scope| drop(inputs.2.to_stream(scope)));
        (inputs, advanced(worker, "wide"))
    });
    program
        .is_unknown(&["narrow unknown", "second hydrating", "wide ready"], "is not u64 or usize");
}

#[test]
fn a_dataflow_that_is_built_after_a_logger_of_progress_is_replaced_is_unknown() {
    for replaces_reachability in [true, false] {
        let program = watched(move |worker, _| {
            let early = advanced(worker, "sooner");
            let mut registry = worker.log_register().unwrap();
            if replaces_reachability {
                registry
                    .insert::<TrackerEventBuilder<u64>, _>("timely/reachability/u64", |_, _| {});
            } else {
                registry
                    .insert::<TimelyProgressEventBuilder<u64>, _>("timely/progress/u64", |_, _| {});
            }
            drop(registry);
            (early, advanced(worker, "later"))
        });
        program.is_unknown(&["later unknown", "sooner ready"], "Register it before watch_all");
    }
}

#[test]
fn a_scope_that_cannot_be_read_and_has_no_output_is_unknown() {
    let program = watched(|worker, _| {
        worker.dataflow_named::<u64, _, _>("blind", |scope| {
            let numbers = [1u8].to_stream(scope).container::<Vec<_>>();
            scope.iterative::<i16, _, _>(|inner| {
                let (handle, again) = inner.feedback(td::order::Product::new(0, 1));
                let _ = leak(numbers.enter(inner), 0).concat(again);
                Vec::<u8>::new().to_stream(inner).container::<Vec<_>>().connect_loop(handle);
            });
        })
    });
    program.is_unknown(&["blind unknown"], "Have its results leave the scope");
}

/// The test's own thread is the worker.
fn alone(hydralog: &Hydralog) -> Program {
    Program { hydralog: hydralog.clone(), stop: Stop::default(), workers: None }
}

fn naked_worker(timer: Option<Instant>) -> Worker {
    let allocator = td::communication::Allocator::Thread(Default::default());
    Worker::new(Default::default(), allocator, timer)
}

#[test]
fn a_worker_with_no_timer_has_one_export_for_all_that_it_runs() {
    let (hydralog, mut worker) = (Hydralog::start().unwrap(), naked_worker(None));
    hydralog.watch_all::<u64>(&mut worker);
    hydralog.watch_all::<u32>(&mut worker);
    alone(&hydralog).is_unknown(&["unseen-dataflows unknown"], "Some(Instant::now())");
    assert_eq!(hydralog.snapshot().unwrap().anomalies(), []);
}

#[test]
fn a_call_from_inside_a_scope_makes_that_dataflow_unknown_and_spoils_no_other() {
    let (hydralog, mut worker) = (Hydralog::start().unwrap(), naked_worker(Some(Instant::now())));
    let mut input = InputHandleVec::<u64, u8>::new();
    worker.dataflow(|scope| {
        hydralog.watch_all::<u64>(&mut scope.worker().clone());
        input.to_stream(scope).probe();
    });
    let _next = advanced(&mut worker, "next");
    for _ in 0..5 {
        worker.step();
    }
    alone(&hydralog)
        .is_unknown(&["dataflow-0 unknown", "next ready"], "in place of timely::example");
    drop(input);
    for _ in 0..5 {
        worker.step();
    }
    alone(&hydralog).has(&["dataflow-0 started dropped -", "next hydrated live -"]);
}
