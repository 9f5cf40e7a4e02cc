//! Where a silent worker is.

use serde::{Deserialize, Serialize};

use super::facts::{TEXT_BYTES, cut};
use super::places::{bound_context, bound_place, bound_stack};
use crate::ledger::limits;

/// What a look at a silent worker's thread found. Each part is `None` if it is not known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Whereabouts {
    /// Whether it is inside a call of any operator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_in_operator: Option<bool>,
    /// The dataflow of that operator, and one of its exports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dataflow_id: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub export_id: Option<String>,
    /// These four are as in a [`Blocker`](crate::ledger::Blocker).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// The program's own frames that it is executing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack: Option<String>,
    /// The one in which it waits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_call: Option<String>,
}

impl Whereabouts {
    /// Cuts it down to its limits.
    pub fn bounded(mut self) -> Self {
        for text in
            [&mut self.operator, &mut self.address, &mut self.system_call].into_iter().flatten()
        {
            cut(text, TEXT_BYTES);
        }
        if let Some(id) = &mut self.export_id {
            cut(id, limits::ID_BYTES);
        }
        bound_place(&mut self.location);
        bound_context(&mut self.context);
        bound_stack(&mut self.stack);
        self
    }

    /// Whether it is inside an operator of a dataflow other than this one.
    pub fn starves(&self, dataflow_id: u64) -> bool {
        self.dataflow_id.is_some_and(|busy| busy != dataflow_id)
    }
}
