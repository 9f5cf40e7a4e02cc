//! What tells an operator from the others, for people.

use serde::{Deserialize, Serialize};

use super::facts::{TEXT_BYTES, cut};
use super::places::{bound_context, bound_place};

/// An operator as people know it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct OperatorName {
    /// Its name.
    pub operator: String,
    /// Where it is in its dataflow, such as `[3, 7]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// Where it was built: `file:line`, or else a function's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    /// What tells it from others, if its name and `location` do not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
}

impl OperatorName {
    /// The name of the row that sums the operators which are not listed.
    pub(crate) const OTHER: &str = "(other)";

    /// An operator of which only the name is known.
    pub fn new(operator: impl Into<String>) -> Self {
        Self { operator: operator.into(), ..Self::default() }
    }

    pub(crate) fn is_other(&self) -> bool {
        self.address.is_none() && self.operator == Self::OTHER
    }

    /// What is the same for it on every worker.
    pub(crate) fn identity(&self) -> (Option<&str>, &str) {
        (self.address.as_deref(), &self.operator)
    }

    pub(super) fn bound(&mut self) {
        bound_place(&mut self.location);
        bound_context(&mut self.context);
        for text in self.address.iter_mut().chain([&mut self.operator]) {
            cut(text, TEXT_BYTES);
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let texts = [&self.address, &self.location, &self.context].into_iter().flatten();
        self.operator.len() + texts.map(String::len).sum::<usize>()
    }
}
