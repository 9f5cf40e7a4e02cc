//! One client's conversation: runs its statements, with its variables and its transaction.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::displayable;
use sqlparser::tokenizer::TokenWithSpan;

use super::extension::{Extension, Planner};
use super::rows::Rows;
use super::statement::CopyFormat;
use super::transaction::Transaction;
use super::variables::{DEFAULT_READ_ONLY, READ_ONLY};
use super::{Database, Statement, Variables, subscribe};
use crate::dialect::guards::allowance::{Allowance, Interrupt};
use crate::dialect::parse;
use crate::dialect::words::starts_with;
use crate::ledger::{Assignment, Input, Setting};
use crate::pg::{SqlError, SqlResult, Table, code};
use crate::sync::lock;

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
    /// Done, with this tag, but to less effect than the client may think.
    Warned(&'static str, SqlError),
    /// Rows, and the word that their count follows in the command tag.
    Rows(Rows, &'static str),
    Copy {
        rows: Rows,
        format: CopyFormat,
        header: bool,
    },
    /// The wire should forget this prepared statement, or all.
    Deallocate(Option<String>, &'static str),
}

pub(crate) struct Session {
    pub(super) database: Database,
    role: Role,
    pub variables: Variables,
    pub(super) transaction: Option<Transaction>,
    /// Whether the latest statement is one that changes something, for another thread to read.
    pub is_changing: Arc<AtomicBool>,
}

impl Session {
    pub fn new(database: Database, user: &str, name: &str, role: Role) -> Self {
        let variables = Variables::new(user, name, role == Role::Reader);
        let (database, is_changing) = (database.with_new_interrupt(), Arc::default());
        Self { database, role, variables, transaction: None, is_changing }
    }

    /// While this is raised, the session's statements and cursors fail.
    pub fn interrupt(&self) -> Interrupt {
        self.database.environment.interrupt.clone()
    }

    /// The allowance within which to plan a statement.
    pub fn allowance(&self) -> Arc<Allowance> {
        self.database.environment.allowance()
    }

    /// `Some(failed)` inside a transaction block.
    pub fn transaction_state(&self) -> Option<bool> {
        self.transaction.as_ref().filter(|own| own.is_block).map(|own| own.has_failed)
    }

    /// Notes that a statement failed, however late that showed, and gives the error to report.
    pub fn fail(&mut self, mut error: SqlError) -> SqlError {
        lock(&self.database.environment.assignments).clear();
        let Some(transaction) = &mut self.transaction else { return error };
        transaction.has_failed = true;
        transaction.cursors.clear();
        if std::mem::take(&mut transaction.has_committed_early) {
            let kept = "Earlier statements of this request have taken effect: definitions cannot \
                        be undone, nor can writes that a later statement needed.";
            error.hint = Some(error.hint.map_or(kept.into(), |own| format!("{own} {kept}")));
        }
        error
    }

    /// Ends the transaction of the statements that the client sent together, unless it is a block.
    pub fn end_request(&mut self) -> SqlResult<()> {
        self.obey_set_config()?;
        match &mut self.transaction {
            Some(block) if block.is_block => block.has_committed_early = false,
            _ => _ = self.end_transaction(true)?,
        }
        Ok(())
    }

    pub async fn script(mut self, sql: &str) -> SqlResult<Vec<Table>> {
        let tables = self.tables(sql).await.map_err(|error| self.fail(error))?;
        self.end_request().map(|()| tables)
    }

    async fn tables(&mut self, sql: &str) -> SqlResult<Vec<Table>> {
        let mut tables = Vec::new();
        for statement in Self::parse(sql)? {
            match self.allowance().scope(self.execute(statement)).await? {
                Outcome::Rows(rows, _) | Outcome::Copy { rows, .. } if rows.endless => {
                    return Err(SqlError::unsupported(
                        "SUBSCRIBE without a cursor, outside the Postgres wire,",
                    ));
                }
                Outcome::Rows(rows, _) | Outcome::Copy { rows, .. } => {
                    tables.push(rows.into_table().await?)
                }
                Outcome::Done(_) | Outcome::Warned(..) | Outcome::Deallocate(..) => {}
            }
        }
        Ok(tables)
    }

    /// Reads all of a script before any of it runs.
    pub fn parse(sql: &str) -> SqlResult<Vec<Statement>> {
        let parse = |tokens: &Vec<_>| Statement::parse(&parse::bind(tokens, &[])?);
        parse::split(sql)?.iter().map(parse).collect()
    }

    pub(super) fn check_not_failed(&self, statement: &Statement) -> SqlResult<()> {
        if self.transaction_state() != Some(true)
            || matches!(
                statement,
                Statement::Commit | Statement::Rollback | Statement::RollbackTo(_)
            )
        {
            return Ok(());
        }
        let message =
            "current transaction is aborted, commands ignored until end of transaction block";
        Err(SqlError::new(code::IN_FAILED_SQL_TRANSACTION, message))
    }

    pub async fn execute(&mut self, statement: Statement) -> SqlResult<Outcome> {
        self.check_not_failed(&statement)?;
        self.transaction();
        self.obey_set_config()?;
        let is_changing = matches!(statement, Statement::Write(_) | Statement::Define(_));
        self.is_changing.store(is_changing, SeqCst);
        let done = |tag: &str| Outcome::Done(tag.into());
        Ok(match statement {
            Statement::Query(_) | Statement::Subscribe { .. } => {
                Outcome::Rows(self.rows(statement).await?, "SELECT")
            }
            Statement::Copy { source, format, header } => {
                Outcome::Copy { rows: self.rows(*source).await?, format, header }
            }
            Statement::Explain(query) => Outcome::Rows(self.explain(&query).await?, "SELECT"),
            Statement::Write(statement) => Outcome::Done(self.write(&statement).await?),
            Statement::Define(statement) => {
                self.check_may_change(&statement[0].to_string().to_uppercase(), false)?;
                self.expose_writes()?;
                let planner = self.planner().await?;
                let tag = self.extension()?.define(&statement, &planner).await?;
                self.changed_for_good(&tag)
            }
            Statement::Begin { read_only } => {
                self.transaction().is_block = true;
                self.set_read_only(READ_ONLY, read_only)?;
                done("BEGIN")
            }
            Statement::SetTransaction { read_only } => {
                self.set_read_only(READ_ONLY, read_only)?;
                match self.transaction().check_is_block("SET TRANSACTION") {
                    Ok(()) => done("SET"),
                    Err(warning) => {
                        Outcome::Warned("SET", warning.hint("It ends with this request."))
                    }
                }
            }
            Statement::SetCharacteristics { read_only } => {
                self.set_read_only(DEFAULT_READ_ONLY, read_only)?;
                done("SET")
            }
            Statement::Savepoint(name) => {
                let current = self.variables.clone();
                self.transaction().save(name, &current).map(|()| done("SAVEPOINT"))?
            }
            Statement::Release(name) => {
                self.transaction().release(&name).map(|()| done("RELEASE"))?
            }
            Statement::RollbackTo(name) => {
                self.variables = self.transaction().roll_back_to(&name)?;
                done("ROLLBACK")
            }
            Statement::Commit => done(self.end_transaction(true)?),
            Statement::Rollback => done(self.end_transaction(false)?),
            Statement::Set { name, value, local } => {
                self.set(name.as_deref(), value.as_deref(), local)?;
                done(if value.is_some() { "SET" } else { "RESET" })
            }
            Statement::AlterSystem { name, value } => {
                self.alter_system(name.as_deref(), value.as_deref()).await?;
                self.changed_for_good("ALTER SYSTEM")
            }
            Statement::Retire(replica) => {
                self.check_may_change("ALTER SYSTEM", false)?;
                super::retire::retire(&self.database.hydralog, &replica).await?;
                self.changed_for_good("ALTER SYSTEM")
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
                self.set(None, None, false)?;
                Outcome::Deallocate(None, "DISCARD ALL")
            }
            Statement::Satisfied(tag) => done(tag),
        })
    }

    /// The open transaction, or a new one.
    pub(super) fn transaction(&mut self) -> &mut Transaction {
        self.transaction.get_or_insert_with(|| Transaction::begin(&mut self.variables))
    }

    fn changed_for_good(&mut self, tag: &str) -> Outcome {
        self.transaction().has_committed_early = true;
        Outcome::Done(tag.into())
    }

    fn expose_writes(&mut self) -> SqlResult<()> {
        match (&mut self.transaction, &self.database.extension) {
            (Some(transaction), Some(engine)) => transaction.expose_writes(&**engine),
            _ => Ok(()),
        }
    }

    pub(super) fn planner(&self) -> impl Future<Output = SqlResult<Planner>> + Send {
        self.database.planner(&self.variables)
    }

    fn extension(&self) -> SqlResult<&dyn Extension> {
        let hint = "Tables, views and clusters need the engine, which `hydralog serve` runs \
                    unless it reads --events.";
        self.database
            .extension
            .as_deref()
            .ok_or_else(|| SqlError::unsupported("creating or changing objects here").hint(hint))
    }

    pub(super) async fn rows(&mut self, statement: Statement) -> SqlResult<Rows> {
        let (Statement::Query(query) | Statement::Subscribe { query, .. }) = &statement else {
            return Err(SqlError::unsupported("reading from this statement"));
        };
        let planner = self.planner().await?;
        let (plan, reads_objects) = planner.plan_untyped(query, &[])?;
        if matches!(plan, LogicalPlan::Dml(_)) {
            return Err(SqlError::unsupported("a write inside a query"));
        }
        let mut plan = planner.analyze(plan)?;
        self.transaction().has_queried = true;
        if reads_objects {
            self.expose_writes()?;
        }
        if let Statement::Subscribe { options, by_episode, .. } = statement {
            return subscribe::start(
                self.database.clone(),
                planner,
                (plan, reads_objects),
                options,
                by_episode,
            )
            .await;
        }
        if reads_objects {
            plan = self.extension()?.compute(plan, &planner).await?;
        }
        planner.run(plan).await
    }

    async fn explain(&mut self, query: &[TokenWithSpan]) -> SqlResult<Rows> {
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
            _ if self.variables.is_read_only() => {
                (code::READ_ONLY_SQL_TRANSACTION, "cannot run in a read-only transaction")
            }
            Some(transaction) if transaction.is_block && !undoable => {
                (code::ACTIVE_SQL_TRANSACTION, "cannot run inside a transaction block")
            }
            _ => return Ok(()),
        };
        let prefix = if self.role == Role::Reader { "permission denied: " } else { "" };
        Err(SqlError::new(code, format!("{prefix}{what} {reason}")))
    }

    async fn write(&mut self, statement: &[TokenWithSpan]) -> SqlResult<String> {
        let inserts = starts_with(statement, "INSERT");
        self.check_may_change(if inserts { "INSERT" } else { "DELETE" }, inserts)?;
        let planner = self.planner().await?;
        let LogicalPlan::Dml(write) = planner.plan(statement, &[])? else {
            return Err(SqlError::unsupported("this form of write"));
        };
        // The table that an `INSERT` writes is named once without being read.
        if planner.objects_named() > usize::from(inserts) {
            self.expose_writes()?;
        }
        let (write, count) = self.extension()?.prepare_write(write, &planner).await?;
        self.transaction().hold(write);
        if !inserts {
            // Its rows must be gone before another session can delete them too.
            self.expose_writes()?;
        }
        Ok(if inserts { format!("INSERT 0 {count}") } else { format!("DELETE {count}") })
    }

    /// Commits if that `is_asked` and it has not failed, or else rolls back. Gives the command tag.
    fn end_transaction(&mut self, is_asked: bool) -> SqlResult<&'static str> {
        let Some(transaction) = self.transaction.take() else { return Ok("COMMIT") };
        let commit = is_asked && !transaction.has_failed;
        let (variables, writes) = transaction.end(commit);
        self.variables = variables;
        if !writes.is_empty() {
            self.extension()?.commit(writes)?;
        }
        Ok(if commit { "COMMIT" } else { "ROLLBACK" })
    }

    fn obey_set_config(&mut self) -> SqlResult<()> {
        let all = std::mem::take(&mut *lock(&self.database.environment.assignments));
        all.iter()
            .try_for_each(|(name, value, local)| self.set(Some(name), value.as_deref(), *local))
    }

    fn set_read_only(&mut self, name: &str, to: Option<bool>) -> SqlResult<()> {
        to.map_or(Ok(()), |to| self.set(Some(name), Some(&to.to_string()), false))
    }

    fn set(&mut self, name: Option<&str>, value: Option<&str>, local: bool) -> SqlResult<()> {
        let change = |variables: &mut Variables| match name {
            Some(name) => variables.set(name, value),
            None => {
                variables.reset_all();
                Ok(())
            }
        };
        let mut changed = self.variables.clone();
        change(&mut changed)?;
        if self.variables.is_read_only()
            && !changed.is_read_only()
            && self.transaction().has_queried
        {
            let message = "transaction read-write mode must be set before any query";
            return Err(SqlError::new(code::ACTIVE_SQL_TRANSACTION, message));
        }
        self.variables = changed;
        if local { Ok(()) } else { change(&mut self.transaction().lasting) }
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

    pub(super) fn show(&self, name: Option<&str>) -> SqlResult<Rows> {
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

impl Database {
    /// Runs the statements of `sql` in a new session, and gives the last one's rows.
    pub async fn query(&self, sql: &str) -> SqlResult<Table> {
        Ok(self.script(sql).await?.pop().unwrap_or_default())
    }

    /// Runs the statements of `sql` in a new session, and gives the rows of each that has any.
    pub async fn script(&self, sql: &str) -> SqlResult<Vec<Table>> {
        Session::new(self.clone(), "hydralog", "hydralog", Role::Admin).script(sql).await
    }
}
