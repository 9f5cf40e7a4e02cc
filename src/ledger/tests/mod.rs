//! The ledger against a reference model, and its rules one at a time.

mod histories;
mod model;
mod rules;

use super::*;

const SECOND: i64 = 1_000_000;

fn at(micros: i64) -> Timestamp {
    Timestamp::from_micros(micros)
}

fn event(
    id: &str,
    dataflow: u64,
    worker: u32,
    stage: Stage,
    micros: i64,
    workers: Option<u32>,
) -> Event {
    Event { workers, ..Event::new(id, dataflow, worker, stage, at(micros)) }
}

fn assignment(name: &str, value: &str) -> Assignment {
    Assignment::parse(name, value).unwrap()
}
