//! Plans and runs the queries of one statement, all against one snapshot.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::sql::sqlparser::ast::{self, Statement};
use datafusion::sql::sqlparser::tokenizer::TokenWithSpan;
use futures::TryStreamExt;

use super::Variables;
use super::pg_catalog::{self, Assignments, Model, ObjectOids, UserRelation};
use super::rows::Rows;
use crate::catalog::snapshot::{DEFAULT_CLUSTER, StatementSnapshot};
use crate::catalog::{self, Relations};
use crate::columns::layout::BATCH_ROWS;
use crate::dialect::arrays::QUANTIFIED;
use crate::dialect::guards::allowance::{Allowance, Interrupt, QueryMemory};
use crate::dialect::guards::{calls, operators, planning};
use crate::dialect::names::Names;
use crate::dialect::words::starts_with;
use crate::dialect::{groups, misplanned, parse, semantics, subqueries};
use crate::pg::{SqlError, SqlResult, Value, code};

/// What planning asks of an extension.
pub(super) trait EngineRelations: Send + Sync {
    fn relation(&self, name: &str) -> Option<Arc<dyn TableProvider>>;

    fn plan_recursive(&self, query: &[TokenWithSpan], planner: &Planner) -> SqlResult<LogicalPlan>;
}

/// What every statement on one database is planned with.
#[derive(Clone)]
pub(super) struct Environment {
    pub relations: Arc<Relations>,
    pub state: Arc<SessionState>,
    pub engine: Option<Arc<dyn EngineRelations>>,
    pub memory: Arc<QueryMemory>,
    /// Stops whatever is planned with this.
    pub interrupt: Interrupt,
    pub object_oids: ObjectOids,
    pub assignments: Assignments,
}

impl Environment {
    pub fn allowance(&self) -> Arc<Allowance> {
        Allowance::new(&self.memory, &self.interrupt)
    }
}

/// Plans and runs queries on behalf of one statement.
pub struct Planner {
    pub(super) environment: Environment,
    pub(super) snapshot: Arc<StatementSnapshot>,
    pub(super) variables: Variables,
    state: SessionState,
    /// Pays for the rows that [`Self::collect`] gives.
    collected: Arc<Allowance>,
    /// Set up if the statement names anything of `pg_catalog`.
    catalog: OnceLock<SqlResult<Arc<Model>>>,
    /// How often it has named one of the extension's objects, and one of the catalog's relations.
    objects_named: AtomicUsize,
    catalog_named: AtomicUsize,
}

impl std::fmt::Debug for Planner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Planner").finish_non_exhaustive()
    }
}

impl Planner {
    pub(super) fn at(
        environment: &Environment,
        variables: &Variables,
        snapshot: StatementSnapshot,
    ) -> Self {
        let (mut state, snapshot) = ((*environment.state).clone(), Arc::new(snapshot));
        state.config_mut().set_extension(snapshot.clone());
        state.mark_start_execution();
        // `now()` is the ledger's clock, which a recording or a test may have stopped.
        state.execution_props_mut().query_execution_start_time =
            Some(snapshot.ledger.now().to_chrono());
        let (environment, variables) = (environment.clone(), variables.clone());
        Self::with_state(environment, variables, snapshot, state)
    }

    fn with_state(
        environment: Environment,
        variables: Variables,
        snapshot: Arc<StatementSnapshot>,
        state: SessionState,
    ) -> Self {
        let (collected, (catalog, objects_named, catalog_named)) =
            (environment.allowance(), Default::default());
        Self {
            environment,
            snapshot,
            variables,
            state,
            collected,
            catalog,
            objects_named,
            catalog_named,
        }
    }

    /// The session's cluster.
    pub fn cluster(&self) -> &str {
        self.snapshot.selection.cluster.as_deref().unwrap_or(DEFAULT_CLUSTER)
    }

    /// The session's `cluster_replica`, if it set one.
    pub fn cluster_replica(&self) -> Option<&str> {
        self.snapshot.selection.replica.as_deref()
    }

    /// The bytes that all statements together may use.
    pub fn memory(&self) -> usize {
        self.environment.memory.limit
    }

