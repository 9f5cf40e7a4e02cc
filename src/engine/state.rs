//! What the controller holds: objects, clusters, replicas and their exports.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::budget::Usage;
use super::lower::Relation;
use super::row::Time;
use super::size::Size;
use super::store::Store;
use super::worker::{Blueprint, Workers};
use crate::ledger::PANIC;
use crate::pg::{SqlError, SqlResult, code};
use crate::session::extension;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Waiting,
    /// On this many workers.
    Hydrating(usize),
    Hydrated,
}

/// Whom an export is for.
pub(super) enum Owner {
    Object(u64),
    /// A query: the objects that it reads, and how to tell it of its end.
    Client(BTreeSet<u64>, Box<dyn FnOnce(SqlError) + Send>),
}

/// An export on one replica.
pub(super) struct Installed {
    pub owner: Owner,
    pub inputs: Vec<Arc<Store>>,
    pub as_of: Time,
    pub phase: Phase,
    pub usage: Usage,
}

impl Installed {
    /// Ends its client's query, if it has one, because it was dropped for `cause`.
    pub fn end(self, cause: &str) {
        self.owner.tell(cause);
        self.usage.abandon();
    }
}

/// What has been dropped, but stays in the catalog until its workers have said so.
pub(super) enum Leaving {
    Object(extension::Object),
    Replica(extension::Cluster),
}

impl Owner {
    fn tell(self, cause: &str) {
        let Self::Client(_, fail) = self else { return };
        fail(match cause {
            "controller_restart" => SqlError::new(
                code::QUERY_CANCELED,
                "the query was canceled because the controller restarted",
            ),
            "replica_dropped" => SqlError::new(
                code::QUERY_CANCELED,
                "the query was canceled because its replica was dropped",
            ),
            PANIC => SqlError::new(
                code::INTERNAL_ERROR,
                "internal error: a worker panicked, and its replica has been dropped",
            ),
            "dependency_dropped" => SqlError::new(
                code::UNDEFINED_TABLE,
                "the query was canceled because an object that it reads was dropped",
            ),
            _ => SqlError::new(code::QUERY_CANCELED, "the query was canceled"),
        });
    }
}

pub(super) struct Replica {
    pub id: u64,
    pub entry: extension::ClusterReplica,
    pub workers: Workers,
    /// By key, which is the order of installation.
    pub exports: BTreeMap<u64, Installed>,
}

pub(super) struct Cluster {
    pub id: u64,
    pub name: String,
    /// The size of the replicas that it makes itself, if it does.
    pub size: Option<Size>,
    pub read_only: bool,
    pub replicas: Vec<Replica>,
}

impl Cluster {
    pub fn entry(&self) -> extension::Cluster {
        extension::Cluster {
            id: format!("u{}", self.id),
            name: self.name.clone(),
            size: self.size.as_ref().map(|size| size.0.clone()),
            read_only: self.read_only,
            replicas: self.replicas.iter().map(|replica| replica.entry.clone()).collect(),
        }
    }

    /// The replica that runs a session's queries: the one it chose, or else the oldest.
    pub fn replica(&self, name: Option<&str>) -> SqlResult<&Replica> {
        let found = self.replicas.iter().find(|r| {
            name.is_none_or(|name| name == r.entry.name || name == &*r.entry.run.replica)
        });
        found.ok_or_else(|| match name {
            Some(name) => SqlError::new(
                code::UNDEFINED_OBJECT,
                format!("unknown cluster replica \"{}.{name}\"", self.name),
            ),
            None => SqlError::new(
                code::OBJECT_NOT_IN_PREREQUISITE_STATE,
                format!(
                    "cluster \"{}\" has no replicas available to service the request",
                    self.name
                ),
            ),
        })
    }
}

pub(super) struct Object {
    pub entry: extension::Object,
    /// How queries read it; an index cannot be read.
    pub relation: Option<Arc<Relation>>,
    /// The objects that its definition names.
    pub needs: BTreeSet<u64>,
    /// Its cluster, and the dataflow that each replica there runs.
    pub export: Option<(u64, Blueprint)>,
    /// A table's rows, and its `NOT NULL` columns.
    pub table: Option<(Arc<Store>, Vec<usize>)>,
}
