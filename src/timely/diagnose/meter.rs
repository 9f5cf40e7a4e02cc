//! Charges each of timely's events to its operator, for the dataflows that are being followed.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::dataflow::{Cost, Following};
use super::usage::tallies::Tallies;
use crate::recorder::Stirs;
use crate::timely::td::logging::{MessagesEvent, ScheduleEvent, StartStop, TimelyEvent};

#[derive(Clone, Copy)]
struct Operator {
    /// Its dataflow's id.
    dataflow: usize,
    /// Its place in that dataflow's plan.
    index: usize,
}

/// The operators at a channel's ends. A scope's port is none.
#[derive(Clone, Copy)]
struct Channel {
    source: Option<Operator>,
    target: Option<Operator>,
    /// The target's input, as a bit.
    input: u64,
}

/// A call of an operator that has not returned.
struct Call {
    began: Duration,
    /// The time spent so far in the calls that it has made.
    nested: Duration,
}

pub(super) struct Meter {
    pub following: BTreeMap<usize, Following>,
    /// These count whether or not a dataflow is metered.
    pub tallies: Tallies,
    operators: foldhash::HashMap<usize, Operator>,
    channels: foldhash::HashMap<usize, Channel>,
    /// For each channel from a source of a followed dataflow, when that last sent records.
    source_channels: foldhash::HashMap<usize, Rc<Cell<Option<Duration>>>>,
    /// Outermost first.
    calls: Vec<Call>,
    /// The dataflows that have been scheduled in this step.
    scheduled: Vec<usize>,
}

impl Meter {
    pub fn new(stirs: Arc<Stirs>) -> Self {
        let (following, operators, channels, source_channels, calls, scheduled) =
            Default::default();
        let tallies = Tallies::new(stirs);
        Self { following, tallies, operators, channels, source_channels, calls, scheduled }
    }

    pub fn follow(&mut self, id: usize, following: Following) {
        for source in &following.sources {
            self.source_channels
                .extend(source.channels.iter().map(|id| (*id, source.sent_at.clone())));
        }
        for channel in following.sources.iter().flat_map(|source| &source.channels) {
            if let Some(tally) = following.counters.tallies.get(channel.wrapping_sub(id)) {
                tally.is_from_source.store(true, Relaxed);
            }
        }
        self.tallies.insert(id, following.directory.index, following.counters.tallies.clone());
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
        let Some(following) = self.following.get_mut(&id) else { return };
        if std::mem::replace(&mut following.is_metered, is_metered) == is_metered {
            return;
        }
        for cost in &mut following.costs {
            (cost.recent, cost.unread, cost.long_unread) = Default::default();
        }
        let plan = &following.plan;
        if !is_metered {
            for operator in &plan.operators {
                self.operators.remove(&operator.id);
            }
            for channel in &plan.channels {
                self.channels.remove(&channel.id);
            }
            return;
        }
        let mut leaves = foldhash::HashMap::default();
        for (index, event) in plan.operators.iter().enumerate() {
            let operator = Operator { dataflow: id, index };
            self.operators.insert(event.id, operator);
            if let Some(address) = event.addr.split_last()
                && !following.scopes.contains(&event.id)
            {
                leaves.insert(address, operator);
            }
        }
        for channel in &plan.channels {
            let end = |(child, _)| leaves.get(&(&child, &channel.scope_addr[..])).copied();
            let (source, target) = (end(channel.source), end(channel.target));
            let input = 1 << channel.target.1.min(63);
            self.channels.insert(channel.id, Channel { source, target, input });
        }
    }

    pub fn forget(&mut self, id: usize) -> Option<Following> {
        self.set_metered(id, false);
        let following = self.following.remove(&id)?;
        self.tallies.remove(id);
        for channel in following.sources.iter().flat_map(|source| &source.channels) {
            self.source_channels.remove(channel);
        }
        if self.following.is_empty() {
            (self.operators, self.channels, self.source_channels) = Default::default();
            (self.calls, self.scheduled) = Default::default();
        }
        Some(following)
    }

