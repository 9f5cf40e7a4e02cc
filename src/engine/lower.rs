//! Turns a DataFusion plan into the few operators that the engine renders, or names what it cannot.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, NullEquality};
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{
    self, Distinct, Expr, ExprSchemable, JoinType, LogicalPlan, TableSource, TableType, Volatility,
    lit, when,
};
use datafusion::optimizer::{self, Optimizer};
use datafusion::physical_plan::ExecutionPlan;

use super::eval::{Aggregate, Evaluator, Function, row_error};
use super::row::Row;
use super::store::Store;
use crate::dialect::semantics::is_set_operation;
use crate::pg::{SqlError, SqlResult};
use crate::session::extension::Planner;

/// A relation as the engine computes it. Where there are `keys`, they are a row's first columns.
#[derive(Debug)]
pub(super) enum Rel {
    Source(Arc<Store>),
    /// A binding of the recursion being defined.
    Variable(usize),
    /// The fixed point of one of these bindings.
    Recursive(Arc<Vec<Arc<Rel>>>, usize),
    Map(Arc<Rel>, Arc<Evaluator>),
    Filter(Arc<Rel>, Arc<Evaluator>),
    /// Gives the columns after the keys, of both sides.
    Join {
        left: Arc<Rel>,
        right: Arc<Rel>,
        keys: usize,
        nulls_match: bool,
        memory: usize,
    },
    /// Its input, until that takes this many bytes.
    Bounded(Arc<Rel>, usize),
    /// Gives the left's columns after the keys, less one copy for each on the right.
    Except {
        left: Arc<Rel>,
        right: Arc<Rel>,
        keys: usize,
    },
    /// With no keys, gives one row even for no input.
    Reduce {
        input: Arc<Rel>,
        keys: usize,
        aggregates: Vec<Aggregate>,
    },
    Union(Vec<Arc<Rel>>),
}

impl Rel {
    /// Visits each distinct relation that this one reads, inputs first, and then itself.
    pub fn walk<'a>(
        self: &'a Arc<Self>,
        seen: &mut BTreeSet<*const Self>,
        visit: &mut impl FnMut(&'a Arc<Self>),
    ) {
        if !seen.insert(Arc::as_ptr(self)) {
            return;
        }
        let inputs = match &**self {
            Self::Source(_) | Self::Variable(_) => Vec::new(),
            Self::Map(input, _)
            | Self::Filter(input, _)
            | Self::Bounded(input, _)
            | Self::Reduce { input, .. } => {
                vec![input]
            }
            Self::Join { left, right, .. } | Self::Except { left, right, .. } => vec![left, right],
            Self::Recursive(inputs, _) => inputs.iter().collect(),
            Self::Union(inputs) => inputs.iter().collect(),
        };
        inputs.into_iter().for_each(|input| input.walk(seen, visit));
        visit(self);
    }
}

/// A relation that SQL can name: an object, or a binding of `WITH MUTUALLY RECURSIVE`.
#[derive(Clone, Debug)]
pub(super) struct Relation {
    pub schema: SchemaRef,
    pub rel: Arc<Rel>,
    /// The objects that reading it depends on: for an object, itself.
    pub objects: BTreeSet<u64>,
    pub table_type: TableType,
}

impl Relation {
    pub fn behind(source: &Arc<dyn TableSource>) -> Option<Self> {
        source_as_provider(source).ok()?.downcast_ref::<Self>().cloned()
    }
}

#[async_trait]
impl TableProvider for Relation {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        self.table_type
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        Err(SqlError::unsupported("reading an object in the same query as pg_catalog").into())
    }
}

