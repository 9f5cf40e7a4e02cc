//! A data directory that follows a ledger in memory, to be compared with it.

use super::*;

pub(crate) struct Twin {
    folder: tempfile::TempDir,
    /// `None` only while it restarts.
    driver: Option<Driver>,
    random: fastrand::Rng,
}

impl Twin {
    pub fn new(seed: u64) -> Self {
        let (folder, random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(seed));
        Self { driver: Driver::open(folder.path(), Disk::default()).ok(), folder, random }
    }

    pub fn apply(&mut self, now: Timestamp, inputs: &[Input]) {
        let driver = self.driver.as_mut().unwrap();
        driver.apply(now, inputs).unwrap();
        if self.random.u8(..60) == 0 {
            driver.checkpoint().unwrap();
            self.restart();
        }
    }

    fn restart(&mut self) -> &Driver {
        self.driver = None;
        self.driver.insert(Driver::open(self.folder.path(), Disk::default()).unwrap())
    }

    pub fn restart_and_compare(&mut self, ledger: &Ledger) {
        // This brings the signs that were held back into the journal.
        self.driver.as_mut().unwrap().apply(ledger.state.now, &[]).unwrap();
        assert_eq!(records(&self.restart().ledger), records(ledger));
    }

    /// Its files and the rows on their way there have `episodes`, and nothing else.
    pub fn compare_history<'a>(&self, episodes: impl Iterator<Item = &'a Episode> + Clone) {
        let view = lock(&self.driver.as_ref().unwrap().store.view).clone();
        let mut expected =
            [Dataset::Episodes, Dataset::Events].map(|set| rows(set, episodes.clone())).concat();
        expected.sort();
        assert_eq!(history(&view), expected);
    }
}
