//! What all sessions on one ledger share.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::catalog::{
    CatalogProvider, MemoryCatalogProvider, MemorySchemaProvider, SchemaProvider,
};
use datafusion::execution::SessionState;

use super::extension::Extension;
use super::relations::{Relations, Source};
use super::session::{Role, Session};
use super::{SqlResult, Table, dialect};
use crate::Hydralog;

/// A ledger's relations, ready for SQL. Clones share everything.
#[derive(Clone)]
pub struct Database {
    pub(crate) hydralog: Hydralog,
    pub(super) relations: Arc<Relations>,
    pub(super) state: Arc<SessionState>,
    pub(super) extension: Option<Arc<dyn Extension>>,
    pub(super) query_memory: usize,
    /// Set up when it is first read.
    pub(super) pg_catalog: Arc<tokio::sync::Mutex<Option<super::pg_catalog::PgCatalog>>>,
}

impl std::fmt::Debug for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Database").finish_non_exhaustive()
    }
}

impl Database {
    /// The relations of `hydralog`.
    pub fn new(hydralog: &Hydralog) -> SqlResult<Self> {
        Ok(Self {
            hydralog: hydralog.clone(),
            relations: Arc::new(Relations::new(Source::new(hydralog.clone()))?),
            state: Arc::new(dialect::base_state()),
            extension: None,
            query_memory: 1 << 30,
            pg_catalog: Arc::default(),
        })
    }

    /// Adds an engine's objects and statements.
    #[must_use]
    pub fn with_extension(self, extension: Arc<dyn Extension>) -> Self {
        Self { extension: Some(extension), ..self }
    }

    /// Limits the memory of each query's sorts, joins and groups. Default: 1 GiB.
    #[must_use]
    pub fn with_query_memory(self, bytes: usize) -> Self {
        Self { query_memory: bytes, ..self }
    }

    /// Runs the statements of `sql` in a new session, and gives the last one's rows.
    pub async fn query(&self, sql: &str) -> SqlResult<Table> {
        Ok(self.script(sql).await?.pop().unwrap_or_default())
    }

    /// Runs the statements of `sql` in a new session, and gives the rows of each that has any.
    pub async fn script(&self, sql: &str) -> SqlResult<Vec<Table>> {
        Session::new(self.clone(), "hydralog", "hydralog", Role::Admin).script(sql).await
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
    catalog_of(&Relations::new(Source::new(hydralog.clone()))?)
}

pub(super) fn catalog_of(relations: &Relations) -> SqlResult<Arc<dyn CatalogProvider>> {
    let catalog = MemoryCatalogProvider::new();
    for name in relations.all.iter().map(|relation| relation.schema).collect::<BTreeSet<_>>() {
        let schema = MemorySchemaProvider::new();
        for relation in relations.all.iter().filter(|relation| relation.schema == name) {
            schema.register_table(relation.name.into(), relation.provider.clone())?;
        }
        catalog.register_schema(name, Arc::new(schema))?;
    }
    Ok(Arc::new(catalog))
}
