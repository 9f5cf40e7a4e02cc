//! The explicit API, with no diagnosis.

use std::sync::Barrier;

use td::dataflow::operators::{Input, ToStream};

use super::*;

#[test]
fn an_export_with_two_outputs_waits_for_both() {
    let hydralog = Hydralog::start().unwrap();
    td::execute_directly(move |worker| {
        let (recorder, mut inputs) =
            (hydralog.attach(worker), [0; 2].map(|_| InputHandleVec::<u64, u8>::new()));
        let export = worker.dataflow(|scope| {
            let export = recorder.install_in(scope, "u1", 0);
            inputs.iter_mut().for_each(|input| drop(export.observe(input.to_stream(scope))));
            export
        });
        for (input, expected) in inputs.iter_mut().zip(["started", "hydrated"]) {
            input.advance_to(1);
            (0..5).for_each(|_| _ = worker.step());
            assert_eq!(
                hydralog.snapshot().unwrap().episodes().next().unwrap().stage().name(),
                expected
            );
            assert_eq!(export.is_hydrated(), expected == "hydrated");
        }
    });
}

#[test]
fn a_detached_export_lives_until_its_dataflow_ends() {
    let program = start(|hydralog, worker, _| {
        let recorder = hydralog.attach(worker);
        recorder
            .watch(worker, "batch", 0u64, |scope| [1u8].to_stream(scope).container::<Vec<_>>())
            .detach();
        let (export, mut input) = recorder.watch_with(worker, "stream", 0u64, |scope| {
            let (input, stream) = scope.new_input::<Vec<u8>>();
            (stream, input)
        });
        input.advance_to(1);
        export.detach();
        input
    });
    program.has(&["batch hydrated dropped completed", "stream hydrated live -"]);
}

#[test]
fn a_wait_ends_when_another_worker_lets_go() {
    let barrier = Barrier::new(WORKERS);
    let program = start(move |hydralog, worker, _| {
        let mut input = InputHandleVec::<u64, u8>::new();
        let export = hydralog.attach(worker).watch(worker, "u1", 5, |scope| input.to_stream(scope));
        let kept = (worker.index() > 0).then_some(export);
        drop(input);
        worker.step_while(|| kept.as_ref().is_some_and(|export| !export.is_hydrated()));
        assert!(kept.is_none_or(|export| !export.is_pending()));
        (0..10).for_each(|_| _ = worker.step());
        barrier.wait();
    });
    let snapshot = program.has(&["u1 started dropped -"]);
    assert!(snapshot.episodes().flat_map(Episode::rows).all(|row| row.1.name() != "hydrated"));
}

#[test]
fn dropping_a_dataflow_drops_all_its_exports() {
    let program = start(|hydralog, worker, _| {
        let (recorder, mut input) = (hydralog.attach(worker), InputHandleVec::<u64, u8>::new());
        let [first, second] = worker.dataflow::<u64, _, _>(|scope| {
            ["u1", "u2"].map(|id| recorder.install_in(scope, id, 0))
        });
        first.drop_dataflow(worker);
        let third = recorder.watch(worker, "u3", 0, |scope| input.to_stream(scope));
        worker.drop_dataflow(third.dataflow_id());
        (second, third, input)
    });
    program.has(&["u1 installed dropped -", "u2 installed dropped -", "u3 installed dropped -"]);
}

#[test]
fn attach_adds_the_same_dataflows_wherever_events_go() {
    let folder = tempfile::tempdir().unwrap();
    let all =
        [Hydralog::start().unwrap(), Hydralog::to_file(folder.path().join("events")).unwrap()];
    let workers = td::execute(td::Config::process(2), move |worker| {
        all[worker.index()].attach(worker);
        worker.next_dataflow_index()
    });
    assert_eq!(workers.unwrap().join(), [Ok(1), Ok(1)]);
}
