//! Tells the holders that are furthest upstream from those that only wait for them.

use std::collections::BTreeSet;

use super::Graph;

/// Only the holds at this many of the earliest times and rounds are looked at.
const TIMES: usize = 64;

/// How a node holds a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Held {
    /// Some worker has yet to read a message there.
    Message,
    /// Some worker has a capability there; `is_own` if this one has.
    Capability { is_own: bool },
}

/// A time that is held, by the counts of all workers together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Hold {
    /// The number of one of the dataflow's own times. An earlier time has a lower number.
    pub time: usize,
    /// Inside a loop, its round.
    pub round: Option<u64>,
    pub node: usize,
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
    pub(super) fn roots(
        &self,
        mut holds: Vec<Hold>,
        less_equal: &dyn Fn(usize, usize) -> bool,
    ) -> Vec<Hold> {
        holds.sort_unstable();
        let groups: Vec<_> =
            holds.chunk_by(|a, b| (a.time, a.round) == (b.time, b.round)).take(TIMES).collect();
        let mut roots = groups.concat();
        for group in groups {
            let (Hold { time, round, .. }, reached) = (group[0], self.reached_from(group));
            roots.retain(|hold| {
                let by = |path| reached.contains(&(hold.node, path));
                let has_mail = |own: &Hold| own.node == hold.node && own.held == Held::Message;
                let is_ahead =
                    by(Path::Forward) || hold.held != Held::Message && group.iter().any(has_mail);
                let is_earlier = (time, round) != (hold.time, hold.round);
                let waits = by(Path::Beyond)
                    || round <= hold.round && (is_ahead || by(Path::Around) && is_earlier);
                !(waits && less_equal(time, hold.time))
            });
        }
        roots
    }

    fn reached_from(&self, holds: &[Hold]) -> BTreeSet<(usize, Path)> {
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
                open.extend(reached.insert(next).then_some(next));
            }
        }
        reached
    }
}
