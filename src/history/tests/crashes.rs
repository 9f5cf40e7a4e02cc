//! A kill or a power cut before each write, sync and rename loses and doubles nothing.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::power::Power;
use super::*;
use crate::history::tidy::empty_expired;

struct Bench {
    folder: tempfile::TempDir,
    power: Arc<Mutex<Power>>,
    disk: Disk,
}

impl Bench {
    fn new(image: &Image) -> Self {
        let folder = folder_with(image);
        let power = Arc::new(Mutex::new(Power::new(folder.path())));
        let theirs = power.clone();
        let disk = observed(move |step| {
            lock(&theirs).take(step);
            Ok(())
        });
        Self { folder, power, disk }
    }

    /// Checks that a crash during `work` leaves all of it or none, and one after it leaves all.
    /// Says whether the contents changed.
    fn crash_throughout(&self, work: impl FnOnce() -> Result<(), Error>) -> bool {
        lock(&self.power).earlier.clear();
        let before = contents(self.folder.path());
        work().unwrap();
        let (after, power) = (contents(self.folder.path()), lock(&self.power));
        let last = power.images();
        for image in power.earlier.union(&last) {
            let folder = folder_with(image);
            let found = contents(folder.path());
            let is_right = found == after || found == before && !last.contains(image);
            assert!(is_right, "{:?}", image.keys());
            Driver::open(folder.path(), Disk::default()).unwrap().checkpoint().unwrap();
            assert!(contents(folder.path()) == found, "after starting on {:?}", image.keys());
        }
        before != after
    }
}

#[test]
fn appends_checkpoints_and_merges_survive_a_crash_at_any_step() {
    let bench = Bench::new(&Image::new());
    let mut driver = Driver::open(bench.folder.path(), bench.disk.clone()).unwrap();
    driver.add_episode(0).unwrap();
    for dataflow_id in 1..=2 {
        assert!(bench.crash_throughout(|| driver.add_episode(dataflow_id)));
        assert!(!bench.crash_throughout(|| driver.checkpoint()));
    }
    assert_eq!(Vec::from_iter(driver.parts().iter().map(|part| part.rows)), [2, 8], "merged");
}

#[test]
fn an_upgrade_survives_a_crash_at_any_step() {
    let bench = Bench::new(&version_1());
    let upgrade = || Driver::open(bench.folder.path(), bench.disk.clone())?.checkpoint();
    assert!(!bench.crash_throughout(upgrade));
    let image = image_of(bench.folder.path());
    assert!(
        image[Path::new("FORMAT")].ends_with(b"2\n")
            && !image.contains_key(Path::new("checkpoint"))
    );
}

#[test]
fn so_does_the_upgrade_of_a_directory_that_has_no_journal_yet() {
    let mut image = version_1();
    image.retain(|path, _| path == Path::new("FORMAT"));
    let bench = Bench::new(&image);
    assert!(
        !bench.crash_throughout(
            || Driver::open(bench.folder.path(), bench.disk.clone())?.checkpoint()
        )
    );
}

#[test]
fn emptying_expired_files_leaves_a_directory_that_opens_after_any_crash() {
    let bench = Bench::new(&Image::new());
    let mut driver = Driver::open(bench.folder.path(), bench.disk.clone()).unwrap();
    (0..2).for_each(|dataflow_id| driver.add_episode(dataflow_id).unwrap());
    driver.checkpoint().unwrap();
    lock(&bench.power).earlier.clear();
    let horizon = driver.ledger.snapshot().now().plus(Duration::from_secs(1));
    empty_expired(&bench.disk, bench.folder.path(), &driver.parts(), horizon).unwrap();
    let power = lock(&bench.power);
    let files_left = power
        .earlier
        .union(&power.images())
        .map(|image| {
            let folder = folder_with(image);
            let mut driver = Driver::open(folder.path(), Disk::default()).unwrap();
            driver.checkpoint().unwrap();
            driver.parts().len()
        })
        .collect::<std::collections::BTreeSet<_>>();
    assert_eq!(files_left, [0, 1, 2].into());
}

#[test]
fn a_checkpoint_takes_only_the_departures_before_its_snapshot() {
    let folder = tempfile::tempdir().unwrap();
    let mut driver = Driver::open(folder.path(), Disk::default()).unwrap();
    // The ledger runs ahead of the writer, which finds two snapshots in its queue.
    let queued = [0, 1, 2, 3].map(|dataflow_id| {
        driver.add_episode(dataflow_id).unwrap();
        (driver.ledger.save(), lock(&driver.store.view).mark())
    });
    for (episodes, (snapshot, mark)) in (0..).zip(queued).take(3).skip(1) {
        driver.store.checkpoint(&snapshot, mark, Effort::Compact).unwrap();
        assert_eq!(driver.parts()[0].rows, episodes);
    }
    assert_eq!(lock(&driver.store.view).waiting(), 1);
}
