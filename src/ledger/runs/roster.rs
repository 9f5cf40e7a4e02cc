//! Which user exports a run ought to have: those that its predecessor kept, and those that a panic took.
//!
//! Exports go by their [lasting id](crate::ledger::lasting_id), so that `orders#2` stands in for `orders`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::ledger::values::time::micros;
use crate::ledger::{Episode, Timestamp};

/// The most exports that one list of a roster has.
const EXPORTS: usize = 16_384;
/// Drops that are at most this far apart, with nothing installed between, may be one teardown.
const TEARDOWN_GAP: Duration = Duration::from_secs(1);
/// They are one if the run ends this soon after the last.
const TEARDOWN_TO_END: Duration = Duration::from_secs(10);
/// A run in which this many exports have come and gone serves queries.
const QUERIES: u32 = 3;
/// Such a run keeps only the exports that lived this long, or for half of the run.
const LASTING: Duration = Duration::from_secs(60);

/// Why a run ought to have an export.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    /// The previous run kept it.
    Kept,
    /// The same, and ended before it had hydrated.
    KeptUnhydrated,
    /// A panic dropped it in this run. The text says where, and with what message.
    Panicked(Arc<str>),
}

/// An export that the run ought to have, and has not hydrated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Awaited {
    pub reason: Reason,
    /// It has a live episode, whose own health says the rest.
    pub is_installed: bool,
}

/// An export that a run had up to its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Kept {
    pub id: Arc<str>,
    pub installed_at: Timestamp,
    pub is_hydrated: bool,
}

impl Kept {
    pub(super) fn of(episode: &Episode) -> Self {
        Self {
            id: episode.lasting_id().into(),
            installed_at: episode.installed_at(),
            // One that cannot be followed has not failed to hydrate.
            is_hydrated: episode.hydrated_at().is_some() || episode.unfollowed().is_some(),
        }
    }
}

/// Times are on the sender's clock.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Roster {
    pub awaited: BTreeMap<Arc<str>, Awaited>,
    /// When the run installed its first user export.
    pub began_at: Option<Timestamp>,
    pub has_hydrated_any: bool,
    /// The latest drops, which are a teardown if the run ends next.
    pub last_drops: Vec<Kept>,
    pub last_drop_at: Option<Timestamp>,
    /// How many exports were dropped before those.
    pub earlier_drops: u32,
    /// What the run had at its end; `None` while it is live.
    pub kept: Option<Vec<Kept>>,
    /// How many runs in a row, just before this one, ended without having hydrated.
    pub earlier_failures: u32,
    /// For how long they tried.
    pub earlier_micros: i64,
}

impl Roster {
    /// All that is still wanted of it once its run has a successor, or is only remembered.
    pub(in crate::ledger) fn emptied(&self) -> Self {
        Self { began_at: self.began_at, ..Self::default() }
    }

    fn forget_drops(&mut self) {
        let count = std::mem::take(&mut self.last_drops).len();
        self.earlier_drops = self.earlier_drops.saturating_add(count as u32);
    }

    pub(in crate::ledger) fn note_installed(&mut self, episode: &Episode) {
        let at = episode.installed_at();
        self.began_at = Some(self.began_at.map_or(at, |earlier| earlier.min(at)));
        self.forget_drops();
        if let Some(awaited) = self.awaited.get_mut(episode.lasting_id()) {
            awaited.is_installed = true;
        }
    }

    pub(in crate::ledger) fn note_hydrated(&mut self, episode: &Episode) {
        self.has_hydrated_any = true;
        if !episode.is_closed_somewhere() {
            self.awaited.remove(episode.lasting_id());
        }
    }

