//! Events for episodes that have left the ledger.

use super::*;

const LIFE: [Stage; 4] = [Stage::Installed, Stage::Started, Stage::Hydrated, Stage::Dropped];
const LATER: i64 = 1000 * SECOND;

fn counted(ledger: &Ledger) -> i64 {
    ledger.snapshot().summary().map(|(.., period)| period.ended).sum()
}

#[test]
fn a_lost_episode_comes_back_whole_and_is_counted_once() {
    let (mut ledger, state) =
        (Ledger::new(), |w| live_state(sender(1, w), reach(1, "u1", w, &HYDRATE, 0)));
    give(&mut ledger, 0, [state(0), state(1)].concat());
    give(&mut ledger, LATER, [Input::Dismiss(sender(1, 0).run)]);
    assert_eq!(give(&mut ledger, LATER, state(0)).repeated, 3);
    assert_eq!(
        (ledger.snapshot().episodes().count(), counted(&ledger)),
        (0, 1),
        "one is still away"
    );
    give(&mut ledger, LATER, state(1));
    let snapshot = ledger.snapshot();
    assert_eq!(
        Vec::from_iter(snapshot.statuses().map(|s| (s.0.row_count(), s.1))),
        [(6, Health::Ready)]
    );
    assert_eq!((counted(&ledger), snapshot.retention(Population::User).expired), (0, 1));
    assert_eq!(anomalies(&ledger), []);
}

#[test]
fn a_resend_is_harmless_after_its_episode_and_its_replica_are_gone() {
    let mut ledger = Ledger::new();
    let batch = [reach(1, "u1", 0, &LIFE, 0), reach(1, "u1", 1, &LIFE, 0)].concat();
    give(&mut ledger, 0, batch.clone());
    assert_eq!(give(&mut ledger, LATER, batch).repeated, 8);
    assert_eq!((ledger.snapshot().runs().count(), counted(&ledger)), (0, 1));
    assert_eq!(anomalies(&ledger), [("stale", 8)]);
    assert_eq!(
        give(&mut ledger, LATER, reach(1, "u2", 0, &LIFE[..1], 0)).accepted,
        1,
        "this is news"
    );
}

#[test]
fn a_sender_that_starts_again_with_the_same_run_is_still_heard() {
    for workers in [Some(1), None] {
        let mut ledger = Ledger::new();
        for now in [0, LATER, 2 * LATER] {
            let life = LIFE.map(|stage| Input::Event(event("u1", 1, 0, stage, now, workers)));
            assert!(give(&mut ledger, now, [heartbeat(sender(0, 0), Some(now))]).resync);
            assert_eq!(
                give(&mut ledger, now, live_state(sender(0, 0), life[..3].into())).accepted,
                3
            );
            assert_eq!(ledger.snapshot().statuses().count(), 1);
            give(&mut ledger, now, [life[3].clone(), Input::Goodbye(sender(0, 0))]);
        }
        assert_eq!((counted(&ledger), anomalies(&ledger)), (3, vec![]));
    }
}

#[test]
fn a_request_that_was_overtaken_has_its_process_send_its_live_state_again() {
    let (mut ledger, beat) = (Ledger::new(), |at| [heartbeat(sender(1, 0), Some(at))]);
    give(&mut ledger, 9, beat(8).into_iter().chain(live_state(sender(1, 0), Vec::new())));
    assert!(!give(&mut ledger, 9, beat(9)).resync);
    give(&mut ledger, 9, beat(1).into_iter().chain(reach(1, "u1", 0, &HYDRATE, 0)));
    assert!(give(&mut ledger, 9, beat(9)).resync, "or u1 would stay live for good");
}

#[test]
fn a_late_worker_finds_an_episode_of_unknown_size() {
    let mut ledger = Ledger::new();
    for (worker, now) in [(0, 0), (1, LATER)] {
        give(
            &mut ledger,
            now,
            LIFE.map(|stage| Input::Event(event("u1", 1, worker, stage, now, None))),
        );
    }
    assert_eq!(Vec::from_iter(ledger.snapshot().episodes().map(Episode::row_count)), [8]);
    assert_eq!(counted(&ledger), 1);
}

#[test]
fn past_its_memory_the_ledger_still_knows_a_resend_and_takes_a_live_export_back() {
    let mut ledger = Ledger::new();
    let large = Details::new(&[("a".into(), "a".repeat(16_000).into())].into_iter().collect());
    let lost = |n| {
        let event = event(&format!("u{n}"), n, 0, Stage::Installed, 0, Some(1));
        Input::Event(Event { details: Some(large.clone()), ..event })
    };
    let finished = |n| {
        [Stage::Installed, Stage::Dropped].map(|s| Input::Event(event("t1", n, 0, s, 0, Some(1))))
    };
    give(&mut ledger, 0, (0..1100).map(lost).chain((2000..11_000).flat_map(finished)));
    give(&mut ledger, 0, [heartbeat(sender(0, 0), None)]);
    give(&mut ledger, LATER, [Input::Dismiss(sender(0, 0).run)]);
    assert_eq!(give(&mut ledger, LATER, finished(2000).into_iter().chain([lost(0)])).repeated, 3);
    assert_eq!(give(&mut ledger, LATER, live_state(sender(0, 0), vec![lost(0)])).accepted, 1);
    assert_eq!(ledger.snapshot().statuses().count(), 1);
}
