//! A dataflow's operators and channels, with its scopes opened up.

/// What a node is, as far as that decides what its holding a time means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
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

/// Nodes are numbered in the order in which they were built, so an edge that does not lead to a
/// higher number closes a loop.
#[derive(Clone, Debug)]
pub(crate) struct Graph {
    pub(super) kinds: Vec<Kind>,
    pub(super) next: Vec<Vec<usize>>,
    previous: Vec<Vec<usize>>,
    /// For each node, one node that stands for all those on a loop with it.
    pub(super) component: Vec<usize>,
}

impl Graph {
    pub fn new(kinds: Vec<Kind>, edges: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let (mut next, mut previous) =
            (vec![Vec::new(); kinds.len()], vec![Vec::new(); kinds.len()]);
        for (from, to) in edges {
            next[from].push(to);
            previous[to].push(from);
        }
        // Kosaraju's algorithm: against the edges, from whichever node finished last along them.
        let (mut component, mut seen) = (vec![0; kinds.len()], vec![false; kinds.len()]);
        let order: Vec<_> =
            (0..kinds.len()).flat_map(|node| finishing_order(&next, node, &mut seen)).collect();
        seen.fill(false);
        for first in order.into_iter().rev() {
            finishing_order(&previous, first, &mut seen)
                .into_iter()
                .for_each(|node| component[node] = first);
        }
        Self { kinds, next, previous, component }
    }

    /// The nodes on a loop with `node`, itself among them; none if it is on no loop.
    pub fn loop_of(&self, node: usize) -> impl Iterator<Item = usize> {
        let own = Some(self.component[node])
            .filter(|own| self.next[node].iter().any(|to| self.component[*to] == *own));
        (0..own.map_or(0, |_| self.kinds.len()))
            .filter(move |other| Some(self.component[*other]) == own)
    }

    /// Whether the node is an operator that nothing feeds.
    pub fn is_source(&self, node: usize) -> bool {
        self.kinds[node] != Kind::Port && self.previous[node].is_empty()
    }

    /// Whether each node leads to one of `outputs`. With no outputs, all do.
    pub fn leading_to(&self, outputs: &[usize]) -> Vec<bool> {
        let mut leads = vec![outputs.is_empty(); self.kinds.len()];
        outputs
            .iter()
            .for_each(|output| drop(finishing_order(&self.previous, *output, &mut leads)));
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
