//! A dataflow's operators and channels, with its scopes opened up.

/// What a node is, as far as that decides what its holding a time means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// It has inputs.
    Operator,
    /// The host feeds it, and advances it.
    Input,
    /// It reads another dataflow's arrangement.
    Import,
    /// Any other operator with no inputs.
    Source,
    /// A scope whose timestamps cannot be read, and so its inside neither.
    ClosedScope,
    /// A way into or out of a scope.
    Port,
}

/// What becomes of a time's [rounds](super::Hold::rounds) as it passes through a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Passage {
    /// It begins the next round of a loop, in which times have this many rounds.
    Advance(usize),
    /// It leaves a loop, and keeps this many rounds.
    Leave(usize),
}

/// An edge named a node that its graph does not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("an edge names node {node}, but the graph has only {nodes} nodes, numbered from 0")]
pub struct UnknownNode {
    node: usize,
    nodes: usize,
}

/// A dataflow's operators and the channels between them. The default has none.
///
/// Nodes are numbered in the order in which they were built, so an edge that does not lead to a
/// higher number closes a loop. Loops within loops need [`Graph::set_passage`] too.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub(super) kinds: Vec<Kind>,
    pub(super) next: Vec<Vec<usize>>,
    pub(super) previous: Vec<Vec<usize>>,
    /// For each node, one node that stands for all those on a loop with it.
    pub(super) component: Vec<usize>,
    pub(super) passages: Vec<Option<Passage>>,
}

impl Graph {
    /// A graph with a node for each of `kinds`. Each edge is `(from, to)`, the way records flow.
    pub fn new(
        kinds: Vec<Kind>,
        edges: impl IntoIterator<Item = (usize, usize)>,
    ) -> Result<Self, UnknownNode> {
        let (mut next, mut previous) =
            (vec![Vec::new(); kinds.len()], vec![Vec::new(); kinds.len()]);
        for (from, to) in edges {
            if from.max(to) >= kinds.len() {
                return Err(UnknownNode { node: from.max(to), nodes: kinds.len() });
            }
            next[from].push(to);
            previous[to].push(from);
        }
        // Kosaraju's algorithm: against the edges, from whichever node finished last along them.
        let (mut component, mut seen) = (vec![0; kinds.len()], vec![false; kinds.len()]);
        let order: Vec<_> =
            (0..kinds.len()).flat_map(|node| finishing_order(&next, node, &mut seen)).collect();
        seen.fill(false);
        for first in order.into_iter().rev() {
            for node in finishing_order(&previous, first, &mut seen) {
                component[node] = first;
            }
        }
        let passage = |node: usize| {
            let closes_loop = |from: &usize| *from >= node && component[*from] == component[node];
            let is_head = kinds[node] == Kind::Operator && previous[node].iter().any(closes_loop);
            is_head.then_some(Passage::Advance(usize::MAX))
        };
        let passages = (0..kinds.len()).map(passage).collect();
        Ok(Self { kinds, next, previous, component, passages })
    }

    /// Whether a loop's next round begins at the node.
    pub fn is_loop_head(&self, node: usize) -> bool {
        matches!(self.passages.get(node), Some(Some(Passage::Advance(_))))
    }

    /// Says how loops nest, at a node where one goes round or ends. A node that it lacks is ignored.
    pub fn set_passage(&mut self, node: usize, passage: Passage) {
        if let Some(known) = self.passages.get_mut(node) {
            *known = Some(passage);
        }
    }

    /// The nodes on a loop with `node`, itself among them, in order; none if it is on no loop.
    pub fn loop_of(&self, node: usize) -> Vec<usize> {
        let Some(component) = self.component.get(node) else { return Vec::new() };
        let is_in_component = |other: &usize| self.component[*other] == *component;
        if !self.next[node].iter().any(is_in_component) {
            return Vec::new();
        }
        (0..self.kinds.len()).filter(is_in_component).collect()
    }

    /// Whether the node is an operator that nothing feeds.
    pub fn is_source(&self, node: usize) -> bool {
        self.kinds
            .get(node)
            .is_some_and(|kind| *kind != Kind::Port && self.previous[node].is_empty())
    }

    /// For each node, whether it leads to one of `outputs`, and so can hold it back. With no outputs,
    /// all do.
    pub fn leading_to(&self, outputs: &[usize]) -> Vec<bool> {
        let mut leads = vec![outputs.is_empty(); self.kinds.len()];
        for &output in outputs.iter().filter(|output| **output < self.kinds.len()) {
            finishing_order(&self.previous, output, &mut leads);
        }
        leads
    }
}

/// The unseen nodes that `start` reaches, each after those that it reaches first.
fn finishing_order(edges: &[Vec<usize>], start: usize, seen: &mut [bool]) -> Vec<usize> {
    let mut visit = |node: usize| {
        (!std::mem::replace(&mut seen[node], true)).then(|| (node, edges[node].iter()))
    };
    let (mut order, mut path) = (Vec::new(), Vec::from_iter(visit(start)));
    while let Some((node, rest)) = path.last_mut() {
        match rest.next() {
            Some(next) => path.extend(visit(*next)),
            None => {
                order.push(*node);
                path.pop();
            }
        }
    }
    order
}
