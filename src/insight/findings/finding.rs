//! One finding.

use crate::insight::text::rough_duration;
use crate::insight::usage::Span;
use crate::ledger::{OperatorName, Timestamp};

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    OutOfMemory,
    Diverging,
    Growing,
    Amplifying,
    Skewed,
}

impl Kind {
    pub const ALL: [Self; 5] =
        [Self::OutOfMemory, Self::Diverging, Self::Growing, Self::Amplifying, Self::Skewed];

    /// The value in the `kind` column of `hydralog.findings`.
    pub fn name(self) -> &'static str {
        match self {
            Self::OutOfMemory => "out_of_memory",
            Self::Diverging => "diverging",
            Self::Growing => "growing",
            Self::Amplifying => "amplifying",
            Self::Skewed => "skewed",
        }
    }
}

/// A row of `hydralog.findings`.
#[derive(Clone, Debug)]
pub(crate) struct Finding {
    pub kind: Kind,
    /// `None` only if no operator is known to hold a process's memory.
    pub operator: Option<OperatorName>,
    pub worker: Option<u32>,
    pub since: Timestamp,
    /// Its figures are hydration's totals.
    pub is_of_hydration: bool,
    /// Both are whole sentences.
    pub explanation: String,
    pub advice: String,
}

/// What stays the same while a finding's figures change: its kind, and its operator's address and name.
pub(crate) type Identity = (Kind, Option<(Option<String>, String)>);

impl Finding {
    pub fn identity(&self) -> Identity {
        // A process's largest holder may change.
        let operator = self.operator.clone().filter(|_| self.kind != Kind::OutOfMemory);
        (self.kind, operator.map(|name| (name.address, name.operator)))
    }
}

/// When figures that count from `since` are of: `during hydration`, or `in 10s`.
pub(super) fn when(span: &Span, since: Timestamp) -> String {
    match span.is_hydration {
        true => "during hydration".into(),
        false => format!("in {}", rough_duration(span.until.micros_since(since))),
    }
}
