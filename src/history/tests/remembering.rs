//! What is remembered of a file gives the answers that reading it would.

use super::*;
use crate::history::remembered::Remembered;
use crate::insight::history::{History as _, Request, Selection};

#[test]
fn lifecycles_are_the_same_with_no_room_and_follow_the_horizon_once_remembered() {
    let folder = tempfile::tempdir().unwrap();
    let mut driver = Driver::open(folder.path(), Disk::default()).unwrap();
    (0..6).for_each(|dataflow_id| driver.add_episode(dataflow_id).unwrap());
    driver.checkpoint().unwrap();
    let view = lock(&driver.store.view).clone();
    let answers = || {
        let two = Selection::ids(["u1".into(), "u4".into()]);
        let second_ended = Timestamp::default().plus(std::time::Duration::from_secs(1200));
        let cases = [
            (Selection::ALL, Timestamp::MIN),
            (Selection::ALL, second_ended),
            (two, Timestamp::MIN),
        ];
        cases.map(|(selection, horizon)| {
            let (request, mut ids) =
                (Request { selection: &selection, horizon, budget: &|_| Ok(()) }, String::new());
            let mut add = |episode: &crate::insight::lifecycle::Lifecycle| {
                ids += &episode.key.export_id;
                Ok(())
            };
            view.lifecycles(&request, &mut add).unwrap();
            ids
        })
    };
    let expected = ["u0u1u2u3u4", "u2u3u4", "u1u4"];
    let is_remembered = || view.parts[0].learned.lifecycles.get().is_some();
    let sizes = (0..20).rev().map(|power| 1 << power);
    let all_room = Vec::from_iter(sizes.filter_map(|rows| Remembered::reserve(&view.room, rows)));
    assert_eq!((answers(), is_remembered()), (expected.map(String::from), false));
    drop(all_room);
    assert_eq!((answers(), is_remembered()), (expected.map(String::from), true));
}
