//! What a worker says of an episode besides its stages: what holds it back, and what it cost.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::ledger::{Frontier, RunId, Timestamp, limits};

/// Why a frontier does not move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// The host has not started it.
    Queued,
    /// A source has not advanced.
    Input,
    /// It waits for another export.
    Dependency,
    /// An idle operator holds a time that its inputs have passed.
    Capability,
    /// An operator has work, and is doing it.
    Computing,
    /// A loop is running.
    Iterating,
    /// It may not write.
    WriteBlocked,
    /// The worker is inside one long call, or the host is not stepping it.
    WorkerSilent,
    /// The worker dropped it, or panicked.
    WorkerGone,
}

impl Cause {
    /// The value in the `cause` column of `hydralog.blockers`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Input => "input",
            Self::Dependency => "dependency",
            Self::Capability => "capability",
            Self::Computing => "computing",
            Self::Iterating => "iterating",
            Self::WriteBlocked => "write_blocked",
            Self::WorkerSilent => "worker_silent",
            Self::WorkerGone => "worker_gone",
        }
    }
}

/// One root cause of a frontier that does not move.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Blocker {
    /// Its kind.
    pub cause: Cause,
    /// The operator's name.
    pub operator: Option<String>,
    /// Where the operator is in its dataflow, such as `[3, 7]`.
    pub address: Option<String>,
    /// The timestamp that is held.
    pub time: Option<String>,
    /// When that began. Default: when it was first observed.
    #[serde(default, with = "crate::ledger::values::time_text::as_text")]
    pub since: Option<Timestamp>,
    /// The same in a few words.
    pub explanation: Option<String>,
    /// The worker cannot tell which worker it is. A loop then counts once, and any other cause
    /// only if every worker says so.
    #[serde(default)]
    pub is_shared: bool,
}

impl Blocker {
    /// A blocker with nothing but its cause.
    pub fn new(cause: Cause) -> Self {
        let (operator, address, time, since, explanation, is_shared) = Default::default();
        Self { cause, operator, address, time, since, explanation, is_shared }
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        (self.cause, &self.operator, &self.address)
            == (other.cause, &other.operator, &other.address)
    }
}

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

/// An export that an episode reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Dependency {
    /// Its id.
    pub export_id: String,
    /// Which of that id's episodes. Default: the current one, once there is one.
    pub dataflow_id: Option<u64>,
}

impl Dependency {
    /// A dependency on the current episode of `export_id`.
    pub fn on(export_id: impl Into<String>) -> Self {
        Self { export_id: export_id.into(), dataflow_id: None }
    }
}

/// Replaceable facts about an episode on one worker. A part that is left out stays as it was.
///
/// ```
/// use hydralog::ledger::{Blocker, Cause, Observation};
///
/// let mut blocker = Blocker::new(Cause::Input);
/// blocker.explanation = Some("partition 3 of the topic has no leader".into());
/// let mut observation = Observation::default();
/// observation.blockers = Some(vec![blocker]);
///
/// let hydralog = hydralog::Hydralog::start()?;
/// let mut export = hydralog.recorder(0, 1).install("orders", 0);
/// export.observe(observation);
/// # Ok::<(), hydralog::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Observation {
    /// All that holds it back on this worker, up to 16.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blockers: Option<Vec<Blocker>>,
    /// Its operators' totals so far. All but the 64 costliest are summed as `(other)`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operators: Option<Vec<OperatorCost>>,
    /// The most records that its operators have held at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_records: Option<u64>,
    /// The resident size of the worker's process, in bytes. The largest is kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_memory: Option<u64>,
    /// Added to those that are known, up to 64.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<Dependency>,
    /// Its output frontier.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frontier: Option<Frontier>,
}

const BLOCKERS: usize = 16;
const OPERATORS: usize = 64;
pub(super) const DEPENDENCIES: usize = 64;
/// Bytes in a name, an address or a time, and four times that in an explanation.
const TEXT_BYTES: usize = 100;
const OTHER: &str = "(other)";

impl Observation {
    /// Cuts it down to its limits, within which it fits a line.
    pub(crate) fn bound(&mut self) {
        for blockers in self.blockers.iter_mut() {
            blockers.truncate(BLOCKERS);
            for Blocker { operator, address, time, explanation, .. } in blockers {
                [operator, address, time]
                    .into_iter()
                    .flatten()
                    .for_each(|text| cut(text, TEXT_BYTES));
                explanation.iter_mut().for_each(|text| cut(text, 4 * TEXT_BYTES));
            }
        }
        self.frontier.iter_mut().for_each(|frontier| cut(&mut frontier.time, TEXT_BYTES));
        self.operators.iter_mut().for_each(keep_costliest);
        let mut bytes = 0;
        self.depends_on.truncate(DEPENDENCIES);
        self.depends_on.retain(|Dependency { export_id, .. }| {
            bytes += if export_id.contains(char::is_control) {
                6 * export_id.len()
            } else {
                export_id.len()
            };
            (1..=limits::ID_BYTES).contains(&export_id.len()) && bytes <= 4096
        });
    }

    /// Takes in a later one.
    pub(crate) fn update(&mut self, later: Self) {
        self.blockers = later.blockers.or(self.blockers.take());
        self.frontier = later.frontier.or(self.frontier.take());
        self.operators = later.operators.or(self.operators.take());
        self.peak_records = later.peak_records.or(self.peak_records);
        self.peak_memory = later.peak_memory.max(self.peak_memory);
        for dependency in later.depends_on {
            if self.depends_on.len() < DEPENDENCIES && !self.depends_on.contains(&dependency) {
                self.depends_on.push(dependency);
            }
        }
    }
}

fn cut(text: &mut String, bytes: usize) {
    text.truncate(text.floor_char_boundary(bytes));
    if text.contains(char::is_control) {
        *text = text.replace(char::is_control, " ");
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
        address.iter_mut().chain([operator]).for_each(|text| cut(text, TEXT_BYTES));
    }
}

/// An observation, and whose it is.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Observed {
    pub run: Arc<RunId>,
    pub export_id: Arc<str>,
    pub dataflow_id: u64,
    pub worker_id: u32,
    pub at: Timestamp,
    pub observation: Observation,
    pub origin: Origin,
}

/// Where an observation comes from, which says how long it is worth keeping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Sender,
    /// This process, with what changes all the time: a frontier, and blockers after hydration.
    Gauge,
    /// The ledger's own storage.
    #[cfg_attr(not(feature = "sql"), allow(dead_code))]
    Stored,
}

/// A worker that has stopped stepping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Silence {
    pub since: Timestamp,
    /// Whether its thread is using a core, if that is known.
    pub is_busy: Option<bool>,
}

/// Word that a worker has fallen silent, or steps again.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct WorkerState {
    pub run: Arc<RunId>,
    pub worker_id: u32,
    pub at: Timestamp,
    pub silence: Option<Silence>,
}
