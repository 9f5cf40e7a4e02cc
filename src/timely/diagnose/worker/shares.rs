//! Tells which arrangements a dataflow imports, from the clones of traces that differential logs.
//!
//! Any clone is logged, and nothing says which are imports. But an import clones its trace just before
//! its operator takes an id, and channels take ids from the same counter, at times that are logged.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// With more clones than this between two steps, the oldest are forgotten.
const CLONES: usize = 1 << 16;

/// Traces, each by the id of its operator.
#[derive(Default)]
pub(super) struct Imported {
    /// By the id of the import. These are shown.
    pub likely: BTreeMap<usize, usize>,
    /// All that an import may read. Whether it was cut off must not rest on a guess.
    pub possible: BTreeSet<usize>,
}

#[derive(Default)]
pub(super) struct Shares {
    /// When each trace was cloned, and the id of its operator; oldest first.
    clones: Vec<(Duration, usize)>,
    /// Each channel's id, and when it was connected.
    channels: Vec<(usize, Duration)>,
}

impl Shares {
    pub fn add_clone(&mut self, at: Duration, operator: usize) {
        if self.clones.len() == CLONES {
            self.clones.drain(..CLONES / 2);
        }
        self.clones.push((at, operator));
    }

    pub fn add_channel(&mut self, id: usize, at: Duration) {
        self.channels.push((id, at));
    }

    pub fn forget_clones(&mut self) {
        self.clones.clear();
    }

    /// Which traces the operators `imports` of the dataflow `dataflow` read.
    pub fn imported(mut self, dataflow: usize, mut imports: Vec<usize>) -> Imported {
        self.channels.sort_unstable();
        imports.sort_unstable();
        let next_channel = |import: &usize| self.channels.partition_point(|(id, _)| id < import);
        let mut imported = Imported::default();
        for group in imports.chunk_by(|a, b| next_channel(a) == next_channel(b)) {
            let next = next_channel(&group[0]);
            let time_of = |index: usize| self.channels.get(index).map(|(_, at)| *at);
            let (from, to) = (next.checked_sub(1).and_then(time_of), time_of(next));
            let between = self.clones.iter().rev().filter(|(at, operator)| {
                *operator < dataflow
                    && from.is_none_or(|from| from <= *at)
                    && to.is_none_or(|to| *at <= to)
            });
            let latest_first = Vec::from_iter(between.map(|(_, operator)| *operator));
            // The latest are taken. One that is already imported may only be cloned to be read twice.
            let mut taken = Vec::new();
            for operator in &latest_first {
                let is_known =
                    imported.likely.values().chain(&taken).any(|known| known == operator);
                if taken.len() < group.len() && !is_known {
                    taken.push(*operator);
                }
            }
            let traces = taken.into_iter().chain(latest_first.iter().copied());
            imported.likely.extend(group.iter().rev().copied().zip(traces));
            imported.possible.extend(latest_first);
        }
        imported
    }
}
