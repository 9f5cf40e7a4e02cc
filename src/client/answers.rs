//! Puts typed questions to a server, through its SQL port alone.

use serde::de::DeserializeOwned;

use super::{Client, ClientError};
use crate::insight::Why;
use crate::insight::page::{Filter, Timeline};
use crate::insight::question::Question;
use crate::pg::template::{answer_sql, quote_or_null};
use crate::pg::{Table, code};

impl Why {
    /// The lines of the answer, which may hold users' text; `None` if there is no such export.
    /// `query` runs one statement.
    ///
    /// ```no_run
    /// # async fn ask(client: hydralog::client::Client) -> Result<(), hydralog::client::ClientError> {
    /// let why = hydralog::client::Why::default().export("totals");
    /// for line in why.answer(async |sql| client.query(sql).await).await?.unwrap_or_default() {
    ///     println!("{line}");
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn answer<E>(
        &self,
        query: impl AsyncFn(&str) -> Result<Table, E>,
    ) -> Result<Option<Vec<String>>, E> {
        let [export, replica] =
            [&self.export, &self.replica].map(|name| quote_or_null(name.as_deref()));
        let table = query(&format!("SELECT line FROM hydralog_why({export}, {replica})")).await?;
        let lines = Vec::from_iter(table.rows.into_iter().flatten().flatten());
        Ok((!lines.is_empty()).then_some(lines))
    }
}

impl Client {
    /// The server's episodes that `filter` chooses, each explained.
    pub async fn timeline(&self, filter: &Filter) -> Result<Timeline, ClientError> {
        self.ask(&Question::ExplainedTimeline(filter.clone())).await
    }

    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        question: &Question,
    ) -> Result<T, ClientError> {
        let table = self.query(&answer_sql(question)).await.map_err(ClientError::blame_version)?;
        let json = table.rows.into_iter().flatten().flatten().next().unwrap_or_default();
        serde_json::from_str(&json).map_err(|error| ClientError {
            code: Some(code::UNDEFINED_FUNCTION.into()),
            message: format!(
                "the server's answer cannot be read ({error}): use the same release for both"
            ),
            ..ClientError::default()
        })
    }
}

impl ClientError {
    /// For the failure of one of hydralog's own statements: if the server lacks a function, this says
    /// what to do about that.
    #[must_use]
    pub fn blame_version(mut self) -> Self {
        if self.code.as_deref() == Some(code::UNDEFINED_FUNCTION) {
            // Further lines only guess at a misspelling.
            let lack = self.message.lines().next().unwrap_or_default();
            self.message = format!(
                "the server is older than this client, or is not hydralog; upgrade it first: {lack}"
            );
        }
        self
    }
}
