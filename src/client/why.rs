//! The question that `hydralog why` asks.

use crate::pg::Table;
use crate::pg::template::quote;
use crate::why::{Facts, Source};

/// The question that `hydralog why` asks.
///
/// ```no_run
/// # async fn ask(client: hydralog::client::Client) -> Result<(), hydralog::client::ClientError> {
/// let why = hydralog::client::Why::default().export("totals");
/// for line in why.answer(async |sql| client.query(sql).await).await?.unwrap_or_default() {
///     println!("{line}");
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Why {
    replica: Option<String>,
    export: Option<String>,
}

impl Why {
    /// Looks only at this replica.
    pub fn replica(self, name: impl Into<String>) -> Self {
        Self { replica: Some(name.into()), ..self }
    }

    /// Explains the export with this id or name. Default: the one in most trouble.
    pub fn export(self, export: impl Into<String>) -> Self {
        Self { export: Some(export.into()), ..self }
    }

    /// The lines of the answer, which may hold users' text; `None` if there is no such export.
    /// `query` runs one statement.
    pub async fn answer<E>(
        &self,
        query: impl AsyncFn(&str) -> Result<Table, E>,
    ) -> Result<Option<Vec<String>>, E> {
        let query = &query;
        let source = Source(|sql: String| async move { query(&sql).await });
        let replica = self.replica.iter().map(|name| format!("replica = {}", quote(name)));
        let export = self.export.iter().map(|name| format!("{} IN (export_id, name)", quote(name)));
        let conditions: Vec<_> = replica.chain(export).chain(["true".into()]).collect();
        let chosen = source.most_troubled(conditions.join(" AND "), 1).await?;
        let facts = Facts::load(&source, &chosen).await?;
        Ok(chosen.first().and_then(|key| facts.answer(key)))
    }
}
