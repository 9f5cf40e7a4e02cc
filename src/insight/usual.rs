//! The one definition of how long an export usually takes to hydrate.
//!
//! It is the median of the latest [`COUNTED`] earlier hydrations of the same export on the same
//! replica or, if there are none, on the other replicas. An export is the same only if both its id and
//! its name agree, since unrelated programs use the same ids.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::history::{Answer, Selection};
use super::lifecycle::Lifecycle;
use super::records::Records;
use super::text::{human_duration, joined};
use crate::ledger::{EpisodeKey, Timestamp, UNNAMED_DATAFLOW};

/// How many hydrations say what is usual.
pub(super) const COUNTED: usize = 101;
/// How many replicas a sentence names.
const REPLICAS_NAMED: usize = 3;

/// One episode's hydration.
#[derive(Clone, Debug)]
pub(super) struct Hydration {
    pub key: EpisodeKey,
    pub hydrated_at: Timestamp,
    pub micros: i64,
}

/// How long an export usually takes to hydrate. It displays as `6s`, or `6s on blue and red`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Usual {
    pub micros: i64,
    /// The other replicas that this is borrowed from, in order. Empty if it is the replica's own.
    pub borrowed_from: Vec<Arc<str>>,
}

impl fmt::Display for Usual {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&human_duration(self.micros))?;
        match &self.borrowed_from[..] {
            [] => Ok(()),
            [only] => write!(f, " on {only}"),
            [rest @ .., last] if rest.len() < REPLICAS_NAMED => {
                write!(f, " on {} and {last}", joined(rest, ", "))
            }
            [first, rest @ ..] => write!(f, " on {first} and {} other replicas", rest.len()),
        }
    }
}

/// What makes two episodes the same export.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Identity {
    export_id: Arc<str>,
    name: String,
}

impl Identity {
    fn of(episode: &Lifecycle) -> Self {
        let export_id = episode.key.export_id.clone();
        Self { name: episode.name.clone().unwrap_or_else(|| export_id.to_string()), export_id }
    }

    /// Every program numbers its unnamed dataflows alike, so such an id says nothing elsewhere.
    fn is_known_elsewhere(&self) -> bool {
        !self.name.starts_with(UNNAMED_DATAFLOW)
    }
}

/// Hydrations by replica, each replica's oldest first.
type ByReplica = BTreeMap<Arc<str>, Vec<Hydration>>;

/// Every known hydration of some exports.
#[derive(Debug, Default)]
pub(crate) struct Hydrations(BTreeMap<Identity, ByReplica>);

impl Hydrations {
    pub fn read(records: &Records, selection: &Selection) -> Answer<Self> {
        let mut all = BTreeMap::<_, ByReplica>::new();
        records.each_lifecycle(selection, |episode| {
            let Some((hydrated_at, micros)) = episode.hydrated_at.zip(episode.hydration_micros())
            else {
                return Ok(());
            };
            let by_replica = all.entry(Identity::of(episode)).or_default();
            let on_replica = by_replica.entry(episode.key.run.replica.clone()).or_default();
            on_replica.push(Hydration { key: episode.key.clone(), hydrated_at, micros });
            records.charge(3 * size_of::<Hydration>())
        })?;
        for on_replica in all.values_mut().flat_map(BTreeMap::values_mut) {
            on_replica.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        }
        Ok(Self(all))
    }

    /// Those that the episodes are compared with: their exports' on their own replicas and on
    /// `against`, and on every replica for an episode that has no earlier one.
    pub(super) fn read_for(
        records: &Records,
        episodes: &[&Lifecycle],
        against: Option<&str>,
    ) -> Answer<Self> {
        let id = |episode: &&Lifecycle| episode.key.export_id.clone();
        let replicas = episodes.iter().map(|episode| episode.key.run.replica.clone());
        let replicas = Some(replicas.chain(against.map(Arc::from)).collect());
        let mut all = Self::read(
            records,
            &Selection { replicas, ..Selection::ids(episodes.iter().map(id)) },
        )?;
        let first = episodes.iter().filter(|episode| all.earlier(episode).is_empty());
        all.0.extend(Self::read(records, &Selection::ids(first.map(id)))?.0);
        Ok(all)
    }

    /// The hydrations of the episode's export on `replica`, oldest first.
    pub(super) fn on(&self, replica: &str, episode: &Lifecycle) -> &[Hydration] {
        let by_replica = self.0.get(&Identity::of(episode));
        by_replica.and_then(|all| all.get(replica)).map_or(&[], Vec::as_slice)
    }

    /// The hydrations of the episode's export on its replica, before it; oldest first.
    pub(super) fn earlier(&self, episode: &Lifecycle) -> &[Hydration] {
        let all = self.on(&episode.key.run.replica, episode);
        &all[..all.partition_point(|hydration| hydration.key < episode.key)]
    }

    /// The hydrations of the episode's export on each other replica that has any; oldest first.
    pub(super) fn elsewhere(&self, episode: &Lifecycle) -> impl Iterator<Item = &[Hydration]> {
        let identity = Identity::of(episode);
        let by_replica = self.0.get(&identity).filter(|_| identity.is_known_elsewhere());
        let all = by_replica.into_iter().flatten();
        all.filter(|(replica, _)| **replica != episode.key.run.replica).map(|(_, all)| &all[..])
    }

    /// A transient export has no usual time, since history keeps only its slow hydrations.
    pub fn usual(&self, episode: &Lifecycle) -> Option<Usual> {
        if !episode.is_user() {
            return None;
        }
        if let Some(micros) = median(latest(self.earlier(episode))) {
            return Some(Usual { micros, borrowed_from: Vec::new() });
        }
        let mut others = Vec::from_iter(self.elsewhere(episode).flat_map(latest));
        others.sort_by_key(|hydration| hydration.hydrated_at);
        let counted = latest(&others);
        let mut borrowed_from =
            Vec::from_iter(counted.iter().map(|hydration| hydration.key.run.replica.clone()));
        borrowed_from.sort_unstable();
        borrowed_from.dedup();
        Some(Usual { micros: median(counted.iter().copied())?, borrowed_from })
    }
}

/// Those that count, of hydrations that are in order of age.
pub(super) fn latest<T>(oldest_first: &[T]) -> &[T] {
    &oldest_first[oldest_first.len().saturating_sub(COUNTED)..]
}

pub(super) fn median<'a>(hydrations: impl IntoIterator<Item = &'a Hydration>) -> Option<i64> {
    let mut times = Vec::from_iter(hydrations.into_iter().map(|hydration| hydration.micros));
    times.sort_unstable();
    Some(times.get(times.len() / 2)?.midpoint(times[(times.len() - 1) / 2]))
}
