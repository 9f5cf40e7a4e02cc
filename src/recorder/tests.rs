//! What handles and the timely adapter report.

use std::sync::mpsc::{self, RecvTimeoutError::Timeout};
use std::time::Duration;

use super::*;
use crate::events::{Recording, Replay};
use crate::ledger::Stage::{self, *};
use crate::ledger::{
    Event, Facts, Heartbeat, Input, Observation, OperatorCost, Population, RunId, Sender,
};

fn recording(path: &std::path::Path) -> Recording {
    let mut recording = Recording::default();
    recording.add_file(path).unwrap();
    recording
}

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

/// Holds up the ledger's thread until the sender is dropped. The receiver says if that was in time.
fn hold_up(hydralog: &Hydralog) -> (mpsc::Sender<()>, mpsc::Receiver<bool>) {
    let ((go, wait), (tell, told)) = (mpsc::channel(), mpsc::channel());
    hydralog.run_on_thread(move |_| {
        tell.send(true).unwrap();
        let _ = tell.send(wait.recv_timeout(Duration::from_secs(20)) != Err(Timeout));
    });
    told.recv().unwrap();
    (go, told)
}

#[test]
fn a_full_queue_turns_new_exports_away_and_still_takes_the_end_of_others() {
    let hydralog = Hydralog::builder().keep_ledger(false).start().unwrap();
    let recorder = hydralog.recorder(0, 1);
    let (first, held) = (recorder.install("u1", 0), hold_up(&hydralog));
    (1..=(1 << 17) + 10).for_each(|dataflow| drop(recorder.install("t1", dataflow)));
    drop((first, held));
    assert!(hydralog.flush().unwrap_err().to_string().contains("left out 10 exports"));
}

#[test]
fn observations_are_sent_only_when_they_change_and_once_a_tick() {
    let folder = tempfile::tempdir().unwrap();
    let (path, builder) = (folder.path().join("events.jsonl"), Hydralog::builder());
    let hydralog = builder.event_file(&path).set("introspection_interval", "1min").start().unwrap();
    let mut export = hydralog.recorder(0, 1).install("u1", 0);
    for records in [1, 2, 3, 4, 0, 4, 0] {
        export.observe(Observation {
            peak_records: Some(records).filter(|n| *n > 0),
            ..Default::default()
        });
        if records == 0 { hydralog.flush().unwrap() } else { drop(hydralog.snapshot()) }
    }
    let text = std::fs::read_to_string(path).unwrap();
    let sent = text.split("\"peak_records\":").skip(1).map(|rest| &rest[..1]);
    assert_eq!(Vec::from_iter(sent), ["1", "4"]);
}

#[test]
fn changing_facts_stay_out_of_the_event_file_until_the_drop() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("events.jsonl");
    let hydralog = Hydralog::to_file(&path).unwrap();
    let lines = || std::fs::read_to_string(&path).unwrap().matches("samples").count();
    let read_back = || {
        let snapshot = Replay::default().play(recording(&path)).ledger.snapshot();
        let (_, last) =
            snapshot.episodes().next().unwrap().observations(Facts::ALL).next().unwrap();
        (last.channel_records.map(|counts| counts[0]), last.samples.points().len())
    };
    let mut export = hydralog.recorder(0, 1).install("u1", 0);
    export.hydrated();
    for count in 1..=20 {
        let mut observation =
            Observation { channel_records: Some([count].into()), ..Default::default() };
        observation.samples.add((count as i64).into(), Default::default());
        export.observe(observation);
        hydralog.flush().unwrap();
    }
    assert_eq!((lines(), read_back()), (0, (Some(20), 20)));
    drop(export);
    hydralog.flush().unwrap();
    assert_eq!((lines(), read_back()), (1, (Some(20), 20)));
}

