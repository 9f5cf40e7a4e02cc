//! The ledger against a reference model, and its rules one at a time.

mod clocks;
mod endings;
mod facts;
mod histories;
mod lagging;
mod last_runs;
pub(crate) mod model;
mod returns;
mod rules;
mod sizes;

use std::sync::Arc;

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

fn sender(run: u64, process: u32) -> Sender {
    Sender { run: Arc::new(RunId::new("default", run)), process }
}

fn heartbeat(sender: Sender, sent_at: Option<i64>) -> Input {
    Input::Heartbeat(Heartbeat {
        sender,
        workers: None,
        shed: 0,
        sent_at: sent_at.map(at),
        has_backlog: false,
    })
}

/// One of two workers of `run` reaches each of `stages` with dataflow 1 of `id`.
fn reach(run: u64, id: &str, worker: u32, stages: &[Stage], micros: i64) -> Vec<Input> {
    let event = |stage: &Stage| Event {
        run: sender(run, 0).run,
        ..event(id, 1, worker, *stage, micros, Some(2))
    };
    stages.iter().map(event).map(Input::Event).collect()
}

/// A process, whose one worker has its number, sends its live state.
fn live_state(sender: Sender, events: Vec<Input>) -> Vec<Input> {
    let begin =
        Input::SyncBegin { worker_ids: vec![sender.process], sender: sender.clone(), id: None };
    [vec![begin], events, vec![Input::SyncEnd { sender, through: None, id: None }]].concat()
}

fn give(ledger: &mut Ledger, now: i64, inputs: impl IntoIterator<Item = Input>) -> Receipt {
    let mut receipt = Receipt::default();
    inputs.into_iter().for_each(|input| receipt += ledger.apply(at(now), &input));
    ledger.advance(at(now));
    check_indexes(ledger);
    receipt
}

/// Checks what the ledger keeps up step by step against its episodes and runs.
pub(crate) fn check_indexes(ledger: &Ledger) {
    let sum = |replica: Option<&str>| {
        let all = ledger.store.pages.iter();
        let of_replica =
            all.filter(|episode| replica.is_none_or(|name| name == &*episode.run.replica));
        let sizes = Vec::from_iter(of_replica.filter_map(|episode| episode.live_bytes()));
        runs::run::Live { episodes: sizes.len() as u64, bytes: sizes.iter().sum() }
    };
    assert_eq!(ledger.live, sum(None));
    for (name, replica) in ledger.state.replicas.0.iter().take(4) {
        assert_eq!(replica.live, sum(Some(name)));
        let is_newest_kept = replica.runs.len() > 1 || replica.runs[0].is_kept();
        assert!(!replica.runs.iter().rev().skip(is_newest_kept.into()).any(Run::holds_nothing));
        for run in &replica.runs {
            let mut open = ledger.store.of_run(&run.id);
            open.retain(|slot| !ledger.store.pages.get(*slot).is_closed());
            assert_eq!(ledger.store.open_of_run(&run.id), open);
        }
    }
}

fn anomalies(ledger: &Ledger) -> Vec<(&'static str, u64)> {
    ledger
        .snapshot()
        .anomalies()
        .iter()
        .map(|anomaly| (anomaly.kind.name(), anomaly.count))
        .collect()
}

fn health(ledger: &Ledger) -> Vec<(Health, i64)> {
    ledger.snapshot().statuses().map(|(_, health, since)| (health, since.micros())).collect()
}

const HYDRATE: [Stage; 3] = [Stage::Installed, Stage::Started, Stage::Hydrated];
