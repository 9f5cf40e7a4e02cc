//! Counts the records of each of a worker's arrangements, whichever dataflow has or reads it.

use std::sync::{Arc, OnceLock};

use differential_dataflow::logging::{DifferentialEvent, MergeEvent};

use super::tallies::{Count, Tally};
use crate::recorder::Merging;

/// With fewer arrangements than this, those that have gone are not looked for.
const FEW: usize = 64;

/// What differential has logged of one operator.
#[derive(Debug, Default)]
pub(in crate::timely::diagnose) struct Arrangement {
    /// The records in its trace, and those that wait in its batcher. Either may be below zero for a moment.
    in_trace: Count,
    in_batcher: Count,
    /// The records of all its batches so far.
    batched: Count,
    /// The tallies of its dataflow, and the place among them of the channel that it arranges.
    pub input: OnceLock<(Arc<[Tally]>, usize)>,
    /// How many handles its trace has, and has had.
    handles: Count,
    clones: Count,
    merges: Count,
    removed: Count,
    whole_merges: Count,
    left: Count,
}

fn at_least_zero(count: &Count) -> u64 {
    (count.get() as i64).max(0) as u64
}

impl Arrangement {
    pub fn in_trace(&self) -> u64 {
        at_least_zero(&self.in_trace)
    }

    pub fn records(&self) -> u64 {
        self.in_trace() + at_least_zero(&self.in_batcher)
    }

    /// Nothing has a handle to its trace any more, so differential no longer logs its batches.
    pub fn has_lost_trace(&self) -> bool {
        at_least_zero(&self.handles) == 0
    }

    /// The records of all its batches so far. With no trace that is at most what it has read.
    pub fn batched(&self) -> u64 {
        let input = self.input.get().filter(|_| self.has_lost_trace());
        let read = input.and_then(|(tallies, channel)| tallies.get(*channel)).map(Tally::received);
        self.batched.get().max(read.unwrap_or(0))
    }

    /// Otherwise it has only a batcher.
    pub fn has_had_trace(&self) -> bool {
        self.clones.get() > 0
    }

    /// `own_handles` is how many its dataflow's operators are taken to have.
    pub fn merging(&self, own_handles: u64) -> Merging {
        Merging {
            merges: self.merges.get(),
            removed: self.removed.get(),
            whole_merges: self.whole_merges.get(),
            left: self.left.get(),
            is_shared: at_least_zero(&self.handles) > own_handles,
        }
    }

    /// Returns the change in its records.
    #[inline]
    pub fn take(&self, event: &DifferentialEvent) -> i64 {
        let (count, change) = match *event {
            DifferentialEvent::Batcher(ref batcher) => {
                (&self.in_batcher, batcher.records_diff as i64)
            }
            DifferentialEvent::Batch(ref batch) => {
                self.batched.add(batch.length as i64);
                (&self.in_trace, batch.length as i64)
            }
            DifferentialEvent::Drop(ref batch) => (&self.in_trace, -(batch.length as i64)),
            DifferentialEvent::Merge(MergeEvent {
                length1, length2, complete: Some(left), ..
            }) if length1 > 0 && length2 > 0 => {
                let (merged, left) = ((length1 + length2) as u64, left as u64);
                self.merges.add(1);
                self.removed.add(merged.saturating_sub(left) as i64);
                // The batches below a trace's largest hold at most two thirds of it.
                if 4 * merged >= 3 * self.in_trace() {
                    self.left.set(left);
                    self.whole_merges.add(1);
                }
                (&self.in_trace, left as i64 - merged as i64)
            }
            DifferentialEvent::Merge(MergeEvent {
                length1, length2, complete: Some(left), ..
            }) => (&self.in_trace, left as i64 - (length1 + length2) as i64),
            DifferentialEvent::TraceShare(ref share) => {
                self.handles.add(share.diff as i64);
                self.clones.add(i64::from(share.diff > 0));
                return 0;
            }
            _ => return 0,
        };
        count.add(change);
        change
    }
}

/// The id of the event's operator.
#[inline]
pub(in crate::timely::diagnose) fn operator_of(event: &DifferentialEvent) -> usize {
    match event {
        DifferentialEvent::Batch(event) => event.operator,
        DifferentialEvent::Merge(event) => event.operator,
        DifferentialEvent::Drop(event) => event.operator,
        DifferentialEvent::MergeShortfall(event) => event.operator,
        DifferentialEvent::TraceShare(event) => event.operator,
        DifferentialEvent::Batcher(event) => event.operator,
    }
}

/// By their operators' ids. A trace may outlive its dataflow, and be imported later.
#[derive(Default)]
pub(in crate::timely::diagnose) struct Arrangements {
    all: foldhash::HashMap<usize, Arc<Arrangement>>,
    /// How many were left by the last sweep.
    kept: usize,
}

impl Arrangements {
    #[inline]
    pub fn get(&self, operator: usize) -> Option<&Arc<Arrangement>> {
        self.all.get(&operator)
    }

    /// Those from `first_unbuilt` on are of a dataflow that has yet to claim them.
    pub fn insert(&mut self, operator: usize, first_unbuilt: usize) -> Arc<Arrangement> {
        if self.all.len() >= FEW.max(2 * self.kept) {
            self.all.retain(|id, arrangement| {
                *id >= first_unbuilt
                    || Arc::strong_count(arrangement) > 1
                    || at_least_zero(&arrangement.handles) > 0
            });
            self.kept = self.all.len();
        }
        self.all.entry(operator).or_default().clone()
    }
}
