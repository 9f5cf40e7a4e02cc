//! What all sessions on one ledger share.

use std::sync::Arc;

use datafusion::catalog::CatalogProvider;

use super::extension::Extension;
use super::planner::{Environment, Planner};
use super::variables::Variables;
use crate::catalog::built_in;
use crate::catalog::snapshot::StatementSnapshot;
use crate::dialect::guards::allowance::{Interrupt, QueryMemory};
use crate::pg::SqlResult;
use crate::{Hydralog, dialect};

/// A ledger's relations, ready for SQL. Clones share everything.
#[derive(Clone)]
pub struct Database {
    pub(crate) hydralog: Hydralog,
    pub(super) extension: Option<Arc<dyn Extension>>,
    pub(super) environment: Environment,
}

impl std::fmt::Debug for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Database").finish_non_exhaustive()
    }
}

impl Database {
    /// The relations of `hydralog`.
    pub fn new(hydralog: &Hydralog) -> SqlResult<Self> {
        let environment = Environment {
            relations: Arc::new(built_in(hydralog)?),
            state: Arc::new(dialect::base_state()),
            engine: None,
            memory: QueryMemory::new(1 << 30),
            interrupt: Interrupt::default(),
            object_oids: Default::default(),
            assignments: Default::default(),
        };
        Ok(Self { hydralog: hydralog.clone(), extension: None, environment })
    }

    /// Adds an engine's objects and statements.
    #[must_use]
    pub fn with_extension(mut self, extension: Arc<dyn Extension>) -> Self {
        self.environment.engine = Some(Arc::new(extension.clone()));
        Self { extension: Some(extension), ..self }
    }

    /// Limits the memory of all statements together, on this and its later clones. Default: 1 GiB.
    #[must_use]
    pub fn with_query_memory(mut self, bytes: usize) -> Self {
        self.environment.memory = QueryMemory::new(bytes);
        self
    }

    /// The same database, with an interrupt of its own, for one session.
    pub(super) fn with_new_interrupt(mut self) -> Self {
        self.environment.interrupt = Interrupt::default();
        self.environment.assignments = Default::default();
        self
    }

    /// A planner whose queries see every event recorded before this call.
    pub(super) async fn planner(&self, variables: &Variables) -> SqlResult<Planner> {
        let objects = || self.extension.as_deref().map(Extension::objects);
        let snapshot = StatementSnapshot::take(&self.hydralog, objects, variables.selection());
        Ok(Planner::at(&self.environment, variables, snapshot.await?))
    }
}

/// The relations of `hydralog`, for a host's own `SessionContext`.
///
/// Each statement still reads one snapshot. The host's SQL dialect applies, not PostgreSQL's:
/// durations are Arrow `Duration`s, and `details` is a string.
///
/// ```
/// # tokio::runtime::Runtime::new().unwrap().block_on(async {
/// use hydralog::sql::datafusion::prelude::SessionContext;
///
/// let context = SessionContext::new();
/// context.register_catalog("lifecycle", hydralog::sql::catalog(&hydralog::Hydralog::start()?)?);
/// assert_eq!(context.sql("SELECT * FROM lifecycle.hydralog.retention").await?.count().await?, 2);
/// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
/// ```
pub fn catalog(hydralog: &Hydralog) -> SqlResult<Arc<dyn CatalogProvider>> {
    built_in(hydralog)?.catalog()
}
