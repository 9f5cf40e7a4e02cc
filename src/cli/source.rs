//! Opens what a command reads: a server, a recording or a data directory.

use hydralog::Hydralog;
use hydralog::client::{Client, ClientError, Target, Why};
use hydralog::pg::Table;
use hydralog::timeline::{Filter, Timeline};

use crate::args::SourceArgs;
use crate::exit::{Exit, Outcome, unusable};
use crate::local;

/// What can explain exports. That needs no SQL in this process.
pub enum Source {
    Local(Hydralog),
    Remote(Client),
}

/// What can run SQL.
pub enum SqlSource {
    #[cfg(feature = "cli")]
    Local(hydralog::sql::Database),
    Remote(Client),
}

/// A failed statement, with its SQLSTATE.
pub struct Refusal(pub String, pub Exit);

impl Refusal {
    fn new(code: String, message: &str, hint: Option<String>) -> Self {
        let hint = hint.map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
        let state = if code.is_empty() { String::new() } else { format!(" (SQLSTATE {code})") };
        Self(code, Exit::Failed(format!("{message}{state}{hint}")))
    }
}

impl From<ClientError> for Refusal {
    fn from(error: ClientError) -> Self {
        Self::new(error.code.unwrap_or_default(), &error.message, error.hint)
    }
}

impl From<Refusal> for Exit {
    fn from(Refusal(_, exit): Refusal) -> Self {
        exit
    }
}

async fn connect(url: &str) -> Outcome<Client> {
    let target: Target = url.parse().map_err(unusable)?;
    target.connect().await.map_err(|error| Exit::Failed(error.message))
}

/// Runs hydralog's own statements, and gives the rows of the last.
async fn ask(client: &Client, sql: &str) -> Result<Table, Refusal> {
    Ok(client.script(sql).await.map_err(ClientError::blame_version)?.pop().unwrap_or_default())
}

fn failed(error: hydralog::Error) -> Exit {
    Exit::Failed(error.to_string())
}

impl Source {
    /// A recording is read whole.
    pub async fn open(args: &SourceArgs) -> Outcome<Self> {
        match &args.url {
            Some(url) => connect(url).await.map(Self::Remote),
            None => local::open(&args.stored, true).map(Self::Local),
        }
    }

    pub async fn explain(&self, why: &Why) -> Outcome<Option<Vec<String>>> {
        match self {
            Self::Local(hydralog) => hydralog.explain(why).map_err(failed),
            Self::Remote(client) => Ok(why.answer(async |sql| ask(client, sql).await).await?),
        }
    }

    pub async fn timeline(&self, filter: &Filter) -> Outcome<Timeline> {
        match self {
            Self::Local(hydralog) => hydralog.timeline(filter).map_err(failed),
            Self::Remote(client) => Ok(client.timeline(filter).await.map_err(Refusal::from)?),
        }
    }
}

impl SqlSource {
    /// `keep_all` is for commands that always read a recording whole.
    #[cfg_attr(not(feature = "cli"), expect(unused_variables))]
    pub async fn open(args: &SourceArgs, keep_all: bool) -> Outcome<Self> {
        match &args.url {
            Some(url) => connect(url).await.map(Self::Remote),
            #[cfg(feature = "cli")]
            None => {
                let hydralog = local::open(&args.stored, keep_all)?;
                hydralog::sql::Database::new(&hydralog).map(Self::Local).map_err(unusable)
            }
            #[cfg(not(feature = "cli"))]
            None => Err(crate::exit::remote_only()),
        }
    }

    /// Runs a user's statements.
    pub async fn script(&self, sql: &str) -> Result<Vec<Table>, Refusal> {
        match self {
            #[cfg(feature = "cli")]
            Self::Local(database) => {
                let tables = database.script(sql).await;
                tables.map_err(|error| Refusal::new(error.code, &error.message, error.hint))
            }
            Self::Remote(client) => Ok(client.script(sql).await?),
        }
    }

    /// Runs hydralog's own statements, and gives the rows of the last.
    pub async fn query(&self, sql: &str) -> Result<Table, Refusal> {
        match self {
            #[cfg(feature = "cli")]
            Self::Local(_) => Ok(self.script(sql).await?.pop().unwrap_or_default()),
            Self::Remote(client) => ask(client, sql).await,
        }
    }
}
