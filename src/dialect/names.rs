//! Resolves the names in a statement. Only relations can be named, so no statement reaches a file.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::catalog::{TableFunctionArgs, TableProvider};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, SchemaError, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, ScalarUDF, TableSource, WindowUDF,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::planner::SqlToRel;
use datafusion::sql::sqlparser::ast::Statement;

use super::syntax::{self, SessionFunctions};
use super::{PgTypes, aggregates, misplanned, misread, semantics, series};
use crate::pg::{SqlError, SqlResult, code};

pub(crate) struct Names<'a> {
    pub state: &'a SessionState,
    pub relation: &'a dyn Fn(&TableReference) -> Found,
    /// The functions that `state` lacks, because they depend on the statement.
    pub function: &'a dyn Fn(&str) -> Option<ScalarUDF>,
    /// Calls one of the catalog's table functions, if it has the name.
    pub table_function: &'a dyn Fn(&str, &[Expr]) -> Option<Found>,
}

type Found = SqlResult<Arc<dyn TableProvider>>;

impl Names<'_> {
    /// The statement's plan, with PostgreSQL's meaning but no types coerced yet.
    pub fn plan(
        &self,
        mut statement: Statement,
        functions: SessionFunctions,
    ) -> SqlResult<LogicalPlan> {
        let written = syntax::rewrite(&mut statement, functions)?;
        let blame = |error: DataFusionError| {
            if let DataFusionError::SchemaError(cause, _) = error.find_root()
                && let SchemaError::AmbiguousReference { field } = &**cause
                && written.merged.contains(&field.name)
            {
                return misread::merging();
            }
            error.into()
        };
        let plan = SqlToRel::new(self).sql_statement_to_plan(statement).map_err(blame)?;
        misplanned::check(&plan)?;
        let plan = semantics::rewrite(plan)?;
        misplanned::check_volatile_calls(&plan, written.volatile_calls).map(|()| plan)
    }
}

impl ContextProvider for Names<'_> {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        Ok(provider_as_source((self.relation)(&name)?))
    }

    fn get_table_function_source(
        &self,
        name: &str,
        args: Vec<Expr>,
    ) -> Result<Arc<dyn TableSource>> {
        if name == "pg_get_keywords" {
            return self.get_table_source(TableReference::partial("pg_catalog", name));
        }
        let context = SimplifyContext::builder()
            .with_config_options(self.state.config_options().clone())
            .with_query_execution_start_time(
                self.state.execution_props().query_execution_start_time,
            );
        let simplifier = ExprSimplifier::new(context.build());
        let constant = |arg: Expr| match simplifier
            .simplify(simplifier.coerce(semantics::rewrite_constant(arg)?, &DFSchema::empty())?)?
        {
            Expr::Literal(value, _) if value.data_type().is_integer() => {
                Ok(Expr::Literal(value.cast_to(&DataType::Int64)?, None))
            }
            other => Ok(other),
        };
        let args = args.into_iter().map(constant).collect::<Result<Vec<_>>>()?;
        if let Some(provider) = (self.table_function)(name, &args) {
            return Ok(provider_as_source(provider?));
        }
        let unknown =
            || SqlError::new(code::UNDEFINED_FUNCTION, format!("function {name} does not exist"));
        let name = if name == series::NARROW_SERIES { "generate_series" } else { name };
        let function = self.state.table_functions().get(name).ok_or_else(unknown)?;
        let args = series::arguments(args)?;
        Ok(provider_as_source(
            function.create_table_provider_with_args(TableFunctionArgs::new(&args, self.state))?,
        ))
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> Result<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        self.state.expr_planners()
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(PgTypes))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.state
            .scalar_functions()
            .get(name)
            .cloned()
            .or_else(|| (self.function)(name).map(Arc::new))
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.state.aggregate_functions().get(name).map(aggregates::while_planning)
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.state.window_functions().get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        self.state.config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        self.state.scalar_functions().keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.state.aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.state.window_functions().keys().cloned().collect()
    }
}
