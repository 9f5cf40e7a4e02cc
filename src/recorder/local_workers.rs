//! Finds out whether a timely run has workers in other processes, which timely does not say.
//!
//! A ledger in this process never hears from those, and must not wait for them.

use std::time::{Duration, Instant};

/// A worker that has not attached this long after the first is taken to be elsewhere.
const ATTACH_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug)]
struct Attached {
    lowest_index: u32,
    highest_index: u32,
    first_at: Instant,
}

/// The workers of a run that have attached in this process.
#[derive(Debug, Default)]
pub(crate) struct LocalWorkers {
    attached: Option<Attached>,
    peers: u32,
    /// A frontier has moved, which takes every worker. So all that are here have attached.
    pub are_all_attached: bool,
    /// What [`Self::take_news`] last gave.
    told: Option<(u32, u32)>,
}

impl LocalWorkers {
    #[cfg(feature = "timely-adapter")]
    pub fn attach(&mut self, index: u32, peers: u32) {
        let first =
            Attached { lowest_index: index, highest_index: index, first_at: Instant::now() };
        let attached = self.attached.get_or_insert(first);
        attached.lowest_index = attached.lowest_index.min(index);
        attached.highest_index = attached.highest_index.max(index);
        self.peers = peers;
    }

    /// The first index and the number of the workers here, each time that the ledger should hear
    /// of them.
    pub(super) fn take_news(&mut self) -> Option<(u32, u32)> {
        let Attached { lowest_index, highest_index, first_at } = self.attached?;
        let count = highest_index - lowest_index + 1;
        let here = (lowest_index, count);
        let is_news = match self.told {
            Some(told) => told != here,
            None => {
                count < self.peers && (self.are_all_attached || first_at.elapsed() > ATTACH_TIMEOUT)
            }
        };
        is_news.then(|| *self.told.insert(here))
    }
}
