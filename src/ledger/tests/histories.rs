//! R1 to R5 after every step of every small history, and of seeded random ones.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::model::{Flush, Model, View};
use super::*;

const LIFE: [Stage; 4] = [Stage::Installed, Stage::Started, Stage::Hydrated, Stage::Dropped];

/// All 12,870 ways to interleave two workers that each live through two incarnations of `u1`.
fn interleavings() -> impl Iterator<Item = Vec<Event>> {
    (0u32..1 << 16).filter(|turns| turns.count_ones() == 8).map(|turns| {
        let mut done = [0, 0];
        let step = |step: i64| {
            let worker = turns >> step & 1;
            let steps_done: usize = done[worker as usize];
            done[worker as usize] += 1;
            event(
                "u1",
                1 + steps_done as u64 / 4,
                worker,
                LIFE[steps_done % 4],
                step * SECOND,
                Some(2),
            )
        };
        (0..16).map(step).collect()
    })
}

#[test]
fn every_interleaving_of_two_workers_and_two_incarnations_keeps_the_rules() {
    let mut count = 0;
    for history in interleavings() {
        // Short enough that the first incarnation often leaves before the history ends.
        let (mut ledger, mut model) = (Ledger::new(), Model::new(Flush::AllWorkers, 2, 3 * SECOND));
        ledger.set(at(0), assignment("compute_lifecycle_retraction_delay", "3s"));
        for event in &history {
            assert_eq!(ledger.record(event.occurred_at, event).accepted, 1);
            model.record(event.occurred_at.micros(), event);
            let view = View::of(&ledger.snapshot());
            assert_eq!(view.violation(), None, "{history:?}");
            assert_eq!(view, model.view(), "{history:?}");
        }
        count += 1;
    }
    assert_eq!(count, 12_870);
}

fn first_violations(flush: Flush) -> BTreeSet<&'static str> {
    let first = |history: Vec<Event>| {
        let mut model = Model::new(flush, 2, 300 * SECOND);
        history.iter().find_map(|event| {
            model.record(event.occurred_at.micros(), event);
            model.view().violation()
        })
    };
    interleavings().filter_map(first).collect()
}

#[test]
fn a_delay_without_a_flush_is_caught_repeating_a_row() {
    assert_eq!(first_violations(Flush::Never), ["R1"].into());
}

#[test]
fn a_flush_per_worker_is_caught_mixing_incarnations() {
    assert_eq!(first_violations(Flush::PerWorker), ["R2"].into());
}

/// One worker's events: each dataflow installed in order, with any of its later stages left out.
fn stream(random: &mut fastrand::Rng, ids: &[&str], worker: u32, workers: u32) -> VecDeque<Event> {
    let mut events = VecDeque::new();
    for (dataflow, id) in (1..).zip(ids) {
        let stages = match random.u8(..6) {
            0 => &Stage::ALL[..],
            1 => &[Stage::Installed, Stage::Hydrated, Stage::Written],
            2 => &[Stage::Installed, Stage::Dropped],
            _ => &LIFE,
        };
        events.extend(
            stages.iter().map(|stage| event(id, dataflow, worker, *stage, 0, Some(workers))),
        );
    }
    events
}

#[test]
fn random_histories_match_the_model() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let workers = random.u32(1..6);
        let ids: Vec<_> = (0..10).map(|_| ["u1", "u2", "u3"][random.usize(..3)]).collect();
        let mut streams: Vec<_> =
            (0..workers).map(|worker| stream(&mut random, &ids, worker, workers)).collect();
        let (mut ledger, mut model) =
            (Ledger::new(), Model::new(Flush::AllWorkers, workers, 300 * SECOND));
        let (mut now, mut sent) = (0, Vec::<Event>::new());
        while streams.iter().any(|stream| !stream.is_empty()) {
            now += [1, 1000, SECOND, 70 * SECOND][random.usize(..4)];
            ledger.advance(at(now));
            model.advance(now);
            let next = match random.u8(..12) {
                0 => {
                    let seconds = random.i64(0..900);
                    ledger.set(
                        at(now),
                        assignment("compute_lifecycle_retraction_delay", &format!("{seconds}s")),
                    );
                    model.delay = seconds.max(1) * SECOND;
                    model.advance(now);
                    None
                }
                1 => random.choice(&sent).cloned(),
                _ => streams[random.usize(..workers as usize)]
                    .pop_front()
                    .map(|event| Event { occurred_at: at(now), ..event }),
            };
            if let Some(event) = next {
                ledger.record(at(now), &event);
                model.record(now, &event);
                sent.push(event);
            }
            let snapshot = ledger.snapshot();
            let view = View::of(&snapshot);
            assert_eq!(view.violation(), None, "seed {seed}");
            assert_eq!(view, model.view(), "seed {seed}");
            assert_eq!(
                snapshot.summary().map(|(.., period)| period.ended).sum::<i64>(),
                model.ends,
                "seed {seed}"
            );
        }
    }
}

