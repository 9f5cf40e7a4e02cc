//! What each operator has cost a worker.

use serde::{Deserialize, Serialize};

use super::facts::{Fact, TEXT_BYTES, add_known, cut};
use super::operator_name::OperatorName;
use super::places::{bound_context, bound_place};

/// The most that are listed. The rest are summed as [`OTHER`].
const OPERATORS: usize = 64;
const OTHER: &str = OperatorName::OTHER;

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
    /// Where it was built: `file:line`, or else a function's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    /// The records that it has written, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records_out: Option<u64>,
    /// The most bytes that it has held at once, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_bytes: Option<u64>,
    /// What tells it from others, if its name and `location` do not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
}

impl Fact for Option<Vec<OperatorCost>> {
    fn bound(&mut self) {
        if let Some(operators) = self {
            keep_costliest(operators);
        }
    }

    fn heap_bytes(&self) -> usize {
        let bytes = |OperatorCost { operator, address, location, context, .. }: &OperatorCost| {
            let texts = [address, location, context].into_iter().flatten();
            size_of::<OperatorCost>() + operator.len() + texts.map(String::len).sum::<usize>()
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
        peak_records: add_known(sum.peak_records, cost.peak_records),
        records_out: add_known(sum.records_out, cost.records_out),
        peak_bytes: add_known(sum.peak_bytes, cost.peak_bytes),
        ..sum
    });
    operators.extend(other.map(|sum| OperatorCost {
        operator_id: None,
        operator: OTHER.into(),
        address: None,
        location: None,
        context: None,
        ..sum
    }));
    for OperatorCost { operator, address, location, context, .. } in operators {
        bound_place(location);
        bound_context(context);
        for text in address.iter_mut().chain([operator]) {
            cut(text, TEXT_BYTES);
        }
    }
}
