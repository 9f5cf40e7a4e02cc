//! A session's loop: takes a message, and answers it unless something stops the statement first.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use pgwire::messages::response::{EmptyQueryResponse, ReadyForQuery, TransactionStatus};
use pgwire::messages::{PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend};

use super::Registration;
use super::extended::Named;
use super::link::{Hangup, Inbound, Outbound};
use super::results::{self, Formats};
use crate::sql::error::{SqlError, SqlResult, code};
use crate::sql::session::{Outcome, Session, Statement};

/// How long a session may say nothing.
const IDLE: Duration = Duration::from_secs(8 * 3600);

pub(super) struct Connection {
    inbound: Inbound,
    registration: Registration,
    client: Client,
}

/// What statements work on.
pub(super) struct Client {
    pub outbound: Outbound,
    pub session: Session,
    pub named: Named,
}

impl Connection {
    pub fn new(
        inbound: Inbound,
        outbound: Outbound,
        session: Session,
        registration: Registration,
    ) -> Self {
        Self {
            inbound,
            registration,
            client: Client { outbound, session, named: Named::default() },
        }
    }

    pub async fn run(mut self) {
        let Err(hangup) = self.converse().await;
        let Client { outbound, session, named } = self.client;
        drop((session, named, self.registration));
        outbound.close(hangup).await;
    }

    async fn converse(&mut self) -> Result<std::convert::Infallible, Hangup> {
        self.client.ready().await?;
        // After an error in the extended protocol, messages are ignored up to the next `Sync`.
        let mut skipping = false;
        loop {
            let (kind, message) = self.inbound.next(IDLE).await?;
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
            if let Err(error) = &result {
                self.client.session.fail();
                self.client.outbound.send_error("ERROR", error);
            }
            skipping = result.is_err() && kind != b'Q';
            if matches!(kind, b'Q' | b'S') {
                self.client.ready().await?;
            } else if kind == b'H' || skipping || self.client.outbound.is_full() {
                self.client.outbound.flush().await?;
            }
        }
    }

    async fn simple(&mut self, sql: &str) -> Result<SqlResult<()>, Hangup> {
        let statements = match Session::parse(sql) {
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
    async fn supervise(
        &mut self,
        work: impl AsyncFnOnce(&mut Client) -> SqlResult<()>,
    ) -> Result<SqlResult<()>, Hangup> {
        let limit = self.client.session.variables.statement_timeout().unwrap_or(Duration::MAX);
        let canceled = |why| {
            Ok(Err(SqlError::new(
                code::QUERY_CANCELED,
                format!("canceling statement due to {why}"),
            )))
        };
        tokio::select! {
            biased;
            () = self.registration.cancel.notified() => canceled("user request"),
            () = tokio::time::sleep(limit) => canceled("statement timeout"),
            result = AssertUnwindSafe(work(&mut self.client)).catch_unwind() => {
                let panicked = "internal error: the statement panicked";
                Ok(result.unwrap_or_else(|_| Err(SqlError::new(code::INTERNAL_ERROR, panicked))))
            }
            () = self.inbound.closed() => Err(Hangup(None)),
        }
    }
}

impl Client {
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
            Outcome::Rows(_, verb) => verb.into(),
            Outcome::Copy { rows, csv, header } => {
                results::copy_out(&mut self.outbound, rows, csv, header).await?
            }
            Outcome::Deallocate(name, tag) => {
                self.named.deallocate(name.as_deref()).map(|()| tag.into())?
            }
        };
        results::complete(&mut self.outbound, tag);
        Ok(())
    }
}
