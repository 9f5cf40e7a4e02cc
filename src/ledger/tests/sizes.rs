//! Limits, each replica's share of the room, and episodes with many workers.

use serde_json::json;

use super::*;

fn details(value: serde_json::Value) -> Option<Details> {
    value.as_object().map(Details::new)
}

/// An event of dataflow `number` of `replica`, whose exports have one worker and ids of their own.
fn of(replica: &str, number: u64, stage: Stage) -> Event {
    let run = Arc::new(RunId::new(replica, 0));
    Event { run, ..event(&format!("u{number}"), number, 0, stage, 0, Some(1)) }
}

fn padded(event: Event, bytes: usize) -> Event {
    let key = format!("{} {}", event.stage, event.worker_id);
    Event { details: details(json!({ key: "x".repeat(bytes) })), ..event }
}

fn with_live_budget(budget: &str) -> Ledger {
    let mut ledger = Ledger::new();
    ledger.set(at(0), assignment("compute_lifecycle_live_budget", budget));
    ledger
}

/// Installs exports with 16 kB of details until one is refused, and says how many were not.
fn fill(ledger: &mut Ledger, replica: &str) -> usize {
    let install = |number| padded(of(replica, number, Stage::Installed), 16_000);
    (0..1000).take_while(|number| ledger.record(at(0), &install(*number)).accepted == 1).count()
}

#[test]
fn each_refusal_names_its_limit() {
    let good = || of("r", 1, Stage::Installed);
    for (event, words) in [
        (Event { export_id: "x".repeat(257).into(), ..good() }, "may have 256 bytes"),
        (of(&"x".repeat(257), 1, Stage::Installed), "may have 256 bytes"),
        (Event { name: Some("x".repeat(1025).into()), ..good() }, "name may have 1024 bytes"),
        (padded(good(), 16 << 10), "details may have 16384 bytes"),
        (Event { workers: Some(4097), ..good() }, "4096 workers"),
        (Event { worker_id: 4096, workers: None, ..good() }, "4096 workers"),
        (Event { worker_id: 1, ..good() }, "worker_id must be below workers"),
        (Event { dataflow_id: 1 << 63, ..good() }, "below 2^63"),
    ] {
        let mut ledger = Ledger::new();
        let receipt = ledger.record(at(0), &event);
        assert_eq!(receipt.refused, 1, "{words}");
        #[cfg(any(feature = "report", feature = "server"))]
        {
            let reply = crate::events::protocol::Reply::new(receipt, ledger.settings(), "r");
            assert!(reply.refused == 1 && reply.warnings.concat().contains(words), "{reply:?}");
        }
        assert!(ledger.snapshot().anomalies()[0].example.contains(words), "{words}");
    }
}

#[test]
fn details_are_measured_as_compact_json() {
    // As `{"a":[0,0,…]}`, each item takes two bytes, and the rest seven.
    for (items, accepted) in [(8188, 1), (8189, 0)] {
        let details = details(json!({ "a": vec![0; items] }));
        let event = Event { details, ..of("r", 1, Stage::Installed) };
        assert_eq!(Ledger::new().record(at(0), &event).accepted, accepted);
    }
}

#[test]
fn a_greedy_replica_leaves_room_for_the_next_and_gets_its_own_back() {
    let mut ledger = with_live_budget("1MB");
    assert_eq!(["a", "b", "c"].map(|replica| fill(&mut ledger, replica)), [33, 16, 8]);
    assert!(ledger.snapshot().anomalies()[0].example.contains("compute_lifecycle_live_budget"));
    let small = |number| Input::Event(of("small", number, Stage::Installed));
    assert_eq!(give(&mut ledger, 0, (0..100).map(small)).accepted, 100);

    let drop = |number| Input::Event(of("a", number, Stage::Dropped));
    assert_eq!(give(&mut ledger, 0, (0..33).map(drop)).accepted, 33);
    assert_eq!(ledger.record(at(0), &of("a", 33, Stage::Installed)).accepted, 1);
}

#[test]
fn one_replica_cannot_take_every_live_episode() {
    let mut ledger = Ledger::new();
    ledger.record(at(0), &of("a", 0, Stage::Installed));
    let half = limits::LIVE_EPISODES / 2;
    ledger.live.episodes = half - 1;
    ledger.state.replicas.0.get_mut("a").unwrap().live.episodes = half - 1;
    let mut install =
        |replica, number| ledger.record(at(0), &of(replica, number, Stage::Installed));
    assert_eq!(install("a", 1).accepted, 1);
    assert!(install("a", 2).limits.contains(Limit::LiveEpisodes));
    assert_eq!(install("b", 1).accepted, 1);
}

#[test]
fn a_full_replica_gets_its_rows_without_their_details() {
    let mut ledger = with_live_budget("1MB");
    let row = |worker, stage| event("u1", 1, worker, stage, 0, Some(1000));
    ledger.record(at(0), &padded(row(0, Stage::Installed), 16_000));
    // Each of these is kept merged with the episode's details.
    let rest = (1..1000).map(|worker| Input::Event(padded(row(worker, Stage::Installed), 10)));
    let receipt = give(&mut ledger, 0, rest);
    assert!(receipt.accepted == 999 && receipt.limits.contains(Limit::LiveBytes));
    let bytes = ledger.snapshot().episodes().next().unwrap().bytes();
    assert!(bytes < 600 << 10, "{bytes}");
}

#[test]
fn a_full_replica_still_says_why_it_dropped_an_export() {
    let mut ledger = with_live_budget("64kB");
    ledger.record(at(0), &of("a", 5000, Stage::Installed));
    fill(&mut ledger, "a");
    let details = details(json!({ "cause": "panic" }));
    ledger.record(at(0), &Event { details, ..of("a", 5000, Stage::Dropped) });
    assert!(ledger.snapshot().episodes().any(|episode| episode.cause() == Some("panic")));
}

#[test]
fn late_rows_of_many_workers_are_all_kept_and_packed_in_the_end() {
    let mut ledger = Ledger::new();
    let rows = |stage, micros| {
        (0..300).map(move |worker| Input::Event(event("u1", 1, worker, stage, micros, Some(300))))
    };
    give(&mut ledger, 0, rows(Stage::Installed, 0).chain([heartbeat(sender(1, 0), None)]));
    let bytes = |ledger: &Ledger| ledger.snapshot().retention(Population::User).bytes;
    let packed = bytes(&ledger);
    give(&mut ledger, 0, rows(Stage::Hydrated, 5));
    assert!(bytes(&ledger) > 10 * packed, "it is packed anew for each row");
    give(&mut ledger, 0, rows(Stage::Dropped, 9));
    assert!(bytes(&ledger) < 4 * packed);
    let snapshot = ledger.snapshot();
    let episode = snapshot.episodes().next().unwrap();
    assert_eq!((episode.rows().count(), episode.fate()), (1200, Fate::Dropped { at: at(9) }));
}
