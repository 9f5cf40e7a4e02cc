//! Tells the holders that are furthest upstream from those that only wait for them.

use std::collections::BTreeSet;

use super::Graph;

/// Only the holds at this many of the earliest times and rounds are looked at.
const TIMES: usize = 64;

/// How a node holds a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Held {
    /// Some worker has yet to read a message there.
    Message,
    /// Some worker has a capability there: the right to send at that time.
    Capability {
        /// The worker that is looking has one.
        is_own: bool,
    },
}

/// A time that is held, by the counts of all workers together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hold<T> {
    /// One of the dataflow's own times.
    pub time: T,
    /// Inside a loop, its round.
    pub round: Option<u64>,
    /// The node's number in the [`Graph`].
    pub node: usize,
    /// How it holds that time.
    pub held: Held,
}

/// How a path from a holder has come to a node.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Path {
    /// Within the holder's round.
    Forward,
    /// Around the holder's loop.
    Around,
    /// Out of that, so that only the dataflow's own time counts.
    Beyond,
}

impl Graph {
    /// The holds that nothing upstream accounts for. `less_equal` orders times, perhaps partially.
    pub(super) fn roots<T: Clone + Ord>(
        &self,
        mut holds: Vec<Hold<T>>,
        less_equal: impl Fn(&T, &T) -> bool,
    ) -> Vec<Hold<T>> {
        holds.retain(|hold| hold.node < self.kinds.len());
        holds.sort_unstable();
        let groups: Vec<_> =
            holds.chunk_by(|a, b| a.time == b.time && a.round == b.round).take(TIMES).collect();
        let mut roots = groups.concat();
        for group in groups {
            let (Hold { time, round, .. }, reached) = (&group[0], self.reached_from(group));
            roots.retain(|hold| {
                let is_reached = |path| reached.contains(&(hold.node, path));
                let is_unread_here =
                    |other: &Hold<T>| other.node == hold.node && other.held == Held::Message;
                let is_downstream = is_reached(Path::Forward)
                    || hold.held != Held::Message && group.iter().any(is_unread_here);
                let is_later = || (time, round) != (&hold.time, &hold.round);
                let waits = is_reached(Path::Beyond)
                    || *round <= hold.round
                        && (is_downstream || is_reached(Path::Around) && is_later());
                !(waits && less_equal(time, &hold.time))
            });
        }
        roots
    }

    fn reached_from<T>(&self, holds: &[Hold<T>]) -> BTreeSet<(usize, Path)> {
        let mut reached = BTreeSet::new();
        let mut open: Vec<_> = holds.iter().map(|hold| (hold.node, Path::Forward)).collect();
        while let Some((from, path)) = open.pop() {
            for &to in &self.next[from] {
                let step = match self.component[from] == self.component[to] {
                    false => Path::Beyond,
                    true if to <= from => Path::Around,
                    true => Path::Forward,
                };
                let next = (to, path.max(step));
                if reached.insert(next) {
                    open.push(next);
                }
            }
        }
        reached
    }
}
