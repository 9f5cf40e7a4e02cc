//! Turns timely's nested operators and channels into one flat graph.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use super::counts::{Place, SourcePlace};
use super::source::Source;
use crate::diagnosis::{Graph, Kind};
use crate::timely::td::logging::{ChannelsEvent, OperatesEvent};

/// A dataflow as timely logged it.
#[derive(Default)]
pub(super) struct Plan {
    /// Each scope comes after the operators inside it, so the dataflow itself is last.
    pub operators: Vec<OperatesEvent>,
    pub channels: Vec<ChannelsEvent>,
}

impl Plan {
    /// The operators that have others inside them, and the dataflow.
    pub fn scopes(&self) -> impl Iterator<Item = &OperatesEvent> {
        let inner = self.operators.iter().map(|operator| parent(&operator.addr));
        let parents: BTreeSet<_> =
            inner.chain(self.channels.iter().map(|channel| &channel.scope_addr[..])).collect();
        self.operators.iter().filter(move |operator| {
            operator.addr.len() == 1 || parents.contains(&operator.addr[..])
        })
    }

    /// The operators that nothing feeds, in the order of their places.
    pub fn sources(&self) -> Vec<Source> {
        let scopes = BTreeMap::from_iter(self.scopes().map(|scope| (&scope.addr[..], scope.id)));
        let fed =
            BTreeSet::from_iter(self.channels.iter().map(|c| (&c.scope_addr[..], c.target.0)));
        let mut sources = Vec::new();
        for (index, operator) in self.operators.iter().enumerate() {
            let Some((&child, parent)) = operator.addr.split_last() else { continue };
            let Some(&scope) = scopes.get(parent) else { continue };
            if scopes.contains_key(&operator.addr[..]) || fed.contains(&(parent, child)) {
                continue;
            }
            let is_from_it = |c: &&ChannelsEvent| c.source.0 == child && c.scope_addr == parent;
            let channels = || self.channels.iter().filter(is_from_it);
            let kind = if ["Input", "UnorderedInput"].contains(&&*operator.name) {
                Kind::Input
            } else if operator.name == "ArrangedSource"
                || channels().any(|channel| channel.typ.contains("differential_dataflow::trace"))
            {
                Kind::Import
            } else {
                Kind::Source
            };
            let channels = channels().map(|channel| channel.id).collect();
            sources.push(Source::new(SourcePlace { scope, child }, index, kind, channels));
        }
        sources.sort_by_key(|source| source.place);
        sources
    }

    /// A scope that cannot be read, and in which work can go on that its outputs do not show: it has
    /// none, or a loop in it leads to none.
    pub fn hidden_scope(&self, is_open: impl Fn(usize) -> bool) -> Option<&OperatesEvent> {
        let whole = LazyCell::new(|| Shape::new(self, |_| true));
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

/// The address of the scope that holds the operator at `address`.
fn parent(address: &[usize]) -> &[usize] {
    &address[..address.len() - 1]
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
}

impl Shape {
    /// A scope that is not `is_open` is one node, with all that is inside it.
    pub fn new(plan: &Plan, is_open: impl Fn(usize) -> bool) -> Self {
        let mut scopes: Vec<_> = plan.scopes().collect();
        scopes.sort_by_key(|scope| &scope.addr);
        let mut open = BTreeSet::<&[usize]>::from([&[][..]]);
        for scope in scopes.iter().filter(|scope| is_open(scope.id)) {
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
        let open = scopes
            .iter()
            .filter(|scope| open.contains(&scope.addr[..]))
            .map(|scope| (scope.id, scope.addr.clone()));
        Self { graph, open: open.collect(), keys }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// The node that an operator is, or is inside.
    pub fn node_at(&self, address: &[usize]) -> Option<usize> {
        (1..=address.len())
            .find_map(|end| self.keys.binary_search(&Key::operator(&address[..end])).ok())
    }

    /// The node at which a count is. An open scope's capabilities have none: they only repeat
    /// the counts inside it.
    pub fn node_of(&self, scope: usize, place: Place) -> Option<usize> {
        let address = [self.open.get(&scope)?, &[place.child][..]].concat();
        let port = || self.keys.binary_search(&Key::entrance(&address, place.port)).ok();
        self.node_at(&address).or_else(|| port().filter(|_| !place.is_output))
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

    /// The address of the innermost scope around the node's loop; its own, if it is on none.
    pub fn loop_address(&self, node: usize) -> &[usize] {
        self.graph
            .loop_of(node)
            .into_iter()
            .map(|other| self.address(other))
            .fold(self.address(node), |common, other| {
                &common[..common.iter().zip(other).take_while(|(a, b)| a == b).count()]
            })
    }
}