/// The name of the first thing in `plan` that a dataflow cannot maintain.
pub(super) fn obstacle(plan: &LogicalPlan) -> Option<String> {
    let mut found = None;
    let _ = plan.apply(|node| {
        found = node_obstacle(node);
        for expr in node.expressions() {
            expr.apply(|expr| {
                found = found.take().or_else(|| expr_obstacle(expr));
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        Ok(if found.is_some() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    found
}

fn node_obstacle(node: &LogicalPlan) -> Option<String> {
    use LogicalPlan as P;
    Some(match node {
        P::Projection(_) | P::Filter(_) | P::Aggregate(_) | P::Union(_) | P::Values(_) => {
            return None;
        }
        P::SubqueryAlias(_) | P::EmptyRelation(_) | P::Distinct(Distinct::All(_)) => return None,
        P::TableScan(scan) if Relation::behind(&scan.source).is_some() => return None,
        P::TableScan(scan) => format!("reading {}", scan.table_name),
        P::Join(join) => match join.join_type {
            JoinType::Inner => return None,
            JoinType::LeftAnti if is_set_operation(join) => return None,
            _ if is_set_operation(join) => "INTERSECT".into(),
            other => {
                format!("{} JOIN (an outer, semi or anti join)", other.to_string().to_uppercase())
            }
        },
        P::Distinct(_) => "DISTINCT ON".into(),
        P::Sort(_) => "ORDER BY".into(),
        P::Limit(_) => "LIMIT or OFFSET".into(),
        P::Window(_) => "a window function (OVER)".into(),
        P::Unnest(_) => "unnest or generate_series".into(),
        P::RecursiveQuery(_) => "WITH RECURSIVE (use WITH MUTUALLY RECURSIVE)".into(),
        P::Subquery(_) => "a LATERAL subquery".into(),
        other => other.display().to_string(),
    })
}

fn expr_obstacle(expr: &Expr) -> Option<String> {
    Some(match expr {
        Expr::AggregateFunction(call) if Function::named(call.func.name()).is_none() => {
            format!("the aggregate {}", call.func.name())
        }
        Expr::AggregateFunction(call) if call.params.args.len() > 1 => {
            "count of several columns".into()
        }
        Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable => {
            format!("the function {}, whose value changes by itself,", call.name())
        }
        Expr::Exists(_)
        | Expr::InSubquery(_)
        | Expr::ScalarSubquery(_)
        | Expr::SetComparison(_) => "a subquery in an expression".into(),
        Expr::OuterReferenceColumn(..) => "a correlated subquery".into(),
        Expr::GroupingSet(_) => "GROUPING SETS, ROLLUP or CUBE".into(),
        Expr::WindowFunction(_) => "a window function (OVER)".into(),
        _ => return None,
    })
}

/// Lowers plans, and collects the objects that they read.
pub(super) struct Lowering<'a> {
    state: &'a SessionState,
    memory: usize,
    pub objects: BTreeSet<u64>,
}

impl<'a> Lowering<'a> {
    pub fn new(planner: &'a Planner) -> Self {
        Self { state: planner.state(), memory: planner.memory(), objects: BTreeSet::new() }
    }

    pub fn lower(&mut self, plan: LogicalPlan) -> SqlResult<Arc<Rel>> {
        if let Some(what) = obstacle(&plan) {
            return Err(SqlError::unsupported(format!(
                "{what} in a maintained view or subscription"
            )));
        }
        // Just enough to find join keys, and to filter before joining.
        let optimizer = Optimizer::with_rules(vec![
            Arc::new(optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate::new()),
            Arc::new(optimizer::eliminate_cross_join::EliminateCrossJoin::new()),
            Arc::new(optimizer::push_down_filter::PushDownFilter::new()),
        ]);
        self.node(&optimizer.optimize(plan, self.state, |_, _| {})?)
    }

    fn evaluator(
        &self,
        exprs: impl IntoIterator<Item = Expr>,
        input: &DFSchema,
    ) -> SqlResult<Arc<Evaluator>> {
        Evaluator::new(exprs, input, self.state)
    }

    fn map(
        &mut self,
        input: &LogicalPlan,
        exprs: impl IntoIterator<Item = Expr>,
    ) -> SqlResult<Arc<Rel>> {
        Ok(Arc::new(Rel::Map(self.node(input)?, self.evaluator(exprs, input.schema())?)))
    }

    fn node(&mut self, plan: &LogicalPlan) -> SqlResult<Arc<Rel>> {
        use LogicalPlan as P;
        Ok(Arc::new(match plan {
            P::SubqueryAlias(alias) => return self.node(&alias.input),
            P::Projection(projection) => {
                return self.map(&projection.input, projection.expr.clone());
            }
            P::TableScan(scan) => {
                let relation = Relation::behind(&scan.source)
                    .ok_or_else(|| SqlError::unsupported(plan.display()))?;
                self.objects.extend(relation.objects);
                return Ok(relation.rel);
            }
            P::Filter(filter) => Rel::Filter(
                self.node(&filter.input)?,
                self.evaluator([filter.predicate.clone()], filter.input.schema())?,
            ),
            P::EmptyRelation(empty) => {
                Rel::Source(Store::constant(vec![Row::default(); empty.produce_one_row.into()]))
            }
            P::Values(values) => {
                let row = |exprs: &Vec<Expr>| {
                    let results = self
                        .evaluator(exprs.clone(), &DFSchema::empty())?
                        .evaluate(&[Row::default()]);
                    results
                        .into_iter()
                        .map(|result| result.map_err(|error| row_error(&error)))
                        .collect()
                };
                Rel::Source(Store::constant(
                    values.values.iter().map(row).collect::<SqlResult<Vec<Vec<_>>>>()?.concat(),
                ))
            }
            P::Union(union) => Rel::Union(
                union.inputs.iter().map(|input| self.node(input)).collect::<SqlResult<_>>()?,
            ),
            P::Distinct(Distinct::All(input)) => Rel::Reduce {
                input: self.node(input)?,
                keys: input.schema().fields().len(),
                aggregates: Vec::new(),
            },
            P::Aggregate(aggregate) => self.aggregate(aggregate)?,
            P::Join(join) => return self.join(join),
            other => return Err(SqlError::unsupported(other.display())),
        }))
    }

    fn aggregate(&mut self, plan: &logical_expr::Aggregate) -> SqlResult<Rel> {
        let (mut exprs, mut aggregates) = (plan.group_expr.clone(), Vec::new());
        for expr in &plan.aggr_expr {
            let Expr::AggregateFunction(call) = expr.clone().unalias_nested().data else {
                return Err(SqlError::unsupported(expr));
            };
            let function =
                Function::named(call.func.name()).ok_or_else(|| SqlError::unsupported(expr))?;
            let argument = call.params.args.first().cloned().unwrap_or(lit(true));
            exprs.push(match call.params.filter {
                Some(filter) => when(*filter, argument).end()?,
                None => argument,
            });
            aggregates.push(Aggregate {
                function,
                distinct: call.params.distinct,
                result: expr.get_type(plan.input.schema())?,
            });
        }
        Ok(Rel::Reduce {
            input: self.map(&plan.input, exprs)?,
            keys: plan.group_expr.len(),
            aggregates,
        })
    }

    fn join(&mut self, join: &logical_expr::Join) -> SqlResult<Arc<Rel>> {
        let (left_keys, right_keys): (Vec<_>, Vec<_>) = join.on.iter().cloned().unzip();
        let columns = |side: &LogicalPlan| side.schema().columns().into_iter().map(Expr::Column);
        let (keys, left) = (
            left_keys.len(),
            self.map(&join.left, left_keys.into_iter().chain(columns(&join.left)))?,
        );
        let right = self.map(&join.right, right_keys.into_iter().chain(columns(&join.right)))?;
        if join.join_type != JoinType::Inner {
            return Ok(Arc::new(Rel::Except { left, right, keys }));
        }
        let joined = Arc::new(Rel::Join {
            left,
            right,
            keys,
            nulls_match: join.null_equality == NullEquality::NullEqualsNull,
            memory: self.memory,
        });
        let Some(filter) = join.filter.clone() else { return Ok(joined) };
        Ok(Arc::new(Rel::Filter(
            joined,
            self.evaluator([filter], &join.left.schema().join(join.right.schema())?)?,
        )))
    }
}
