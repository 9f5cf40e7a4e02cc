//! Runs one script's commands in order, with retries, timeouts and standing invariants.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

use super::check::{Answer, Expected, Mask, describe, shorten};
use super::failure::Fault;
use super::own_server::OwnServer;
use super::parse::{Command, Kind};
use super::rewrite::Edit;
use super::variables::Variables;
use super::{Options, cells};
use crate::Hydralog;
use crate::client::{Client, ClientError, Target};
use crate::pg::Table;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// How long a cancelled statement may take to stop.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(5);
/// The SQLSTATE that says only that a failed transaction is open.
const FAILED_TRANSACTION: &str = "25P02";

pub(super) struct Runner<'a> {
    pub options: &'a Options,
    pub target: Target,
    pub client: Arc<Client>,
    pub connections: BTreeMap<String, Arc<Client>>,
    /// The ledger of the server in this process, if that is the target.
    pub hydralog: Option<Hydralog>,
    pub variables: Variables,
    pub mask: Mask,
    pub timeout: Duration,
    pub max_tries: usize,
    /// The name and the query of each `always`.
    pub invariants: Vec<(String, String)>,
    pub background: Vec<(usize, JoinHandle<Result<(), String>>)>,
    pub skipping: bool,
    pub folder: tempfile::TempDir,
    pub random: fastrand::Rng,
    version: Option<i64>,
}

