//! Which exports `watch_all` makes, and how they begin and end.

use std::cell::Cell;
use std::rc::Rc;

use td::dataflow::operators::{Probe, ToStream};
use td::logging::{TimelyEvent, TimelyEventBuilder};

use super::*;

fn open(worker: &mut Worker, name: &str) -> InputHandleVec<u64, u8> {
    let mut input = InputHandleVec::new();
    worker.dataflow_named(name, |scope| drop(input.to_stream(scope).probe()));
    input
}

#[test]
fn ids_are_the_same_on_any_number_of_workers_and_names_do_not_supersede() {
    let program = |worker: &mut Worker| {
        let inputs = ["Dataflow", "a", "a", "dataflow-0"].map(|name| open(worker, name));
        let mut narrow = InputHandleVec::<u32, u8>::new();
        worker.dataflow(|scope| drop(narrow.to_stream(scope)));
        (inputs, narrow)
    };
    let expected = [
        "a started live -",
        "a#2 started live -",
        "dataflow-0 started live -",
        "dataflow-0#3 started live -",
        "dataflow-4 started live -",
    ];
    let on_three = watched(move |worker, _| program(worker));
    assert!(
        on_three
            .has(&expected)
            .episodes()
            .all(|episode| !episode.is_superseded() && episode.worker_count() == 3)
    );
    let hydralog = Hydralog::start().unwrap();
    td::execute_directly(move |worker| {
        hydralog.watch_all::<u64>(worker);
        let _inputs = program(worker);
        Program { hydralog, stop: Stop::default(), workers: None }.has(&expected);
    });
}

#[test]
fn only_passing_the_as_of_is_hydration() {
    let program = start(|hydralog, worker, _| {
        let recorder = hydralog.watch_all::<u64>(worker);
        let (first, dropped) = (worker.next_dataflow_index(), open(worker, "dropped"));
        worker.step();
        worker.drop_dataflow(first);
        drop((dropped, open(worker, "closed")));
        recorder.set_as_of(worker, 5u64);
        [("at", 5), ("past", 6)].map(|(name, time)| {
            let mut input = open(worker, name);
            input.advance_to(time);
            input
        })
    });
    program.has(&[
        "at started live -",
        "closed hydrated dropped completed",
        "dropped started dropped -",
        "past hydrated live -",
    ]);
    let idle = ["at", "past"].map(|id| [0, 1, 2].map(|at| format!("{id} input {at} Input")));
    program.is_blocked_by(&Vec::from_iter(idle.iter().flatten().map(String::as_str)));
}

#[test]
fn a_dataflow_with_exports_of_its_own_is_left_to_those_and_each_has_its_own_blockers() {
    let program = start(|hydralog, worker, _| {
        let recorder = hydralog.watch_all::<u64>(worker);
        worker.dataflow_named::<u64, _, _>("both", |scope| {
            [("u1", 0), ("u2", 2)].map(|(id, leaker)| {
                let export = recorder.install_in(scope, id, 0);
                export.observe(leak([1u8].to_stream(scope), leaker));
                export
            })
        })
    });
    program.is_blocked_by(&["u1 capability 0 Leak", "u2 capability 2 Leak"]);
    program.has(&["u1 started live -", "u2 started live -"]);
}

#[test]
fn the_hosts_logger_gets_every_event_and_the_dataflow_no_operator() {
    let count_events = |is_watched: bool| {
        td::execute_directly(move |worker| {
            let (counts, hydralog) = (Rc::new(Cell::new([0; 2])), Hydralog::start().unwrap());
            let logged = counts.clone();
            worker.log_register().unwrap().insert::<TimelyEventBuilder, _>(
                "timely",
                move |_, batch| {
                    for (_, event) in batch.iter().flatten() {
                        logged.update(|[all, built]| {
                            [
                                all + 1,
                                built + usize::from(matches!(event, TimelyEvent::Operates(_))),
                            ]
                        });
                    }
                },
            );
            is_watched.then(|| hydralog.watch_all::<u64>(worker));
            drop(open(worker, "a"));
            while worker.step() {}
            assert_eq!(hydralog.snapshot().unwrap().episodes().count(), usize::from(is_watched));
            counts.get()
        })
    };
    assert_eq!(count_events(true), count_events(false));
    assert_eq!(count_events(true)[1], 3);
}

#[test]
fn a_host_that_replaces_the_logger_keeps_what_was_built_before() {
    let program = watched(|worker, _| {
        let mut early = open(worker, "early");
        early.advance_to(u64::from(worker.index() > 0));
        worker.log_register().unwrap().insert::<TimelyEventBuilder, _>("timely", |_, _| {});
        (0..5).for_each(|_| _ = worker.step());
        (early, open(worker, "late"))
    });
    program.is_blocked_by(&["early input 0 Input"]);
    program.has(&["early started live -", "unseen-dataflows started live -"]);
}
