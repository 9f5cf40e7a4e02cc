//! The bytes that count for one operator.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// One operator's bytes. Any thread may free them, also after the operator has gone.
#[derive(Debug, Default)]
pub(crate) struct Account {
    pub(super) operator: usize,
    now: AtomicUsize,
    peak: AtomicUsize,
    /// Its dataflow's arrangements are [surveyed](super::survey).
    pub(super) is_surveyed: bool,
    has_arrangement: AtomicBool,
}

impl Account {
    pub(super) fn new(operator: usize, is_surveyed: bool) -> Self {
        Self { operator, is_surveyed, ..Self::default() }
    }

    #[cfg(test)]
    pub(super) fn of_arrangement(operator: usize) -> Self {
        Self { has_arrangement: true.into(), ..Self::new(operator, true) }
    }

    pub fn now(&self) -> u64 {
        self.now.load(Relaxed) as u64
    }

    pub fn peak(&self) -> u64 {
        self.peak.load(Relaxed) as u64
    }

    pub(super) fn note_surveyed_arrangement(&self) {
        self.has_arrangement.store(true, Relaxed);
    }

    /// Its operator has gone, so nothing more is to be moved to it.
    pub(super) fn close(&self) {
        self.has_arrangement.store(false, Relaxed);
    }

    pub(super) fn has_surveyed_arrangement(&self) -> bool {
        self.has_arrangement.load(Relaxed)
    }

    pub(super) fn add(&self, bytes: usize) {
        self.peak.fetch_max(self.now.fetch_add(bytes, Relaxed).wrapping_add(bytes), Relaxed);
    }
}

/// What a block counts for in an account, until this is dropped.
pub(super) struct Charge(pub Arc<Account>, pub usize);

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.now.fetch_sub(self.1, Relaxed);
    }
}
