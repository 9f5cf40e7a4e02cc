//! What is remembered of a file gives the answers that reading it would.

use std::sync::Arc;
use std::time::Duration;

use super::*;
use crate::history::remembered::Lease;
use crate::insight::cohort::Cohort;
use crate::insight::history::{History as _, Request, Selection};
use crate::insight::page::{Filter, Sort, Timeline};
use crate::insight::records::Records;
use crate::ledger::RunId;

fn take_all_room(view: &HistoryView) -> Vec<Lease> {
    (0..30).rev().filter_map(|power| view.room.lease(1 << power)).collect()
}

#[test]
fn lifecycles_are_the_same_with_no_room_and_follow_the_horizon_once_remembered() {
    let (_folder, driver) = after_episodes(6);
    let view = lock(&driver.store.view).clone();
    let answers = || {
        let two = Selection::ids(["u1".into(), "u4".into()]);
        let second_ended = Timestamp::default().plus(Duration::from_secs(1200));
        let cases = [
            (Selection::ALL, Timestamp::MIN),
            (Selection::ALL, second_ended),
            (two, Timestamp::MIN),
        ];
        cases.map(|(selection, horizon)| {
            let (request, mut ids) =
                (Request { selection: &selection, horizon, budget: &|_| Ok(()) }, String::new());
            let mut add = |cohort: Cohort| {
                ids.extend(cohort.episodes.iter().map(|episode| &*episode.key.export_id));
                Ok(())
            };
            view.lifecycles(&request, &mut add).unwrap();
            ids
        })
    };
    let expected = ["u0u1u2u3u4", "u2u3u4", "u1u4"];
    let is_remembered = || view.parts[0].learned.lifecycles.get().is_some();
    let all_room = take_all_room(&view);
    assert_eq!((answers(), is_remembered()), (expected.map(String::from), false));
    drop(all_room);
    assert_eq!((answers(), is_remembered()), (expected.map(String::from), true));
}

/// Three runs of two replicas, whose exports reach any stage, in times that often tie.
fn random_history(root: &Path, random: &mut fastrand::Rng) -> Driver {
    let (mut driver, mut now) =
        (Driver::open(root, Disk::default()).unwrap(), Timestamp::default());
    for run in 1..=3 {
        let mut inputs = Vec::new();
        for dataflow_id in 0..80 {
            let id = format!("{}{dataflow_id}", random.choice(['u', 'u', 's']).unwrap());
            let run = Arc::new(RunId::new(["blue", "green"][dataflow_id as usize % 2], run));
            let mut at = now;
            for stage in [Stage::Installed, Stage::Started, Stage::Hydrated, Stage::Dropped] {
                at = at.plus(Duration::from_secs(random.u64(0..4)));
                if stage == Stage::Installed || random.u8(..4) > 0 {
                    let mut event = Event::new(&id, dataflow_id, 0, stage, at);
                    (event.run, event.workers) = (run.clone(), Some(1));
                    inputs.push(Input::Event(event));
                }
            }
        }
        driver.apply(now.plus(Duration::from_secs(20)), &inputs).unwrap();
        now = now.plus(Duration::from_secs(3600));
    }
    for _ in 0..3 {
        driver.apply(now, &[]).unwrap();
        now = now.plus(Duration::from_secs(3600));
    }
    driver.checkpoint().unwrap();
    driver
}

#[test]
fn a_page_is_the_same_from_what_is_remembered_as_from_the_files() {
    let (folder, random) = (tempfile::tempdir().unwrap(), &mut fastrand::Rng::with_seed(7));
    let driver = random_history(folder.path(), random);
    let (view, snapshot) = (lock(&driver.store.view).clone(), driver.ledger.snapshot());
    let sorts =
        [Sort::Health, Sort::Health, Sort::Took, Sort::Export, Sort::Replica, Sort::Installed];
    let filters = Vec::from_iter((0..120).map(|_| Filter {
        replica: random.choice(["", "", "blue"]).unwrap().into(),
        population: random.choice(["", "", "user"]).unwrap().into(),
        text: random.choice(["", "", "", "1"]).unwrap().into(),
        limit: Some(random.usize(..12)),
        health:
            random.choice(["", "", "", "lost", "dropped", "trouble", "critical"]).unwrap().into(),
        sort: random.choice(sorts).unwrap(),
        reverse: random.u8(..4) == 0,
        offset: random.usize(..3),
        critical_path: false,
    }));
    let page = |filter| {
        let timeline = Timeline::read(&Records::new(&snapshot, Some(&view)), filter).unwrap();
        serde_json::to_string(&timeline).unwrap()
    };
    let all_room = take_all_room(&view);
    let expected = Vec::from_iter(filters.iter().map(page));
    drop(all_room);
    for (filter, expected) in filters.iter().zip(&expected) {
        assert_eq!([&page(filter), &page(filter)], [expected; 2], "{filter:?}");
    }
    let remembered = view.parts.iter().flat_map(|part| part.learned.lifecycles.get()).flatten();
    assert!(remembered.flat_map(|all| all.cohorts()).any(|(cohort, _)| cohort.episodes.len() > 5));
}

#[test]
fn events_that_were_just_read_are_not_read_again_until_some_expire() {
    let (folder, driver) = after_episodes(4);
    let view = lock(&driver.store.view).clone();
    let count = |ids: &[&str], horizon| {
        let (selection, mut count) = (Selection::ids(ids.iter().map(|id| (*id).into())), 0);
        let request = Request { selection: &selection, horizon, budget: &|_| Ok(()) };
        view.events(&request, &mut |_| count += 1).ok().map(|()| count)
    };
    let first_ended = Timestamp::default().plus(Duration::from_secs(600));
    assert_eq!(count(&["u1"], Timestamp::MIN), Some(4));
    assert_eq!(count(&["u0", "u1"], Timestamp::MIN), Some(8));
    assert_eq!(count(&["u0", "u1"], first_ended), Some(4));
    fs::remove_dir_all(folder.path().join("history")).unwrap();
    assert_eq!(count(&["u0", "u1"], Timestamp::MIN), Some(8));
    assert_eq!(count(&["u1"], Timestamp::MIN), None);
}
