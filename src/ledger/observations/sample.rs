//! One reading of an episode in one process.

use serde::{Deserialize, Serialize};

use super::series::Peak;

/// What an episode's workers in one process did and held at one time. `None` is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Sample {
    /// The thousandths of a core that its operators took since the sample before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub busy_millicores: Option<u32>,
    /// The records that they held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records: Option<u64>,
    /// The bytes that they held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// How far it was behind its inputs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lag_millis: Option<u32>,
    /// The resident size of the process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process_memory: Option<u64>,
    /// The least of the process's limits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_limit: Option<u64>,
}

impl Peak for Sample {
    fn raise_to(&mut self, other: &Self) {
        self.busy_millicores = self.busy_millicores.max(other.busy_millicores);
        self.records = self.records.max(other.records);
        self.bytes = self.bytes.max(other.bytes);
        self.lag_millis = self.lag_millis.max(other.lag_millis);
        self.process_memory = self.process_memory.max(other.process_memory);
        self.memory_limit = self.memory_limit.max(other.memory_limit);
    }
}
