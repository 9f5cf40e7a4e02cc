//! What each operator has cost a worker.

use serde::{Deserialize, Serialize};

use super::facts::{Fact, TEXT_BYTES, cut};

/// The most that are listed. The rest are summed as [`OTHER`].
const OPERATORS: usize = 64;
const OTHER: &str = "(other)";

/// What one operator has cost one worker.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct OperatorCost {
    /// Its number, on which all workers agree.
    pub operator_id: Option<u64>,
    /// Its name.
    pub operator: String,
    /// Where it is in its dataflow.
    pub address: Option<String>,
    /// Its own time, without that of the operators inside it.
    pub busy_micros: u64,
    /// The most of that in one call.
    pub longest_step_micros: u64,
    /// The records that it has read.
    pub records_in: u64,
    /// The most records that it has held at once, if that is known.
    pub peak_records: Option<u64>,
}

impl Fact for Option<Vec<OperatorCost>> {
    fn bound(&mut self) {
        if let Some(operators) = self {
            keep_costliest(operators);
        }
    }

    fn heap_bytes(&self) -> usize {
        let bytes = |OperatorCost { operator, address, .. }: &OperatorCost| {
            size_of::<OperatorCost>() + operator.len() + address.as_ref().map_or(0, String::len)
        };
        self.iter().flatten().map(bytes).sum()
    }
}

fn keep_costliest(operators: &mut Vec<OperatorCost>) {
    let is_other = |cost: &OperatorCost| cost.operator_id.is_none() && cost.operator == OTHER;
    operators.sort_by_key(|cost| (is_other(cost), std::cmp::Reverse(cost.busy_micros)));
    let kept = operators.iter().take(OPERATORS).take_while(|cost| !is_other(cost)).count();
    let other = operators.drain(kept..).reduce(|sum, cost| OperatorCost {
        busy_micros: sum.busy_micros.saturating_add(cost.busy_micros),
        longest_step_micros: sum.longest_step_micros.max(cost.longest_step_micros),
        records_in: sum.records_in.saturating_add(cost.records_in),
        peak_records: [sum.peak_records, cost.peak_records]
            .into_iter()
            .flatten()
            .reduce(u64::saturating_add),
        ..sum
    });
    operators.extend(other.map(|sum| OperatorCost {
        operator_id: None,
        operator: OTHER.into(),
        address: None,
        ..sum
    }));
    for OperatorCost { operator, address, .. } in operators {
        for text in address.iter_mut().chain([operator]) {
            cut(text, TEXT_BYTES);
        }
    }
}
