//! Opens what a command reads: a server, a recording or a data directory.

use hydralog::Hydralog;
use hydralog::client::{Client, Target};
use hydralog::events::{Replay, read_file};
use hydralog::ledger::{AnomalyKind, Assignment};
use hydralog::sql::{Database, Table};

use crate::args::{SourceArgs, Stored};
use crate::{Exit, Outcome, note, unusable};

pub enum Source {
    Local(Database),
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
    pub async fn open(args: &SourceArgs, keep_all: bool) -> Outcome<Self> {
        if let Some(url) = &args.url {
            let target: Target = url.parse().map_err(unusable)?;
            return target
                .connect()
                .await
                .map(Self::Remote)
                .map_err(|error| Exit::Failed(error.message));
        }
        let hydralog = match (replay(&args.stored, Vec::new(), keep_all)?, &args.stored.data_dir) {
            (Some(replayed), _) => replayed,
            (None, Some(directory)) => {
                let hydralog = Hydralog::read_data_dir(directory).map_err(unusable)?;
                args.stored
                    .set
                    .iter()
                    .try_for_each(|(_, name, value)| hydralog.set(name, value))
                    .map_err(unusable)?;
                hydralog
            }
            (None, None) => {
                return Err(unusable("name a source: --url URL, --events FILE or --data-dir DIR"));
            }
        };
        Ok(Self::Local(Database::new(&hydralog).map_err(unusable)?))
    }

    pub async fn script(&self, sql: &str) -> Result<Vec<Table>, Refusal> {
        match self {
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

/// The ledger that `--events` replays to, if it is given. `--set` overrides `settings`.
pub fn replay(
    args: &Stored,
    mut settings: Vec<Assignment>,
    keep_all: bool,
) -> Outcome<Option<Hydralog>> {
    let Some(path) = &args.events else { return Ok(None) };
    settings.extend(args.set.iter().map(|setting| setting.0));
    let events = read_file(path).map_err(unusable)?;
    if events.is_empty() {
        note(format!("note: {} holds no events", path.display()));
    }
    let replayed = Replay::default()
        .at(args.at)
        .keep_all(keep_all || args.keep_all)
        .settings(settings)
        .run(events);
    let counted =
        |count: u64, what: &str| format!("{count} {what}{}", if count == 1 { "" } else { "s" });
    if replayed.receipt.refused > 0 {
        note(format!("warning: the rules refused {}", counted(replayed.receipt.refused, "event")));
        let refused = [AnomalyKind::Conflict, AnomalyKind::OutOfOrder, AnomalyKind::OverLimit];
        for anomaly in replayed
            .ledger
            .snapshot()
            .anomalies()
            .iter()
            .filter(|anomaly| refused.contains(&anomaly.kind))
        {
            note(format!(
                "  {} {}, such as {}",
                anomaly.count,
                anomaly.kind.name(),
                anomaly.example
            ));
        }
    }
    if replayed.departed > 0 {
        note(format!(
            "note: {} had left by then; --keep-all turns expiry and budgets off",
            counted(replayed.departed, "episode")
        ));
    }
    Hydralog::frozen(replayed.ledger).map(Some).map_err(unusable)
}
