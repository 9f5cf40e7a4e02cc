//! One source of a followed dataflow, and what it has done on this worker.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::any_time::AnyTime;
use super::counts::{AnyCounts, SourcePlace};
use crate::diagnosis::Kind;

/// When a source had sent records, as seen from the step in which it first left the minimum.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sent {
    Never,
    /// Timely does not log a record's time, so these may have been at the minimum or after it.
    InThatStep,
    Earlier,
}

/// A source's first move.
pub(super) struct Jump {
    pub to: AnyTime,
    pub sent: Sent,
    /// The end of the step in which it was seen.
    pub seen_at: Duration,
}

pub(super) struct Source {
    pub place: SourcePlace,
    /// Its index among the plan's operators.
    pub operator: usize,
    pub kind: Kind,
    /// The ids of the channels that it sends on.
    pub channels: Vec<usize>,
    /// When it last sent records. The meter sets this, whether or not it is on.
    pub sent_at: Rc<Cell<Option<Duration>>>,
    /// The same at the end of the step before.
    sent_before: Option<Duration>,
    pub jump: Option<Jump>,
    /// Once it has closed: whether it sent nothing in that step.
    pub closed_silently: Option<bool>,
}

impl Source {
    pub fn new(place: SourcePlace, operator: usize, kind: Kind, channels: Vec<usize>) -> Self {
        let (sent_at, sent_before, jump, closed_silently) = Default::default();
        Self { place, operator, kind, channels, sent_at, sent_before, jump, closed_silently }
    }

    /// Takes in a step of a dataflow that is hydrating. Returns its jump, if that was in this step.
    pub fn end_step(&mut self, counts: &dyn AnyCounts, now: Duration) -> Option<&mut Jump> {
        let sent_before = std::mem::replace(&mut self.sent_before, self.sent_at.get());
        let is_settled =
            self.closed_silently.is_some() || self.jump.is_some() && self.kind != Kind::Import;
        let course = (!is_settled).then(|| counts.own_course(self.place))??;
        if course.present.is_none() {
            self.closed_silently = Some(sent_before == self.sent_at.get());
        }
        let to = course.first_time.filter(|_| self.jump.is_none())?;
        let sent = match (sent_before, self.sent_at.get()) {
            (_, None) => Sent::Never,
            (None, Some(_)) => Sent::InThatStep,
            (Some(_), Some(_)) => Sent::Earlier,
        };
        Some(self.jump.insert(Jump { to, sent, seen_at: now }))
    }
}