/// So it is too when a worker hydrates while the ledger's thread is sending its last blockers.
#[cfg(feature = "timely-adapter")]
#[test]
fn blockers_that_were_sent_after_the_time_of_hydration_are_cleared_in_a_replay() {
    use crate::ledger::{Blocker, Cause};
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("events.jsonl");
    let hydralog = Hydralog::to_file(&path).unwrap();
    let is_held = || {
        hydralog.flush().unwrap();
        let snapshot = Replay::default().play(recording(&path)).ledger.snapshot();
        let mut said = snapshot.episodes().next().unwrap().observations(Facts::ALL);
        said.any(|(_, observation)| observation.blockers.is_some_and(|all| !all.is_empty()))
    };
    let mut export = hydralog.recorder(0, 1).install("u1", 0);
    export.started();
    let hydrated_at = std::time::Instant::now();
    let blockers = Some(vec![Blocker::new(Cause::Iterating)]);
    export.observe(Observation { blockers, ..Default::default() });
    assert!(is_held());
    export.hydrated_past("0", hydrated_at);
    assert!(!is_held());
}

#[test]
fn the_side_file_stays_small_however_often_facts_change_and_half_a_line_there_is_passed_over() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("events.jsonl");
    let hydralog = Hydralog::to_file(&path).unwrap();
    let mut export = hydralog.recorder(0, 1).install("u1", 0);
    export.hydrated();
    for count in 1..=300 {
        let channel_records = Some([count; 1000].into());
        export.observe(Observation { channel_records, ..Default::default() });
        hydralog.flush().unwrap();
    }
    let files = std::fs::read_dir(path.with_added_extension("live")).unwrap().flatten();
    let side =
        files.map(|file| file.path()).find(|path| path.extension().unwrap() == "jsonl").unwrap();
    let text = std::fs::read_to_string(&side).unwrap();
    assert!(text.len() < 80_000, "{}", text.len());
    std::fs::write(&side, format!("{text}{:.500}", text)).unwrap();
    let recording = recording(&path);
    assert_eq!(recording.torn_lines, []);
    let snapshot = Replay::default().play(recording).ledger.snapshot();
    let (_, last) = snapshot.episodes().next().unwrap().observations(Facts::ALL).next().unwrap();
    assert_eq!(last.channel_records.unwrap()[0], 300);
}

#[test]
fn a_diagnosis_counts_in_the_budget_and_a_routine_transient_episode_keeps_none() {
    let hydralog = Hydralog::start().unwrap();
    for id in ["u1", "t1"] {
        let mut export = hydralog.recorder(0, 1).install(id, 0);
        let cost = |id: u8| OperatorCost { operator: format!("{id:50}"), ..Default::default() };
        export.observe(Observation {
            operators: Some((0..60).map(cost).collect()),
            ..Default::default()
        });
        export.hydrated();
    }
    let snapshot = hydralog.snapshot().unwrap();
    let [user, transient] = Population::ALL.map(|population| snapshot.retention(population).bytes);
    assert!(user > 3000 && transient < 500, "{user} {transient}");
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
    let events = recording(&path).events;
    assert_eq!(
        events.iter().map(|event| event.stage).collect::<Vec<_>>(),
        [Installed, Dropped, Installed, Dropped]
    );
    assert!(events[2].run.run > events[0].run.run && &*events[0].export_id == "u\"1\n");
}

/// The health of each export in the file, or the cause of its end.
fn as_replayed(path: &std::path::Path) -> Vec<String> {
    let snapshot =
        crate::events::Replay::default().keep_all(true).play(recording(path)).ledger.snapshot();
    let state =
        |episode| snapshot.health(episode).map(|(health, _)| health.name()).or(episode.cause());
    snapshot.episodes().map(|episode| state(episode).unwrap_or("dropped").into()).collect()
}

#[cfg(unix)]
#[test]
fn a_file_reads_as_ready_only_while_its_host_shows_that_it_is_alive() {
    let folder = tempfile::tempdir().unwrap();
    let [path, link, copy] = ["events.jsonl", "link", "copy"].map(|name| folder.path().join(name));
    std::os::unix::fs::symlink(&path, &link).unwrap();
    let hydralog = Hydralog::to_file(&link).unwrap();
    let mut export = hydralog.recorder(0, 1).install("u1", 0);
    export.hydrated();
    hydralog.flush().unwrap();
    std::fs::copy(&path, &copy).unwrap();
    assert_eq!(
        [&path, &link, &copy].map(|path| as_replayed(path).concat()),
        ["ready", "ready", "silence"]
    );

    drop((export, hydralog));
    std::fs::copy(&path, &copy).unwrap();
    let replayed = crate::events::Replay::default().play(recording(&copy)).ledger.snapshot();
    assert!(replayed.runs().all(|run| run.has_exited() && !run.is_dead()));
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 3, "nothing is left beside it");
}

