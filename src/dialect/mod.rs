//! Makes DataFusion read and answer SQL as PostgreSQL does, where the two differ.
//!
//! A statement passes [`limits`] as tokens, [`syntax`] as a tree, [`operators`] while it is
//! planned, [`semantics`] as a plan, and [`metering`] as it runs.

#[path = "aggregates.rs"]
mod aggregates;
#[path = "functions.rs"]
pub(crate) mod functions;
#[path = "../sql/dialect/hunger.rs"]
mod hunger;
#[path = "guards/statement_size.rs"]
pub(crate) mod limits;
#[path = "../sql/dialect/metering.rs"]
pub(crate) mod metering;
#[path = "operators.rs"]
mod operators;
#[path = "semantics.rs"]
pub(crate) mod semantics;
#[path = "syntax.rs"]
pub(crate) mod syntax;

use std::sync::Arc;

use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;

pub(super) use self::operators::PgTypes;
use super::types::UTC;

/// Rows in a batch.
pub(super) const BATCH_ROWS: usize = 8192;

/// The state that every statement starts from.
pub(super) fn base_state() -> SessionState {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut config =
        SessionConfig::new().with_target_partitions(cores.min(8)).with_batch_size(BATCH_ROWS);
    let options = config.options_mut();
    options.execution.time_zone = Some(UTC.to_string());
    options.sql_parser.dialect = datafusion::config::Dialect::PostgreSQL;
    // Scans partition by export id, which serves any grouping that includes it.
    options.optimizer.subset_repartition_threshold = 1;
    let mut builder = SessionStateBuilder::new().with_config(config).with_default_features();
    builder.expr_planners().get_or_insert_default().insert(0, Arc::new(operators::PgOperators));
    let scalar = builder.scalar_functions().get_or_insert_default();
    hunger::guard_all(scalar);
    scalar.extend(functions::named());
    builder.build()
}
