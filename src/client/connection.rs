//! A Postgres client that gives results as text, over TLS and SCRAM where the server wants them.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use futures::TryStreamExt;
use tokio_postgres::SimpleQueryMessage;
use tokio_postgres::types::Kind;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::pg::{Table, Type};
use crate::trust;

/// Why a connection or a statement failed.
#[derive(Clone, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ClientError {
    /// The SQLSTATE, if it was the server that said no.
    pub code: Option<String>,
    /// What went wrong.
    pub message: String,
    /// The server's detail.
    pub detail: Option<String>,
    /// The server's hint.
    pub hint: Option<String>,
}

impl ClientError {
    fn other(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }
}

impl From<tokio_postgres::Error> for ClientError {
    fn from(error: tokio_postgres::Error) -> Self {
        match (error.as_db_error(), std::error::Error::source(&error)) {
            (Some(said), _) => Self {
                code: Some(said.code().code().into()),
                message: said.message().into(),
                detail: said.detail().map(String::from),
                hint: said.hint().map(String::from),
            },
            (None, Some(cause)) => Self::other(format!("{error}: {cause}")),
            (None, None) => Self::other(error.to_string()),
        }
    }
}

/// Where to connect: a `postgres://` URL, read as libpq would.
///
/// What the URL leaves out comes from libpq's variables, such as `PGHOST`, `PGPASSWORD`,
/// `PGSSLMODE` and `PGSSLROOTCERT`. Unlike libpq, TLS always checks the server's certificate.
#[derive(Clone)]
pub struct Target {
    config: tokio_postgres::Config,
    root_certificate: Option<PathBuf>,
}

impl std::fmt::Debug for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Target({})", self.address())
    }
}

impl FromStr for Target {
    type Err = ClientError;

    fn from_str(url: &str) -> Result<Self, ClientError> {
        let read = super::url::read(url, |name| std::env::var(name).ok());
        let (config, root_certificate) = read.map_err(ClientError::other)?;
        Ok(Self { config, root_certificate })
    }
}

impl Target {
    /// `host:port`.
    pub fn address(&self) -> String {
        let host = match self.config.get_hosts().first() {
            Some(tokio_postgres::config::Host::Tcp(host)) if host.contains(':') => {
                format!("[{host}]")
            }
            Some(tokio_postgres::config::Host::Tcp(host)) => host.clone(),
            _ => "localhost".into(),
        };
        format!("{host}:{}", self.config.get_ports().first().unwrap_or(&5432))
    }

    /// The login.
    pub fn user(&self) -> &str {
        self.config.get_user().unwrap_or_default()
    }

    /// Opens a connection, or gives up after ten seconds.
    pub async fn connect(&self) -> Result<Client, ClientError> {
        let failed = |error: ClientError| ClientError {
            message: trust::explain(format!("cannot connect to {}: {error}", self.address())),
            ..error
        };
        let tls = connector(self.root_certificate.as_deref()).map_err(ClientError::other)?;
        let limit = self.config.get_connect_timeout().copied().unwrap_or(Duration::from_secs(10));
        let connected = tokio::time::timeout(limit, self.config.connect(tls.clone())).await;
        let connected = connected.map_err(|_| failed(ClientError::other("no answer")))?;
        let (client, connection) = connected.map_err(|error| failed(error.into()))?;
        Ok(Client { client, tls, driver: tokio::spawn(async move { drop(connection.await) }) })
    }
}

fn connector(root_certificate: Option<&Path>) -> Result<MakeRustlsConnect, String> {
    // Reading the system's certificates is slow, and scripts connect often.
    static SYSTEM: std::sync::OnceLock<Result<MakeRustlsConnect, String>> =
        std::sync::OnceLock::new();
    let make = || {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(trust::roots(root_certificate)?);
        let builder = rustls::ClientConfig::builder_with_provider(trust::provider())
            .with_safe_default_protocol_versions();
        Ok(MakeRustlsConnect::new(
            builder
                .map_err(|error| error.to_string())?
                .with_root_certificates(roots)
                .with_no_client_auth(),
        ))
    };
    if root_certificate.is_some() { make() } else { SYSTEM.get_or_init(make).clone() }
}

/// An open connection.
pub struct Client {
    client: tokio_postgres::Client,
    tls: MakeRustlsConnect,
    driver: tokio::task::JoinHandle<()>,
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

fn known_type(ty: &tokio_postgres::types::Type) -> Type {
    match ty.kind() {
        Kind::Domain(base) => known_type(base),
        Kind::Array(item) => Type::Array(Box::new(known_type(item))),
        // Plain `json` is text that the server keeps as written.
        _ if ty.name() == "json" => Type::Text,
        _ => Type::from_oid(ty.oid()).unwrap_or(Type::Text),
    }
}

impl Client {
    /// Runs one statement. A type that [`Type`] lacks is given as text.
    pub async fn query(&self, sql: &str) -> Result<Table, ClientError> {
        // Preparing gives the types, and the simple protocol gives any type as text.
        let statement = self.client.prepare(sql).await?;
        let columns =
            statement.columns().iter().map(|c| (c.name().into(), known_type(c.type_()))).collect();
        let (mut rows, mut messages) =
            (Vec::new(), std::pin::pin!(self.client.simple_query_raw(sql).await?));
        while let Some(message) = messages.try_next().await? {
            if let SimpleQueryMessage::Row(row) = message {
                rows.push(
                    (0..row.len())
                        .map(|at| Ok(row.try_get(at)?.map(String::from)))
                        .collect::<Result<_, ClientError>>()?,
                );
            }
        }
        Ok(Table { columns, rows })
    }

    /// Runs the statements of `sql` one by one, and gives the rows of each that has any.
    pub async fn script(&self, sql: &str) -> Result<Vec<Table>, ClientError> {
        let mut tables = Vec::new();
        for statement in crate::pg::tokens::split_text(sql) {
            tables.extend(
                Some(self.query(statement).await?).filter(|table| !table.columns.is_empty()),
            );
        }
        Ok(tables)
    }

    /// Runs any number of statements as one request, and drops their rows.
    pub async fn execute(&self, sql: &str) -> Result<(), ClientError> {
        Ok(self.client.batch_execute(sql).await?)
    }

    /// Asks the server to stop the statement that this connection is running.
    pub async fn cancel(&self) -> Result<(), ClientError> {
        Ok(self.client.cancel_token().cancel_query(self.tls.clone()).await?)
    }

    /// Whether the connection has ended.
    pub fn is_closed(&self) -> bool {
        self.client.is_closed()
    }
}
