//! One dataflow's totals on one worker, as the ledger's thread reads them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use super::arrangements::{Arrangement, Arrangements};
use super::tallies::Tally;
use super::wiring::{Cargo, Wire, Wiring};
use crate::ledger::{Channel, Channels, OperatorName};
use crate::recorder::{Annotator, Counters, Held, Work};
use crate::sync::lock;
use crate::timely::diagnose::directory::Directory;
use crate::timely::process::{Account, note_arrangement};

#[derive(Debug)]
pub(in crate::timely::diagnose) struct DataflowCounters {
    directory: Arc<Directory>,
    /// The dataflow's id, and a tally for each id from there on.
    id: usize,
    pub tallies: Arc<[Tally]>,
    wiring: Wiring,
    /// Both are in the order of the plan's operators. Without `Tracking` there are no accounts.
    arrangements: Vec<OnceLock<(Arc<Arrangement>, u64)>>,
    accounts: Vec<Arc<Account>>,
    at_hydration: Mutex<Option<Vec<Work>>>,
}

impl DataflowCounters {
    /// `imports` gives, by the id of an import, that of the operator whose trace it reads.
    pub fn new(
        id: usize,
        directory: Arc<Directory>,
        accounts: Vec<Arc<Account>>,
        all: &Arrangements,
        imports: &BTreeMap<usize, usize>,
    ) -> Self {
        let plan = &directory.plan;
        let ids = plan.operators.iter().map(|operator| operator.id);
        let last_id =
            ids.chain(plan.channels.iter().map(|channel| channel.id)).fold(id, usize::max);
        let origin = |operator| {
            let of = all.get(imports.get(&operator).copied().unwrap_or(operator))?.clone();
            let skipped = of.batched().saturating_sub(of.in_trace());
            of.has_had_trace().then_some(Cargo::Batches { of, skipped })
        };
        let counters = Self {
            id,
            tallies: (id..=last_id).map(|_| Tally::default()).collect(),
            wiring: Wiring::new(plan, origin),
            arrangements: plan.operators.iter().map(|_| OnceLock::new()).collect(),
            accounts,
            at_hydration: Mutex::default(),
            directory,
        };
        for (place, operator) in counters.directory.plan.operators.iter().enumerate() {
            if let Some(arrangement) = all.get(operator.id) {
                counters.add_arrangement(place, arrangement.clone());
            }
        }
        counters
    }

    /// For the operator with this place in the plan.
    pub fn add_arrangement(&self, operator: usize, arrangement: Arc<Arrangement>) {
        let handles = self.wiring.handles(&self.directory.plan, operator, &arrangement);
        let mut channels = self.wiring.wires.iter().zip(&self.directory.plan.channels);
        let is_input =
            |wire: &Wire| wire.target == Some(operator) && matches!(wire.cargo, Cargo::Records);
        if let Some((_, channel)) = channels.find(|(wire, _)| is_input(wire)) {
            let _ = arrangement.input.set((self.tallies.clone(), channel.id.wrapping_sub(self.id)));
        }
        if let Some(account) = self.accounts.get(operator) {
            note_arrangement(account);
        }
        let _ = self.arrangements[operator].set((arrangement, handles));
    }

    pub fn note_hydration(&self, work: Vec<Work>) {
        *lock(&self.at_hydration) = Some(work);
    }

    fn count(&self, id: usize, read: fn(&Tally) -> u64) -> u64 {
        self.tallies.get(id.wrapping_sub(self.id)).map_or(0, read)
    }

    /// The records that a channel has carried; `None` if they are batches of unknown size.
    fn records(&self, channel: usize, read: fn(&Tally) -> u64) -> Option<u64> {
        let messages = self.count(self.directory.plan.channels[channel].id, read);
        match &self.wiring.wires[channel].cargo {
            _ if messages == 0 => Some(0),
            Cargo::Records => Some(messages),
            Cargo::Batches { of, skipped } => Some(of.batched().saturating_sub(*skipped)),
            Cargo::UnknownBatches => None,
        }
    }

    /// The records that have been read inside the scope with this address.
    pub fn records_read_in(&self, scope: &[usize]) -> u64 {
        let channels = self.directory.plan.channels.iter().enumerate();
        let inside = channels.filter(|(_, channel)| channel.scope_addr.starts_with(scope));
        inside.filter_map(|(channel, _)| self.records(channel, Tally::received)).sum()
    }

