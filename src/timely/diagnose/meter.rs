//! Charges each of timely's events to its operator, for the dataflows that are being followed.

use std::collections::BTreeMap;
use std::time::Duration;

use super::dataflow::{Cost, Following};
use crate::timely::td::logging::{MessagesEvent, ScheduleEvent, StartStop};

/// A dataflow's id, and an operator's place in its plan.
type Operator = (usize, usize);

#[derive(Default)]
pub(super) struct Meter {
    pub following: BTreeMap<usize, Following>,
    operators: foldhash::HashMap<usize, Operator>,
    /// The operators at the two ends of each channel. A scope's ports are none.
    channels: foldhash::HashMap<usize, [Option<Operator>; 2]>,
    /// The calls in progress: when each began, and the time of those within it so far.
    calls: Vec<(Duration, Duration)>,
    /// The dataflows that have been scheduled in this step.
    scheduled: Vec<usize>,
}

impl Meter {
    pub fn follow(&mut self, id: usize, following: Following) {
        self.following.insert(id, following);
        self.set_metered(id, true);
    }

    /// Whether any dataflow's events are being charged.
    #[inline]
    pub fn is_on(&self) -> bool {
        !self.operators.is_empty()
    }

    /// A dataflow that has hydrated is metered only while its frontier stands still.
    pub fn set_metered(&mut self, id: usize, is_metered: bool) {
        let following = self.following.get_mut(&id).filter(|own| own.is_metered != is_metered);
        let Some(following) = following else { return };
        following.is_metered = is_metered;
        following.costs.iter_mut().for_each(|cost| cost.recent = Default::default());
        if !is_metered {
            following.plan.operators.iter().for_each(|own| _ = self.operators.remove(&own.id));
            return following
                .plan
                .channels
                .iter()
                .for_each(|own| _ = self.channels.remove(&own.id));
        }
        let plan = &following.plan;
        self.operators
            .extend(plan.operators.iter().enumerate().map(|(at, own)| (own.id, (id, at))));
        let leaves = plan
            .operators
            .iter()
            .enumerate()
            .filter(|(_, own)| !following.scopes.contains(&own.id));
        let leaves: foldhash::HashMap<_, _> =
            leaves.filter_map(|(at, own)| Some((own.addr.split_last()?, (id, at)))).collect();
        for channel in &plan.channels {
            let end = |(child, _)| leaves.get(&(&child, &channel.scope_addr[..])).copied();
            self.channels.insert(channel.id, [end(channel.source), end(channel.target)]);
        }
    }

    pub fn forget(&mut self, id: usize) -> Option<Following> {
        self.set_metered(id, false);
        let following = self.following.remove(&id)?;
        if self.following.is_empty() {
            *self = Self::default();
        }
        Some(following)
    }

    #[inline]
    fn cost(&mut self, operator: Option<Operator>) -> Option<&mut Cost> {
        let (id, at) = operator?;
        self.following.get_mut(&id)?.costs.get_mut(at)
    }

    #[inline]
    pub fn schedule(&mut self, at: Duration, event: ScheduleEvent) {
        let Some(&(id, place)) = self.operators.get(&event.id) else { return };
        if event.start_stop == StartStop::Start {
            return self.calls.push((at, Duration::ZERO));
        }
        let (Some((began, within)), Some(following)) =
            (self.calls.pop(), self.following.get_mut(&id))
        else {
            return;
        };
        let took = at.saturating_sub(began);
        self.calls.last_mut().into_iter().for_each(|outer| outer.1 += took);
        let (own, cost) = (took.saturating_sub(within), &mut following.costs[place]);
        (cost.busy, cost.longest_step) = (cost.busy + own, cost.longest_step.max(own));
        (cost.recent.busy, cost.recent.steps) =
            (cost.recent.busy + own, cost.recent.steps.saturating_add(1));
        if !std::mem::replace(&mut following.has_run, (true, true)).0 {
            self.scheduled.push(id);
        }
    }

    #[inline]
    pub fn messages(&mut self, event: &MessagesEvent) {
        let Some(&[source, target]) = self.channels.get(&event.channel) else { return };
        if event.is_send {
            self.cost(source).into_iter().for_each(|cost| cost.recent.has_sent = true);
        } else if let Some(cost) = self.cost(target) {
            cost.records_in += event.record_count.unsigned_abs();
            cost.recent.had_input = true;
        }
    }

    #[inline]
    pub fn progress(&mut self, operator: usize) {
        self.cost(self.operators.get(&operator).copied())
            .into_iter()
            .for_each(|cost| cost.recent.had_input = true);
    }

    /// The operator's arrangement has this many more records.
    #[inline]
    pub fn records(&mut self, operator: usize, change: i64) {
        let Some(&(id, at)) = self.operators.get(&operator) else { return };
        let Some(Following { costs, records, .. }) = self.following.get_mut(&id) else { return };
        for (now, peak) in [costs[at].records.get_or_insert_default(), records] {
            *now += change;
            *peak = (*peak).max(*now);
        }
    }

    /// Gives the dataflows that were scheduled in it.
    pub fn end_step(&mut self) -> Vec<usize> {
        // A panic that the host catches leaves calls unfinished.
        self.calls.clear();
        let scheduled = std::mem::take(&mut self.scheduled);
        scheduled.iter().for_each(|id| {
            self.following.get_mut(id).into_iter().for_each(|own| own.has_run.0 = false)
        });
        scheduled
    }
}
