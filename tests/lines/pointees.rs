//! An arrangement holds what its records point to, whoever made or merged them.

use differential_dataflow::ExchangeData;
use timely::dataflow::operators::ToStream;

use super::memory::{eventually, megabytes_after, place_after, why};
use super::pauses::EXACT_BYTES;
use super::*;

/// Whether the operator's first row among the holders is within a tenth of `bytes`.
fn holds(text: &str, operator: &str, bytes: isize) -> bool {
    let held = text.split_once("It holds").and_then(|(_, rows)| megabytes_after(rows, operator));
    held.is_some_and(|held| (0.9..1.1).contains(&(held * 1e6 / bytes as f64)))
}

/// Runs the program, and has `check` ask about it, with the exact count of all that it holds.
fn after_joining<V: ExchangeData>(
    hydralog: hydralog::Builder,
    rounds: (u64, u64),
    make: fn(u64) -> V,
    check: fn(&Hydralog, isize),
) {
    let hydralog = hydralog.start().unwrap();
    timely::execute_directly(move |worker| {
        hydralog.watch_all::<u64>(worker);
        // The first dataflow of a process has `Tracking` set its reserve aside.
        worker.dataflow::<u64, _, _>(|scope| drop([0].to_stream(scope).container::<Vec<u8>>()));
        while worker.step() {}
        let before = EXACT_BYTES.get();
        let _kept = programs::joined_with_nothing(worker, rounds, make);
        worker.step();
        let exact = EXACT_BYTES.get() - before;
        assert!(exact > 50_000_000, "{exact}");
        check(&hydralog, exact);
    });
}

fn is_all_in_the_arrangement(hydralog: &Hydralog, exact: isize) {
    hydralog.flush().unwrap();
    let text = why(hydralog, "joined");
    assert!(holds(&text, "%  ArrangeByKey", exact), "{exact}: {text}");
    assert_at(place_after(&text, "It holds"), "pointing", "joined_with_nothing");
}

fn text(_: u64) -> String {
    "x".repeat(300)
}

/// Its vector grows after the first of its strings have been made.
fn row(_: u64) -> Vec<String> {
    (0..6).filter(|_| true).map(|_| "x".repeat(100)).collect()
}

#[test]
fn strings_that_a_reader_has_merged() {
    after_joining(Hydralog::builder(), (170, 1000), text, is_all_in_the_arrangement);
}

#[test]
fn strings_that_the_program_has_made() {
    after_joining(Hydralog::builder(), (1, 170_000), text, is_all_in_the_arrangement);
}

#[test]
fn rows_of_strings_merged_or_not() {
    for rounds in [(80, 1000), (1, 80_000)] {
        after_joining(Hydralog::builder(), rounds, row, is_all_in_the_arrangement);
    }
}

#[test]
fn records_of_many_parts() {
    let parts = |key| vec![vec![key; 8]; 40];
    after_joining(Hydralog::builder(), (16, 1000), parts, is_all_in_the_arrangement);
}

#[test]
fn long_strings_in_batches_that_have_no_large_vector() {
    let page = |_| "x".repeat(10_000);
    after_joining(Hydralog::builder(), (7, 1000), page, is_all_in_the_arrangement);
}

#[test]
fn a_few_records_that_are_very_long() {
    let (document, numbers) = (|_| "x".repeat(100_000), |key| vec![key; 50_000]);
    after_joining(Hydralog::builder(), (7, 100), document, is_all_in_the_arrangement);
    after_joining(Hydralog::builder(), (17, 10), numbers, is_all_in_the_arrangement);
}

#[test]
fn they_are_found_with_no_flush_though_the_dataflow_is_idle() {
    let hydralog = Hydralog::builder().set("introspection_interval", "100ms");
    after_joining(hydralog, (1, 170_000), text, |hydralog, exact| {
        eventually(|| why(hydralog, "joined"), |text| holds(text, "%  ArrangeByKey", exact));
    });
}

#[test]
fn they_are_not_looked_for_if_the_host_forbids_that() {
    let hydralog = Hydralog::builder().look_at_workers(false);
    after_joining(hydralog, (1, 170_000), text, |hydralog, exact| {
        hydralog.flush().unwrap();
        let text = why(hydralog, "joined");
        assert!(holds(&text, "%  ArrangeByKey", exact - 300 * 170_000), "{exact}: {text}");
    });
}

#[test]
fn a_batchs_spare_room_takes_nothing_from_an_operator_that_reuses_its_addresses() {
    let hydralog = Hydralog::start().unwrap();
    timely::execute_directly(move |worker| {
        hydralog.watch_all::<u64>(worker);
        let _kept = programs::hoarding_beside_windows(worker, &|| hydralog.flush().unwrap());
        let text = why(&hydralog, "joined");
        // The map's nodes take 60 bytes more for each.
        assert!(holds(&text, "%  Inspect", 150_000 * 460), "{text}");
    });
}
