//! What handles and the timely adapter report.

use super::*;
use crate::ledger::Stage::{self, *};

fn stages(hydralog: &Hydralog, id: &str, worker: u32) -> Vec<Stage> {
    let snapshot = hydralog.snapshot().unwrap();
    assert_eq!(snapshot.anomalies(), []);
    let rows = snapshot
        .episodes()
        .filter(|episode| episode.export_id() == id)
        .flat_map(|episode| episode.rows());
    rows.filter(|row| row.0 == worker).map(|row| row.1).collect()
}

#[test]
fn write_stages_are_held_back_until_they_are_due() {
    let hydralog = Hydralog::start().unwrap();
    let mut export = hydralog.recorder(0, 1).install("u1", 0);
    export.written();
    export.write_blocked();
    assert_eq!(stages(&hydralog, "u1", 0), [Installed]);
    export.hydrated();
    export.started();
    assert_eq!(stages(&hydralog, "u1", 0), [Installed, Started, Hydrated, WriteBlocked]);
    export.write_unblocked();
    export.write_blocked();
    drop(export);
    assert_eq!(stages(&hydralog, "u1", 0), Stage::ALL);
}

#[test]
fn a_panic_reports_the_drop_and_its_cause() {
    let hydralog = Hydralog::start().unwrap();
    let export = hydralog.recorder(0, 1).install(ExportSpec::new("u1").as_of("3"), 0);
    let unwind = move || {
        let _held = export;
        std::panic::resume_unwind(Box::new(()))
    };
    assert!(std::thread::spawn(unwind).join().is_err());
    let snapshot = hydralog.snapshot().unwrap();
    assert_eq!(
        snapshot.episodes().next().unwrap().row_details(0, Dropped),
        Some(r#"{"as_of": "3", "cause": "panic"}"#)
    );
}

#[test]
fn the_event_file_is_complete_once_the_last_handle_is_gone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("events.jsonl");
    for _ in 0..2 {
        let export = Hydralog::to_file(&path).unwrap().recorder(0, 1).install("u\"1\n", 0);
        drop(export);
    }
    let events = crate::events::read_file(&path).unwrap();
    assert_eq!(
        events.iter().map(|event| event.stage).collect::<Vec<_>>(),
        [Installed, Dropped, Installed, Dropped]
    );
    assert!(events[2].run.run > events[0].run.run && &*events[0].export_id == "u\"1\n");
}

#[cfg(feature = "timely")]
mod adapter {
    use std::sync::{Arc, Barrier};

    use ::timely::dataflow::InputHandleVec;
    use ::timely::dataflow::operators::{Inspect, ToStream};
    use ::timely::logging::TimelyEventBuilder;

    use super::*;

    #[test]
    fn a_bounded_dataflow_starts_before_its_work_and_stays_live_when_complete() {
        let hydralog = Hydralog::start().unwrap();
        ::timely::execute_directly(move |worker| {
            let (logged, seen) = (std::rc::Rc::new(std::cell::Cell::new(false)), hydralog.clone());
            let log = logged.clone();
            worker
                .log_register()
                .unwrap()
                .insert::<TimelyEventBuilder, _>("timely", move |_, _| log.set(true));
            let export = hydralog.attach(worker).watch(worker, "u1", (), |scope| {
                let work = move |_: &u8| assert_eq!(stages(&seen, "u1", 0), [Installed, Started]);
                [1u8].to_stream(scope).container::<Vec<_>>().inspect(work)
            });
            assert_eq!(stages(&hydralog, "u1", 0), [Installed]);
            while worker.step() {}
            assert_eq!(stages(&hydralog, "u1", 0), [Installed, Started, Hydrated]);
            assert!(export.is_hydrated() && logged.get(), "the host's own logger still works");
        });
    }

    #[test]
    fn a_teardown_on_one_worker_is_not_hydration_on_another() {
        let (hydralog, barrier) = (Hydralog::start().unwrap(), Arc::new(Barrier::new(2)));
        let theirs = hydralog.clone();
        let workers = ::timely::execute(::timely::Config::process(2), move |worker| {
            let mut input = InputHandleVec::<u64, u8>::new();
            let export =
                theirs.attach(worker).watch(worker, "u1", 5, |scope| input.to_stream(scope));
            worker.step();
            barrier.wait();
            // Worker 1 keeps its handle while worker 0's teardown empties the frontier.
            let kept = (worker.index() == 1).then_some(export);
            drop(input);
            while worker.step() {}
            drop(kept);
        });
        assert!(workers.unwrap().join().iter().all(Result::is_ok));
        assert_eq!(
            [0, 1].map(|worker| stages(&hydralog, "u1", worker)),
            [[Installed, Started, Dropped]; 2]
        );
    }
}
