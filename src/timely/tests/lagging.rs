//! After hydration: the frontier, the lag, and what holds it.

use std::time::SystemTime;

use td::dataflow::operators::{Concat, Probe};
use td::order::{Product, TotalOrder};
use td::progress::Timestamp;
use td::progress::timestamp::Refines;

use super::*;

impl Program {
    /// Each is `export health frontier lag`, where a lag is `0`, `some` or `-` for unknown.
    #[track_caller]
    fn stands_at(&self, expected: &[&str]) -> Snapshot {
        self.comes_to(expected, |snapshot, episode| {
            let health = snapshot.statuses().find(|status| std::ptr::eq(&**status.0, episode));
            let freshness = snapshot.freshness(episode);
            let lag = freshness.lag_micros.map_or("-", |lag| if lag == 0 { "0" } else { "some" });
            let (health, frontier) = (
                health.map_or("-", |(_, health, _)| health.name()),
                freshness.frontier.unwrap_or("-".into()),
            );
            vec![[episode.export_id(), health, &frontier, lag].join(" ")]
        })
    }

    fn set(self, name: &str, value: &str) -> Self {
        self.hydralog.set(name, value).unwrap();
        self
    }
}

/// One export's input stops at `third`. The other's goes on to `later`, past a capability there.
fn stops_and_holds<T: Timestamp + Refines<()> + TotalOrder + Sync>(
    [third, later]: [T; 2],
    is_explicit: bool,
) {
    let time = format!("{third:?}");
    let program = start(move |hydralog, worker, _| {
        let recorder = hydralog.watch_all::<T>(worker);
        [("held", &later), ("stopped", &third)].map(|(name, to)| {
            let mut input = InputHandleVec::<T, u8>::new();
            let export = worker.dataflow_named(name, |scope| {
                let export = is_explicit.then(|| recorder.install_in(scope, name, T::minimum()));
                let output = hold_at(input.to_stream(scope), third.clone());
                export.inspect(|export| drop(export.observe(output)))
            });
            input.advance_to(if worker.index() == 2 { to.clone() } else { later.clone() });
            (export, input)
        })
    });
    let program = program.set("compute_lag_threshold", "200ms");
    program.stands_at(&[&format!("held lagging {time} some"), &format!("stopped ready {time} 0")]);
    program.is_blocked_by(&["held capability 1 Hold", "stopped input 2 Input"]);
}

#[test]
fn an_input_that_stops_and_a_capability_that_stays_are_told_apart_for_any_timestamp() {
    for is_explicit in [false, true] {
        stops_and_holds([3u64, 9], is_explicit);
        stops_and_holds([Product::new((), 3u64), Product::new((), 9)], is_explicit);
    }
}

#[test]
fn a_frontier_that_moves_again_has_no_lag_and_no_blocker() {
    let go = Stop::default();
    let theirs = go.clone();
    let program = watched(move |worker, stop| {
        let (mut input, mut other) =
            (InputHandleVec::<u64, u8>::new(), InputHandleVec::<u64, u8>::new());
        worker.dataflow_named("moving", |scope| drop(input.to_stream(scope)));
        worker.dataflow_named("held", |scope| drop(hold_at(other.to_stream(scope), 3)));
        other.advance_to(9);
        while !stop.is_set() {
            input.advance_to(if theirs.is_set() { input.time() + 1 } else { 3 });
            worker.step_or_park(Some(Duration::from_millis(1)));
        }
        (input, other)
    });
    let program = program.set("compute_lag_threshold", "200ms");
    program.stands_at(&["held lagging 3 some", "moving ready 3 0"]);
    let idle = ["moving input 0 Input", "moving input 1 Input", "moving input 2 Input"];
    program.is_blocked_by(&[&["held capability 1 Hold"], &idle[..]].concat());
    go.0.store(true, Relaxed);
    program.is_blocked_by(&["held capability 1 Hold"]);
}

