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

/// Looks that are asked of a cause for which no worker can vouch. News of its end takes some steps.
const SHARED_LOOKS: u8 = 2;

/// What a node has done on this worker since the last look. The default is nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    /// How often it was called.
    pub steps: u32,
    /// How long those calls took.
    pub busy: Duration,
    /// It has been given records, or a new frontier.
    pub had_input: bool,
    /// It has read records.
    pub has_read: bool,
    /// Records that were waiting for it on this worker at the last look still are.
    pub leaves_unread: bool,
    /// It has sent records.
    pub has_sent: bool,
}

impl Activity {
    /// Whether it took a tenth of `window`, or its calls were long.
    fn is_busy(self, window: Duration) -> bool {
        self.steps > 0 && self.busy >= window / 10 || self.has_long_steps()
    }

    fn has_long_steps(self) -> bool {
        self.steps > 0 && self.busy >= self.steps * LONG_STEP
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
    /// For a loop that is running, which one: how many rounds its times have, if that can be told.
    pub loop_depth: Option<usize>,
    kind: Kind,
}

impl<T: Debug> Verdict<T> {
    /// The same for [`Export::observe`](crate::Export::observe). The caller adds the node's name and
    /// address.
    pub fn blocker(&self) -> Blocker {
        let rounds = self.hold.rounds.iter().take(self.loop_depth.unwrap_or(usize::MAX)).rev();
        let rounds = Vec::from_iter(rounds.map(|round| format!("round {round}"))).join(" within ");
        let round = if rounds.is_empty() { rounds } else { format!(", in {rounds}") };
        let explanation = match self.cause {
            Cause::Input => "it has not advanced".into(),
            Cause::Dependency => "it waits for another dataflow".into(),
            Cause::Computing => format!("it has work, and is doing it{round}"),
            Cause::Iterating if self.kind == Kind::ClosedScope && self.loop_depth.is_none() => {
                "the loop is running".into()
            }
            Cause::Iterating => format!("the loop is running{round}"),
            Cause::Unread => format!("it leaves its input unread{round}"),
            _ if self.kind == Kind::ClosedScope => {
                "something inside it holds a time that its inputs have passed; to see what, call \
                 diagnose_scope with its timestamp"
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
    /// Each with the number of earlier looks in a row at which it was a root too.
    last_roots: Vec<(Hold<T>, u8)>,
    /// The nodes that the last look blamed for standing still, and saw to be idle.
    seen_idle: Vec<usize>,
    /// The loops that the last look took to be running, by their first node, and each one's `loop_depth`.
    running: BTreeMap<usize, Option<usize>>,
}

impl<T> Default for Analysis<T> {
    fn default() -> Self {
        Self { last_roots: Vec::new(), seen_idle: Vec::new(), running: BTreeMap::new() }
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
        let roots = graph.roots(holds, less_equal).into_iter();
        let roots = Vec::from_iter(roots.map(|hold| {
            let looks = self.looks_stood(&hold);
            (hold, looks)
        }));
        let last_roots = std::mem::replace(&mut self.last_roots, roots.clone());
        let seen_idle = std::mem::take(&mut self.seen_idle);
        let running = std::mem::take(&mut self.running);
        let activity_of = |node: usize| activity.get(node).copied().unwrap_or_default();
        let mut verdicts = BTreeMap::new();
        for (hold, looks_stood) in roots {
            let (cycle, kind) = (graph.loop_of(hold.node), graph.kinds[hold.node]);
            let on_cycle = last_roots.iter().map(|(last, _)| last);
            let on_cycle = on_cycle
                .filter(|last| last.time == hold.time && cycle.binary_search(&last.node).is_ok());
            let differences = Vec::from_iter(on_cycle.map(|last| last.first_difference(&hold)));
            let has_gone_round = !last_roots.is_empty()
                && !differences.contains(&None)
                && cycle.iter().any(|node| activity_of(*node).steps > 0);
            // A round may take longer than a look, as when one of the workers has lost its core.
            let was_running = cycle.first().and_then(|first| running.get(first));
            let is_looping = has_gone_round || was_running.is_some() && looks_stood <= SHARED_LOOKS;
            let mut node = activity_of(hold.node);
            if kind == Kind::ClosedScope {
                node.had_input |=
                    graph.previous[hold.node].iter().any(|from| activity_of(*from).has_sent);
            }
            let (is_busy, has_stood) = (node.is_busy(window), looks_stood > 0);
            // A thread that loses its core inside a call looks busy, so one such look is not enough.
            let is_doubted = has_stood && seen_idle.contains(&hold.node);
            // One that is only woken by later input does nothing about the time that it holds.
            let is_at_work = (is_busy && !is_doubted) || (node.steps > 0 && !node.had_input);
            // One that polls may take a whole core, in short calls that do nothing.
            let gets_on = node.has_sent || node.has_long_steps();
            let (cause, is_shared) = match (kind, hold.held) {
                _ if is_looping => (Cause::Iterating, true),
                (Kind::ClosedScope, _) if is_at_work => (Cause::Iterating, true),
                (Kind::Port, _) => continue,
                (Kind::ClosedScope, _) if looks_stood >= SHARED_LOOKS => (Cause::Capability, true),
                (Kind::ClosedScope, _) | (_, Held::Capability { is_own: false }) => continue,
                (_, Held::Message { .. })
                    if is_busy && !is_doubted && (node.has_read || gets_on) =>
                {
                    (Cause::Computing, false)
                }
                (_, Held::Message { .. }) if looks_stood >= SHARED_LOOKS => {
                    (Cause::Unread, !node.leaves_unread)
                }
                (_, Held::Message { .. }) => continue,
                (Kind::Source, _) if node.has_sent || gets_on && !is_doubted => {
                    (Cause::Computing, false)
                }
                (Kind::Operator, _) if is_at_work => (Cause::Computing, false),
                _ if !has_stood => continue,
                (Kind::Input | Kind::Source, _) => (Cause::Input, false),
                (Kind::Import, _) => (Cause::Dependency, false),
                (Kind::Operator, _) => (Cause::Capability, false),
            };
            // A source that polls is busy, and yet idle.
            if !cause.is_work() && (!is_busy || !gets_on && kind != Kind::Operator) {
                self.seen_idle.push(hold.node);
            }
            // A running loop is one cause, however many of its nodes hold the time.
            let blamed = if is_looping { cycle[0] } else { hold.node };
            let innermost = differences.iter().flatten().map(|(level, _)| level + 1).max();
            let loop_depth = innermost.or(was_running.copied().flatten()).filter(|_| is_looping);
            if is_looping {
                self.running.insert(blamed, loop_depth);
            }
            verdicts.entry(blamed).or_insert(Verdict { cause, hold, is_shared, loop_depth, kind });
        }
        verdicts.into_values().collect()
    }

    /// At how many looks in a row it has been a root before. Input that is being read starts anew.
    fn looks_stood(&self, hold: &Hold<T>) -> u8 {
        let is_same = |last: &Hold<T>| {
            let is_read = matches!((last.held, hold.held), (Held::Message { records: before }, Held::Message { records }) if records < before);
            (last.node, last.is_at_output(), &last.time, &last.rounds)
                == (hold.node, hold.is_at_output(), &hold.time, &hold.rounds)
                && !is_read
        };
        let same = self.last_roots.iter().filter(|(last, _)| is_same(last));
        same.map(|(_, looks)| looks.saturating_add(1)).max().unwrap_or(0)
    }
}
