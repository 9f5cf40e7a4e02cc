//! What an answer needs of the episodes that have left the ledger.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::evidence::Evidence;
use super::lifecycle::Lifecycle;
use super::usage::Usage;
use crate::ledger::{Episode, EpisodeKey, Stage, Timestamp};

/// Why there is no answer: history cannot be read, or the [`Budget`] has run out.
pub(crate) type Failure = Box<dyn std::error::Error + Send + Sync>;
pub(crate) type Answer<T> = Result<T, Failure>;

/// Is told of each change to the bytes that an answer holds, and with 0 that it is still at work. It
/// stops the answer by failing.
pub(crate) type Budget<'a> = &'a dyn Fn(isize) -> Answer<()>;

/// Which episodes to read.
#[derive(Debug, Default)]
pub(crate) struct Selection {
    /// `None` lets every id through.
    ids: Option<foldhash::HashSet<Arc<str>>>,
    /// `None` lets every episode of those ids through.
    pub keys: Option<BTreeSet<EpisodeKey>>,
}

impl Selection {
    pub const ALL: Self = Self { ids: None, keys: None };

    pub fn ids(ids: impl IntoIterator<Item = Arc<str>>) -> Self {
        Self { ids: Some(ids.into_iter().collect()), keys: None }
    }

    pub fn keys<'a>(keys: impl IntoIterator<Item = &'a EpisodeKey>) -> Self {
        let keys = BTreeSet::from_iter(keys.into_iter().cloned());
        let of_ids = Self::ids(keys.iter().map(|key| key.export_id.clone()));
        Self { keys: Some(keys), ..of_ids }
    }

    pub fn is_empty(&self) -> bool {
        self.ids.as_ref().is_some_and(|ids| ids.is_empty())
    }

    /// `key` is called only if the id does not settle it.
    pub fn admits(&self, export_id: &str, key: impl FnOnce() -> EpisodeKey) -> bool {
        self.ids.as_ref().is_none_or(|ids| ids.contains(export_id))
            && self.keys.as_ref().is_none_or(|keys| keys.contains(&key()))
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
pub(crate) struct StoredEvent<'a> {
    pub key: EpisodeKey,
    pub worker: u32,
    pub stage: Stage,
    pub at: Timestamp,
    pub details: Option<&'a str>,
}

/// The episodes that had left the ledger when a snapshot was taken. Each is either
/// [in memory](Self::in_memory) or in the files, which the other methods read in no set order.
pub(crate) trait History: Send + Sync {
    fn in_memory(&self) -> Box<dyn Iterator<Item = &Episode> + '_>;

    fn lifecycles(
        &self,
        request: &Request,
        visit: &mut dyn FnMut(Lifecycle) -> Answer<()>,
    ) -> Answer<()>;

    fn evidence(
        &self,
        request: &Request,
        visit: &mut dyn FnMut(EpisodeKey, Evidence) -> Answer<()>,
    ) -> Answer<()>;

    /// It may leave out those of which nothing was observed.
    fn usage(
        &self,
        request: &Request,
        visit: &mut dyn FnMut(EpisodeKey, Usage) -> Answer<()>,
    ) -> Answer<()>;

    fn events(&self, request: &Request, visit: &mut dyn FnMut(StoredEvent)) -> Answer<()>;
}
