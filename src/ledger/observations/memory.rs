//! A process's size, and its limit.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::facts::Fact;
use super::operator_name::OperatorName;
use crate::ledger::Timestamp;

/// The most that one worker gives for one episode.
const PROCESSES: usize = 16;

/// The memory of one of a run's processes. It is sent with the export that holds most of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ProcessMemory {
    /// When it was read. Default: when it was observed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Timestamp>,
    /// The first of its workers.
    pub first_worker: u32,
    /// The last of them. Default: the run's last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_worker: Option<u32>,
    /// Its resident size, in bytes.
    pub resident: u64,
    /// The bytes that the operators of all its exports hold, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_operators: Option<u64>,
    /// The least of its limits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<u64>,
    /// What counts against that, if it is not `resident`: as for a limit on address space.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used: Option<u64>,
    /// Set while it keeps reaching new highs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub climb: Option<Climb>,
    /// Set for a while after an allocation has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<FailedAllocation>,
}

/// How a process is growing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Climb {
    /// When it began to.
    pub since: Timestamp,
    /// Its resident size then.
    pub resident: u64,
    /// What it has gained lately.
    pub bytes_per_second: u64,
}

/// A request that the allocator could not meet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FailedAllocation {
    /// When it was made.
    pub at: Timestamp,
    /// Its size.
    pub bytes: u64,
    /// The operator that made it, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inside: Option<OperatorName>,
}

impl ProcessMemory {
    pub(crate) fn workers(&self) -> RangeInclusive<u32> {
        self.first_worker..=self.last_worker.unwrap_or(u32::MAX)
    }

    /// What counts against its limit.
    pub(crate) fn counted(&self) -> u64 {
        self.used.unwrap_or(self.resident)
    }

    /// Whether a request of this size is more likely a mistake than the last straw.
    pub(crate) fn is_dwarfed_by(&self, bytes: u64) -> bool {
        bytes / 4 > self.resident
    }

    /// The part of its limit that it has used, if that is known.
    pub(crate) fn fullness(&self) -> Option<f64> {
        self.limit.filter(|limit| *limit > 0).map(|limit| self.counted() as f64 / limit as f64)
    }
}

impl Fact for Option<Vec<ProcessMemory>> {
    fn bound(&mut self) {
        let Some(processes) = self else { return };
        processes.truncate(PROCESSES);
        for name in processes.iter_mut().filter_map(|p| p.failure.as_mut()?.inside.as_mut()) {
            name.bound();
        }
    }

    fn heap_bytes(&self) -> usize {
        let bytes = |process: &ProcessMemory| {
            let name = process.failure.as_ref().and_then(|failure| failure.inside.as_ref());
            size_of::<ProcessMemory>() + name.map_or(0, OperatorName::heap_bytes)
        };
        self.iter().flatten().map(bytes).sum()
    }
}
