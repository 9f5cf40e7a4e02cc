//! What only stands near a fault is not blamed for it, and is told apart without a line.

use std::sync::mpsc;

use differential_dataflow::input::Input;
use td::container::CapacityContainerBuilder;
use td::dataflow::channels::pact::Pipeline;
use td::dataflow::operators::capture::{EventLink, Replay};
use td::dataflow::operators::generic::builder_rc::OperatorBuilder;
use td::dataflow::operators::vec::Map;
use td::dataflow::operators::{Enter, Leave, Operator, Probe, ToStream};
use td::logging::TimelyEvent;

use super::*;

#[test]
fn a_stalled_replay_is_an_input_though_it_polls() {
    let program = watched(|worker, _| {
        let count = if worker.index() == 1 { 500 } else { 0 };
        let streams = (0..count).map(|_| std::rc::Rc::new(EventLink::<u64, Vec<u8>>::new()));
        worker.dataflow_named("replayed", |scope| drop(streams.replay_into(scope).probe()));
    });
    program.stays_blocked_by("replayed input 1 Replay");
}

#[test]
fn cloning_a_trace_makes_no_dependency() {
    let program = watched(|worker, _| {
        let mut arrange = |name| {
            worker.dataflow_named::<u64, _, _>(name, |scope| {
                let (input, numbers) = scope.new_collection::<u64, isize>();
                (input, numbers.arrange_by_self().trace)
            })
        };
        let [(a, mut first), (b, mut second), (c, other)] =
            ["first", "second", "other"].map(&mut arrange);
        let before = other.clone();
        let after = worker.dataflow_named("reader", |scope| {
            let [first, second] = [first.import(scope), second.import(scope)];
            first.clone().as_collection(|n, _| *n).concat(second.as_collection(|n, _| *n)).probe();
            other.clone()
        });
        (a, b, c, before, after)
    });
    program.comes_to(&["reader first", "reader second"], |_, episode| {
        episode
            .depends_on()
            .iter()
            .map(|on| format!("{} {}", episode.export_id(), on.export_id))
            .collect()
    });
}

#[test]
fn an_input_with_no_path_to_the_output_is_not_blamed() {
    let program = start(|hydralog, worker, _| {
        let recorder = hydralog.attach(worker);
        recorder.diagnose::<u64>(worker);
        let [mut data, mut control] = [(); 2].map(|()| InputHandleVec::<u64, u8>::new());
        let export = recorder.watch(worker, "u1", 0, |scope| {
            let mut builder = OperatorBuilder::new("Gate".into(), scope);
            let _data = builder.new_input(data.to_stream(scope), Pipeline);
            let (_output, gated) = builder.new_output::<Vec<u8>>();
            let _control = builder.new_input_connection(control.to_stream(scope), Pipeline, []);
            builder.build(|_| |_| {});
            leak(gated, 2)
        });
        data.advance_to(1);
        (export, data, control)
    });
    program.is_blocked_by(&["u1 capability 2 Leak"]);
}

#[test]
fn a_dataflow_with_no_logger_spoils_no_later_one() {
    let program = watched(|worker, _| {
        let mut unlogged = InputHandleVec::<u64, u8>::new();
        worker.dataflow_core("unlogged", None, (), |_, scope| {
            let numbers = unlogged.to_stream(scope);
            scope.region(|inner| numbers.enter(inner).map(|n| n).leave(scope)).probe();
        });
        (unlogged, feed(pipeline(worker, "totals", Place::Loop, 1), false))
    });
    let snapshot = program.is_blocked_by(&["totals capability 1 Leak"]);
    let totals = snapshot.episodes().find(|episode| episode.export_id() == "totals").unwrap();
    let costs = totals
        .observations(crate::ledger::Facts::ALL)
        .flat_map(|(_, facts)| facts.operators.unwrap_or_default());
    let dataflows = costs.filter_map(|cost| Some(cost.address?[..2].to_owned()));
    assert_eq!(std::collections::BTreeSet::from_iter(dataflows), ["[1".into()].into());
}

#[test]
fn an_operator_has_one_address_on_any_number_of_workers_and_is_told_apart_by_what_it_reads() {
    for workers in [1, WORKERS] {
        let program = start_on(workers, |hydralog, worker, _| {
            hydralog.watch_all::<u64>(worker);
            worker.dataflow_named::<u64, _, _>("rules", |scope| {
                let edges = [1u8].to_stream(scope).container::<Vec<_>>();
                let edges = edges.unary::<CapacityContainerBuilder<Vec<u8>>, _, _, _>(
                    Pipeline,
                    "edges",
                    |_, _| |input, _| input.for_each(|_, _| {}),
                );
                let edges = scope.region(|inner| edges.enter(inner).map(|n| n).leave(scope));
                scope
                    .region_named("reach", |inner| {
                        leak(edges.enter(inner).map(|n| n), 0).leave(scope)
                    })
                    .probe();
            })
        });
        let snapshot = program.is_blocked_by(&["rules capability 0 Leak"]);
        let (_, blocker) = snapshot.blockers(snapshot.episodes().next().unwrap()).remove(0);
        assert_eq!(blocker.address.unwrap(), "[0, 4, 2]");
        assert!(program.hydralog.why().unwrap().contains("Leak [0, 4, 2] (in reach; reads edges)"));
    }
}

#[test]
fn a_logger_that_the_host_removes_closes_at_once() {
    let hydralog = Hydralog::start().unwrap();
    td::execute_directly(move |worker| {
        type Events = CapacityContainerBuilder<Vec<(Duration, TimelyEvent)>>;
        let (sender, stream) = mpsc::channel();
        let action = move |_: &_, batch: &mut Option<Vec<_>>| _ = sender.send(batch.is_some());
        worker.log_register().unwrap().insert::<Events, _>("timely", action);
        hydralog.watch_all::<u64>(worker);
        worker.dataflow::<u64, _, _>(|scope| {
            drop([1u8].to_stream(scope).container::<Vec<_>>().probe())
        });
        while worker.step() {}
        drop(worker.log_register().unwrap().remove("timely"));
        assert!(Vec::from_iter(stream.try_iter()).contains(&true));
        assert_eq!(stream.try_recv(), Err(mpsc::TryRecvError::Disconnected));
        // Ours has closed with it, and is not flushed again.
        worker.dataflow::<u64, _, _>(|scope| {
            drop([1u8].to_stream(scope).container::<Vec<_>>().probe())
        });
    });
}

#[test]
fn a_worker_that_is_the_first_to_see_the_end_is_not_gone() {
    let hydralog = Hydralog::start().unwrap();
    let [mut first, mut second] =
        [0, 1].map(|worker| hydralog.recorder(worker, 2).install("batch", 0));
    first.hydrated();
    second.hydrated();
    first.drop_because("completed");
    assert_eq!(blocker_lines(&hydralog.snapshot().unwrap()), [""; 0]);
    assert!(hydralog.why().unwrap().starts_with("batch is ready"));
}
