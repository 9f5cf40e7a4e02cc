//! Queries on the engine's objects. Each runs as one transient export.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, mpsc};

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::{
    DmlStatement, Expr, LogicalPlan, LogicalPlanBuilder, TableType, WriteOp, cast, lit,
};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::budget::Usage;
use super::controller::{Controller, next};
use super::ddl;
use super::eval::{Evaluator, row_error};
use super::lower::{Lowering, Rel, Relation, obstacle};
use super::notice::Notice;
use super::objects::{Write, matching};
use super::row::{Diff, RESULT_ROWS, Row, too_many_rows};
use super::sink::Sink;
use super::state::Owner;
use super::worker::{Ack, Blueprint};
use crate::columns::values::batch_of;
use crate::dialect::words::{Words, starts_with};
use crate::pg::{SqlError, SqlResult, Value, code};
use crate::session::extension::{Planner, Publisher};
use crate::sync::lock;

/// A transient export, which is dropped with this unless it was finished.
pub(super) struct Transient {
    key: u64,
    workers: usize,
    /// Why it is dropped if its client just lets go.
    cause: &'static str,
    notices: mpsc::Sender<Notice>,
}

impl Drop for Transient {
    fn drop(&mut self) {
        let _ = self.notices.send(Notice::Abandoned(self.key, self.cause));
    }
}

fn launch(
    controller: &Mutex<Controller>,
    planner: &Planner,
    outputs: Vec<Arc<Rel>>,
    sink: Sink,
    owner: Owner,
    ack: Option<&Ack>,
) -> SqlResult<Transient> {
    let mut controller = lock(controller);
    if let Owner::Client(reads, _) = &owner {
        controller.check_exist(reads)?;
    }
    let replica = controller.cluster(planner.cluster())?.replica(planner.cluster_replica())?;
    let (replica, workers) = (replica.id, replica.workers.count());
    let cause = if matches!(sink, Sink::Peek(_)) { "canceled" } else { "closed" };
    let export_id = format!("t{}", next(&mut controller.last.transient));
    let (blueprint, usage) =
        (Blueprint { export_id, name: None, outputs, sink }, Usage::of_query(planner.allowance()));
    let key = controller.install(replica, blueprint, (owner, usage), ack);
    controller.schedule_with(ack);
    Ok(Transient { key, workers, cause, notices: controller.notices.clone() })
}

pub(super) async fn subscribe(
    controller: &Mutex<Controller>,
    plan: LogicalPlan,
    publisher: Publisher,
    planner: &Planner,
) -> SqlResult<Transient> {
    let (mut lowering, publisher) = (Lowering::new(planner), Arc::new(Mutex::new(publisher)));
    let (outputs, sink, (ack, installed)) =
        (vec![lowering.lower(plan)?], Sink::Subscribe(publisher.clone()), Ack::new());
    let owner =
        Owner::Client(lowering.objects, Box::new(move |error| lock(&publisher).fail(error)));
    let transient = launch(controller, planner, outputs, sink, owner, Some(&ack))?;
    drop(ack);
    let _ = installed.await;
    Ok(transient)
}

