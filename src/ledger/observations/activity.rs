//! What a worker's operators have done lately, and what they hold now.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::facts::{Fact, add_known};
use super::operator_name::OperatorName;
use crate::ledger::Timestamp;

/// The most that are listed. The rest are summed as `(other)`.
const OPERATORS: usize = 16;

/// One worker's part in an episode, over about the last ten ticks.
///
/// ```
/// use hydralog::ledger::{Activity, Observation, OperatorActivity, OperatorName};
///
/// let mut join = OperatorActivity::default();
/// join.name = OperatorName::new("Join");
/// (join.records_in, join.records_out, join.bytes) = (30_000, Some(9_000_000), Some(2 << 30));
/// let mut activity = Activity::default();
/// (activity.period_micros, activity.operators) = (10_000_000, vec![join]);
/// let mut observation = Observation::default();
/// observation.activity = Some(activity);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Activity {
    /// When the period ended. Default: when it was observed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// How long it was.
    pub period_micros: u64,
    /// How much of its end the worker has spent in a step that has not returned, and is not counted yet.
    pub uncounted_micros: u64,
    /// All but the 16 that do or hold most are summed as `(other)`.
    #[serde(rename = "by_operator")]
    pub operators: Vec<OperatorActivity>,
}

/// What one operator did on one worker in a period, and what it held at the end.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct OperatorActivity {
    /// Its number, on which all workers agree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator_id: Option<u64>,
    /// Which it is.
    #[serde(flatten)]
    pub name: OperatorName,
    /// Its own time, without that of the operators inside it.
    pub busy_micros: u64,
    /// The records that it read.
    pub records_in: u64,
    /// The records that it wrote, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records_out: Option<u64>,
    /// The records that it holds, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records: Option<u64>,
    /// The bytes that it holds, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// Set if it may still be answering what it read before the period.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stretch: Option<Box<Stretch>>,
    /// Set while its holdings keep rising, after hydration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rise: Option<Box<Rise>>,
}

/// What an operator has read and written since it last had nothing left to answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stretch {
    /// When that was.
    pub since: Timestamp,
    /// The records that it has read.
    pub records_in: u64,
    /// The records that it has written.
    pub records_out: u64,
}

/// Where an operator's holdings have risen from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rise {
    /// When they began to.
    pub since: Timestamp,
    /// The records that it held then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records: Option<u64>,
    /// The bytes that it held then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// For an arrangement, which also rises while it only waits for a merge.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merges: Option<Merges>,
}

/// What an arrangement's merges have shown during a [`Rise`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Merges {
    /// When one last finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_at: Option<Timestamp>,
    /// When one of nearly all its records last left clearly more than it had before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grew_at: Option<Timestamp>,
    /// The records that they have removed.
    pub removed: u64,
    /// Something besides its dataflow's operators has a handle to its trace.
    pub is_shared: bool,
}

impl OperatorActivity {
    /// Each way in which an operator can matter.
    fn measures(&self) -> [u64; 5] {
        let [out, records, bytes] =
            [self.records_out, self.records, self.bytes].map(Option::unwrap_or_default);
        [self.busy_micros, bytes, records, out, self.records_in]
    }

    /// Adds the figures of `other`.
    pub(crate) fn add(&mut self, other: &Self) {
        self.busy_micros = self.busy_micros.saturating_add(other.busy_micros);
        self.records_in = self.records_in.saturating_add(other.records_in);
        self.records_out = add_known(self.records_out, other.records_out);
        self.records = add_known(self.records, other.records);
        self.bytes = add_known(self.bytes, other.bytes);
    }

    /// The sum of `operators`, as the row `(other)`.
    pub(crate) fn sum<'a>(operators: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self { name: OperatorName::new(OperatorName::OTHER), ..Self::default() };
        for operator in operators {
            sum.add(operator);
        }
        sum
    }
}

impl Activity {
    /// Keeps the operators that matter, the busiest first, and sums the rest.
    pub(crate) fn keep_notable(&mut self) {
        let all = &self.operators;
        let listed = Vec::from_iter((0..all.len()).filter(|at| !all[*at].name.is_other()));
        let totals = OperatorActivity::sum(all).measures();
        let mut rankings: [_; 5] = std::array::from_fn(|measure| {
            let size = |at: &usize| all[*at].measures()[measure];
            let matters = |at: &usize| {
                size(at) > totals[measure] / 200 || size(at) > 0 && all[*at].rise.is_some()
            };
            let mut ranking = Vec::from_iter(listed.iter().copied().filter(matters));
            ranking.sort_by_key(|at| Reverse(size(at)));
            ranking.into_iter()
        });
        // Each measure takes its turn, so that the first by any is there.
        let mut kept = BTreeSet::new();
        for _ in 0..OPERATORS {
            for at in rankings.iter_mut().filter_map(Iterator::next) {
                if kept.len() < OPERATORS {
                    kept.insert(at);
                }
            }
        }
        let rest = (0..all.len()).filter(|at| !kept.contains(at)).map(|at| &all[at]);
        let other = (kept.len() < all.len()).then(|| OperatorActivity::sum(rest));
        let mut notable = Vec::with_capacity(kept.len() + 1);
        notable.extend(kept.into_iter().map(|at| std::mem::take(&mut self.operators[at])));
        notable.sort_by_key(|operator| Reverse(operator.busy_micros));
        notable.extend(other);
        self.operators = notable;
    }
}

impl Fact for Option<Activity> {
    fn bound(&mut self) {
        if let Some(activity) = self {
            activity.keep_notable();
            for operator in &mut activity.operators {
                operator.name.bound();
            }
        }
    }

    fn heap_bytes(&self) -> usize {
        let bytes = |OperatorActivity { name, stretch, rise, .. }: &OperatorActivity| {
            size_of::<OperatorActivity>()
                + name.heap_bytes()
                + stretch.as_ref().map_or(0, |_| size_of::<Stretch>())
                + rise.as_ref().map_or(0, |_| size_of::<Rise>())
        };
        self.iter().flat_map(|activity| &activity.operators).map(bytes).sum()
    }
}
