//! Plans and runs the queries of one statement, all against one reading.

use std::cell::Cell;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::GreedyMemoryPool;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::sql::sqlparser::ast::{self, Statement};
use datafusion::sql::sqlparser::tokenizer::TokenWithSpan;
use futures::TryStreamExt;

use super::dialect::{BATCH_ROWS, metering, semantics};
use super::error::{SqlError, SqlResult};
use super::names::Names;
use super::reading::{DEFAULT_CLUSTER, Reading};
use super::session::Variables;
use super::{Database, Rows, Value, pg_catalog, relations, tokens};

/// Plans and runs queries on behalf of one statement.
pub struct Planner {
    pub(super) database: Database,
    pub(super) reading: Arc<Reading>,
    pub(super) variables: Variables,
    state: SessionState,
}

impl std::fmt::Debug for Planner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Planner").finish_non_exhaustive()
    }
}

impl Planner {
    /// A planner whose queries see every event recorded before this call.
    pub(crate) async fn begin(database: &Database, variables: &Variables) -> SqlResult<Self> {
        let reading =
            Reading::take(&database.hydralog, database.extension.as_deref(), variables.choice());
        Ok(Self::at(database, variables, reading.await?))
    }

    pub(super) fn at(database: &Database, variables: &Variables, reading: Reading) -> Self {
        let (mut state, reading) = ((*database.state).clone(), Arc::new(reading));
        state.config_mut().set_extension(reading.clone());
        state.mark_start_execution();
        // `now()` is the ledger's clock, which a recording or a test may have stopped.
        state.execution_props_mut().query_execution_start_time =
            Some(reading.snapshot.now().to_chrono());
        Self { database: database.clone(), reading, variables: variables.clone(), state }
    }

    /// The session's cluster.
    pub fn cluster(&self) -> &str {
        self.reading.choice.cluster.as_deref().unwrap_or(DEFAULT_CLUSTER)
    }

    /// The session's `cluster_replica`, if it set one.
    pub fn cluster_replica(&self) -> Option<&str> {
        self.reading.choice.replica.as_deref()
    }

    /// The bytes that the statement may use.
    pub fn memory(&self) -> usize {
        self.database.query_memory
    }

    /// DataFusion's state for this statement.
    pub fn state(&self) -> &SessionState {
        &self.state
    }

    /// The typed, unoptimized plan of a query, in which `extra` names relations before any other.
    pub fn plan(
        &self,
        query: &[TokenWithSpan],
        extra: &[(String, Arc<dyn TableProvider>)],
    ) -> SqlResult<LogicalPlan> {
        self.analyze(self.plan_untyped(query, extra)?.0)
    }

    pub(super) fn analyze(&self, plan: LogicalPlan) -> SqlResult<LogicalPlan> {
        Ok(self.state.analyzer().execute_and_check(plan, self.state.config_options(), |_, _| {})?)
    }

    /// Also says whether the plan reads the extension's objects.
    pub(super) fn plan_untyped(
        &self,
        query: &[TokenWithSpan],
        extra: &[(String, Arc<dyn TableProvider>)],
    ) -> SqlResult<(LogicalPlan, bool)> {
        let extension = self.database.extension.as_deref();
        if tokens::starts_with(query, "WITH MUTUALLY RECURSIVE") {
            let extension =
                extension.ok_or_else(|| SqlError::unsupported("recursion without an engine"))?;
            return Ok((extension.plan_recursive(query, self)?, true));
        }
        let reads_objects = Cell::new(false);
        let own = |name: &str| {
            let bound =
                extra.iter().find(|(own, _)| own == name).map(|(_, provider)| provider.clone());
            bound.or_else(|| extension?.relation(name)).inspect(|_| reads_objects.set(true))
        };
        let statement = tokens::parse(query)?;
        if !matches!(statement, Statement::Query(_) | Statement::Insert(_) | Statement::Delete(_)) {
            return Err(SqlError::unsupported(format!("{} here", query[0])));
        }
        let names = Names { state: &self.state, relations: &self.database.relations, own: &own };
        let plan =
            names.plan(statement, &|name, argument| self.session_function(name, argument))?;
        if matches!(plan, LogicalPlan::Ddl(_)) {
            return Err(SqlError::unsupported("SELECT INTO"));
        }
        Ok((plan, reads_objects.get()))
    }

    /// As [`Self::plan_untyped`], for a statement from a client, which may be about `pg_catalog`.
    pub(super) async fn plan_statement(
        &self,
        query: &[TokenWithSpan],
    ) -> SqlResult<(LogicalPlan, bool)> {
        if pg_catalog::is_read_by(query) {
            return Ok((pg_catalog::plan(self, query).await?, false));
        }
        self.plan_untyped(query, &[])
    }

    pub(super) fn session_function(
        &self,
        name: &str,
        argument: Option<&str>,
    ) -> Option<ast::Value> {
        let text = match (name, argument) {
            ("mz_version_num", None) => return Some(ast::Value::Number("2699900".into(), false)),
            ("version", None) => {
                format!(
                    "PostgreSQL {} (hydralog {})",
                    self.show("server_version")?,
                    env!("CARGO_PKG_VERSION")
                )
            }
            ("current_database" | "current_catalog", None) => self.show("database")?,
            ("current_schema", None) => "public".into(),
            ("current_user" | "session_user" | "current_role", None) => {
                self.show("session_authorization")?
            }
            ("current_setting", Some(name)) => self.show(name)?,
            _ => return None,
        };
        Some(ast::Value::SingleQuotedString(text))
    }

    fn show(&self, name: &str) -> Option<String> {
        self.variables.show(name, self.reading.snapshot.settings()).ok()
    }

    /// Runs a plan from [`Self::plan`] that reads none of the extension's objects, and gives its
    /// rows.
    pub async fn collect(&self, plan: LogicalPlan) -> SqlResult<Vec<Vec<Value>>> {
        self.run(plan).await?.into_values(self.memory()).await
    }

    /// The plan to execute, and the most rows that its batches may have.
    pub(super) async fn physical(
        &self,
        plan: LogicalPlan,
    ) -> SqlResult<(Arc<dyn ExecutionPlan>, usize)> {
        metering::check_windows(&plan)?;
        let plan = semantics::count_copies(relations::narrow_scans(plan)?)?;
        let plan = self.state.optimizer().optimize(plan, &self.state, |_, _| {})?;
        let rows = metering::batch_rows(&plan)?;
        let mut smaller = (rows < BATCH_ROWS).then(|| self.state.clone());
        if let Some(state) = &mut smaller {
            *state.config_mut() = state.config().clone().with_batch_size(rows);
        }
        let state = smaller.as_ref().unwrap_or(&self.state);
        let physical = state.query_planner().create_physical_plan(&plan, state).await?;
        Ok((metering::meter(relations::group_by_id(physical)?)?, rows))
    }

    pub(super) async fn run(&self, plan: LogicalPlan) -> SqlResult<Rows> {
        let (physical, rows) = self.physical(plan).await?;
        let runtime = RuntimeEnv {
            memory_pool: Arc::new(GreedyMemoryPool::new(self.database.query_memory)),
            disk_manager: Arc::new(
                DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled).build()?,
            ),
            ..(**self.state.runtime_env()).clone()
        };
        let config = self.state.config().clone().with_batch_size(rows);
        let context =
            TaskContext::default().with_session_config(config).with_runtime(Arc::new(runtime));
        let stream = execute_stream(physical, Arc::new(context))?;
        Ok(Rows::new(&stream.schema(), stream.map_err(SqlError::from)))
    }
}
