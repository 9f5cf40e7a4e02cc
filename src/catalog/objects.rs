//! An engine's objects and clusters, as it describes them to the catalog.

use crate::ledger::RunId;

/// An engine's catalog at one moment.
#[derive(Clone, Debug, Default)]
pub struct Objects {
    /// Its tables, views, indexes and materialized views.
    pub objects: Vec<Object>,
    /// Its clusters.
    pub clusters: Vec<Cluster>,
}

/// One row of `mz_objects`.
#[derive(Clone, Debug)]
pub struct Object {
    /// Its id, which is also its export's.
    pub id: String,
    /// Its name.
    pub name: String,
    /// What it is.
    pub kind: ObjectKind,
}

/// What an [`Object`] is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ObjectKind {
    /// A table.
    Table,
    /// A named query.
    View,
    /// An index.
    Index {
        /// The object that it indexes.
        on_id: String,
        /// The cluster that maintains it.
        cluster_id: String,
    },
    /// A materialized view.
    MaterializedView {
        /// The cluster that maintains it.
        cluster_id: String,
    },
    /// An export of which no more is known.
    Export {
        /// The cluster that maintains it.
        cluster_id: String,
    },
}

impl ObjectKind {
    /// The value in `mz_objects.type`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Table => "table",
            Self::View => "view",
            Self::Index { .. } => "index",
            Self::MaterializedView { .. } => "materialized-view",
            Self::Export { .. } => "export",
        }
    }

    /// The cluster that maintains the object, if it is an export.
    pub fn cluster_id(&self) -> Option<&str> {
        match self {
            Self::Index { cluster_id, .. }
            | Self::MaterializedView { cluster_id }
            | Self::Export { cluster_id } => Some(cluster_id),
            Self::Table | Self::View => None,
        }
    }
}

/// One row of `mz_clusters`.
#[derive(Clone, Debug)]
pub struct Cluster {
    /// Its id.
    pub id: String,
    /// Its name.
    pub name: String,
    /// The size of its replicas, if it makes them itself.
    pub size: Option<String>,
    /// Whether its sinks are denied their first write.
    pub read_only: bool,
    /// Its replicas.
    pub replicas: Vec<ClusterReplica>,
}

/// One row of `mz_cluster_replicas`.
#[derive(Clone, Debug)]
pub struct ClusterReplica {
    /// Its id.
    pub id: String,
    /// Its name within the cluster.
    pub name: String,
    /// Its size.
    pub size: String,
    /// The run under which it reports.
    pub run: RunId,
}
