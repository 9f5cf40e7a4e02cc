//! A session's loop: takes a message, and answers it unless something stops the statement first.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use pgwire::messages::response::{EmptyQueryResponse, ReadyForQuery, TransactionStatus};
use pgwire::messages::{PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend};
use tokio::runtime::Handle;

use super::client::{Client, Named};
use super::link::{Hangup, Inbound, Outbound};
use super::results::{self, Formats};
use super::sessions::Registration;
use super::watch::{Stop, Watch};
use crate::pg::{SqlError, SqlResult, code};
use crate::session::{Outcome, Session, Statement};

/// How long a session may say nothing.
const IDLE: Duration = Duration::from_secs(8 * 3600);

pub(super) struct Connection {
    watch: Watch,
    registration: Registration,
    client: Client,
}

impl Connection {
    /// To be called on the runtime that is to watch its statements.
    pub fn new(
        inbound: Inbound,
        outbound: Outbound,
        session: Session,
        registration: Registration,
    ) -> Self {
        let watch = Watch {
            io: Handle::current(),
            inbound: Arc::new(inbound.into()),
            cancel: registration.cancel.clone(),
            interrupt: session.interrupt(),
            is_changing: session.is_changing.clone(),
        };
        Self { watch, registration, client: Client { outbound, session, named: Named::default() } }
    }

    /// Completes the login here, and has the conversation on `queries`.
    pub async fn run(mut self, queries: &Handle) {
        if self.client.ready().await.is_err() {
            return;
        }
        let conversation = queries.spawn(async move {
            let Err(hangup) = self.converse().await;
            let Client { outbound, session, named } = self.client;
            drop((session, named, self.registration));
            outbound.close(hangup).await;
        });
        let _ = conversation.await;
    }

    async fn converse(&mut self) -> Result<std::convert::Infallible, Hangup> {
        // After an error in the extended protocol, messages are ignored up to the next `Sync`.
        let mut skipping = false;
        loop {
            let (kind, message) = self.watch.inbound.lock().await.next(IDLE).await?;
            let result = match message {
                _ if kind == b'X' => return Err(Hangup(None)),
                _ if kind == b'S' => Ok(()),
                _ if skipping => continue,
                Ok(Frontend::Query(query)) => self.simple(&query.query).await?,
                Ok(message) => {
                    self.supervise(async |client| client.extended(message).await).await?
                }
                Err(error) => Err(error),
            };
            skipping = result.is_err() && kind != b'Q';
            self.client.report(result);
            if matches!(kind, b'Q' | b'S') {
                let ended = self.client.session.end_request();
                self.client.report(ended);
                self.client.ready().await?;
            } else if kind == b'H' || skipping || self.client.outbound.is_full() {
                self.client.outbound.flush().await?;
            }
        }
    }

    async fn simple(&mut self, sql: &str) -> Result<SqlResult<()>, Hangup> {
        let statements = match self.supervise(async |_| Session::parse(sql)).await? {
            Ok(statements) => statements,
            Err(error) => return Ok(Err(error)),
        };
        if statements.is_empty() {
            self.client.outbound.send(Backend::EmptyQueryResponse(EmptyQueryResponse::new()));
        }
        for statement in statements {
            if let Err(error) =
                self.supervise(async |client| client.run_whole(statement).await).await?
            {
                return Ok(Err(error));
            }
        }
        Ok(Ok(()))
    }

    /// Runs `work` until it ends, is cancelled, times out or panics, or its client hangs up.
    async fn supervise<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut Client) -> SqlResult<T>,
    ) -> Result<SqlResult<T>, Hangup> {
        let limit = self.client.session.variables.statement_timeout().unwrap_or(Duration::MAX);
        let canceled = |why| {
            Ok(Err(SqlError::new(
                code::QUERY_CANCELED,
                format!("canceling statement due to {why}"),
            )))
        };
        let allowance = self.client.session.allowance();
        let work = AssertUnwindSafe(allowance.scope(work(&mut self.client))).catch_unwind();
        let panicked =
            |_| Err(SqlError::new(code::INTERNAL_ERROR, "internal error: the statement panicked"));
        match self.watch.run(limit, async { work.await.unwrap_or_else(panicked) }).await {
            Ok(result) => Ok(result),
            Err(Stop::Cancel) => canceled("user request"),
            Err(Stop::Timeout) => canceled("statement timeout"),
            Err(Stop::Hangup) => Err(Hangup(None)),
        }
    }
}

impl Client {
    fn report(&mut self, result: SqlResult<()>) {
        if let Err(error) = result {
            self.outbound.send_error("ERROR", &self.session.fail(error));
        }
    }

    async fn ready(&mut self) -> std::io::Result<()> {
        let status = match self.session.transaction_state() {
            None => TransactionStatus::Idle,
            Some(false) => TransactionStatus::Transaction,
            Some(true) => TransactionStatus::Error,
        };
        if status != TransactionStatus::Transaction {
            self.named.close_portals();
        }
        self.outbound.send(Backend::ReadyForQuery(ReadyForQuery::new(status)));
        self.outbound.flush().await
    }

    /// Runs a statement of a simple query, and sends all its rows as text.
    async fn run_whole(&mut self, statement: Statement) -> SqlResult<()> {
        match self.session.execute(statement).await? {
            Outcome::Rows(mut rows, verb) => {
                let formats = Formats::new(rows.columns.clone(), &[])?;
                self.outbound.send(formats.description());
                results::send_rows(&mut self.outbound, &mut rows, verb, &formats, usize::MAX)
                    .await
                    .map(drop)
            }
            other => self.finish(other).await,
        }
    }

    /// Sends an outcome that is not a set of rows.
    pub async fn finish(&mut self, outcome: Outcome) -> SqlResult<()> {
        let tag = match outcome {
            Outcome::Done(tag) => tag,
            Outcome::Warned(tag, warning) => {
                self.outbound.send_error("WARNING", &warning);
                tag.into()
            }
            Outcome::Rows(_, verb) => verb.into(),
            Outcome::Copy { rows, format, header } => {
                results::copy_out(&mut self.outbound, rows, format, header).await?
            }
            Outcome::Deallocate(name, tag) => {
                self.named.deallocate(name.as_deref()).map(|()| tag.into())?
            }
        };
        results::complete(&mut self.outbound, tag);
        Ok(())
    }
}
