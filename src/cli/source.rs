//! Opens what a command reads: a server, a recording or a data directory.

use hydralog::client::{Client, Target};
use hydralog::pg::Table;

use crate::args::SourceArgs;
use crate::exit::{Exit, Outcome, unusable};

pub enum Source {
    #[cfg(feature = "cli")]
    Local(hydralog::sql::Database),
    Remote(Client),
}

/// A failed statement, with its SQLSTATE.
pub struct Refusal(pub String, pub Exit);

impl From<Refusal> for Exit {
    fn from(refusal: Refusal) -> Self {
        refusal.1
    }
}

fn refusal(code: String, message: &str, hint: Option<String>) -> Refusal {
    let hint = hint.map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
    let state = if code.is_empty() { String::new() } else { format!(" (SQLSTATE {code})") };
    Refusal(code, Exit::Failed(format!("{message}{state}{hint}")))
}

impl Source {
    /// `keep_all` is for commands that always read a recording whole.
    #[cfg_attr(not(feature = "cli"), expect(unused_variables))]
    pub async fn open(args: &SourceArgs, keep_all: bool) -> Outcome<Self> {
        if let Some(url) = &args.url {
            let target: Target = url.parse().map_err(unusable)?;
            return target
                .connect()
                .await
                .map(Self::Remote)
                .map_err(|error| Exit::Failed(error.message));
        }
        #[cfg(feature = "cli")]
        return crate::local::open(&args.stored, keep_all).map(Self::Local);
        #[cfg(not(feature = "cli"))]
        Err(crate::exit::remote_only())
    }

    pub async fn script(&self, sql: &str) -> Result<Vec<Table>, Refusal> {
        match self {
            #[cfg(feature = "cli")]
            Self::Local(database) => {
                database.script(sql).await.map_err(|e| refusal(e.code, &e.message, e.hint))
            }
            Self::Remote(client) => client
                .script(sql)
                .await
                .map_err(|e| refusal(e.code.unwrap_or_default(), &e.message, e.hint)),
        }
    }

    pub async fn query(&self, sql: &str) -> Result<Table, Refusal> {
        Ok(self.script(sql).await?.pop().unwrap_or_default())
    }
}
