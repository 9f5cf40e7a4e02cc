//! Real dataflows on three workers. They use both releases of timely alike.

mod as_of;
mod bystanders;
mod cut_off;
mod explicit;
mod faults;
mod lagging;
mod loops;
mod planted;
mod programs;
mod unfollowed;
mod usage;
mod watching;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use self::programs::*;
use super::td;
use super::td::dataflow::InputHandleVec;
use super::td::worker::Worker;
use crate::Hydralog;
use crate::ledger::{Episode, Snapshot};

const WORKERS: usize = 3;

/// Tells workers, and the operators that keep them busy, that the test is over.
#[derive(Clone, Default)]
struct Stop(Arc<AtomicBool>);

impl Stop {
    fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// A program that is running. Dropping it stops it.
struct Program {
    hydralog: Hydralog,
    stop: Stop,
    workers: Option<td::communication::WorkerGuards<()>>,
}

/// Runs `build` on each worker, which then steps or parks, and keeps what that returned.
fn start<R>(build: impl Fn(&Hydralog, &mut Worker, &Stop) -> R + Send + Sync + 'static) -> Program {
    start_on(WORKERS, build)
}

fn start_on<R>(
    workers: usize,
    build: impl Fn(&Hydralog, &mut Worker, &Stop) -> R + Send + Sync + 'static,
) -> Program {
    let hydralog = Hydralog::builder().set("introspection_interval", "100ms").start().unwrap();
    let (stop, theirs) = (Stop::default(), hydralog.clone());
    let stopped = stop.clone();
    let workers = td::execute(td::Config::process(workers), move |worker| {
        let _kept = build(&theirs, worker, &stopped);
        while !stopped.is_set() {
            worker.step_or_park(None);
        }
        worker
            .installed_dataflows()
            .into_iter()
            .for_each(|dataflow| worker.drop_dataflow(dataflow));
    });
    Program { hydralog, stop, workers: workers.ok() }
}

/// As [`start`], after the one line.
fn watched<R>(build: impl Fn(&mut Worker, &Stop) -> R + Send + Sync + 'static) -> Program {
    start(move |hydralog, worker, stop| {
        hydralog.watch_all::<u64>(worker);
        build(worker, stop)
    })
}

impl Program {
    /// Waits until the lines that `describe` gives for all episodes, sorted, are `expected`.
    #[track_caller]
    fn comes_to(
        &self,
        expected: &[&str],
        describe: impl Fn(&Snapshot, &Episode) -> Vec<String>,
    ) -> Snapshot {
        let deadline = Instant::now() + Duration::from_secs(30);
        loop {
            let snapshot = self.hydralog.snapshot().unwrap();
            let mut lines: Vec<_> =
                snapshot.episodes().flat_map(|episode| describe(&snapshot, episode)).collect();
            lines.sort();
            if lines == expected || Instant::now() > deadline {
                assert_eq!(lines, expected);
                return snapshot;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Each is `export cause worker operator`.
    #[track_caller]
    fn is_blocked_by(&self, expected: &[&str]) -> Snapshot {
        self.comes_to(expected, blocker_lines_of)
    }

    /// Waits until this has been the one blocker for ten ticks on end, and gives it. Meanwhile nothing
    /// else may be accused.
    #[track_caller]
    fn stays_blocked_by(&self, expected: &str) -> crate::ledger::Blocker {
        let (began, mut in_a_row) = (Instant::now(), 0);
        loop {
            std::thread::sleep(Duration::from_millis(20));
            let snapshot = self.hydralog.snapshot().unwrap();
            let lines = blocker_lines(&snapshot);
            let is_wrong = |line: &String| {
                (line.contains("capability") || line.contains("unread")) && line != expected
            };
            assert!(!lines.iter().any(is_wrong) && began.elapsed().as_secs() < 30, "{lines:?}");
            in_a_row = if lines == [expected] { in_a_row + 1 } else { 0 };
            if in_a_row == 50 {
                return snapshot.blockers(snapshot.episodes().next().unwrap()).remove(0).1;
            }
        }
    }

    /// Each is `export stage fate cause`.
    #[track_caller]
    fn has(&self, expected: &[&str]) -> Snapshot {
        self.comes_to(expected, |_, episode| {
            vec![
                [
                    episode.export_id(),
                    episode.stage().name(),
                    episode.fate().name(),
                    episode.cause().unwrap_or("-"),
                ]
                .join(" "),
            ]
        })
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.stop.0.store(true, Relaxed);
        if let Some(workers) = self.workers.take() {
            workers.guards().iter().for_each(|worker| worker.thread().unpark());
            let outcomes = workers.join();
            assert!(std::thread::panicking() || outcomes.iter().all(Result::is_ok));
        }
    }
}

/// Each is `export cause worker operator`.
fn blocker_lines_of(snapshot: &Snapshot, episode: &Episode) -> Vec<String> {
    let line = |(worker, blocker): (Option<u32>, crate::ledger::Blocker)| {
        let worker = worker.map_or("-".into(), |worker| worker.to_string());
        let operator = blocker.operator.as_deref().unwrap_or("-");
        [episode.export_id(), blocker.cause.name(), &worker, operator].join(" ")
    };
    snapshot.blockers(episode).into_iter().map(line).collect()
}

fn blocker_lines(snapshot: &Snapshot) -> Vec<String> {
    snapshot.episodes().flat_map(|episode| blocker_lines_of(snapshot, episode)).collect()
}

fn explanation(snapshot: &Snapshot, export_id: &str) -> String {
    let episode = snapshot.episodes().find(|episode| episode.export_id() == export_id).unwrap();
    snapshot.blockers(episode).remove(0).1.explanation.unwrap()
}
