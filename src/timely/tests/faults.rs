//! Each fault is named, on its worker, and nothing else is.

use super::*;

#[test]
fn an_input_that_one_worker_has_not_advanced() {
    for place in [Place::Outermost, Place::Region, Place::Loop] {
        let program = watched(move |worker, _| {
            feed(pipeline(worker, "totals", place, NOBODY), worker.index() == 2)
        });
        program.is_blocked_by(&["totals input 2 Input"]);
    }
}

#[test]
fn a_capability_that_one_worker_keeps() {
    for place in [Place::Outermost, Place::Region, Place::Loop] {
        let program = watched(move |worker, _| feed(pipeline(worker, "totals", place, 1), false));
        program.is_blocked_by(&["totals capability 1 Leak"]);
    }
}

#[test]
fn a_kept_capability_while_later_input_keeps_coming() {
    let program = watched(|worker, stop| {
        let mut input = pipeline(worker, "totals", Place::Outermost, 1);
        for time in (1..).take_while(|_| !stop.is_set()) {
            input.insert(time);
            input.advance_to(time);
            input.flush();
            worker.step();
            std::thread::sleep(Duration::from_millis(2));
        }
    });
    program.is_blocked_by(&["totals capability 1 Leak"]);
}

#[test]
fn two_separate_faults_at_once() {
    let program = watched(|worker, _| two_faults(worker));
    program.is_blocked_by(&["both capability 1 Leak", "both input 0 Input"]);
}

#[test]
fn a_loop_that_never_converges() {
    let program = watched(|worker, _| endless_loop(worker));
    let snapshot = program.is_blocked_by(&["endless iterating - Iterate"]);
    assert!(explanation(&snapshot, "endless").starts_with("the loop is running, in round "));
}

#[test]
fn a_slow_operator_that_is_making_progress() {
    watched(|worker, _| slow_operator(worker)).is_blocked_by(&["slow computing 1 Slow"]);
}

#[test]
fn a_worker_that_sleeps_is_told_from_one_that_burns() {
    let sleep: fn(Duration) = std::thread::sleep;
    for (pass, words, has_built) in
        [(sleep, "uses no CPU", true), (burn, "burning CPU", true), (sleep, "uses no CPU", false)]
    {
        let program = watched(move |worker, stop| {
            let is_faulty = worker.index() == 1;
            let input = (has_built || !is_faulty)
                .then(|| feed(pipeline(worker, "totals", Place::Outermost, NOBODY), false));
            while is_faulty && !stop.is_set() {
                pass(Duration::from_millis(200));
            }
            input
        });
        program.is_blocked_by(&["totals worker_silent 1 -"]);
        program.comes_to(&["true"], |snapshot, _| {
            vec![explanation(snapshot, "totals").contains(words).to_string()]
        });
    }
}

#[test]
fn a_hot_key_puts_its_operator_and_its_worker_on_top() {
    let snapshot = watched(|worker, _| hot_key(worker)).has(&["hot hydrated dropped completed"]);
    let workers = snapshot.episodes().next().unwrap().observations(crate::ledger::Facts::ALL);
    let costs: Vec<_> = workers.map(|(_, observation)| observation.operators.unwrap()).collect();
    let (top, rest) = costs[2].split_first().unwrap();
    assert!(
        top.operator.starts_with("Inspect") && top.records_in == 150 && top.busy_micros >= 300_000,
        "{top:?}"
    );
    assert!(
        rest.iter().all(|cost| cost.busy_micros < top.busy_micros / 2),
        "a scope's time is not its operators'"
    );
    assert!(
        costs[..2]
            .iter()
            .flatten()
            .all(|cost| cost.operator != top.operator || cost.records_in == 0)
    );
}

#[test]
fn an_export_waits_for_an_imported_arrangement_through_a_chain_of_three() {
    let program = watched(|worker, _| chain(worker));
    let snapshot = program.is_blocked_by(&[
        "joined dependency - ArrangedSource",
        "orders input 0 Input",
        "totals dependency - ArrangedSource",
    ]);
    assert_eq!(
        ["joined", "totals"].map(|id| explanation(&snapshot, id)),
        ["it waits for orders", "it waits for joined"]
    );
}

#[test]
fn dropping_what_an_export_imports_does_not_hydrate_it() {
    let program = watched(|worker, _| {
        let (first, input) = (worker.next_dataflow_index(), chain(worker));
        (0..10).for_each(|_| _ = worker.step());
        worker.drop_dataflow(first);
        input
    });
    program.has(&[
        "joined started dropped cut_off",
        "orders started dropped -",
        "totals started dropped cut_off",
    ]);
}

#[test]
fn a_healthy_program_is_never_accused() {
    let program = watched(|worker, stop| {
        // Each dataflow is busy for some ticks, and the first ones are then idle.
        let inputs = [Place::Loop, Place::Region, Place::Outermost].map(|place| {
            let mut input = pipeline(worker, "totals", place, NOBODY);
            (0..3000).for_each(|number| input.insert(number));
            let input = feed(input, false);
            (0..20)
                .take_while(|_| !stop.is_set())
                .for_each(|_| _ = worker.step_or_park(Some(Duration::from_millis(10))));
            input
        });
        (inputs, worker.index() == 0 && worker.step())
    });
    program.comes_to(&["hydrated"; 3], |snapshot, episode| {
        use crate::ledger::Cause::*;
        let blockers = snapshot.blockers(episode);
        assert!(
            !blockers.iter().any(|(_, blocker)| [Capability, WorkerGone].contains(&blocker.cause)),
            "{blockers:?}"
        );
        vec![episode.stage().name().into()]
    });
}
