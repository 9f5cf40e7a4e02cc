//! Everything that one statement may read, as of one moment, and which replica it shows.

use std::sync::Arc;

use super::objects::Objects;
use crate::dialect::guards::allowance::{Allowance, checkpoint};
use crate::history::{History, HistoryView};
use crate::insight::history::Answer;
use crate::insight::records::Records;
use crate::ledger::{Run, Snapshot};
use crate::pg::{SqlError, SqlResult, code};
use crate::{Error, Hydralog};

/// The cluster that a session uses until it sets one.
pub(crate) const DEFAULT_CLUSTER: &str = "quickstart";

/// A session's `cluster` and `cluster_replica`.
#[derive(Clone, Debug, Default)]
pub(crate) struct ReplicaSelection {
    pub cluster: Option<String>,
    pub replica: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct StatementSnapshot {
    pub ledger: Snapshot,
    pub history: Option<Arc<HistoryView>>,
    pub objects: Arc<Objects>,
    pub selection: ReplicaSelection,
    /// Limits scans of episodes to these slots, in order; a subscription reads only what changed.
    pub only: Option<Vec<u32>>,
}

impl StatementSnapshot {
    /// `objects` gives the catalog of the engine, if there is one.
    pub async fn take(
        hydralog: &Hydralog,
        objects: impl Fn() -> Option<Arc<Objects>>,
        selection: ReplicaSelection,
    ) -> SqlResult<Self> {
        let none = Arc::<Objects>::default();
        let objects = || objects().unwrap_or(none.clone());
        loop {
            let (before, history) = (objects(), History::of(hydralog));
            let (reply, answer) = tokio::sync::oneshot::channel();
            hydralog.run_on_thread(move |thread| {
                let _ = reply.send((
                    thread.ledger.snapshot(),
                    history.map(|history| Arc::new(history.view())),
                ));
            });
            let (ledger, history) = answer.await.map_err(|_| Error::Stopped)?;
            // A catalog that stood still around the snapshot is of the same moment.
            if Arc::ptr_eq(&before, &objects()) {
                return Ok(Self { ledger, history, objects: before, selection, only: None });
            }
        }
    }

    /// Works out an answer from it, within the statement's memory and until that is interrupted.
    pub fn answer<T>(&self, work: impl FnOnce(Records) -> Answer<T>) -> SqlResult<T> {
        let reservation = Allowance::current().map(|allowance| allowance.reserve(0)).transpose()?;
        let budget = |change: isize| -> Answer<()> {
            let grown = reservation
                .as_ref()
                .map_or(Ok(()), |held| held.try_resize(held.size().saturating_add_signed(change)));
            Ok(grown.and_then(|()| checkpoint()).map_err(SqlError::from)?)
        };
        let history = self.history.as_deref().map(|view| view as _);
        work(Records::new(&self.ledger, history).within(&budget)).map_err(|failure| {
            match failure.downcast() {
                Ok(error) => *error,
                Err(other) => SqlError::new(code::INTERNAL_ERROR, other.to_string()),
            }
        })
    }

    /// The run that the `mz_introspection` relations show, if any.
    pub fn shown_run(&self) -> SqlResult<Option<&Run>> {
        // Cluster, name within it, and name in the ledger. An outside replica is its own cluster.
        let clusters = self.objects.clusters.iter();
        let mut all: Vec<(&str, &str, &str)> = clusters
            .flat_map(|c| c.replicas.iter().map(|r| (&*c.name, &*r.name, &*r.run.replica)))
            .collect();
        // While a replica is replaced, the old and the new have one name.
        all.sort_unstable();
        all.dedup();
        let inside = all.len();
        for name in self.ledger.runs().map(|run| &*run.id().replica) {
            if all[..inside].iter().chain(all.last()).all(|known| known.2 != name) {
                all.push((name, name, name));
            }
        }
        let run = |name: &str| self.ledger.newest_run(name).filter(|run| run.is_live());
        let (cluster, replica) =
            (self.selection.cluster.as_deref(), self.selection.replica.as_deref());
        let mut found: Vec<_> = match (cluster, replica) {
            (None, None) => all[inside..].iter().filter(|known| run(known.2).is_some()).collect(),
            _ => {
                let named = |known: &&(_, _, _)| {
                    replica.is_none_or(|name| name == known.1 || name == known.2)
                };
                all.iter()
                    .filter(|known| cluster.is_none_or(|name| name == known.0))
                    .filter(named)
                    .collect()
            }
        };
        let in_default = |known: &&(&str, _, _)| known.0 == DEFAULT_CLUSTER;
        match (cluster, replica) {
            (None, None) if found.is_empty() => {
                found = all[..inside].iter().filter(in_default).collect()
            }
            (None, Some(_)) if found.iter().any(in_default) => found.retain(in_default),
            _ => {}
        }
        let unknown = |what, name: &str, candidates: Vec<&str>| {
            Err(SqlError::new(code::UNDEFINED_OBJECT, format!("unknown {what} \"{name}\""))
                .suggest(name, candidates))
        };
        match (&found[..], cluster, replica) {
            ([only], ..) => Ok(run(only.2)),
            ([], Some(name), _)
                if all.iter().all(|k| k.0 != name)
                    && self.objects.clusters.iter().all(|c| c.name != name) =>
            {
                unknown("cluster", name, all.iter().map(|known| known.0).collect())
            }
            ([], _, Some(name)) => {
                unknown("cluster replica", name, all.iter().map(|known| known.1).collect())
            }
            ([], ..) => Ok(None),
            (several, ..) => {
                let names = several.iter().map(|known| known.2).collect::<Vec<_>>().join(", ");
                let names = crate::insight::printable(&names);
                let message =
                    format!("mz_introspection shows one replica, but there are several: {names}");
                Err(SqlError::new(code::OBJECT_NOT_IN_PREREQUISITE_STATE, message).hint(
                    "Choose with SET cluster or SET cluster_replica, or read \
                           hydralog.episode_events.",
                ))
            }
        }
    }
}