pub(super) fn run(
    commands: &[Command],
    options: &Options,
    edits: &mut Vec<Edit>,
) -> Result<(), Fault> {
    let setup = |error: &dyn std::fmt::Display| Fault::run(0, error.to_string());
    let work = || {
        let own = options.target.is_none().then(OwnServer::start).transpose();
        let own = own.map_err(|error| setup(&error))?;
        let target = own.as_ref().map(|own| &own.target).or(options.target.as_ref()).cloned();
        let target = target.ok_or_else(ClientError::default);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|e| setup(&e))?;
        runtime.block_on(async {
            let hydralog = own.as_ref().map(|own| own.hydralog.clone());
            let runner =
                Runner::connect(options, target.map_err(|error| setup(&error))?, hydralog).await;
            runner.map_err(|error| setup(&error))?.run(commands, edits).await
        })
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new();
        // The server's deepest plans may be dropped on this thread.
        #[cfg(feature = "testdrive")]
        let thread = thread.stack_size(crate::session::STACK_BYTES);
        let thread = thread.spawn_scoped(scope, work).map_err(|e| setup(&e))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Whether running the statement again is harmless, and whether it may be if it failed.
fn retry_policy(sql: &str) -> (bool, bool) {
    use sqlparser::tokenizer::Token;
    let tokens = crate::pg::tokens::tokenize(sql).unwrap_or_default();
    let words = tokens.iter().filter_map(|token| match &token.token {
        Token::Word(word) if word.quote_style.is_none() => Some(word.value.to_ascii_uppercase()),
        _ => None,
    });
    let words: Vec<_> = words.collect();
    let writes = ["INSERT", "UPDATE", "DELETE", "MERGE", "INTO", "NEXTVAL", "SETVAL"];
    match words.first().map_or("", String::as_str) {
        "SELECT" | "WITH" | "VALUES" | "TABLE" | "SHOW" | "EXPLAIN" => {
            (!words.iter().any(|w| writes.contains(&w.as_str())), true)
        }
        first => (false, writes.contains(&first)),
    }
}

/// Waits for `work`, and at `limit` cancels it on the server.
pub(super) async fn within<T>(
    client: &Client,
    limit: Duration,
    work: impl Future<Output = Result<T, ClientError>>,
) -> Option<Result<T, ClientError>> {
    let mut work = std::pin::pin!(work);
    if let Ok(result) = timeout(limit, &mut work).await {
        return Some(result);
    }
    // A cancel that arrives between two requests of `work` stops nothing, so it is repeated.
    let stop = async {
        loop {
            let _ = client.cancel().await;
            if timeout(Duration::from_millis(500), &mut work).await.is_ok() {
                break;
            }
        }
    };
    let _ = timeout(CANCEL_TIMEOUT, stop).await;
    None
}

impl<'a> Runner<'a> {
    async fn connect(
        options: &'a Options,
        target: Target,
        hydralog: Option<Hydralog>,
    ) -> Result<Self, Box<dyn std::error::Error>> {
        let (client, folder) = (Arc::new(target.connect().await?), tempfile::tempdir()?);
        let given = [
            ("seed", options.seed.to_string()),
            ("temp-dir", folder.path().display().to_string()),
            ("materialize-user", target.user().into()),
            ("materialize-sql-addr", target.address()),
            ("materialize-internal-sql-addr", target.address()),
        ];
        let arguments =
            options.variables.iter().map(|(name, value)| (format!("arg.{name}"), value.clone()));
        let variables = Variables(
            given
                .map(|(name, value)| (format!("testdrive.{name}"), value))
                .into_iter()
                .chain(arguments)
                .collect(),
        );
        Ok(Self {
            options,
            target,
            client,
            connections: BTreeMap::new(),
            hydralog,
            variables,
            mask: Mask::default(),
            timeout: options.timeout,
            max_tries: usize::MAX,
            invariants: Vec::new(),
            background: Vec::new(),
            skipping: false,
            folder,
            random: fastrand::Rng::with_seed(options.seed.into()),
            version: None,
        })
    }

    async fn run(mut self, commands: &[Command], edits: &mut Vec<Edit>) -> Result<(), Fault> {
        for command in commands {
            self.command(command, edits)
                .await
                .map_err(|message| Fault::run(command.at, message))?;
        }
        for (at, task) in self.background {
            task.await
                .unwrap_or_else(|error| Err(error.to_string()))
                .map_err(|message| Fault::run(at, message))?;
        }
        Ok(())
    }

    async fn command(&mut self, command: &Command, edits: &mut Vec<Edit>) -> Result<(), String> {
        let ends_skip = matches!(&command.kind, Kind::Action { name, .. } if name == "skip-end");
        if self.skipping && !ends_skip {
            return Ok(());
        }
        if let Some(versions) = &command.versions
            && !versions.contains(&self.version().await?)
        {
            return Ok(());
        }
        match &command.kind {
            Kind::Action { name, args } => self.action(command, name, args).await?,
            Kind::Rows(sql) | Kind::Error(sql) | Kind::Text(sql) => {
                edits.extend(self.statement(command, sql).await?)
            }
        }
        self.check_invariants().await
    }

    async fn version(&mut self) -> Result<i64, String> {
        if self.version.is_none() {
            let cell = self.one_value("SELECT mz_version_num()").await;
            self.version = cell
                .map_err(|error| format!("a version guard needs mz_version_num(), but {error}"))?
                .parse()
                .ok();
        }
        self.version.ok_or_else(|| "mz_version_num() gave no number".into())
    }

    async fn ask(&self, sql: &str, limit: Duration) -> Answer {
        match within(&self.client, limit, self.client.query(sql)).await {
            Some(Ok(table)) => Answer::Rows(table),
            Some(Err(error)) => Answer::Error(error),
            None => Answer::TimedOut,
        }
    }

    async fn rows(&self, sql: &str) -> Result<Table, (Option<String>, String)> {
        match self.ask(sql, self.timeout.max(self.options.timeout)).await {
            Answer::Rows(table) => Ok(table),
            Answer::Error(error) => Err((error.code.clone(), describe(&error))),
            Answer::TimedOut => Err((None, "the statement timed out, and was cancelled".into())),
        }
    }

    /// The one cell that `sql` gives.
    pub async fn one_value(&self, sql: &str) -> Result<String, String> {
        let table = self.rows(sql).await.map_err(|(_, message)| message)?;
        match &cells::of(&table)[..] {
            [row] if row.len() == 1 => Ok(row[0].clone()),
            rows => Err(format!(
                "expected one value, but got {} rows of {} columns",
                rows.len(),
                table.columns.len()
            )),
        }
    }

    /// Runs each `always` query once: a violation that would pass with time is still a violation.
    async fn check_invariants(&self) -> Result<(), String> {
        for (name, sql) in &self.invariants {
            match self.rows(sql).await {
                Ok(table) if table.rows.is_empty() => {}
                Ok(table) => {
                    let rows = Mask::default()
                        .rows(&table)
                        .iter()
                        .map(|row| format!("+ {}", cells::join(row)))
                        .collect();
                    return Err(format!(
                        "always \"{name}\" is violated: its query gave rows\n{sql}\n{}",
                        shorten(rows)
                    ));
                }
                // Nothing can be read until the script rolls back; it is checked then.
                Err((Some(code), _)) if code == FAILED_TRANSACTION => {}
                Err((_, message)) => {
                    return Err(format!("always \"{name}\" could not be checked: {message}"));
                }
            }
        }
        Ok(())
    }

    async fn statement(&self, command: &Command, sql: &str) -> Result<Option<Edit>, String> {
        let (sql, expected) =
            (self.variables.expand(sql)?, Expected::of(command, &self.variables)?);
        let (repeatable, repeatable_if_failed) = retry_policy(&sql);
        let (started, mut pause, mut tries) = (Instant::now(), FIRST_PAUSE, 1);
        let mut earlier = None;
        let mismatch = loop {
            // A late try gets a moment too, or it would report a timeout in place of the
            // difference.
            let limit = self
                .timeout
                .saturating_sub(started.elapsed())
                .max(self.timeout.min(Duration::from_secs(1)));
            let answer = self.ask(&sql, limit).await;
            let Err(mismatch) = expected.check(&answer, &self.mask, &command.body) else {
                return Ok(None);
            };
            let again = match &answer {
                Answer::TimedOut => {
                    break earlier.filter(|_| limit <= Duration::from_secs(1)).unwrap_or(mismatch);
                }
                Answer::Rows(_) => repeatable,
                // The first error in a transaction is the one to show.
                Answer::Error(error) if error.code.as_deref() == Some(FAILED_TRANSACTION) => {
                    break earlier.unwrap_or(mismatch);
                }
                Answer::Error(error) => {
                    repeatable_if_failed && error.code.is_some() && !self.client.is_closed()
                }
            };
            let left = self.timeout.saturating_sub(started.elapsed());
            if !again || tries >= self.max_tries || left.is_zero() {
                break mismatch;
            }
            self.check_invariants().await?;
            tokio::time::sleep(pause.min(left)).await;
            (earlier, pause, tries) = (Some(mismatch), pause.mul_f64(1.5), tries + 1);
        };
        match mismatch.body.filter(|_| self.options.rewrite) {
            Some(body) => Ok(Some(Edit::new(command, body))),
            None if tries > 1 => Err(format!("{}\n(after {tries} tries)", mismatch.message)),
            None => Err(mismatch.message),
        }
    }
}
