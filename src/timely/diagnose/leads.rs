//! Finds the ports from which a path leads to an export's outputs. No other can hold it back.

use std::collections::BTreeSet;

use super::counts::Place;
use super::plan::Plan;
use super::shape::Shape;

pub(super) struct Leads {
    /// By node: whether any of its ports does.
    pub nodes: Vec<bool>,
    /// Each is a node, a port, and whether that is an output. `None` stands for all.
    ports: Option<BTreeSet<(usize, usize, bool)>>,
    outputs: Vec<usize>,
}

impl Leads {
    /// With no `outputs`, the export is the whole dataflow.
    pub fn to(outputs: Vec<usize>, shape: &Shape, plan: &Plan) -> Self {
        let mut nodes = vec![outputs.is_empty(); shape.len()];
        if outputs.is_empty() {
            return Self { nodes, ports: None, outputs };
        }
        let mut ports = BTreeSet::new();
        // A node, and its output that leads there. At the export's own, every input does.
        let mut open = Vec::from_iter(outputs.iter().map(|node| (*node, None)));
        while let Some((node, output)) = open.pop() {
            nodes[node] = true;
            let summary = shape.operator_ids[node].and_then(|id| plan.summaries.get(&id));
            let first = shape.edges.partition_point(|edge| edge.to.0 < node);
            for edge in shape.edges[first..].iter().take_while(|edge| edge.to.0 == node) {
                if summary
                    .zip(output)
                    .is_none_or(|(summary, output)| summary.connects(edge.to.1, output))
                {
                    ports.insert((node, edge.to.1, false));
                    if ports.insert((edge.from.0, edge.from.1, true)) {
                        open.push((edge.from.0, Some(edge.from.1)));
                    }
                }
            }
        }
        Self { nodes, ports: Some(ports), outputs }
    }

    pub fn has(&self, node: usize, place: Place) -> bool {
        self.outputs.contains(&node)
            || self
                .ports
                .as_ref()
                .is_none_or(|ports| ports.contains(&(node, place.port, place.is_output)))
    }
}