#[test]
fn inputs_that_are_closed_or_far_ahead_of_one_another_are_no_lag() {
    let program = start(|hydralog, worker, _| {
        let recorder = hydralog.attach(worker);
        recorder.diagnose::<u64>(worker);
        let ends =
            [("apart", [Some(5), Some(1 << 40)]), ("half", [None, Some(5)]), ("shut", [None; 2])];
        ends.map(|(name, times)| {
            let [mut a, mut b] = [(); 2].map(|()| InputHandleVec::<u64, u8>::new());
            let export = recorder
                .watch(worker, name, 0, |scope| a.to_stream(scope).concat(b.to_stream(scope)));
            let advance = |(mut input, time): (InputHandleVec<_, _>, Option<u64>)| {
                input.advance_to(time?);
                Some(input)
            };
            (export, Vec::from_iter([a, b].into_iter().zip(times).map(advance)))
        })
    });
    let program = program.set("compute_lag_threshold", "0");
    let inputs =
        ["apart", "half"].map(|id| [0, 1, 2].map(|worker| format!("{id} input {worker} Input")));
    program.is_blocked_by(&Vec::from_iter(inputs.iter().flatten().map(String::as_str)));
    program.stands_at(&["apart ready 5 0", "half ready 5 0", "shut ready empty 0"]);
}

#[test]
fn timestamps_that_stand_for_the_time_of_day_lag_behind_it_with_or_without_diagnosis() {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    for (is_diagnosed, lag) in [(true, "0"), (false, "-")] {
        let program = start(move |hydralog, worker, _| {
            let recorder = hydralog.attach(worker);
            is_diagnosed.then(|| recorder.diagnose::<u64>(worker));
            recorder.set_wallclock(|millis: &u64| Duration::from_millis(*millis));
            [("fresh", now), ("stale", now - 3_600_000)].map(|(name, time)| {
                let mut input = InputHandleVec::<u64, u8>::new();
                let export = recorder.watch(worker, name, 0, |scope| input.to_stream(scope));
                input.advance_to(time);
                (export, input)
            })
        });
        let snapshot = program.stands_at(&[
            &format!("fresh ready {now} {lag}"),
            &format!("stale lagging {} {lag}", now - 3_600_000),
        ]);
        let minutes =
            snapshot.episodes().map(|episode| snapshot.freshness(episode).wallclock_lag_micros);
        assert_eq!(minutes.max().flatten().map(|micros| micros / 60_000_000), Some(60));
    }
}

#[test]
fn times_that_are_evidently_times_of_day_lag_from_the_moment_of_hydration_unless_the_host_denies_it()
 {
    let hour_ago = SystemTime::UNIX_EPOCH.elapsed().unwrap() - Duration::from_secs(3600);
    let hydralog = Hydralog::start().unwrap();
    td::execute_directly(move |worker| {
        let recorder = hydralog.watch_all::<u64>(worker);
        let times =
            [hour_ago.as_millis(), hour_ago.as_micros(), hour_ago.as_nanos(), hour_ago.as_millis()];
        let cases =
            ["milliseconds", "microseconds", "nanoseconds", "denied"].into_iter().zip(times);
        for (name, time) in cases {
            if name == "denied" {
                recorder.no_wallclock::<u64>();
            }
            let mut input = InputHandleVec::<u64, u8>::new();
            worker.dataflow_named(name, |scope| drop(input.to_stream(scope)));
            for time in [time, time + 1] {
                input.advance_to(time as u64);
                (0..3).for_each(|_| _ = worker.step());
            }
            let why = hydralog.explain(&crate::insight::Why::default().export(name));
            let why = why.unwrap().unwrap().join("\n");
            let is_lagging =
                why.contains("has been lagging") && why.contains(&format!("taken for {name}"));
            assert!(if name == "denied" { why.contains("is ready") } else { is_lagging }, "{why}");
        }
    });
}

