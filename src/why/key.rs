//! What names an episode, in SQL and in JSON.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize, Serializer};

use crate::pg::template::quote;

/// An episode. Those of one id on one replica sort together, oldest first.
///
/// In JSON its numbers are text, since JavaScript would round them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub(crate) struct Key {
    pub replica: String,
    pub export_id: String,
    #[serde(serialize_with = "as_text")]
    pub run: u64,
    #[serde(serialize_with = "as_text")]
    pub dataflow_id: u64,
}

fn as_text<S: Serializer>(number: &u64, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(number)
}

impl Key {
    /// A condition that the rows of all `keys` meet. Rows that mix their parts meet it too.
    pub fn among(keys: &[Self]) -> String {
        let list = |column, value: fn(&Self) -> String| {
            let distinct = BTreeSet::from_iter(keys.iter().map(value));
            format!("{column} IN ({})", Vec::from_iter(distinct).join(", "))
        };
        [
            list("export_id", |key| quote(&key.export_id)),
            list("replica", |key| quote(&key.replica)),
            list("run", |key| key.run.to_string()),
            list("dataflow_id", |key| key.dataflow_id.to_string()),
        ]
        .join(" AND ")
    }

    /// The first that an episode of this id on this replica could have.
    pub fn earliest(&self) -> Self {
        Self { run: 0, dataflow_id: 0, ..self.clone() }
    }
}
