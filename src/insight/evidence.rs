//! What the workers' diagnosis says of one episode, summed over the workers.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::text::{in_brackets, joined};
use crate::ledger::{Blocker, Dependency, Episode, Facts, Observation, Snapshot};

/// Observations, each with its worker if it has one.
pub(crate) type ByWorker = Vec<(Option<u32>, Observation)>;

/// An episode's rows of `hydralog.blockers`, `profiles`, `operators` and `dependencies`.
#[derive(Debug, Default)]
pub(crate) struct Evidence {
    /// Each with its worker if it has one; the oldest first.
    pub blockers: Vec<(Option<u32>, Blocker)>,
    pub profile: Option<Profile>,
    /// The costliest first.
    pub operators: Vec<OperatorTotal>,
    pub depends_on: Vec<Dependency>,
    pub unfollowed: Option<String>,
}

impl Evidence {
    pub fn new(mut blockers: Vec<(Option<u32>, Blocker)>, mut observations: ByWorker) -> Self {
        blockers.sort_by_cached_key(|(worker, blocker)| {
            (blocker.since, absent_last(blocker.address.clone()), absent_last(*worker))
        });
        let (profile, operators) = (Profile::of(&observations), OperatorTotal::all(&observations));
        // Every worker's observation has the facts that are about the whole episode.
        let (_, Observation { depends_on, unfollowed, .. }) =
            observations.pop().unwrap_or_default();
        Self { blockers, profile, operators, depends_on, unfollowed }
    }

    /// For an episode that is in `snapshot`, or had ended before it.
    pub fn of(episode: &Episode, snapshot: &Snapshot) -> Self {
        Self::new(snapshot.blockers(episode), observations_of(episode, Facts::PROFILE))
    }

    /// About the memory that it takes, with its texts at their usual lengths.
    pub fn bytes(&self) -> usize {
        let parts: usize = self.operators.iter().map(|total| total.workers.len()).sum();
        256 * (1 + self.blockers.len() + self.operators.len() + self.depends_on.len()) + 16 * parts
    }
}

/// These facts of the episode, as each worker has said them.
pub(crate) fn observations_of(episode: &Episode, facts: Facts) -> ByWorker {
    episode.observations(facts).map(|(worker, facts)| (Some(worker), facts)).collect()
}

/// A sort key that puts `None` last, as SQL does.
pub(super) fn absent_last<T>(value: Option<T>) -> (bool, Option<T>) {
    (value.is_none(), value)
}

/// What an episode took up to hydration.
#[derive(Debug)]
pub(crate) struct Profile {
    /// `None` if no worker has reported on its operators.
    pub busy_micros: Option<u64>,
    pub busiest_worker: Option<u32>,
    /// That worker's time over the mean.
    pub skew: Option<f64>,
    pub peak_records: Option<u64>,
    pub peak_memory: Option<u64>,
}

impl Profile {
    /// `None` if no worker has said any of it.
    pub fn of(observations: &ByWorker) -> Option<Self> {
        let busy = Vec::from_iter(observations.iter().filter_map(|(worker, facts)| {
            let costs = facts.operators.as_ref()?.iter();
            Some((costs.map(|cost| cost.busy_micros).fold(0, u64::saturating_add), *worker))
        }));
        let busiest = busy.iter().min_by_key(|(micros, worker)| (Reverse(micros), worker));
        let total = busy.iter().map(|(micros, _)| *micros).reduce(u64::saturating_add);
        let mean = total.filter(|total| *total > 0).map(|total| total as f64 / busy.len() as f64);
        let facts = || observations.iter().map(|(_, facts)| facts);
        let profile = Self {
            busy_micros: total,
            busiest_worker: busiest.and_then(|(_, worker)| *worker),
            skew: busiest.zip(mean).map(|((micros, _), mean)| *micros as f64 / mean),
            peak_records: facts().filter_map(|said| said.peak_records).reduce(u64::saturating_add),
            peak_memory: facts().filter_map(|said| said.peak_memory).max(),
        };
        total.or(profile.peak_records).or(profile.peak_memory).map(|_| profile)
    }
}

/// One operator's time on all workers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct OperatorTotal {
    pub operator: String,
    pub address: Option<String>,
    pub location: Option<String>,
    pub context: Option<String>,
    pub busy_micros: i64,
    /// Each worker's id, and its part of that.
    pub workers: Vec<(u32, i64)>,
}

impl OperatorTotal {
    fn all(observations: &ByWorker) -> Vec<Self> {
        let mut by_operator = BTreeMap::new();
        for (worker, facts) in observations {
            for cost in facts.operators.iter().flatten() {
                let micros = i64::try_from(cost.busy_micros).unwrap_or(i64::MAX);
                let total =
                    by_operator.entry((&cost.operator, &cost.address)).or_insert_with(|| Self {
                        operator: cost.operator.clone(),
                        address: cost.address.clone(),
                        location: None,
                        context: None,
                        busy_micros: 0,
                        workers: Vec::new(),
                    });
                if total.location.is_none() {
                    (total.location, total.context) = (cost.location.clone(), cost.context.clone());
                }
                total.busy_micros = total.busy_micros.saturating_add(micros);
                total.workers.push((worker.unwrap_or_default(), micros));
            }
        }
        let mut totals = Vec::from_iter(by_operator.into_values());
        totals.sort_by_cached_key(|total| {
            (Reverse(total.busy_micros), absent_last(total.address.clone()))
        });
        totals
    }

    pub fn label(&self) -> String {
        operator_label(&self.operator, [&self.address, &self.location, &self.context])
    }

    /// Its time in an earlier episode that had the operators `earlier`; 0 if it was not among them.
    pub fn busy_micros_in(&self, earlier: &[Self]) -> i64 {
        let same = earlier.iter().filter(|other| other.place() == self.place());
        same.map(|other| other.busy_micros).fold(0, i64::saturating_add)
    }

    /// Its name and its address, less the dataflow's index, which differs between episodes.
    fn place(&self) -> (&str, Option<&str>) {
        let inner = self.address.as_deref().map(|address| match address.strip_prefix('[') {
            Some(path) => path.trim_start_matches(|c: char| c.is_ascii_digit()),
            None => address,
        });
        (&self.operator, inner)
    }
}

/// An operator as it is named to people: `Join [3, 7] (src/plan.rs:88)`.
pub(super) fn operator_label(
    name: &str,
    [address, location, context]: [&Option<String>; 3],
) -> String {
    let label = format!("{name} {}", address.as_deref().unwrap_or_default());
    let details = joined(location.iter().chain(context), "; ");
    format!("{}{}", label.trim(), in_brackets((!details.is_empty()).then_some(&details)))
}
