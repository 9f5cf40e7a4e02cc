//! What an answer needs of the episodes that have left the ledger.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::cohort::Cohort;
use super::evidence::{ByWorker, Evidence};
use super::findings::finding::Kind;
use super::usage::Phase;
use crate::ledger::{Dependency, Episode, EpisodeKey, RunId, Stage, Timestamp};

/// Why there is no answer: history cannot be read, or the [`Budget`] has run out.
pub(crate) type Failure = Box<dyn std::error::Error + Send + Sync>;
pub(crate) type Answer<T> = Result<T, Failure>;

/// Is told of each change to the bytes that an answer holds, and with 0 that it is still at work. It
/// stops the answer by failing.
pub(crate) type Budget<'a> = &'a dyn Fn(isize) -> Answer<()>;

/// Which episodes to read. Each part that is `None` lets all through.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Selection {
    pub replicas: Option<BTreeSet<Arc<str>>>,
    pub run_numbers: Option<BTreeSet<u64>>,
    pub ids: Option<foldhash::HashSet<Arc<str>>>,
    pub keys: Option<BTreeSet<EpisodeKey>>,
}

impl Selection {
    pub const ALL: Self = Self { replicas: None, run_numbers: None, ids: None, keys: None };

    pub fn ids(ids: impl IntoIterator<Item = Arc<str>>) -> Self {
        Self { ids: Some(ids.into_iter().collect()), ..Self::ALL }
    }

    pub fn keys<'a>(keys: impl IntoIterator<Item = &'a EpisodeKey>) -> Self {
        let keys = BTreeSet::from_iter(keys.into_iter().cloned());
        let of_ids = Self::ids(keys.iter().map(|key| key.export_id.clone()));
        Self { keys: Some(keys), ..of_ids }
    }

    /// All of one replica, or of every one.
    pub fn replica(name: Option<&str>) -> Self {
        Self { replicas: name.map(|name| [name.into()].into()), ..Self::ALL }
    }

    /// Those of them that are of this replica.
    pub fn on_replica(&self, name: &str) -> Self {
        let is_admitted = self.replicas.as_ref().is_none_or(|replicas| replicas.contains(name));
        Self {
            replicas: Some(is_admitted.then(|| name.into()).into_iter().collect()),
            ..self.clone()
        }
    }

    /// All of the replicas that it lets through.
    pub fn whole_replicas(&self) -> Self {
        Self { replicas: self.replicas.clone(), ..Self::ALL }
    }

    pub fn is_empty(&self) -> bool {
        self.ids.as_ref().is_some_and(|ids| ids.is_empty())
    }

    /// About the memory that it takes.
    pub fn bytes(&self) -> usize {
        let names = self.ids.iter().flatten().chain(self.replicas.iter().flatten());
        names.map(|name| 32 + name.len()).sum::<usize>()
            + 64 * self.keys.as_ref().map_or(0, BTreeSet::len)
    }

    pub fn has_every_run(&self) -> bool {
        self.replicas.is_none() && self.run_numbers.is_none() && self.keys.is_none()
    }

    /// Whether it lets any episode of the run through.
    pub fn admits_run(&self, run: &Arc<RunId>) -> bool {
        let has_key = |keys: &BTreeSet<EpisodeKey>| {
            keys.range(EpisodeKey::new(run, "", 0)..).next().is_some_and(|key| key.run == *run)
        };
        self.admits_name(run) && self.keys.as_ref().is_none_or(has_key)
    }

    fn admits_name(&self, RunId { replica, run }: &RunId) -> bool {
        self.replicas.as_ref().is_none_or(|replicas| replicas.contains(replica))
            && self.run_numbers.as_ref().is_none_or(|numbers| numbers.contains(run))
    }

    /// `key` is called only if the id does not settle it.
    pub fn admits(&self, export_id: &str, key: impl FnOnce() -> EpisodeKey) -> bool {
        let admits_key = |key: EpisodeKey| {
            self.admits_name(&key.run) && self.keys.as_ref().is_none_or(|keys| keys.contains(&key))
        };
        self.ids.as_ref().is_none_or(|ids| ids.contains(export_id))
            && (self.has_every_run() || admits_key(key()))
    }

    pub fn admits_episode(&self, episode: &Episode) -> bool {
        self.admits_name(episode.run()) && self.admits(episode.export_id(), || episode.key())
    }
}

/// One reading of history's files.
pub(crate) struct Request<'a> {
    pub selection: &'a Selection,
    /// An episode that ended by then has expired.
    pub horizon: Timestamp,
    pub budget: Budget<'a>,
}

/// One row of `hydralog.history_events`.
#[derive(Debug)]
pub(crate) struct StoredEvent {
    pub key: EpisodeKey,
    pub worker: u32,
    pub stage: Stage,
    pub at: Timestamp,
    pub details: Option<String>,
}

/// The episodes that had left the ledger when a snapshot was taken. Each is either
/// [in memory](Self::in_memory) or in the files, which the other methods read in no set order.
pub(crate) trait History: Send + Sync {
    fn in_memory(&self) -> Box<dyn Iterator<Item = &Episode> + '_>;

    fn lifecycles(
        &self,
        request: &Request,
        visit: &mut dyn FnMut(Cohort) -> Answer<()>,
    ) -> Answer<()>;

    fn evidence(
        &self,
        request: &Request,
        visit: &mut dyn FnMut(EpisodeKey, Evidence) -> Answer<()>,
    ) -> Answer<()>;

    /// That part of the evidence alone, which is far quicker to read.
    fn dependencies(
        &self,
        request: &Request,
        visit: &mut dyn FnMut(&EpisodeKey, &[Dependency]) -> Answer<()>,
    ) -> Answer<()>;

    /// The observations that a [`Usage`](super::usage::Usage) is made from. It may leave out the
    /// episodes that have none.
    fn usage(
        &self,
        request: &Request,
        visit: &mut dyn FnMut(EpisodeKey, Phase, ByWorker) -> Answer<()>,
    ) -> Answer<()>;

    /// The kinds of finding that those show, which are remembered for the next such request.
    fn finding_kinds(
        &self,
        request: &Request,
        visit: &mut dyn FnMut(&EpisodeKey, &[Kind]),
    ) -> Answer<()>;

    fn events(&self, request: &Request, visit: &mut dyn FnMut(&StoredEvent)) -> Answer<()>;
}
