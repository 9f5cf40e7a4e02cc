//! How an engine adds its own objects and statements to the SQL port.
//!
//! The built-in engine is one such extension.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::{DmlStatement, LogicalPlan};
use datafusion::sql::sqlparser::tokenizer::TokenWithSpan;

use super::planner::EngineRelations;
pub use super::planner::Planner;
pub use super::publisher::{Publisher, Update};
pub use crate::catalog::objects::{Cluster, ClusterReplica, Object, ObjectKind, Objects};
use crate::pg::SqlResult;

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

impl EngineRelations for Arc<dyn Extension> {
    fn relation(&self, name: &str) -> Option<Arc<dyn TableProvider>> {
        Extension::relation(&**self, name)
    }

    fn plan_recursive(&self, query: &[TokenWithSpan], planner: &Planner) -> SqlResult<LogicalPlan> {
        Extension::plan_recursive(&**self, query, planner)
    }
}
