//! Says of each root whether it is this worker's doing, and of what kind.
//!
//! Counts pass through states that look like a fault. So nothing idle is blamed unless it was a
//! root at the last look too.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Graph, Held, Hold, Kind};
use crate::ledger::Cause;

/// An operator whose calls are this long is at work, whatever its share of the time.
const LONG_STEP: Duration = Duration::from_micros(500);

/// What a node has done on this worker since the last look.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Activity {
    pub steps: u32,
    pub busy: Duration,
    /// It has been given records, or a new frontier.
    pub had_input: bool,
    pub has_sent: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Verdict {
    pub cause: Cause,
    /// For a loop, one of its nodes.
    pub hold: Hold,
    /// It may be another worker's doing.
    pub is_shared: bool,
}

/// Successive looks at one export on one worker.
#[derive(Debug, Default)]
pub(crate) struct Analysis {
    /// The roots of the last look: their node, their time in words, and their round.
    roots: Vec<(usize, String, Option<u64>)>,
}

impl Analysis {
    /// `holds` are those that keep the export from hydrating, and `times` names their times.
    /// `activity` is by node, over the `window` since the last look.
    pub fn look(
        &mut self,
        graph: &Graph,
        holds: Vec<Hold>,
        (times, less_equal): (&[String], &dyn Fn(usize, usize) -> bool),
        (activity, window): (&[Activity], Duration),
    ) -> Vec<Verdict> {
        let roots = graph.roots(holds, less_equal);
        let name = |hold: &Hold| (hold.node, times[hold.time].clone(), hold.round);
        let before = std::mem::replace(&mut self.roots, roots.iter().map(name).collect());
        let mut verdicts = BTreeMap::new();
        for hold in roots {
            let (own, stood) = (activity[hold.node], before.contains(&name(&hold)));
            let cycle: Vec<_> = graph.loop_of(hold.node).collect();
            let is_same_round = |(node, time, round): &(_, String, _)| {
                (time, *round) == (&times[hold.time], hold.round)
                    && cycle.binary_search(node).is_ok()
            };
            let is_looping = !before.is_empty()
                && !before.iter().any(is_same_round)
                && cycle.iter().any(|node| activity[*node].steps > 0);
            // One that is only woken by later input does nothing about the time that it holds.
            let is_busy =
                own.steps > 0 && (10 * own.busy >= window || own.busy >= own.steps * LONG_STEP);
            let is_at_work = is_busy || own.steps > 0 && !own.had_input;
            let (cause, is_shared) = match (graph.kinds[hold.node], hold.held) {
                _ if is_looping => (Cause::Iterating, true),
                (Kind::ClosedScope, _) if is_at_work => (Cause::Iterating, true),
                (Kind::Port, _) => continue,
                (Kind::ClosedScope, _) if stood && own.steps == 0 => (Cause::Capability, true),
                (Kind::ClosedScope, _) | (_, Held::Capability { is_own: false }) => continue,
                (_, Held::Message) if is_busy => (Cause::Computing, false),
                (_, Held::Message) if stood && own.steps == 0 => (Cause::Capability, true),
                (_, Held::Message) => continue,
                (Kind::Source, _) if is_busy || own.has_sent => (Cause::Computing, false),
                (Kind::Operator, _) if is_at_work => (Cause::Computing, false),
                _ if !stood => continue,
                (Kind::Input | Kind::Source, _) => (Cause::Input, false),
                (Kind::Import, _) => (Cause::Dependency, false),
                (Kind::Operator, _) => (Cause::Capability, false),
            };
            let node = cycle.first().filter(|_| is_looping).unwrap_or(&hold.node);
            verdicts.entry(*node).or_insert(Verdict { cause, hold, is_shared });
        }
        verdicts.into_values().collect()
    }
}