#[test]
fn what_format_2_left_beside_a_file_is_still_read() {
    let path = std::path::Path::new("tests/fixtures/events-v2-killed/events.jsonl");
    let snapshot = crate::events::Replay::default().play(recording(path)).ledger.snapshot();
    let episode = snapshot.episodes().next().unwrap();
    assert_eq!(episode.cause(), Some("silence"));
    assert_eq!(episode.alive_until().unwrap().to_string(), "2026-12-30T02:50:00.544117Z");
    let (worker, blocker) = snapshot.blockers(episode).remove(0);
    assert_eq!((worker, blocker.operator.as_deref()), (Some(1), Some("Hold")));
}

#[test]
fn a_host_is_named_after_its_executable_and_says_which_process_it_is() {
    let hydralog = Hydralog::start().unwrap();
    let _recorder = hydralog.recorder(0, 1);
    hydralog.flush().unwrap();
    let snapshot = hydralog.snapshot().unwrap();
    let (run, path) = (snapshot.runs().next().unwrap(), std::env::current_exe().unwrap());
    let program = run.program().unwrap();
    assert!(path.ends_with(&*run.id().replica) && program.host.is_some());
    assert_eq!(
        (program.executable.as_deref(), program.pid),
        (Some(&*run.id().replica), Some(std::process::id()))
    );
}

