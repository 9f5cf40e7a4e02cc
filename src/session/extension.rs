//! How an engine adds its own objects and statements to the SQL port.
//!
//! The built-in engine is one such extension.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::{DmlStatement, LogicalPlan};
use datafusion::sql::sqlparser::tokenizer::TokenWithSpan;

use super::SqlResult;
pub use super::planner::Planner;
pub use super::subscribe::{Publisher, Update};
use crate::ledger::RunId;

/// An engine, as sessions see it. A future is dropped when its statement is cancelled.
#[async_trait]
pub trait Extension: Send + Sync {
    /// What `mz_catalog` shows. It must give the same `Arc` until something changes.
    ///
    /// An object or replica must appear here before its first event, and stay until its last.
    fn objects(&self) -> Arc<Objects>;

    /// The object called `name`, to plan against. [`Self::compute`] must replace every scan of it.
    fn relation(&self, name: &str) -> Option<Arc<dyn TableProvider>>;

    /// Runs a `CREATE`, `DROP` or `ALTER` statement, and gives its command tag.
    async fn define(&self, statement: &[TokenWithSpan], planner: &Planner) -> SqlResult<String>;

    /// Plans a query that starts with `WITH MUTUALLY RECURSIVE`.
    fn plan_recursive(&self, query: &[TokenWithSpan], planner: &Planner) -> SqlResult<LogicalPlan>;

    /// Computes the parts of `plan` that read the engine's objects, and puts their rows in their
    /// place.
    async fn compute(&self, plan: LogicalPlan, planner: &Planner) -> SqlResult<LogicalPlan>;

    /// Works out an `INSERT` or `DELETE`, to be [committed](Self::commit), and how many rows it
    /// changes.
    async fn prepare_write(
        &self,
        write: DmlStatement,
        planner: &Planner,
    ) -> SqlResult<(Write, u64)>;

    /// Applies writes, all or none.
    fn commit(&self, writes: Vec<Write>) -> SqlResult<()>;

    /// Publishes the changes of `plan`, which reads the engine's objects. The subscription ends
    /// when the returned guard is dropped.
    async fn subscribe(
        &self,
        plan: LogicalPlan,
        to: Publisher,
        planner: &Planner,
    ) -> SqlResult<Guard>;

    /// A system setting has changed.
    fn settings_changed(&self) {}
}

/// A write that an extension has prepared, in its own form.
pub type Write = Box<dyn Any + Send + Sync>;

/// Something whose drop ends a subscription.
pub type Guard = Box<dyn Send + Sync>;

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
}

impl ObjectKind {
    /// The value in `mz_objects.type`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Table => "table",
            Self::View => "view",
            Self::Index { .. } => "index",
            Self::MaterializedView { .. } => "materialized-view",
        }
    }

    /// The cluster that maintains the object, if it is an export.
    pub fn cluster_id(&self) -> Option<&str> {
        match self {
            Self::Index { cluster_id, .. } | Self::MaterializedView { cluster_id } => {
                Some(cluster_id)
            }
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