fn reads_objects(plan: &LogicalPlan) -> bool {
    let is_ours = |node: &LogicalPlan| match node {
        LogicalPlan::TableScan(scan) => Relation::behind(&scan.source).is_some(),
        _ => false,
    };
    let stop_at_ours = |node: &_| {
        Ok(if is_ours(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    matches!(plan.apply_with_subqueries(stop_at_ours), Ok(TreeNodeRecursion::Stop))
}

/// Replaces each largest part of `plan` that a dataflow can compute, in a fixed order.
fn replace_parts(
    plan: LogicalPlan,
    mut replace: impl FnMut(LogicalPlan) -> SqlResult<LogicalPlan>,
) -> SqlResult<LogicalPlan> {
    let replaced = plan.transform_down_with_subqueries(|node| {
        match reads_objects(&node) && obstacle(&node).is_none() {
            true => Ok(Transformed::new(replace(node)?, true, TreeNodeRecursion::Jump)),
            false => Ok(Transformed::no(node)),
        }
    })?;
    Ok(replaced.data)
}

/// Computes those parts in one dataflow. DataFusion does the rest, such as `ORDER BY`, on their
/// rows.
pub(super) async fn compute(
    controller: &Mutex<Controller>,
    plan: LogicalPlan,
    planner: &Planner,
) -> SqlResult<LogicalPlan> {
    let (mut lowering, mut outputs) = (Lowering::new(planner), Vec::new());
    replace_parts(plan.clone(), |part| {
        lowering.lower(part.clone()).map(|rel| outputs.push(rel)).map(|()| part)
    })?;
    if outputs.is_empty() {
        return Ok(plan);
    }
    let mut results = peek(controller, outputs, lowering.objects, planner).await?.into_iter();
    replace_parts(plan, |part| {
        let fields = part
            .schema()
            .fields()
            .iter()
            .enumerate()
            .map(|(at, field)| field.as_ref().clone().with_name(format!("c{at}")));
        let schema = Arc::new(arrow::datatypes::Schema::new(fields.collect::<Vec<_>>()));
        let batches = results
            .next()
            .unwrap_or_default()
            .chunks(8192)
            .map(|rows| batch_of(&schema, rows))
            .collect::<SqlResult<_>>()?;
        let scan = LogicalPlanBuilder::scan(
            "computed",
            provider_as_source(Arc::new(MemTable::try_new(schema, vec![batches])?)),
            None,
        )?;
        let names = scan.schema().columns().into_iter().zip(part.schema().iter());
        let renamed = names.map(|(column, (table, field))| {
            Expr::Column(column).alias_qualified(table.cloned(), field.name())
        });
        Ok(scan.project(renamed)?.build()?)
    })
}

/// The rows of each output as of now.
async fn peek(
    controller: &Mutex<Controller>,
    outputs: Vec<Arc<Rel>>,
    reads: BTreeSet<u64>,
    planner: &Planner,
) -> SqlResult<Vec<Vec<Row>>> {
    let ((reply, mut replies), mut results) =
        (tokio::sync::mpsc::unbounded_channel(), vec![Vec::new(); outputs.len()]);
    let sink = Sink::Peek(reply.clone());
    let owner = Owner::Client(reads, Box::new(move |error| drop(reply.send(Err(error)))));
    let (transient, mut rows) =
        (launch(controller, planner, outputs, sink, owner, None)?, Vec::new());
    // Waiting for every worker, not just the one with the rows, lets each report `hydrated`.
    for _ in 0..transient.workers {
        rows.extend(replies.recv().await.ok_or(crate::Error::Stopped)??);
    }
    let (ack, dropped) = Ack::new();
    {
        let mut controller = lock(controller);
        controller.drop_exports(None, Some(&ack), |key, _| key == transient.key);
        controller.schedule();
    }
    drop(ack);
    let _ = dropped.await;
    if rows.iter().map(|(_, copies)| copies).sum::<Diff>() > RESULT_ROWS as Diff {
        return Err(too_many_rows());
    }
    for ((output, row), copies) in rows {
        results[output].extend(std::iter::repeat_n(
            row.map_err(|error| row_error(&error))?,
            copies.max(0) as usize,
        ));
    }
    Ok(results)
}

pub(super) async fn prepare_write(
    controller: &Mutex<Controller>,
    write: DmlStatement,
    planner: &Planner,
) -> SqlResult<(Write, u64)> {
    let denied = || {
        SqlError::new(
            code::INSUFFICIENT_PRIVILEGE,
            format!("cannot write to the system relation {}", write.table_name),
        )
    };
    let target = Relation::behind(&write.target).ok_or_else(denied)?;
    let id = *target.objects.first().ok_or_else(denied)?;
    let (store, not_null) = lock(controller).table(id)?;
    if write.op == WriteOp::Delete {
        let (predicate, input) = match &*write.input {
            LogicalPlan::Filter(filter) => (filter.predicate.clone(), &*filter.input),
            all => (lit(true), all),
        };
        let plain = matches!(input, LogicalPlan::TableScan(_) | LogicalPlan::SubqueryAlias(_));
        if let Some(what) = obstacle(&write.input).or((!plain).then(|| "USING".into())) {
            return Err(SqlError::unsupported(format!("{what} in DELETE")));
        }
        let rows =
            matching(&store, &*Evaluator::new([predicate], input.schema(), planner.state())?)?;
        let count = rows.iter().map(|(_, copies)| *copies as u64).sum();
        return Ok((Write::Delete(id, rows), count));
    }
    let input = compute(controller, (*write.input).clone(), planner).await?;
    let rows = planner
        .collect(LogicalPlanBuilder::from(input).limit(0, Some(RESULT_ROWS + 1))?.build()?)
        .await?;
    if rows.len() > RESULT_ROWS {
        return Err(too_many_rows());
    }
    if let Some(at) = not_null.into_iter().find(|at| rows.iter().any(|row| row[*at] == Value::Null))
    {
        let message = format!(
            "null value in column \"{}\" violates not-null constraint",
            target.schema.field(at).name()
        );
        return Err(SqlError::new(code::NOT_NULL_VIOLATION, message));
    }
    let count = rows.len() as u64;
    Ok((Write::Insert(id, rows.into_iter().map(Row::from).collect()), count))
}

/// Plans `WITH MUTUALLY RECURSIVE name (column type, …) AS (query), … query`.
pub(super) fn plan_recursive(query: &[TokenWithSpan], planner: &Planner) -> SqlResult<LogicalPlan> {
    let (mut words, mut bindings) = (Words::new(&query[3..]), Vec::<(String, _, _)>::new());
    while bindings.is_empty() || words.take_token(Token::Comma) {
        let (name, (schema, _)) = (words.name()?, ddl::columns(&mut words, planner)?);
        words.expect("AS")?;
        if bindings.iter().any(|(own, ..)| *own == name) {
            return Err(SqlError::new(
                "42712",
                format!("WITH query name \"{name}\" specified more than once"),
            ));
        }
        bindings.push((name, schema, words.parenthesized()?));
    }
    let body = words.rest();
    if bindings
        .iter()
        .map(|binding| &binding.2)
        .chain([&body])
        .any(|query| starts_with(query, "WITH MUTUALLY"))
    {
        return Err(SqlError::unsupported(
            "WITH MUTUALLY RECURSIVE inside another (name a view instead)",
        ));
    }
    let named = |objects: &BTreeSet<u64>,
                 rel: &dyn Fn(usize) -> Rel|
     -> Vec<(String, Arc<dyn TableProvider>)> {
        let relation = |at, schema: &_| Relation {
            schema: Arc::clone(schema),
            rel: rel(at).into(),
            objects: objects.clone(),
            table_type: TableType::View,
        };
        bindings
            .iter()
            .enumerate()
            .map(|(at, (name, schema, _))| (name.clone(), Arc::new(relation(at, schema)) as _))
            .collect()
    };
    let (variables, mut lowering, mut rels) =
        (named(&BTreeSet::new(), &Rel::Variable), Lowering::new(planner), Vec::new());
    for (name, schema, query) in &bindings {
        let plan = planner.plan(query, &variables)?;
        let (declared, given) = (schema.fields().len(), plan.schema().fields().len());
        if declared != given {
            return Err(SqlError::new(
                code::SYNTAX_ERROR,
                format!("\"{name}\" declares {declared} columns, but its query has {given}"),
            ));
        }
        let columns = plan.schema().columns().into_iter().zip(schema.fields());
        let typed = columns.map(|(column, field)| {
            cast(Expr::Column(column), field.data_type().clone()).alias(field.name())
        });
        let rel = lowering.lower(LogicalPlanBuilder::from(plan).project(typed)?.build()?)?;
        rels.push(Arc::new(Rel::Bounded(rel, planner.memory())));
    }
    let rels = Arc::new(rels);
    planner.plan(&body, &named(&lowering.objects, &|at| Rel::Recursive(rels.clone(), at)))
}