#[test]
fn the_event_file_has_only_lines_that_read_and_flush_says_what_that_cost() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("events.jsonl");
    let hydralog = Hydralog::to_file(&path).unwrap();
    let deep = (0..200).fold(serde_json::json!(1), |inner, _| serde_json::json!([inner]));
    let specs = [
        ExportSpec::new(""),
        ExportSpec::new("\u{1}".repeat(20_000)),
        ExportSpec::new("huge").sink().detail("a", "a".repeat(100_000)),
        ExportSpec::new("deep").detail("a", deep),
    ];
    let recorder = hydralog.recorder(0, 1);
    let _kept = (specs.map(|spec| recorder.install(spec, 0)), recorder.install("u1", u64::MAX));
    let error = hydralog.flush().unwrap_err().to_string();
    assert!(
        error.contains("5 events could not be written whole") && error.ends_with("id is empty"),
        "{error}"
    );
    let events = recording(&path).events;
    assert_eq!(
        Vec::from_iter(
            events.iter().map(|e| (&*e.export_id, e.details.as_ref().unwrap().as_str()))
        ),
        [("huge", r#"{"sink": true, "truncated": true}"#), ("deep", r#"{"truncated": true}"#)]
    );
}

#[test]
fn flush_says_that_the_ledger_refused_an_event() {
    let hydralog = Hydralog::start().unwrap();
    let _export = hydralog.recorder(3, 2).install("u1", 0);
    assert!(hydralog.flush().unwrap_err().to_string().contains("refused installed of u1"));
}

#[test]
fn setting_the_clock_dates_new_exports_and_leaves_an_open_ones_duration_alone() {
    let hydralog = Hydralog::start().unwrap();
    let (recorder, year) = (hydralog.recorder(0, 1), 365 * 86_400_000_000);
    let mut open = recorder.install("u1", 0);
    let stop = move |thread: &mut super::thread::LedgerThread| {
        thread.clock = Clock::frozen(thread.clock.now());
        thread.step_clock(year);
    };
    hydralog.ask(stop).unwrap();
    open.hydrated();
    let _new = recorder.install("u2", 1);
    let snapshot = hydralog.snapshot().unwrap();
    let [open, new] = snapshot.episodes().collect::<Vec<_>>()[..] else { panic!() };
    assert!(open.hydration_micros().unwrap() < year / 2);
    assert_eq!((new.installed_at(), snapshot.anomalies()), (snapshot.now(), &[][..]));
}

#[cfg(feature = "timely-adapter")]
mod adapter {
    use std::sync::{Arc, Barrier};

    use td::dataflow::InputHandleVec;
    use td::dataflow::operators::{Inspect, ToStream};
    use td::logging::TimelyEventBuilder;

    use super::*;
    use crate::timely::td;

    #[test]
    fn a_bounded_dataflow_starts_before_its_work_and_stays_live_when_complete() {
        let hydralog = Hydralog::start().unwrap();
        td::execute_directly(move |worker| {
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
    fn a_worker_that_drops_the_last_handle_works_on() {
        let workers = td::execute(td::Config::thread(), |worker| {
            let recorder = Hydralog::start().unwrap().attach(worker);
            let (_go, was_in_time) = hold_up(recorder.hydralog());
            drop(recorder);
            was_in_time
        });
        assert!(workers.unwrap().join().remove(0).unwrap().recv().unwrap());
    }

    #[test]
    fn a_larger_execute_is_one_new_run_with_the_hosts_next_number() {
        let hydralog = Hydralog::builder().run(7).start().unwrap();
        for count in [1, 4] {
            let (hydralog, barrier) = (hydralog.clone(), Arc::new(Barrier::new(count)));
            let workers = td::execute(td::Config::process(count), move |worker| {
                // Worker 0, whose index the first `execute` had too, comes last.
                let early = (worker.index() > 0).then(|| hydralog.attach(worker));
                barrier.wait();
                drop(early.unwrap_or_else(|| hydralog.attach(worker)).install("u1", 0));
            });
            assert!(workers.unwrap().join().iter().all(Result::is_ok));
        }
        let snapshot = hydralog.snapshot().unwrap();
        let episodes = snapshot.episodes().map(|e| (e.run().run, e.row_count(), e.fate().name()));
        assert_eq!(Vec::from_iter(episodes), [(7, 2, "dropped"), (8, 8, "dropped")]);
    }

    #[test]
    fn a_teardown_on_one_worker_is_not_hydration_on_another() {
        let (hydralog, barrier) = (Hydralog::start().unwrap(), Arc::new(Barrier::new(2)));
        let theirs = hydralog.clone();
        let workers = td::execute(td::Config::process(2), move |worker| {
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

/// A collector that has just heard its one sender, and will wait a second for the next heartbeat.
fn hearing_a_sender() -> (Hydralog, Vec<Input>) {
    let hydralog = Hydralog::builder().set("replica_heartbeat_timeout", "1s").start().unwrap();
    let run = std::sync::Arc::new(RunId::new("r", 0));
    let event =
        Event { run: run.clone(), ..Event::new("u1", 0, 0, Installed, clock::wall_clock()) };
    let sender = Sender { run, process: 0 };
    let beat = Input::Heartbeat(Heartbeat {
        sender,
        workers: None,
        shed: 0,
        sent_at: None,
        has_backlog: false,
    });
    hydralog.submit(vec![beat.clone(), Input::Event(event)], drop);
    (hydralog, vec![beat])
}

fn is_live(thread: &mut thread::LedgerThread) -> bool {
    thread.ledger.snapshot().runs().all(|run| run.is_live())
}

#[test]
fn a_heartbeat_that_waits_for_a_busy_ledger_is_not_silence() {
    let (hydralog, beat) = hearing_a_sender();
    (0..4).for_each(|_| hydralog.run_on_thread(|_| std::thread::sleep(Duration::from_millis(300))));
    hydralog.submit(beat, drop);
    assert!(hydralog.ask(is_live).unwrap());
}

#[test]
fn a_ledger_whose_every_turn_is_long_still_sees_a_death() {
    let (hydralog, _) = hearing_a_sender();
    (0..2).for_each(|_| hydralog.ask(|_| std::thread::sleep(Duration::from_millis(800))).unwrap());
    assert!(!hydralog.ask(is_live).unwrap());
}
