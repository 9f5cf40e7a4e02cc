//! Says which operators each channel joins and, if it carries batches, whose they are.
//!
//! Timely counts a batch as one record, so its true size must come from its arrangement.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::arrangements::Arrangement;
use crate::timely::diagnose::plan::{Plan, carries_batches};

/// How many channels upstream an arrangement is looked for.
const HOPS: usize = 64;
/// The operators that read batches, and keep no handle to their trace.
const STATELESS: [&str; 9] = [
    "AsCollection",
    "AsContainer",
    "Enter",
    "Filter",
    "FlatMap",
    "Inspect",
    "InspectBatch",
    "Leave",
    "Probe",
];

#[derive(Clone, Debug)]
pub(super) enum Cargo {
    Records,
    /// `skipped` of the arrangement's records had been merged away before they were imported.
    Batches {
        of: Arc<Arrangement>,
        skipped: u64,
    },
    UnknownBatches,
}

/// One channel. Operators go by their places in the plan, and an end at a scope's edge is that scope.
#[derive(Debug)]
pub(super) struct Wire {
    pub source: Option<usize>,
    pub target: Option<usize>,
    /// It is the first from its output. The others carry copies.
    pub is_first: bool,
    pub cargo: Cargo,
}

#[derive(Debug)]
pub(super) struct Wiring {
    /// In the order of the plan's channels.
    pub wires: Vec<Wire>,
    /// For each operator, the scope that it is in.
    pub parents: Vec<Option<usize>>,
    pub is_scope: Vec<bool>,
}

impl Wiring {
    /// `origin` gives the batches that an operator makes or imports, by its id.
    pub fn new(plan: &Plan, origin: impl Fn(usize) -> Option<Cargo>) -> Self {
        let places = plan.operators.iter().map(|operator| &operator.addr[..]).zip(0..);
        let places = BTreeMap::<_, usize>::from_iter(places);
        let parent = |address: &[usize]| places.get(address.split_last()?.1).copied();
        let parents = Vec::from_iter(plan.operators.iter().map(|operator| parent(&operator.addr)));
        let mut is_scope = vec![false; parents.len()];
        let scopes = plan.channels.iter().filter_map(|channel| places.get(&channel.scope_addr[..]));
        for scope in parents.iter().flatten().chain(scopes) {
            is_scope[*scope] = true;
        }
        let end = |scope: &[usize], child| match child {
            0 => places.get(scope).copied(),
            _ => places.get(&[scope, &[child]].concat()[..]).copied(),
        };
        let batches = plan.channels.iter().filter(|channel| carries_batches(channel));
        let into = BTreeMap::from_iter(batches.map(|c| ((&c.scope_addr[..], c.target), c)));
        let cargo = |first: usize| {
            let mut channel = &plan.channels[first];
            for _ in 0..HOPS {
                let (scope, (child, port)) = (&channel.scope_addr[..], channel.source);
                let source = end(scope, child)?;
                let before = if child == 0 {
                    let (child, outer) = scope.split_last()?;
                    (outer, (*child, port))
                } else if is_scope[source] {
                    (&plan.operators[source].addr[..], (0, port))
                } else if let Some(cargo) = origin(plan.operators[source].id) {
                    return Some(cargo);
                } else {
                    (scope, (child, 0))
                };
                channel = into.get(&before)?;
            }
            None
        };
        let mut outputs = BTreeSet::new();
        let wires = plan.channels.iter().enumerate().map(|(at, channel)| Wire {
            source: end(&channel.scope_addr, channel.source.0),
            target: end(&channel.scope_addr, channel.target.0),
            is_first: outputs.insert((&channel.scope_addr, channel.source)),
            cargo: match carries_batches(channel) {
                true => cargo(at).unwrap_or(Cargo::UnknownBatches),
                false => Cargo::Records,
            },
        });
        Self { wires: wires.collect(), parents, is_scope }
    }

    /// How many handles the dataflow's operators are taken to have to the trace of `operator`.
    pub fn handles(&self, plan: &Plan, operator: usize, arrangement: &Arc<Arrangement>) -> u64 {
        let has_handle = |wire: &&Wire| {
            let Some(reader) = wire.target.filter(|reader| !self.is_scope[*reader]) else {
                return false;
            };
            match &wire.cargo {
                Cargo::Records => false,
                // One that arranges what it makes of batches, as `reduce` does, reads its own trace.
                _ if reader == operator => true,
                Cargo::Batches { of, .. } => {
                    Arc::ptr_eq(of, arrangement)
                        && !STATELESS.contains(&&*plan.operators[reader].name)
                }
                Cargo::UnknownBatches => false,
            }
        };
        self.wires.iter().filter(has_handle).count() as u64
    }
}