/// `joined` has two inputs, which `advance` moves until `rest` is set. It is given the worker's index,
/// and the time.
fn advancing(rest: &Stop, advance: fn(usize, u64, &mut [InputHandleVec<u64, u8>; 2])) -> Program {
    let rest = rest.clone();
    let program = watched(move |worker, stop| {
        let mut inputs = [(); 2].map(|()| InputHandleVec::<u64, u8>::new());
        let [a, b] = &mut inputs;
        worker
            .dataflow_named("joined", |scope| drop(a.to_stream(scope).concat(b.to_stream(scope))));
        for time in (1..).take_while(|_| !rest.is_set() && !stop.is_set()) {
            advance(worker.index(), time, &mut inputs);
            worker.step();
            std::thread::sleep(Duration::from_millis(2));
        }
        inputs
    });
    program.set("compute_lag_threshold", "200ms")
}

#[test]
fn a_source_that_stops_while_another_goes_on_is_a_lag_until_all_rest() {
    type Advance = fn(usize, u64, &mut [InputHandleVec<u64, u8>; 2]);
    let faults: [(Advance, &[usize]); 2] = [
        (|_, time, [a, b]| (a.advance_to(time), b.advance_to(time.min(3))).0, &[0, 1, 2]),
        // Timely tells nobody of the other workers' moves.
        (
            |worker, time, inputs| {
                let time = if worker == 1 { time.min(3) } else { time };
                inputs.iter_mut().for_each(|input| input.advance_to(time));
            },
            &[1, 1],
        ),
    ];
    for (fault, workers) in faults {
        let rest = Stop::default();
        let program = advancing(&rest, fault);
        program.stands_at(&["joined lagging 3 some"]);
        let blockers = Vec::from_iter(workers.iter().map(|at| format!("joined input {at} Input")));
        program.is_blocked_by(&Vec::from_iter(blockers.iter().map(String::as_str)));
        rest.0.store(true, Relaxed);
        program.stands_at(&["joined ready 3 0"]);
    }
}

#[test]
fn a_worker_that_stops_is_a_lag_though_the_others_only_wait_for_their_records() {
    for has_records in [true, false] {
        let program = watched(move |worker, _| {
            let mut input = InputHandleVec::<u64, u8>::new();
            let probe = worker.dataflow_named("hello", |scope| input.to_stream(scope).probe().0);
            for round in 0..3 {
                input.send(1);
                input.advance_to(round + 1);
                worker.step_while(|| probe.less_than(input.time()));
            }
            if worker.index() == 2 {
                has_records.then(|| input.send(1));
                input.advance_to(4);
            }
            input
        });
        let program = program.set("compute_lag_threshold", "200ms");
        program.is_blocked_by(&["hello input 0 Input", "hello input 1 Input"]);
        program.stands_at(&[if has_records { "hello lagging 3 some" } else { "hello ready 3 0" }]);
    }
}

#[test]
fn workers_that_all_fall_asleep_degrade_what_has_hydrated() {
    let sleep = Stop::default();
    let theirs = sleep.clone();
    let program = watched(move |worker, stop| {
        let mut input = InputHandleVec::<u64, u8>::new();
        worker.dataflow_named("totals", |scope| drop(input.to_stream(scope)));
        input.advance_to(3);
        while !stop.is_set() {
            (!theirs.is_set()).then(|| worker.step());
            std::thread::sleep(Duration::from_millis(2));
        }
        input
    });
    let program = program.set("compute_worker_silence_threshold", "600ms");
    program.stands_at(&["totals ready 3 0"]);
    sleep.0.store(true, Relaxed);
    program.stands_at(&["totals degraded 3 -"]);
    program.is_blocked_by(&[
        "totals worker_silent 0 -",
        "totals worker_silent 1 -",
        "totals worker_silent 2 -",
    ]);
    let program = program.set("compute_worker_silence_threshold", "0");
    program.stands_at(&["totals ready 3 -"]);
    sleep.0.store(false, Relaxed);
    program.stands_at(&["totals ready 3 0"]);
}