    /// A new account with that memory.
    pub(crate) fn allowance(&self) -> Arc<Allowance> {
        self.environment.allowance()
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

    pub(super) fn analyze(&self, mut plan: LogicalPlan) -> SqlResult<LogicalPlan> {
        planning::check_size(&plan)?;
        if self.catalog_named.load(Relaxed) > 0
            && self.objects_named() == 0
            && let Some(quantified) = self.state.scalar_functions().get(QUANTIFIED)
        {
            plan = pg_catalog::evaluate_by_row(plan, &self.runner(), quantified)?;
        }
        let options = self.state.config_options();
        let typed = self.state.analyzer().execute_and_check(plan, options, |_, _| {});
        Ok(calls::guard_patterns(typed.map_err(subqueries::blame_if_lost)?)?)
    }

    /// Runs plans for a function, which cannot wait for its own runtime, on a thread of their own.
    fn runner(&self) -> pg_catalog::Run {
        let (environment, variables) = (self.environment.clone(), self.variables.clone());
        let mut state = self.state.clone();
        state.config_mut().options_mut().execution.target_partitions = 1;
        let planner = Self::with_state(environment, variables, self.snapshot.clone(), state);
        Arc::new(move |plan| {
            let failed =
                |error: std::io::Error| SqlError::new(code::OUT_OF_MEMORY, error.to_string());
            let work =
                planner.allowance().scope(async { planner.collect(planner.analyze(plan)?).await });
            let run = || {
                tokio::runtime::Builder::new_current_thread()
                    .build()
                    .map_err(failed)?
                    .block_on(work)
            };
            std::thread::scope(|scope| {
                let thread = std::thread::Builder::new().stack_size(super::STACK_BYTES);
                let outcome = thread.spawn_scoped(scope, run).map_err(failed)?.join();
                outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })
    }

    /// How often the statement has named one of the extension's objects.
    pub(super) fn objects_named(&self) -> usize {
        self.objects_named.load(Relaxed)
    }

    fn catalog(&self) -> SqlResult<Arc<Model>> {
        let Environment { relations, engine, object_oids, .. } = &self.environment;
        let model = self.catalog.get_or_init(|| {
            let objects = self.snapshot.objects.objects.iter();
            let objects: Vec<UserRelation> = objects
                .filter_map(|own| Some((own, engine.as_ref()?.relation(&own.name)?.schema())))
                .collect();
            let settings = self.snapshot.ledger.settings();
            Model::new(relations, &objects, object_oids, &self.variables, settings).map(Arc::new)
        });
        model.clone()
    }

    /// Also says whether the plan reads the extension's objects.
    pub(super) fn plan_untyped(
        &self,
        query: &[TokenWithSpan],
        extra: &[(String, Arc<dyn TableProvider>)],
    ) -> SqlResult<(LogicalPlan, bool)> {
        let extension = self.environment.engine.as_deref();
        if starts_with(query, "WITH MUTUALLY RECURSIVE") {
            let extension =
                extension.ok_or_else(|| SqlError::unsupported("recursion without an engine"))?;
            return Ok((extension.plan_recursive(query, self)?, true));
        }
        let named_before = self.objects_named();
        let own = |name: &str| {
            let bound =
                extra.iter().find(|(own, _)| own == name).map(|(_, provider)| provider.clone());
            bound
                .or_else(|| extension?.relation(name))
                .inspect(|_| _ = self.objects_named.fetch_add(1, Relaxed))
        };
        let statement = parse::statement(query)?;
        if !matches!(statement, Statement::Query(_) | Statement::Insert(_) | Statement::Delete(_)) {
            return Err(SqlError::unsupported(format!("{} here", query[0])));
        }
        let Environment { relations, assignments, .. } = &self.environment;
        let path = relations.path(self.variables.search_path());
        // `pg_catalog` comes first, and then `public`, which holds the engine's objects.
        let relation = |name: &TableReference| {
            let schema = name.schema().unwrap_or("pg_catalog");
            if pg_catalog::has_table(schema, name.table()) {
                self.catalog_named.fetch_add(1, Relaxed);
                return pg_catalog::table(&*self.catalog()?, schema, name.table());
            }
            let own =
                name.schema().is_none_or(|schema| schema == "public").then(|| own(name.table()));
            own.flatten().map_or_else(|| relations.resolve(name, &path), Ok)
        };
        let function =
            |name: &str| pg_catalog::function(name, &|| self.catalog().ok(), assignments);
        let names = Names {
            state: &self.state,
            relation: &relation,
            function: &function,
            table_function: &|name, args| relations.call(name, args),
        };
        let plan = names.plan(statement, &|name, argument| self.session_function(name, argument));
        let plan = plan.map_err(pg_catalog::blame_us_if_built_in)?;
        if matches!(plan, LogicalPlan::Ddl(_)) {
            return Err(SqlError::unsupported("SELECT INTO"));
        }
        let plan = match self.catalog.get() {
            Some(Ok(model)) => pg_catalog::show_names(model, pg_catalog::order_attributes(plan)?)?,
            _ => plan,
        };
        Ok((plan, self.objects_named() > named_before))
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
            ("current_user" | "session_user" | "current_role" | "user", None) => {
                self.show("session_authorization")?
            }
            ("current_setting", Some(name)) => self.show(name)?,
            _ => return None,
        };
        Some(ast::Value::SingleQuotedString(text))
    }

    fn show(&self, name: &str) -> Option<String> {
        self.variables.show(name, self.snapshot.ledger.settings()).ok()
    }

    /// Runs a plan from [`Self::plan`] that reads none of the extension's objects, and gives its
    /// rows.
    pub async fn collect(&self, plan: LogicalPlan) -> SqlResult<Vec<Vec<Value>>> {
        self.run(plan).await?.into_values(&self.collected).await
    }

    /// The plan to execute, and the most rows that its batches may have.
    pub(super) async fn physical(
        &self,
        plan: LogicalPlan,
    ) -> SqlResult<(Arc<dyn ExecutionPlan>, usize)> {
        let volatile_calls = misplanned::volatile_calls(&plan)?;
        let plan = semantics::count_copies(catalog::narrow_scans(subqueries::rewrite(plan)?)?)?;
        let plan = self.state.optimizer().optimize(plan, &self.state, |_, _| {});
        let plan = plan.map_err(subqueries::blame_if_lost)?;
        misplanned::check_volatile_calls(&plan, volatile_calls)?;
        let plan = groups::rewrite(plan)?;
        let rows = planning::batch_rows(&plan, self.memory())?;
        let plan = planning::guard_functions(plan)?;
        let mut smaller = (rows < BATCH_ROWS).then(|| self.state.clone());
        if let Some(state) = &mut smaller {
            *state.config_mut() = state.config().clone().with_batch_size(rows);
        }
        let state = smaller.as_ref().unwrap_or(&self.state);
        let physical = state.query_planner().create_physical_plan(&plan, state).await;
        let physical = physical.map_err(subqueries::blame_if_lost)?;
        Ok((catalog::group_by_id(physical)?, rows))
    }

    pub(super) async fn run(&self, plan: LogicalPlan) -> SqlResult<Rows> {
        let allowance = self.allowance();
        let (physical, rows) = allowance.clone().scope(self.physical(plan)).await?;
        let physical = operators::guard(physical, &allowance, rows)?;
        let runtime = RuntimeEnv {
            memory_pool: allowance.clone(),
            disk_manager: Arc::new(
                DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled).build()?,
            ),
            ..(**self.state.runtime_env()).clone()
        };
        let config = self.state.config().clone().with_batch_size(rows);
        let context =
            TaskContext::default().with_session_config(config).with_runtime(Arc::new(runtime));
        let stream = execute_stream(physical, Arc::new(context))?;
        // Tasks that are deep in a join do not notice that their stream has gone.
        let (schema, stop) = (stream.schema(), allowance.stop_on_drop());
        let batches = stream.map_err(move |error| {
            let _ = &stop;
            SqlError::from(error)
        });
        Ok(Rows::new(&schema, batches))
    }
}
