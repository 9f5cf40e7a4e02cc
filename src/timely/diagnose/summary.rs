//! What an operator tells timely of the paths through it.

use std::any::Any;

use differential_dataflow::dynamic::pointstamp::PointStampSummary;

use super::nesting::Nested;
use crate::diagnosis::Passage;
use crate::timely::td::logging::OperatesSummaryEvent;
use crate::timely::td::order::Product;
use crate::timely::td::progress::Timestamp;

#[derive(Debug)]
pub(super) struct Summary {
    /// For each input, a bit for each output that it leads to. The last bit stands for all the rest.
    outputs: Vec<u64>,
    /// What it does to a `PointStamp`, counting only that one's rounds.
    pub passage: Option<Passage>,
}

fn bit(output: usize) -> u64 {
    1 << output.min(63)
}

impl Summary {
    pub fn of<S>(event: &OperatesSummaryEvent<S>) -> Self {
        let outputs = event.summary.iter().map(|input| {
            let connected = input.iter_ports().filter(|(_, paths)| !paths.is_empty());
            connected.fold(0, |bits, (output, _)| bits | bit(output))
        });
        Self { outputs: outputs.collect(), passage: None }
    }

    /// For an operator in a scope whose loops may nest within one timestamp.
    pub fn of_dynamic<S: Nested>(event: &OperatesSummaryEvent<S::Summary>) -> Self {
        fn passage<O: Timestamp, C: Default + PartialEq + 'static>(
            path: &dyn Any,
        ) -> Option<Passage> {
            let path = &path.downcast_ref::<Product<O::Summary, PointStampSummary<C>>>()?.inner;
            let advanced = path.actions.iter().rposition(|step| *step != C::default());
            advanced.map(|level| Passage::Advance(level + 1)).or(path.retain.map(Passage::Leave))
        }
        let readers = [
            passage::<S::Outer, u64>,
            passage::<S::Outer, usize>,
            passage::<S::Outer, u32>,
            passage::<S::Outer, u16>,
        ];
        let paths = event
            .summary
            .iter()
            .flat_map(|input| input.iter_ports())
            .flat_map(|(_, paths)| paths.iter());
        let passage = paths.take(1).find_map(|path| readers.iter().find_map(|read| read(path)));
        Self { passage, ..Self::of(event) }
    }

    pub fn connects(&self, input: usize, output: usize) -> bool {
        self.outputs.get(input).is_none_or(|outputs| outputs & bit(output) != 0)
    }
}
