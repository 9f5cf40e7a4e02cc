//! Makes DataFusion read and answer SQL as PostgreSQL does, where the two differ, or refuse it.
//!
//! A statement passes [`guards::statement_size`] as tokens, [`syntax`] as a tree, [`operators`]
//! while it is planned, [`numeric`] and [`semantics`] as a plan, and [`guards::operators`] as it runs. What would
//! be wrong is refused by [`misread`] in the tree, and by [`misevaluated`], [`misplanned`] and [`subqueries`] in the plan.

mod aggregates;
pub(crate) mod arrays;
pub(crate) mod casts;
pub(crate) mod computed;
mod forms;
mod frames;
pub(crate) mod functions;
pub(crate) mod groups;
pub(crate) mod guards;
mod json;
mod misevaluated;
pub(crate) mod misplanned;
mod misread;
pub(crate) mod names;
mod numeric;
mod operators;
pub(crate) mod parse;
mod regex;
mod rows;
pub(crate) mod semantics;
mod series;
pub(crate) mod subqueries;
pub(crate) mod syntax;
mod time;
pub(crate) mod tree;
pub(crate) mod type_forms;
mod unify;
pub(crate) mod words;
mod zones;

use std::sync::Arc;

use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;

use self::guards::{calls, planning};
pub(crate) use self::operators::PgTypes;
use crate::columns::layout::BATCH_ROWS;
use crate::columns::types::UTC;

/// The state that every statement starts from.
pub(crate) fn base_state() -> SessionState {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut config =
        SessionConfig::new().with_target_partitions(cores.min(8)).with_batch_size(BATCH_ROWS);
    let options = config.options_mut();
    options.execution.time_zone = Some(UTC.to_string());
    options.sql_parser.dialect = datafusion::config::Dialect::PostgreSQL;
    // A view keeps its order, as in PostgreSQL.
    options.sql_parser.enable_subquery_sort_elimination = false;
    // Scans partition by export id, which serves any grouping that includes it.
    options.optimizer.subset_repartition_threshold = 1;
    // Only `regclass` and its like have metadata, and an optimized plan may lose it.
    options.execution.skip_physical_aggregate_schema_check = true;
    let mut builder = SessionStateBuilder::new()
        .with_config(config)
        .with_default_features()
        .with_optimizer_rules(planning::rules())
        .with_physical_optimizer_rules(planning::physical_rules());
    builder.expr_planners().get_or_insert_default().insert(0, Arc::new(operators::PgOperators));
    let scalar = builder.scalar_functions().get_or_insert_default();
    for function in scalar.iter_mut() {
        *function = calls::guard(function).unwrap_or_else(|| function.clone());
    }
    scalar.extend(functions::named().chain([Arc::new(numeric::mark())]));
    builder.build()
}
