//! Single claims about retention, runs and settings.

use super::*;

fn fates(ledger: &Ledger) -> Vec<(u64, &'static str)> {
    let mut fates: Vec<_> =
        ledger.snapshot().episodes().map(|e| (e.dataflow_id(), e.fate().name())).collect();
    fates.sort_unstable();
    fates
}

fn live_through(ledger: &mut Ledger, now: i64, id: &str, dataflow: u64) {
    for stage in [Stage::Installed, Stage::Hydrated, Stage::Dropped] {
        ledger.record(at(now), &event(id, dataflow, 0, stage, now, Some(1)));
    }
}

#[test]
fn a_late_worker_reopens_an_episode_whose_size_was_not_given() {
    let mut ledger = Ledger::new();
    for stage in [Stage::Installed, Stage::Dropped] {
        ledger.record(at(0), &event("u1", 1, 0, stage, 0, None));
    }
    assert_eq!(fates(&ledger), [(1, "dropped")]);
    ledger.record(at(1), &event("u1", 1, 1, Stage::Installed, 1, None));
    ledger.advance(at(9999 * SECOND));
    assert_eq!(fates(&ledger), [(1, "live")]);
    assert_eq!(ledger.snapshot().summary().count(), 0);
}

#[test]
fn a_replaced_episode_is_lost_until_its_drop_arrives() {
    let mut ledger = Ledger::new();
    for dataflow in [1, 2] {
        ledger.record(at(0), &event("u1", dataflow, 0, Stage::Installed, 0, Some(1)));
    }
    assert_eq!(fates(&ledger), [(1, "lost"), (2, "live")]);
    ledger.record(at(1), &event("u1", 1, 0, Stage::Dropped, 1, None));
    assert_eq!(fates(&ledger), [(1, "dropped"), (2, "live")]);
}

#[test]
fn a_snapshot_keeps_what_it_saw_and_shares_what_has_not_changed() {
    let mut ledger = Ledger::new();
    (0..1000).for_each(|n| live_through(&mut ledger, 0, &format!("t{n}"), n));
    let before = ledger.snapshot();
    live_through(&mut ledger, 1, "u1", 1000);
    assert_eq!(ledger.snapshot().slots_changed_from(&before), [1000]);
    ledger.advance(at(999 * SECOND));
    assert_eq!((before.episodes().count(), ledger.snapshot().episodes().count()), (1000, 0));
}

#[test]
fn the_summary_stays_small_and_exact() {
    let mut ledger = Ledger::new();
    (0..2000)
        .for_each(|minute| live_through(&mut ledger, minute * 60 * SECOND, "t1", minute as u64));
    let snapshot = ledger.snapshot();
    assert_eq!(snapshot.summary().count(), 128);
    assert_eq!(snapshot.summary().map(|(.., period)| period.ended).sum::<i64>(), 2000);
}

#[test]
fn a_silent_run_is_lost_and_lives_again_once_it_sends_its_live_state() {
    let (mut ledger, sender) = (Ledger::new(), Sender { run: Arc::default(), process: 0 });
    let heartbeat = heartbeat(sender.clone(), None);
    let install = |dataflow| {
        Input::Event(event(&format!("u{dataflow}"), dataflow, 0, Stage::Installed, 0, Some(1)))
    };
    for input in [heartbeat.clone(), install(1), install(2)] {
        ledger.apply(at(0), &input);
    }
    ledger.advance(at(30 * SECOND - 1));
    assert_eq!(fates(&ledger), [(1, "live"), (2, "live")]);
    ledger.advance(at(30 * SECOND));
    assert_eq!(fates(&ledger), [(1, "lost"), (2, "lost")]);

    assert!(ledger.apply(at(40 * SECOND), &heartbeat).resync);
    let begin = Input::SyncBegin { sender: sender.clone(), worker_ids: vec![0], id: None };
    for input in [begin, install(2), Input::SyncEnd { sender, through: Some(2), id: None }] {
        ledger.apply(at(40 * SECOND), &input);
    }
    assert_eq!(fates(&ledger), [(1, "lost"), (2, "live")]);
    ledger.apply(at(9000 * SECOND), &Input::CollectorWasDown);
    assert_eq!(fates(&ledger), [(2, "live")], "the ledger's own downtime is nobody's silence");
    ledger.advance(at(9330 * SECOND));
    assert_eq!(fates(&ledger), [(2, "lost")], "its replica's last run is kept");
}

#[test]
fn a_sender_without_heartbeats_is_never_lost() {
    let mut ledger = Ledger::new();
    ledger.record(at(0), &event("u1", 1, 0, Stage::Installed, 0, None));
    ledger.advance(Timestamp::MAX);
    assert_eq!(fates(&ledger), [(1, "live")]);
}

#[test]
fn no_value_given_to_any_setting_panics_anything() {
    let pieces = [
        "0",
        "1",
        "7",
        "64",
        "3650",
        "18446744073709551615",
        "9",
        ".",
        "-",
        " ",
        "e9",
        "d",
        "ms",
        "us",
        "min",
        "GB",
        "kB",
        "é",
        "\0",
    ];
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
    for now in [i64::MIN, 0, i64::MAX] {
        let mut ledger = Ledger::new();
        for (setting, round) in
            Setting::all().flat_map(|setting| (0..1000).map(move |round| (setting, round)))
        {
            let value: String =
                (0..random.usize(..5)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            match Assignment::parse(setting.name(), &value) {
                Ok(assignment) => {
                    ledger.set(at(now), assignment);
                    live_through(&mut ledger, now, "t1", round);
                    assert_eq!(
                        Assignment::parse(setting.name(), &ledger.settings().show(setting)),
                        Ok(assignment)
                    );
                    accepted += 1;
                }
                Err(error) => assert!(error.to_string().ends_with(&setting.range())),
            }
        }
    }
    assert!(accepted > 300, "only {accepted} values were accepted");
}
