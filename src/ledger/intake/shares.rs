//! Shares the room for live episodes among replicas.
//!
//! A replica may grow while it holds less than is still free. So one alone stops at half, the next
//! at a quarter, and there is room left for those that ask for little.

use super::refusal::Limit;
use crate::ledger::episodes::pages::Slot;
use crate::ledger::runs::run::Live;
use crate::ledger::{Ledger, RunId, limits};

impl Ledger {
    /// Takes events whatever their replicas hold, or stops doing so. That is for events that were
    /// stored, which must all be read.
    #[cfg(any(test, feature = "replay"))]
    pub(crate) fn ignore_shares(&mut self, ignores: bool) {
        self.ignores_shares = ignores;
    }

    /// An error if the replica may have no further live episode.
    pub(in crate::ledger) fn check_room(&self, run: &RunId) -> Result<(), Limit> {
        let share = self.share_used(run);
        if self.live.episodes + share.episodes >= limits::LIVE_EPISODES {
            return Err(Limit::LiveEpisodes);
        }
        if self.is_full(share) { Err(Limit::LiveBytes) } else { Ok(()) }
    }

    /// Whether the replica's live episodes may not grow.
    #[inline]
    pub(in crate::ledger) fn has_full_share(&self, run: &RunId) -> bool {
        // It holds no more than all do, which spares most events the search for it.
        self.is_full(self.live) && self.is_full(self.share_used(run))
    }

    #[inline]
    fn is_full(&self, share: Live) -> bool {
        !self.ignores_shares && self.live.bytes + share.bytes >= self.state.settings.live_budget()
    }

    fn share_used(&self, run: &RunId) -> Live {
        let replica = self.state.replicas.0.get(&run.replica).filter(|_| !self.ignores_shares);
        replica.map_or(Live::default(), |replica| replica.live)
    }

    /// Counts the episode in `slot` as it is now, in place of the live bytes that it had `before`.
    #[inline]
    pub(in crate::ledger) fn recount(&mut self, slot: Slot, before: Option<u64>) {
        let episode = self.store.pages.get(slot);
        let after = episode.live_bytes();
        if after == before {
            return;
        }
        let replica = self.state.replicas.0.get_mut(&episode.run.replica);
        for live in replica.map(|replica| &mut replica.live).into_iter().chain([&mut self.live]) {
            live.episodes =
                live.episodes + u64::from(after.is_some()) - u64::from(before.is_some());
            live.bytes = live.bytes + after.unwrap_or(0) - before.unwrap_or(0);
        }
    }
}