    #[inline]
    fn cost(&mut self, operator: Option<Operator>) -> Option<&mut Cost> {
        let Operator { dataflow, index } = operator?;
        self.following.get_mut(&dataflow)?.costs.get_mut(index)
    }

    #[inline]
    pub fn schedule(&mut self, at: Duration, event: ScheduleEvent) {
        let Some(&Operator { dataflow, index }) = self.operators.get(&event.id) else { return };
        if event.start_stop == StartStop::Start {
            return self.calls.push(Call { began: at, nested: Duration::ZERO });
        }
        let Some(call) = self.calls.pop() else { return };
        let Some(following) = self.following.get_mut(&dataflow) else { return };
        let took = at.saturating_sub(call.began);
        if let Some(outer) = self.calls.last_mut() {
            outer.nested += took;
        }
        let busy = took.saturating_sub(call.nested);
        let cost = &mut following.costs[index];
        cost.busy += busy;
        cost.longest_step = cost.longest_step.max(busy);
        cost.recent.busy += busy;
        cost.recent.steps = cost.recent.steps.saturating_add(1);
        following.ran_since_look = true;
        if !std::mem::replace(&mut following.ran_this_step, true) {
            self.scheduled.push(dataflow);
        }
    }

    /// Takes what counts whether or not the meter is on, and returns whether only the meter has a use for it.
    #[inline(always)]
    pub fn tally(&mut self, at: Duration, event: &TimelyEvent) -> bool {
        match event {
            TimelyEvent::Schedule(event) => self.tallies.schedule(at, event),
            TimelyEvent::Messages(event) => {
                if self.tallies.messages(event)
                    && event.is_send
                    && let Some(sent_at) = self.source_channels.get(&event.channel)
                {
                    sent_at.set(Some(at));
                }
            }
            TimelyEvent::PushProgress(_) => {}
            _ => return false,
        }
        true
    }

    /// The followed dataflow that has the operator with this id, and its place there.
    pub fn find(&self, operator: usize) -> Option<(&Following, usize)> {
        let (_, following) = self.following.range(..=operator).next_back()?;
        Some((following, following.plan.operators.iter().position(|each| each.id == operator)?))
    }

    #[inline]
    pub fn messages(&mut self, event: &MessagesEvent) {
        let Some(&Channel { source, target, input }) = self.channels.get(&event.channel) else {
            return;
        };
        let Some(following) =
            source.or(target).and_then(|end| self.following.get_mut(&end.dataflow))
        else {
            return;
        };
        let records = event.record_count.unsigned_abs();
        if let Some(cost) =
            source.filter(|_| event.is_send).map(|source| &mut following.costs[source.index])
        {
            cost.recent.has_sent = true;
        }
        let Some(cost) = target.map(|target| &mut following.costs[target.index]) else { return };
        if !event.is_send {
            cost.records_in += records;
            (cost.recent.had_input, cost.recent.has_read) = (true, true);
            (cost.unread, cost.long_unread) = (cost.unread & !input, cost.long_unread & !input);
        } else if event.source == event.target {
            cost.unread |= input;
        }
    }

    #[inline]
    pub fn progress(&mut self, operator: usize) {
        if let Some(cost) = self.cost(self.operators.get(&operator).copied()) {
            cost.recent.had_input = true;
        }
    }

    /// Counts `change` more records in the operator's arrangement.
    #[inline]
    pub fn records(&mut self, operator: usize, change: i64) {
        let Some(&Operator { dataflow, index }) = self.operators.get(&operator) else { return };
        let Some(following) = self.following.get_mut(&dataflow) else { return };
        following.costs[index].records.get_or_insert_default().add(change);
        following.records.add(change);
    }

    /// Returns the dataflows that were scheduled in the step.
    pub fn end_step(&mut self) -> Vec<usize> {
        // A panic that the host catches leaves calls unfinished.
        self.calls.clear();
        for id in &self.scheduled {
            if let Some(following) = self.following.get_mut(id) {
                following.ran_this_step = false;
            }
        }
        std::mem::take(&mut self.scheduled)
    }
}
