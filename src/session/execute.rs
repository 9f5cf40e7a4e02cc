//! One client's conversation: its variables, its transaction and its cursors.

#![cfg_attr(not(feature = "server"), allow(dead_code, reason = "only the wire uses all of it"))]

#[path = "cursor.rs"]
mod cursor;
#[path = "describe.rs"]
mod describe;
#[path = "statement.rs"]
mod statement;
#[path = "variables.rs"]
mod variables;

use std::collections::HashMap;

use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::displayable;

#[cfg(feature = "server")]
pub(crate) use self::describe::Prepared;
pub(crate) use self::statement::Statement;
pub(crate) use self::variables::Variables;
use super::error::{SqlError, SqlResult, code};
use super::extension::{Extension, Planner, Write};
use super::{Database, Rows, Table, subscribe, tokens};
use crate::ledger::{Assignment, Input, Setting};

/// What a login may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Admin,
    /// May query, but not change settings, objects or rows.
    Reader,
}

/// What a statement gives.
pub(crate) enum Outcome {
    Done(String),
    /// Rows, and the word that their count follows in the command tag.
    Rows(Rows, &'static str),
    Copy {
        rows: Rows,
        csv: bool,
        header: bool,
    },
    /// The wire should forget this prepared statement, or all.
    Deallocate(Option<String>, &'static str),
}

struct Transaction {
    failed: bool,
    read_only: bool,
    /// The variables to return to on a rollback, and on a commit.
    before: Variables,
    lasting: Variables,
    writes: Vec<Write>,
    cursors: HashMap<String, cursor::Cursor>,
}

pub(crate) struct Session {
    database: Database,
    role: Role,
    pub variables: Variables,
    transaction: Option<Transaction>,
}

impl Session {
    pub fn new(database: Database, user: &str, name: &str, role: Role) -> Self {
        Self { database, role, variables: Variables::new(user, name), transaction: None }
    }

    /// `Some(failed)` inside a transaction block.
    pub fn transaction_state(&self) -> Option<bool> {
        self.transaction.as_ref().map(|transaction| transaction.failed)
    }

    /// Notes that a statement failed, however late that showed.
    pub fn fail(&mut self) {
        if let Some(transaction) = &mut self.transaction {
            transaction.failed = true;
            transaction.cursors.clear();
        }
    }

    pub async fn script(mut self, sql: &str) -> SqlResult<Vec<Table>> {
        let mut tables = Vec::new();
        for statement in Self::parse(sql)? {
            match self.execute(statement).await? {
                Outcome::Rows(rows, _) | Outcome::Copy { rows, .. } if rows.endless => {
                    return Err(SqlError::unsupported(
                        "SUBSCRIBE without a cursor, outside the Postgres wire,",
                    ));
                }
                Outcome::Rows(rows, _) | Outcome::Copy { rows, .. } => {
                    tables.push(rows.into_table().await?)
                }
                Outcome::Done(_) | Outcome::Deallocate(..) => {}
            }
        }
        Ok(tables)
    }

    /// Reads all of a script before any of it runs.
    pub fn parse(sql: &str) -> SqlResult<Vec<Statement>> {
        let parse = |tokens: &Vec<_>| Statement::parse(&tokens::bind(tokens, &[])?);
        tokens::split(sql)?.iter().map(parse).collect()
    }

    fn check_not_failed(&self, statement: &Statement) -> SqlResult<()> {
        if self.transaction_state() != Some(true)
            || matches!(statement, Statement::Commit | Statement::Rollback)
        {
            return Ok(());
        }
        let message =
            "current transaction is aborted, commands ignored until end of transaction block";
        Err(SqlError::new(code::IN_FAILED_SQL_TRANSACTION, message))
    }

    pub async fn execute(&mut self, statement: Statement) -> SqlResult<Outcome> {
        self.check_not_failed(&statement)?;
        let done = |tag: &str| Outcome::Done(tag.into());
        Ok(match statement {
            Statement::Query(_) | Statement::Subscribe { .. } => {
                Outcome::Rows(self.rows(statement).await?, "SELECT")
            }
            Statement::Copy { source, csv, header } => {
                Outcome::Copy { rows: self.rows(*source).await?, csv, header }
            }
            Statement::Explain(query) => Outcome::Rows(self.explain(&query).await?, "SELECT"),
            Statement::Write(statement) => Outcome::Done(self.write(&statement).await?),
            Statement::Define(statement) => {
                self.check_may_change(&statement[0].to_string().to_uppercase(), false)?;
                let planner = self.planner().await?;
                Outcome::Done(self.extension()?.define(&statement, &planner).await?)
            }
            Statement::Begin { read_only } => {
                let (before, lasting) = (self.variables.clone(), self.variables.clone());
                let (writes, cursors) = Default::default();
                self.transaction.get_or_insert(Transaction {
                    failed: false,
                    read_only,
                    before,
                    lasting,
                    writes,
                    cursors,
                });
                done("BEGIN")
            }
            Statement::Commit => done(self.end_transaction(true)?),
            Statement::Rollback => done(self.end_transaction(false)?),
            Statement::Set { name, value, local } => {
                self.set(name.as_deref(), value.as_deref(), local)?;
                done(if value.is_some() { "SET" } else { "RESET" })
            }
            Statement::AlterSystem { name, value } => {
                self.alter_system(name.as_deref(), value.as_deref()).await?;
                done("ALTER SYSTEM")
            }
            Statement::Show(name) => Outcome::Rows(self.show(name.as_deref())?, "SHOW"),
            Statement::Declare { name, source } => {
                self.declare(name, *source).await?;
                done("DECLARE CURSOR")
            }
            Statement::Fetch { name, count, timeout } => {
                Outcome::Rows(self.cursor(&name)?.fetch(count, timeout), "FETCH")
            }
            Statement::Close(name) => {
                self.close(name.as_deref())?;
                done("CLOSE CURSOR")
            }
            Statement::Deallocate(name) => Outcome::Deallocate(name, "DEALLOCATE"),
            Statement::DiscardAll => {
                self.variables.reset_all();
                Outcome::Deallocate(None, "DISCARD ALL")
            }
            Statement::Satisfied(tag) => done(tag),
        })
    }

    fn planner(&self) -> impl Future<Output = SqlResult<Planner>> + Send {
        Planner::begin(&self.database, &self.variables)
    }

    fn extension(&self) -> SqlResult<&dyn Extension> {
        let hint = "Tables, views and clusters need the engine, which `hydralog serve` runs \
                    unless it reads --events.";
        self.database
            .extension
            .as_deref()
            .ok_or_else(|| SqlError::unsupported("creating or changing objects here").hint(hint))
    }

    async fn rows(&mut self, statement: Statement) -> SqlResult<Rows> {
        let (Statement::Query(query) | Statement::Subscribe { query, .. }) = &statement else {
            return Err(SqlError::unsupported("reading from this statement"));
        };
        let planner = self.planner().await?;
        let (plan, reads_objects) = planner.plan_statement(query).await?;
        if matches!(plan, LogicalPlan::Dml(_)) {
            return Err(SqlError::unsupported("a write inside a query"));
        }
        let mut plan = planner.analyze(plan)?;
        if reads_objects
            && self.transaction.as_ref().is_some_and(|transaction| !transaction.writes.is_empty())
        {
            return Err(SqlError::unsupported(
                "reading objects after writing in the same transaction",
            ));
        }
        if let Statement::Subscribe { options, by_episode, .. } = statement {
            return subscribe::start(planner, (plan, reads_objects), options, by_episode).await;
        }
        if reads_objects {
            plan = self.extension()?.compute(plan, &planner).await?;
        }
        planner.run(plan).await
    }

    async fn explain(
        &mut self,
        query: &[datafusion::sql::sqlparser::tokenizer::TokenWithSpan],
    ) -> SqlResult<Rows> {
        let planner = self.planner().await?;
        let (plan, reads_objects) = planner.plan_untyped(query, &[])?;
        let plan = planner.analyze(plan)?;
        let text = match reads_objects {
            true => plan.display_indent().to_string(),
            false => {
                displayable(planner.physical(plan).await?.0.as_ref()).indent(false).to_string()
            }
        };
        Rows::text(&["QUERY PLAN"], text.lines().map(|line| vec![line.into()]).collect())
    }

    /// `undoable` says that a transaction can hold the change back until it commits.
    fn check_may_change(&self, what: &str, undoable: bool) -> SqlResult<()> {
        let (code, reason) = match &self.transaction {
            _ if self.role == Role::Reader => {
                (code::INSUFFICIENT_PRIVILEGE, "is denied to a read-only login")
            }
            Some(transaction) if transaction.read_only => {
                (code::READ_ONLY_SQL_TRANSACTION, "cannot run in a read-only transaction")
            }
            Some(_) if !undoable => {
                (code::ACTIVE_SQL_TRANSACTION, "cannot run inside a transaction block")
            }
            _ => return Ok(()),
        };
        let prefix = if self.role == Role::Reader { "permission denied: " } else { "" };
        Err(SqlError::new(code, format!("{prefix}{what} {reason}")))
    }

    async fn write(
        &mut self,
        statement: &[datafusion::sql::sqlparser::tokenizer::TokenWithSpan],
    ) -> SqlResult<String> {
        let inserts = tokens::starts_with(statement, "INSERT");
        self.check_may_change(if inserts { "INSERT" } else { "DELETE" }, inserts)?;
        let planner = self.planner().await?;
        let LogicalPlan::Dml(write) = planner.plan(statement, &[])? else {
            return Err(SqlError::unsupported("this form of write"));
        };
        let (write, count) = self.extension()?.prepare_write(write, &planner).await?;
        match &mut self.transaction {
            Some(transaction) => transaction.writes.push(write),
            None => self.extension()?.commit(vec![write])?,
        }
        Ok(if inserts { format!("INSERT 0 {count}") } else { format!("DELETE {count}") })
    }

    fn end_transaction(&mut self, commit: bool) -> SqlResult<&'static str> {
        let commit = commit && self.transaction_state() != Some(true);
        if let Some(transaction) = self.transaction.take() {
            self.variables = if commit { transaction.lasting } else { transaction.before };
            if commit && !transaction.writes.is_empty() {
                self.extension()?.commit(transaction.writes)?;
            }
        }
        Ok(if commit { "COMMIT" } else { "ROLLBACK" })
    }

    fn set(&mut self, name: Option<&str>, value: Option<&str>, local: bool) -> SqlResult<()> {
        if local && self.transaction.is_none() {
            return self.variables.clone().set(name.unwrap_or_default(), value);
        }
        let lasting = self
            .transaction
            .as_mut()
            .filter(|_| !local)
            .map(|transaction| &mut transaction.lasting);
        for variables in lasting.into_iter().chain([&mut self.variables]) {
            match name {
                Some(name) => variables.set(name, value)?,
                None => variables.reset_all(),
            }
        }
        Ok(())
    }

    async fn alter_system(&mut self, name: Option<&str>, value: Option<&str>) -> SqlResult<()> {
        self.check_may_change("ALTER SYSTEM", false)?;
        let inputs = match (name, value) {
            (Some(name), Some(value)) => vec![Input::Set(Assignment::parse(name, value)?)],
            (Some(name), None) => vec![Input::Reset(Setting::named(name)?)],
            (None, _) => Setting::all().map(Input::Reset).collect(),
        };
        self.database.hydralog.submit_async(inputs).await?;
        self.database.extension.iter().for_each(|extension| extension.settings_changed());
        Ok(())
    }

    fn show(&self, name: Option<&str>) -> SqlResult<Rows> {
        let settings = self.database.hydralog.settings();
        if let Some(name) = name {
            return Rows::text(&[name], vec![vec![self.variables.show(name, &settings)?]]);
        }
        let system =
            Setting::all().map(|s| vec![s.name().into(), settings.show(s), s.description().into()]);
        let own = self.variables.all().map(|(name, value)| {
            vec![name.into(), value.into(), "Set for each connection.".into()]
        });
        Rows::text(&["name", "setting", "description"], system.chain(own).collect())
    }
}
