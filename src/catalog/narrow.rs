//! Works out from a query's filters and aggregates which rows a scan may leave out.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan};

use super::filters::{is_column, stages_named};
use super::scan::{Scan, Table};
use crate::columns::events::{Cell, Wanted};
use crate::columns::layout::Layout;
use crate::ledger::PerWorker;

/// Tells each scan directly under an aggregation which of its rows can affect the result.
pub(crate) fn narrow_scans(plan: LogicalPlan) -> Result<LogicalPlan> {
    let narrowed = plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::Aggregate(mut aggregate) => {
            let input = narrow(&aggregate.input, &aggregate, &mut Vec::new());
            aggregate.input = input.map_or(aggregate.input, Arc::new);
            Ok(Transformed::yes(LogicalPlan::Aggregate(aggregate)))
        }
        other => Ok(Transformed::no(other)),
    })?;
    Ok(narrowed.data)
}

fn narrow<'a>(
    plan: &'a LogicalPlan,
    aggregate: &Aggregate,
    filters: &mut Vec<&'a Expr>,
) -> Option<LogicalPlan> {
    let mut narrowed = plan.clone();
    match (plan, &mut narrowed) {
        (LogicalPlan::Filter(old), LogicalPlan::Filter(new)) => {
            filters.extend(split_conjunction(&old.predicate));
            new.input = Arc::new(narrow(&old.input, aggregate, filters)?);
        }
        (LogicalPlan::SubqueryAlias(old), LogicalPlan::SubqueryAlias(new)) => {
            new.input = Arc::new(narrow(&old.input, aggregate, filters)?);
        }
        (_, LogicalPlan::TableScan(scan)) => {
            let provider = source_as_provider(&scan.source).ok()?;
            let table = provider.downcast_ref::<Table>()?;
            let Scan::Ledger(Layout::Workers(
                cells,
                kind @ (PerWorker::Lifecycle | PerWorker::EpisodeEvents),
                _,
            )) = table.scan
            else {
                return None;
            };
            let scan_for =
                Scan::Ledger(Layout::Workers(cells, kind, wanted(cells, aggregate, filters)?));
            scan.source = provider_as_source(Arc::new(Table { scan: scan_for, ..table.clone() }));
        }
        _ => return None,
    }
    Some(narrowed)
}

fn wanted(cells: &[Cell], aggregate: &Aggregate, filters: &[&Expr]) -> Option<Wanted> {
    let of_episode =
        |name: &str| cells.iter().any(|cell| matches!(cell, Cell::Episode(c) if c.name == name));
    // Whether `expr` is the same for all rows of an episode, and else of one of its workers.
    let constant = |expr: &Expr, within_worker: bool| {
        let fixed = |name: &str| of_episode(name) || within_worker && name == "worker_id";
        let nested = datafusion::common::tree_node::TreeNode::exists(expr, |e| {
            Ok(matches!(
                e,
                Expr::Exists(_)
                    | Expr::InSubquery(_)
                    | Expr::ScalarSubquery(_)
                    | Expr::SetComparison(_)
            ))
        });
        matches!(nested, Ok(false))
            && !expr.is_volatile()
            && expr.column_refs().iter().all(|c| fixed(&c.name))
    };
    let mut wanted = Wanted { every: 0, by_worker: false, ..Wanted::ALL };
    let mut conditions: Vec<_> = aggregate.group_expr.iter().collect();
    for filter in filters {
        match stages_named(filter) {
            Some(set) => wanted.passing &= set,
            None => conditions.push(filter),
        }
    }
    conditions.iter().all(|expr| constant(expr, true)).then_some(())?;
    wanted.by_worker = !conditions.iter().all(|expr| constant(expr, false));
    for call in &aggregate.aggr_expr {
        let Expr::AggregateFunction(call) = call.clone().unalias() else { return None };
        let terms = call.params.filter.as_deref().map(split_conjunction).unwrap_or_default();
        let stages =
            terms.iter().filter_map(|term| stages_named(term)).fold(u8::MAX, |all, set| all & set);
        let by_time_alone = !wanted.by_worker
            && matches!(&call.params.args[..], [arg] if is_column(arg, "occurred_at"))
            && terms.iter().all(|term| stages_named(term).is_some());
        match call.func.name() {
            "min" if by_time_alone => wanted.earliest |= stages,
            "max" if by_time_alone => wanted.latest |= stages,
            _ => wanted.every |= stages,
        }
    }
    Some(wanted)
}