    /// Every worker has dropped the episode. `panic` is there if one of them did so for a panic.
    pub(in crate::ledger) fn note_dropped(&mut self, episode: &Episode, panic: Option<String>) {
        let (id, at) = (episode.lasting_id(), episode.last_event_at());
        if self.last_drop_at.replace(at).is_some_and(|last| last.plus(TEARDOWN_GAP) < at) {
            self.forget_drops();
        }
        if episode.is_superseded() {
            return;
        }
        if self.last_drops.len() < EXPORTS {
            self.last_drops.push(Kept::of(episode));
        }
        if let Some(panic) = panic.filter(|_| self.awaited.len() < EXPORTS) {
            let reason = Reason::Panicked(panic.into());
            self.awaited.insert(id.into(), Awaited { reason, is_installed: false });
        } else if let Some(awaited) = self.awaited.get_mut(id) {
            awaited.is_installed = false;
        }
    }

    /// The run has ended at `at`, with these exports `open`. `has_exited` if it said so itself.
    pub(super) fn end(&mut self, mut open: Vec<Kept>, at: Timestamp, has_exited: bool) {
        let is_teardown = (has_exited || open.is_empty())
            && self.last_drop_at.is_some_and(|last| at <= last.plus(TEARDOWN_TO_END));
        let mut dropped = self.earlier_drops;
        if is_teardown {
            open.extend(self.last_drops.iter().cloned());
        } else {
            dropped = dropped.saturating_add(self.last_drops.len() as u32);
        }
        if dropped >= QUERIES {
            let least = micros(LASTING).min(self.lifetime_micros(at) / 2);
            open.retain(|export| at.micros_since(export.installed_at) >= least);
        }
        open.truncate(EXPORTS);
        self.kept = Some(open);
    }

    fn lifetime_micros(&self, until: Timestamp) -> i64 {
        self.began_at.map_or(0, |began_at| until.micros_since(began_at).max(0))
    }

    /// Whether the run has ended with an export unhydrated, or without building any that it owed.
    fn has_failed(&self) -> bool {
        self.kept.as_ref().is_some_and(|kept| {
            kept.iter().any(|export| !export.is_hydrated)
                || self.began_at.is_none() && !self.awaited.is_empty()
        })
    }

    /// How many runs in a row have ended without having hydrated, up to and with this one. It is 0
    /// once this one has done what they could not.
    pub fn failed_runs(&self) -> u32 {
        let is_retry =
            |awaited: &Awaited| awaited.is_installed && awaited.reason == Reason::KeptUnhydrated;
        if self.has_failed() {
            self.earlier_failures.saturating_add(1)
        } else if self.has_hydrated_any && !self.awaited.values().any(is_retry) {
            0
        } else {
            self.earlier_failures
        }
    }

    /// For how long earlier runs have tried in vain to hydrate the episode's export.
    #[cfg(any(feature = "server", test))]
    pub fn micros_tried_before(&self, episode: &Episode) -> i64 {
        match self.awaited.get(episode.lasting_id()) {
            Some(Awaited { reason: Reason::KeptUnhydrated, .. }) => self.earlier_micros,
            _ => 0,
        }
    }

    /// The roster of the run that follows this one, which ended at `ended_at`.
    pub(super) fn for_successor(&self, ended_at: Timestamp) -> Self {
        let (mut next, has_failed) = (Self::default(), self.has_failed());
        let mut expect = |id: &Arc<str>, is_hydrated: bool| {
            let reason = if is_hydrated { Reason::Kept } else { Reason::KeptUnhydrated };
            if next.awaited.len() < EXPORTS {
                next.awaited.insert(id.clone(), Awaited { reason, is_installed: false });
            }
        };
        // What a failed run never got to is still owed, or a second failure would hide it.
        for (id, Awaited { reason, .. }) in &self.awaited {
            if has_failed {
                expect(id, *reason != Reason::KeptUnhydrated);
            }
        }
        for export in self.kept.iter().flatten() {
            expect(&export.id, export.is_hydrated);
        }
        if has_failed {
            next.earlier_failures = self.failed_runs();
            next.earlier_micros =
                self.earlier_micros.saturating_add(self.lifetime_micros(ended_at));
        }
        next
    }
}
