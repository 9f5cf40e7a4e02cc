//! Turns timely's nested operators and channels into one flat graph.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use super::counts::Place;
use super::nesting::Depth;
use super::plan::{Plan, parent};
use crate::diagnosis::{Graph, Kind, Passage};
use crate::timely::td::logging::{ChannelsEvent, OperatesEvent};

impl Plan {
    /// A scope that cannot be read, and in which work can go on that its outputs do not show: it has
    /// none, or a loop in it leads to none.
    pub fn hidden_scope(&self, is_open: impl Fn(usize) -> bool) -> Option<&OperatesEvent> {
        let whole = LazyCell::new(|| Shape::new(self, |_| Some(Depth::default())));
        self.scopes().filter(|scope| scope.addr.len() > 1 && !is_open(scope.id)).find(|scope| {
            let inside = |node: &usize| whole.keys[*node].address.starts_with(&scope.addr);
            let is_exit = |node: &usize| whole.keys[*node].address[scope.addr.len()..] == [EXIT];
            let exits = Vec::from_iter((0..whole.len()).filter(inside).filter(is_exit));
            let leads = whole.graph.leading_to(&exits);
            let is_hidden_loop =
                |node: usize| !leads[node] && !whole.graph.loop_of(node).is_empty();
            let has_operators =
                self.operators.iter().any(|inner| parent(&inner.addr) == scope.addr);
            has_operators && exits.is_empty() || (0..whole.len()).filter(inside).any(is_hidden_loop)
        })
    }
}

/// Names a node: an operator, or a port of a scope.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    address: Vec<usize>,
    port: Option<usize>,
}

impl Key {
    fn operator(address: impl Into<Vec<usize>>) -> Self {
        Self { address: address.into(), port: None }
    }

    fn entrance(scope: &[usize], port: usize) -> Self {
        Self { address: scope.into(), port: Some(port) }
    }

    fn exit(scope: &[usize], port: usize) -> Self {
        Self { address: [scope, &[EXIT]].concat(), port: Some(port) }
    }
}

/// Ends the address of a scope's exit, so that the exit sorts after everything in the scope.
const EXIT: usize = usize::MAX;

pub(super) struct Shape {
    pub graph: Graph,
    /// Sorted, so that a node's place here is its number.
    keys: Vec<Key>,
    /// The address of each scope that is opened up, by id.
    open: BTreeMap<usize, Vec<usize>>,
    /// Those of the same scopes, by address.
    depths: BTreeMap<Vec<usize>, Depth>,
    /// In order.
    pub edges: Vec<Edge>,
    /// For each node that is an operator, its id.
    pub operator_ids: Vec<Option<usize>>,
}

/// A channel. Each end is a node and a port.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Edge {
    pub to: (usize, usize),
    pub from: (usize, usize),
}

impl Shape {
    /// A scope that has no `depth` is one node, with all that is inside it.
    pub fn new(plan: &Plan, depth: impl Fn(usize) -> Option<Depth>) -> Self {
        let mut scopes: Vec<_> = plan.scopes().collect();
        scopes.sort_by_key(|scope| &scope.addr);
        let mut open = BTreeSet::<&[usize]>::from([&[][..]]);
        for scope in scopes.iter().filter(|scope| depth(scope.id).is_some()) {
            if open.contains(parent(&scope.addr)) {
                open.insert(&scope.addr);
            }
        }
        let end = |scope: &[usize], (child, port): (usize, usize), is_source: bool| -> Key {
            let address = [scope, &[child]].concat();
            match child {
                0 if is_source => Key::entrance(scope, port),
                0 => Key::exit(scope, port),
                _ if !open.contains(&address[..]) => Key::operator(address),
                _ if is_source => Key::exit(&address, port),
                _ => Key::entrance(&address, port),
            }
        };
        let channels =
            plan.channels.iter().filter(|channel| open.contains(&channel.scope_addr[..]));
        let edges: Vec<_> = channels
            .clone()
            .map(|ChannelsEvent { scope_addr, source, target, .. }| {
                [end(scope_addr, *source, true), end(scope_addr, *target, false)]
            })
            .collect();
        let is_leaf = |operator: &&OperatesEvent| {
            open.contains(parent(&operator.addr)) && !open.contains(&operator.addr[..])
        };
        let leaves: BTreeMap<Key, _> = plan
            .operators
            .iter()
            .filter(is_leaf)
            .map(|operator| (Key::operator(&*operator.addr), operator))
            .collect();
        let keys: BTreeSet<_> = leaves.keys().chain(edges.iter().flatten()).cloned().collect();
        let sources = plan.sources().into_iter();
        let sources: BTreeMap<_, _> =
            sources.map(|source| (&plan.operators[source.operator].addr, source.kind)).collect();
        let kind = |key: &Key| match leaves.get(key) {
            None => Kind::Port,
            Some(_) if scopes.binary_search_by_key(&&key.address, |scope| &scope.addr).is_ok() => {
                Kind::ClosedScope
            }
            Some(leaf) => sources.get(&leaf.addr).copied().unwrap_or(Kind::Operator),
        };
        let keys = Vec::from_iter(keys);
        let number = |key| keys.binary_search(key).unwrap_or_default();
        let graph = Graph::new(
            keys.iter().map(kind).collect(),
            edges.iter().map(|[from, to]| (number(from), number(to))),
        )
        // Each end of an edge is among the keys.
        .unwrap_or_default();
        let edges = channels.zip(&edges).map(|(channel, [from, to])| Edge {
            from: (number(from), channel.source.1),
            to: (number(to), channel.target.1),
        });
        let open = scopes.iter().filter(|scope| open.contains(&scope.addr[..]));
        let mut shape = Self {
            graph,
            open: open.clone().map(|scope| (scope.id, scope.addr.clone())).collect(),
            depths: open.filter_map(|scope| Some((scope.addr.clone(), depth(scope.id)?))).collect(),
            edges: BTreeSet::from_iter(edges).into_iter().collect(),
            operator_ids: keys.iter().map(|key| leaves.get(key).map(|leaf| leaf.id)).collect(),
            keys,
        };
        for node in 0..shape.len() {
            if let Some(passage) = shape.passage(node, leaves.get(&shape.keys[node]).copied(), plan)
            {
                shape.graph.set_passage(node, passage);
            }
        }
        shape
    }