#[test]
fn any_input_in_any_order_keeps_the_rules_and_the_counts() {
    for seed in 0..300 {
        let (mut random, mut ledger, mut now) = (fastrand::Rng::with_seed(seed), Ledger::new(), 0);
        let (mut rows_by_key, mut begun) = (BTreeMap::<_, BTreeSet<_>>::new(), [0; 2]);
        for _ in 0..200 {
            now += random.i64(0..20 * SECOND);
            let run = Arc::new(RunId::new("r", u64::from(random.u8(..30) == 0)));
            let sender = Sender { run: run.clone(), process: random.u32(..2) };
            let stage =
                if random.bool() { Stage::Installed } else { Stage::ALL[random.usize(..7)] };
            let time = [now, now, 0, i64::MAX, i64::MIN][random.usize(..5)];
            let workers = [None, Some(2), Some(3)][random.usize(..3)];
            let input = match random.u8(..14) {
                0 => Input::Heartbeat(Heartbeat {
                    has_backlog: false,
                    sender,
                    workers,
                    shed: 0,
                    sent_at: Some(at(time)),
                }),
                1 => Input::SyncBegin { worker_ids: vec![sender.process], sender, id: None },
                2 => Input::SyncEnd { sender, through: Some(random.u64(..5)), id: None },
                3 if random.u8(..20) == 0 => Input::Goodbye(sender),
                4 if random.u8(..4) == 0 => {
                    Input::ClockSet(at(std::mem::replace(&mut now, random.i64(0..9000 * SECOND))))
                }
                _ => Input::Event(Event {
                    run,
                    ..event(
                        ["u1", "t1"][random.usize(..2)],
                        random.u64(..5),
                        random.u32(..3),
                        stage,
                        time,
                        workers,
                    )
                }),
            };
            ledger.apply(at(now), &input);
            let snapshot = ledger.snapshot();
            assert_eq!(View::of(&snapshot).violation(), None, "seed {seed}");
            // An episode that comes back has all its rows; a new one with the same key has not.
            for e in snapshot.episodes() {
                let (key, rows) =
                    ((e.population(), e.run().run, e.dataflow_id()), BTreeSet::from_iter(e.rows()));
                let is_new =
                    rows_by_key.insert(key, rows.clone()).is_none_or(|old| !old.is_subset(&rows));
                begun[e.population() as usize] += u64::from(is_new);
            }
            for population in Population::ALL {
                let (held, episodes) = (snapshot.retention(population), || {
                    snapshot.episodes().filter(|e| e.population() == population)
                });
                assert_eq!(
                    held.row_count,
                    episodes().map(|e| e.rows().count() as u64).sum::<u64>(),
                    "seed {seed}"
                );
                assert_eq!(
                    held.live_episodes,
                    episodes().filter(|e| e.fate() == Fate::Live).count() as u64,
                    "seed {seed}"
                );
                let ended: i64 = snapshot
                    .summary()
                    .filter(|row| row.1 == population)
                    .map(|row| row.2.ended)
                    .sum();
                assert_eq!(
                    ended as u64 + held.live_episodes,
                    begun[population as usize],
                    "seed {seed}: each episode is counted once, even if it has come back"
                );
            }
        }
    }
}
