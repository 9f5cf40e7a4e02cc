//! Adds each call and each message to the totals of its operator or channel.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::recorder::Stirs;
use crate::timely::td::logging::{MessagesEvent, ScheduleEvent, StartStop};

/// A number that only its worker changes, so that a change needs no atomic instruction.
#[derive(Debug, Default)]
pub(in crate::timely::diagnose) struct Count(AtomicU64);

impl Count {
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    #[inline]
    pub fn add(&self, change: i64) {
        self.set(self.get().wrapping_add_signed(change));
    }
}

/// The totals of an operator or of a channel. Both take their ids from one counter.
#[derive(Debug, Default)]
pub(in crate::timely::diagnose) struct Tally {
    /// When an operator's last call began, and its time so far; or a channel's records received, and sent.
    counts: [Count; 2],
    /// It is a channel from a source.
    pub is_from_source: AtomicBool,
}

impl Tally {
    /// The time in an operator's calls that have returned, with that of the operators inside it.
    pub fn nanos(&self) -> u64 {
        self.counts[1].get()
    }

    pub fn received(&self) -> u64 {
        self.counts[0].get()
    }

    pub fn sent(&self) -> u64 {
        self.counts[1].get()
    }
}

/// Those of one worker.
pub(in crate::timely::diagnose) struct Tallies {
    stirs: Arc<Stirs>,
    /// By a dataflow's id: its index, and a tally for each id from there on.
    by_dataflow: BTreeMap<usize, (usize, Arc<[Tally]>)>,
    /// The ids around that of the latest event, which the next is likely to be among, and their dataflow.
    near: Range<usize>,
    index: Option<usize>,
    tallies: Arc<[Tally]>,
}

impl Tallies {
    pub fn new(stirs: Arc<Stirs>) -> Self {
        let (by_dataflow, near, index, tallies) = Default::default();
        Self { stirs, by_dataflow, near, index, tallies }
    }

    /// Has what has been added so far read.
    #[inline]
    pub fn publish(&self) {
        if let Some(index) = self.index {
            self.stirs.note(index as u64);
        }
    }

    pub fn insert(&mut self, dataflow: usize, index: usize, tallies: Arc<[Tally]>) {
        self.by_dataflow.insert(dataflow, (index, tallies));
        self.near = 0..0;
    }

    pub fn remove(&mut self, dataflow: usize) {
        self.by_dataflow.remove(&dataflow);
        (self.near, self.tallies) = Default::default();
    }

    #[inline]
    fn find(&mut self, id: usize) -> Option<&Tally> {
        if !self.near.contains(&id) {
            self.move_to(id);
        }
        self.tallies.get(id - self.near.start)
    }

    #[cold]
    fn move_to(&mut self, id: usize) {
        let before = self.by_dataflow.range(..=id).next_back();
        let (start, tallies) = before.map(|(id, (_, all))| (*id, all.clone())).unwrap_or_default();
        self.publish();
        self.index = before.map(|(_, (index, _))| *index);
        let end = self.by_dataflow.range(id + 1..).next().map_or(usize::MAX, |(id, _)| *id);
        (self.near, self.tallies) = (start..end, tallies);
    }

    #[inline]
    pub fn schedule(&mut self, at: Duration, event: &ScheduleEvent) {
        if let Some(Tally { counts: [began, total], .. }) = self.find(event.id) {
            let at = at.as_nanos() as u64;
            match event.start_stop {
                StartStop::Start => began.set(at),
                StartStop::Stop => total.add(at.saturating_sub(began.get()) as i64),
            }
        }
    }

    /// Returns whether the channel is from a source.
    #[inline]
    pub fn messages(&mut self, event: &MessagesEvent) -> bool {
        self.find(event.channel).is_some_and(|Tally { counts, is_from_source }| {
            counts[usize::from(event.is_send)].add(event.record_count);
            is_from_source.load(Relaxed)
        })
    }
}
