//! The as-of of a dataflow for which the host gives none.

use differential_dataflow::input::Input;
use td::dataflow::operators::Probe;

use super::*;
use crate::ledger::Stage;

/// Far from the clock, so that nothing lags behind that.
const OFFSET: u64 = 5_000_000;

/// Each worker runs `begin` on the input of a dataflow with no state, and then steps until `go` is set.
/// It then advances past [`OFFSET`].
fn loading(go: &Stop, begin: fn(&mut Worker, &mut InputHandleVec<u64, u8>)) -> Program {
    let go = go.clone();
    watched(move |worker, stop| {
        let mut input = InputHandleVec::<u64, u8>::new();
        worker.dataflow_named("load", |scope| drop(input.to_stream(scope).probe()));
        begin(worker, &mut input);
        while !go.is_set() && !stop.is_set() {
            worker.step_or_park(Some(Duration::from_millis(1)));
        }
        input.advance_to(2 * OFFSET.max(*input.time()));
        input
    })
}

fn send(input: &mut InputHandleVec<u64, u8>) {
    input.send_batch(&mut vec![1]);
}

impl Program {
    /// Waits until its one export has stood unhydrated, for want of input, for several ticks.
    fn waits_for_input_at(&self, time: u64) {
        self.comes_to(&[&format!("started {time}")], |snapshot, episode| {
            let long_ago = snapshot.now().minus(Duration::from_millis(600));
            let blockers = snapshot.blockers(episode).into_iter().map(|(_, blocker)| blocker);
            let earliest =
                blockers.filter(|b| b.since < Some(long_ago)).filter_map(|b| b.time).min();
            Vec::from_iter(earliest.map(|time| format!("{} {time}", episode.stage())))
        });
    }
}

type Feed = fn(&mut Worker, &mut InputHandleVec<u64, u8>);

#[test]
fn sources_that_jump_having_sent_nothing_hydrate_only_past_that_time() {
    let jumps: [Feed; 3] = [
        |_, input| input.advance_to(OFFSET),
        // Each worker reads the clock for itself.
        |worker, input| input.advance_to(OFFSET + worker.index() as u64),
        // The first records go in the step of the jump, and more follow.
        |worker, input| {
            input.advance_to(OFFSET);
            for _ in 0..3 {
                send(input);
                worker.step();
            }
        },
    ];
    for jump in jumps {
        let go = Stop::default();
        let program = loading(&go, jump);
        program.waits_for_input_at(OFFSET);
        go.0.store(true, Relaxed);
        let snapshot = program.has(&["load hydrated live -"]);
        let episode = snapshot.episodes().next().unwrap();
        assert!(
            episode
                .row_details(0, Stage::Hydrated)
                .unwrap()
                .contains("\"inferred_as_of\": \"500000")
        );
    }
}

#[test]
fn counters_and_sources_that_loaded_before_they_jumped_hydrate_at_once() {
    let starts: [Feed; 5] = [
        |_, input| input.advance_to(1000),
        // The others say "never", in place of closing their inputs.
        |worker, input| input.advance_to(if worker.index() == 0 { 1 } else { u64::MAX / 2 }),
        |_, input| {
            send(input);
            input.advance_to(OFFSET);
        },
        |worker, input| {
            send(input);
            worker.step();
            input.advance_to(OFFSET);
        },
        |worker, input| {
            if worker.index() == 1 {
                send(input);
            }
            input.advance_to(OFFSET);
        },
    ];
    for start in starts {
        loading(&Stop::default(), start).has(&["load hydrated live -"]);
    }
}

#[test]
fn records_that_an_operator_keeps_at_the_first_time_are_the_load() {
    let program = watched(|worker, _| {
        let mut input = worker.dataflow_named("load", |scope| {
            let (input, numbers) = scope.new_collection::<u64, isize>();
            numbers.distinct().probe();
            input
        });
        input.advance_to(OFFSET);
        input.insert(7);
        input.flush();
        input
    });
    program.waits_for_input_at(OFFSET);
}

#[test]
fn an_as_of_that_the_host_gives_wins() {
    let program = start(|hydralog, worker, _| {
        hydralog.watch_all::<u64>(worker).set_as_of(worker, 0u64);
        let mut input = InputHandleVec::<u64, u8>::new();
        worker.dataflow_named("load", |scope| drop(input.to_stream(scope)));
        input.advance_to(OFFSET);
        input
    });
    program.has(&["load hydrated live -"]);
}
