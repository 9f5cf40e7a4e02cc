//! Tells the holders that are furthest upstream from those that only wait for them.
//!
//! A worker may withhold news of a hold that another accounts for, so such a count may be stale. Where
//! it is in doubt whether one hold accounts for another, it is therefore taken to.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use super::{Graph, Passage};

/// With more times and rounds than this among the roots, none is named.
const SEARCHES: usize = 256;

/// How a node holds a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Held {
    /// Some worker has yet to read a message there.
    Message {
        /// How many records are unread, on all workers.
        records: u64,
    },
    /// Some worker has a capability there: the right to send at that time.
    Capability {
        /// The worker that is looking has one.
        is_own: bool,
    },
}

/// A time that is held, by the counts of all workers together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hold<T> {
    /// One of the dataflow's own times.
    pub time: T,
    /// The round of each loop that it is inside, outermost first. One that is left out is 0.
    pub rounds: Vec<u64>,
    /// The node's number in the [`Graph`].
    pub node: usize,
    /// How it holds that time.
    pub held: Held,
}

impl<T> Hold<T> {
    pub(super) fn is_at_output(&self) -> bool {
        matches!(self.held, Held::Capability { .. })
    }

    /// The outermost loop in which their rounds differ, and how.
    pub(super) fn first_difference(&self, other: &Self) -> Option<(usize, Ordering)> {
        let round = |hold: &Self, level: usize| hold.rounds.get(level).copied().unwrap_or(0);
        let levels = 0..self.rounds.len().max(other.rounds.len());
        levels
            .map(|level| (level, round(self, level).cmp(&round(other, level))))
            .find(|(_, order)| order.is_ne())
    }
}

/// What a path from a holder has done to its rounds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Path {
    /// How many of them still count.
    kept: usize,
    /// It has gone round a loop, so that the time or one of this many rounds is now later.
    advanced: Option<usize>,
}

impl Path {
    const START: Self = Self { kept: usize::MAX, advanced: None };

    fn through(self, passage: Option<Passage>) -> Self {
        match passage {
            Some(Passage::Advance(depth)) if depth <= self.kept => Self {
                advanced: Some(self.advanced.map_or(depth, |earlier| earlier.min(depth))),
                ..self
            },
            Some(Passage::Leave(depth)) => Self {
                kept: self.kept.min(depth),
                advanced: self.advanced.filter(|advanced| *advanced <= depth),
            },
            _ => self,
        }
    }

    /// Whether it takes a hold to another of the same time, given where their rounds first differ.
    fn leads_to(self, difference: Option<(usize, Ordering)>) -> bool {
        match (difference.filter(|(level, _)| *level < self.kept), self.advanced) {
            (Some((level, Ordering::Less)), Some(depth)) => level < depth,
            (Some((_, order)), _) => order.is_lt(),
            (None, advanced) => advanced.is_none(),
        }
    }
}

/// A node, whether it is its output and not its input, and a path to there.
type Reached = BTreeSet<(usize, bool, Path)>;

impl Graph {
    /// The holds that nothing upstream accounts for. `less_equal` orders times, perhaps partially.
    pub(super) fn roots<T: Clone + Ord>(
        &self,
        mut roots: Vec<Hold<T>>,
        less_equal: impl Fn(&T, &T) -> bool,
    ) -> Vec<Hold<T>> {
        roots.retain(|hold| hold.node < self.kinds.len());
        roots.sort_unstable();
        let mut last: Option<Hold<T>> = None;
        for _ in 0..SEARCHES {
            let is_new = |hold: &Hold<T>| {
                last.as_ref()
                    .is_none_or(|last| (&last.time, &last.rounds) < (&hold.time, &hold.rounds))
            };
            let Some(first) = roots.iter().find(|hold| is_new(hold)).cloned() else { return roots };
            let group =
                roots.iter().filter(|hold| hold.time == first.time && hold.rounds == first.rounds);
            let sides = BTreeSet::from_iter(group.map(|hold| (hold.node, hold.is_at_output())));
            let reached = self.reached_from(&sides);
            roots.retain(|hold| {
                let (side, difference) =
                    ((hold.node, hold.is_at_output()), first.first_difference(hold));
                let paths = reached.range((side.0, side.1, Path { kept: 0, advanced: None })..);
                let mut paths =
                    paths.take_while(|(node, is_output, _)| (*node, *is_output) == side);
                let waits = if first.time == hold.time {
                    sides.contains(&side) && difference.is_some_and(|(_, order)| order.is_lt())
                        || paths.any(|(.., path)| path.leads_to(difference))
                } else {
                    less_equal(&first.time, &hold.time)
                        && (sides.contains(&side) || paths.next().is_some())
                };
                !waits
            });
            last = Some(first);
        }
        Vec::new()
    }

    fn reached_from(&self, sides: &BTreeSet<(usize, bool)>) -> Reached {
        let mut reached = Reached::new();
        let mut open =
            Vec::from_iter(sides.iter().map(|&(node, is_output)| (node, is_output, Path::START)));
        while let Some((node, is_output, path)) = open.pop() {
            let mut reach = |next| open.extend(reached.insert(next).then_some(next));
            if !is_output {
                reach((node, true, path.through(self.passages[node])));
                continue;
            }
            for &to in &self.next[node] {
                // No path leads back from there, so only the dataflow's own time need count.
                let is_beyond = self.component[node] != self.component[to];
                reach((to, false, path.through(is_beyond.then_some(Passage::Leave(0)))));
            }
        }
        reached
    }
}
