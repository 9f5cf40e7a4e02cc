//! Finds out whether a timely run has workers in other processes, which timely does not say.
//!
//! A ledger in this process never hears from those, and must not wait for them.

use std::time::{Duration, Instant};

/// A worker that has not attached this long after the first is taken to be elsewhere.
const ATTACH_TIMEOUT: Duration = Duration::from_secs(60);

/// The workers of a run that have attached in this process.
#[derive(Debug, Default)]
pub(crate) struct LocalWorkers {
    /// The lowest and the highest index, and when the first attached.
    attached: Option<(u32, u32, Instant)>,
    peers: u32,
    /// A frontier has moved, which takes every worker. So all that are here have attached.
    pub are_all_attached: bool,
    told: Option<(u32, u32)>,
}

impl LocalWorkers {
    #[cfg(feature = "timely-adapter")]
    pub fn attach(&mut self, index: u32, peers: u32) {
        let (low, high, since) = self.attached.unwrap_or((index, index, Instant::now()));
        (self.attached, self.peers) = (Some((low.min(index), high.max(index), since)), peers);
    }

    /// The first index and the number of the workers here, each time that the ledger should hear
    /// of them.
    pub(super) fn take_news(&mut self) -> Option<(u32, u32)> {
        let (low, high, since) = self.attached?;
        let here = (low, high - low + 1);
        let is_news = match self.told {
            Some(told) => told != here,
            None => {
                here.1 < self.peers && (self.are_all_attached || since.elapsed() > ATTACH_TIMEOUT)
            }
        };
        is_news.then(|| *self.told.insert(here))
    }
}
