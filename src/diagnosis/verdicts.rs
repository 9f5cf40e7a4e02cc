//! Says of each root whether it is this worker's doing, and of what kind.
//!
//! Counts pass through states that look like a fault. So nothing idle is blamed unless it was a
//! root at the last look too.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::Duration;

use super::{Graph, Held, Hold, Kind};
use crate::ledger::{Blocker, Cause};

/// An operator whose calls are this long is at work, whatever its share of the time.
const LONG_STEP: Duration = Duration::from_micros(500);

/// What a node has done on this worker since the last look. The default is nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    /// How often it was called.
    pub steps: u32,
    /// How long those calls took.
    pub busy: Duration,
    /// It has been given records, or a new frontier.
    pub had_input: bool,
    /// It has sent records.
    pub has_sent: bool,
}

impl Activity {
    /// Whether it took a tenth of `window`, or its calls were long.
    fn is_busy(self, window: Duration) -> bool {
        self.steps > 0 && (self.busy >= window / 10 || self.busy >= self.steps * LONG_STEP)
    }
}

/// One root cause of a frontier that does not move.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict<T> {
    /// Its kind.
    pub cause: Cause,
    /// Who holds which time. For a loop, that is one of its nodes.
    pub hold: Hold<T>,
    /// It may be another worker's doing.
    pub is_shared: bool,
    is_on_loop: bool,
}

impl<T: Debug> Verdict<T> {
    /// The same for [`Export::observe`](crate::Export::observe). The caller adds the node's name and
    /// address.
    pub fn blocker(&self) -> Blocker {
        let round = self.hold.round.map(|round| format!(", in round {round}")).unwrap_or_default();
        let explanation = match self.cause {
            Cause::Input => "it has not advanced".into(),
            Cause::Dependency => "it waits for another dataflow".into(),
            Cause::Computing => format!("it has work, and is doing it{round}"),
            Cause::Iterating if self.is_on_loop => format!("the loop is running{round}"),
            Cause::Iterating => "the loop is running".into(),
            _ if self.hold.held == Held::Message => {
                format!("it is idle, and leaves its input unread{round}")
            }
            _ if self.is_shared => {
                "it is idle, and something inside it holds a time that its inputs have passed"
                    .into()
            }
            _ => format!("it is idle, and holds a capability that its inputs have passed{round}"),
        };
        Blocker {
            time: Some(format!("{:?}", self.hold.time)),
            explanation: Some(explanation),
            is_shared: self.is_shared,
            ..Blocker::new(self.cause)
        }
    }
}

/// Successive looks at one export on one worker, whose times are of type `T`.
#[derive(Debug)]
pub struct Analysis<T> {
    last_roots: Vec<Hold<T>>,
    /// The nodes that the last look blamed for a capability, and saw to be idle.
    seen_idle: Vec<usize>,
}

impl<T> Default for Analysis<T> {
    fn default() -> Self {
        Self { last_roots: Vec::new(), seen_idle: Vec::new() }
    }
}

impl<T: Clone + Ord> Analysis<T> {
    /// The root causes that are this worker's doing, or may be, in the order of their nodes.
    ///
    /// - `holds` are those at the times that the export waits for. One at a node that `graph` lacks
    ///   is ignored.
    /// - `less_equal` orders times, perhaps partially. `T`'s own order must extend it.
    /// - `activity` is by node, over the `window` since the last look. A node that it lacks was idle.
    pub fn look(
        &mut self,
        graph: &Graph,
        holds: Vec<Hold<T>>,
        less_equal: impl Fn(&T, &T) -> bool,
        activity: &[Activity],
        window: Duration,
    ) -> Vec<Verdict<T>> {
        let roots = graph.roots(holds, less_equal);
        let last_roots = std::mem::replace(&mut self.last_roots, roots.clone());
        let seen_idle = std::mem::take(&mut self.seen_idle);
        let activity_of = |node: usize| activity.get(node).copied().unwrap_or_default();
        let mut verdicts = BTreeMap::new();
        for hold in roots {
            let cycle = graph.loop_of(hold.node);
            let mut at_same_round =
                last_roots.iter().filter(|last| last.time == hold.time && last.round == hold.round);
            let has_stood = at_same_round.clone().any(|last| last.node == hold.node);
            let is_looping = !last_roots.is_empty()
                && !at_same_round.any(|last| cycle.binary_search(&last.node).is_ok())
                && cycle.iter().any(|node| activity_of(*node).steps > 0);
            let node = activity_of(hold.node);
            let (is_busy, is_idle) = (node.is_busy(window), node.steps == 0);
            // A thread that loses its core inside a call looks busy, so one such look is not enough.
            let is_doubted = has_stood && seen_idle.contains(&hold.node);
            // One that is only woken by later input does nothing about the time that it holds.
            let is_at_work = (is_busy && !is_doubted) || (!is_idle && !node.had_input);
            let (cause, is_shared) = match (graph.kinds[hold.node], hold.held) {
                _ if is_looping => (Cause::Iterating, true),
                (Kind::ClosedScope, _) if is_at_work => (Cause::Iterating, true),
                (Kind::Port, _) => continue,
                (Kind::ClosedScope, _) if has_stood && is_idle => (Cause::Capability, true),
                (Kind::ClosedScope, _) | (_, Held::Capability { is_own: false }) => continue,
                (_, Held::Message) if is_busy => (Cause::Computing, false),
                (_, Held::Message) if has_stood && is_idle => (Cause::Capability, true),
                (_, Held::Message) => continue,
                (Kind::Source, _) if is_busy || node.has_sent => (Cause::Computing, false),
                (Kind::Operator, _) if is_at_work => (Cause::Computing, false),
                _ if !has_stood => continue,
                (Kind::Input | Kind::Source, _) => (Cause::Input, false),
                (Kind::Import, _) => (Cause::Dependency, false),
                (Kind::Operator, _) => (Cause::Capability, false),
            };
            if cause == Cause::Capability && !is_busy {
                self.seen_idle.push(hold.node);
            }
            // A running loop is one cause, however many of its nodes hold the time.
            let blamed = if is_looping { cycle[0] } else { hold.node };
            let is_on_loop = !cycle.is_empty();
            verdicts.entry(blamed).or_insert(Verdict { cause, hold, is_shared, is_on_loop });
        }
        verdicts.into_values().collect()
    }
}