    /// What the node does to the rounds of a time.
    fn passage(
        &self,
        node: usize,
        operator: Option<&OperatesEvent>,
        plan: &Plan,
    ) -> Option<Passage> {
        let address = &self.keys[node].address;
        let depth = *self.depths.get(parent(address))?;
        if let Some(scope) = address.strip_suffix(&[EXIT]) {
            let outer = *self.depths.get(parent(scope))?;
            return (outer != depth).then_some(Passage::Leave(outer.fixed));
        }
        if depth.is_dynamic {
            return Some(match plan.summaries.get(&operator?.id)?.passage? {
                Passage::Advance(rounds) => Passage::Advance(depth.fixed + rounds),
                Passage::Leave(rounds) => Passage::Leave(depth.fixed + rounds),
            });
        }
        let is_feedback = self.graph.is_loop_head(node) || operator?.name == "Feedback";
        is_feedback.then_some(Passage::Advance(depth.fixed))
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// The node that an operator is, or is inside.
    pub fn node_at(&self, address: &[usize]) -> Option<usize> {
        (1..=address.len())
            .find_map(|end| self.keys.binary_search(&Key::operator(&address[..end])).ok())
    }

    /// The node at which a count is. An open scope's capabilities are at its exits. They repeat the
    /// counts inside it a step late, and what is downstream waits for them.
    pub fn node_of(&self, scope: usize, place: Place) -> Option<usize> {
        let address = [self.open.get(&scope)?, &[place.child][..]].concat();
        let port = if place.is_output { Key::exit } else { Key::entrance };
        self.node_at(&address).or_else(|| self.keys.binary_search(&port(&address, place.port)).ok())
    }

    /// The sources that `leads` lets through, as a scope's id and an index in it; in order.
    pub fn sources(&self, leads: &[bool]) -> Vec<(usize, usize)> {
        let place = |node| {
            let (index, scope) = self.address(node).split_last()?;
            let (id, _) = self.open.iter().find(|(_, address)| *address == scope)?;
            Some((*id, *index))
        };
        let nodes = (0..self.len()).filter(|node| leads[*node] && self.graph.is_source(*node));
        BTreeSet::from_iter(nodes.filter_map(place)).into_iter().collect()
    }

    pub fn address(&self, node: usize) -> &[usize] {
        let address = &self.keys[node].address;
        address.strip_suffix(&[EXIT]).unwrap_or(address)
    }

    /// The address of the scope around the node whose loop's times have this many `rounds`. Failing that,
    /// of the innermost scope around the node's loop, or its own if it is on none.
    pub fn loop_address(&self, node: usize, rounds: Option<usize>) -> &[usize] {
        let address = self.address(node);
        let counts_them = |scope: &&[usize]| {
            let depth = self.depths.get(*scope).zip(rounds);
            depth.is_some_and(|(depth, rounds)| depth.is_dynamic || depth.fixed >= rounds)
        };
        if let Some(scope) = (1..=address.len()).map(|end| &address[..end]).find(counts_them) {
            return scope;
        }
        self.graph
            .loop_of(node)
            .into_iter()
            .map(|other| self.address(other))
            .fold(self.address(node), |common, other| {
                &common[..common.iter().zip(other).take_while(|(a, b)| a == b).count()]
            })
    }
}
