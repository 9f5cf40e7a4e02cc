//! Tells an import that has read all of its arrangement from one that was cut off.
//!
//! Either lets go of its capability. An arrangement's last batch is sent as its import closes, so
//! only a close that sends nothing is in doubt, and the arrangement's own dataflow settles that.

use std::any::Any;

use super::State;
use crate::timely::diagnose::counts::{AnyCounts, Place};
use crate::timely::diagnose::dataflow::{Following, Upstream};
use crate::timely::diagnose::shape::Shape;
use crate::timely::diagnose::source::Source;

/// How far an imported arrangement has come.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Behind,
    PastAsOf,
    Closed,
}

impl State {
    /// Whether some import of a dataflow, none of which holds `as_of` here, closed short of that.
    pub(super) fn has_lost_import(
        &self,
        importer: &Following,
        counts: &dyn AnyCounts,
        as_of: &dyn Any,
    ) -> bool {
        let closed_early = |import: &&Source| {
            let last = counts.own_course(import.place).and_then(|course| course.previous);
            import.closed_silently.is_some() && last.is_some_and(|last| last.time.holds(as_of))
        };
        let closed = Vec::from_iter(importer.imports().filter(closed_early));
        let is_cut_off = |upstream: &Upstream| {
            upstream.handle.upgrade().is_some_and(|handle| handle.has_lost_import.get())
        };
        if !closed.is_empty() && importer.possible_upstream.iter().any(is_cut_off) {
            return true;
        }
        if closed.iter().all(|import| import.closed_silently == Some(false)) {
            return false;
        }
        // Which import reads which arrangement is not logged.
        let all = importer.arrangements.iter().map(|operator| self.progress_of(*operator, as_of));
        let all = Vec::from_iter(all);
        all.contains(&Progress::Behind) || !all.contains(&Progress::Closed)
    }

    fn progress_of(&self, operator: usize, as_of: &dyn Any) -> Progress {
        if self.given_up.iter().any(|ids| ids.contains(&operator)) {
            return Progress::Behind;
        }
        let followed = self.owner(operator).and_then(|(id, dataflow)| {
            Some((self.meter.following.get(&id)?, &self.families[dataflow.family?].counts))
        });
        let Some((Following { plan, scopes, .. }, counts)) = followed else {
            return Progress::Closed;
        };
        let counts = counts.borrow();
        let shape = Shape::new(plan, |scope| counts.depth(scope));
        let arranging = plan.operators.iter().find(|each| each.id == operator);
        let Some(node) = arranging.and_then(|each| shape.node_at(&each.addr)) else {
            return Progress::Behind;
        };
        let leads = shape.graph.leading_to(&[node]);
        let feeds = |scope: usize, place: Place| {
            shape.node_of(scope, place).is_some_and(|other| other != node && leads[other])
        };
        if scopes.iter().any(|&scope| counts.holds_any(scope, as_of, &|place| feeds(scope, place)))
        {
            Progress::Behind
        } else if scopes
            .iter()
            .any(|&scope| counts.held_places(scope).into_iter().any(|place| feeds(scope, place)))
        {
            Progress::PastAsOf
        } else {
            Progress::Closed
        }
    }
}