    /// Whether the scope with this address has differential's operators, and none that could cancel changes.
    pub fn lacks_consolidation(&self, scope: &[usize]) -> bool {
        let operators = self.directory.plan.operators.iter().zip(&self.arrangements);
        let mut inside = operators.filter(|(operator, _)| operator.addr.starts_with(scope));
        let mut channels = self.directory.plan.channels.iter();
        // Differential's records are triples whose middle is the loop's time.
        let has_updates = channels.any(|channel| {
            channel.scope_addr.starts_with(scope)
                && channel.typ.contains(", timely::order::product::Product<")
        });
        has_updates && inside.all(|(_, arrangement)| arrangement.get().is_none())
    }
}

impl Counters for DataflowCounters {
    fn work(&self) -> Vec<Work> {
        let (plan, Wiring { wires, parents, is_scope }) = (&self.directory.plan, &self.wiring);
        let mut nanos = vec![0; plan.operators.len()];
        // A scope is read before what is inside it, or a step between would count as its own time.
        for (operator, event) in plan.operators.iter().enumerate().rev() {
            nanos[operator] = self.count(event.id, Tally::nanos);
            if let Some(scope) = parents[operator] {
                nanos[scope] = nanos[scope].saturating_sub(nanos[operator]);
            }
        }
        let timed = |nanos| Work { busy_micros: nanos / 1000, ..Work::default() };
        let mut work = Vec::from_iter(nanos.into_iter().map(timed));
        let leaf = |end: Option<usize>| end.filter(|operator| !is_scope[*operator]);
        // What is written is read first, so that it cannot be ahead of what caused it.
        let is_known = |wire: &Wire| match &wire.cargo {
            Cargo::Batches { of, .. } => !of.has_lost_trace(),
            _ => true,
        };
        for (channel, wire) in wires.iter().enumerate().filter(|(_, w)| w.is_first && is_known(w)) {
            if let Some((source, sent)) = leaf(wire.source).zip(self.records(channel, Tally::sent))
            {
                *work[source].records_out.get_or_insert(0) += sent;
            }
        }
        for (channel, wire) in wires.iter().enumerate() {
            let Some(target) = leaf(wire.target) else { continue };
            match self.records(channel, Tally::received) {
                Some(received) => work[target].records_in += received,
                // What it has read is then too low, and what it has written must not be held against that.
                None => work[target].records_out = None,
            }
        }
        work
    }

    fn work_at_hydration(&self) -> Option<Vec<Work>> {
        lock(&self.at_hydration).clone()
    }

    fn held(&self) -> Vec<Held> {
        let held = self.arrangements.iter().enumerate().map(|(operator, arrangement)| Held {
            records: arrangement.get().map(|(arrangement, _)| arrangement.records()),
            bytes: self.accounts.get(operator).map(|account| account.now()),
            merging: arrangement.get().map(|(arrangement, handles)| arrangement.merging(*handles)),
        });
        held.collect()
    }

    fn name(&self, operator: usize) -> (u64, OperatorName) {
        (self.directory.plan.operators[operator].id as u64, self.directory.name(operator))
    }

    fn annotator(&self) -> Arc<dyn Annotator> {
        self.directory.clone()
    }

    fn channels(&self) -> Channels {
        let channels = self.wiring.wires.iter().enumerate().filter_map(|(number, wire)| {
            let [from, to] = [wire.source?, wire.target?].map(|end| self.directory.name(end));
            let event = &self.directory.plan.channels[number];
            let port = |end: usize, port: usize| self.wiring.is_scope[end].then_some(port as u32);
            Some(Channel {
                number,
                from_port: port(wire.source?, event.source.1),
                to_port: port(wire.target?, event.target.1),
                from_address: from.address?,
                from_operator: from.operator,
                to_address: to.address?,
                to_operator: to.operator,
            })
        });
        Vec::from_iter(channels).into()
    }

    fn channel_records(&self) -> Box<[u64]> {
        let channels = self.directory.plan.channels.iter().enumerate();
        let sent = |(channel, id)| {
            self.records(channel, Tally::sent).unwrap_or(self.count(id, Tally::sent))
        };
        channels.map(|(channel, event)| sent((channel, event.id))).collect()
    }
}
