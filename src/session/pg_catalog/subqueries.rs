//! Runs a subquery anew for each row that needs it.
//!
//! Clients' catalog queries have subqueries everywhere, and DataFusion runs only those that it can
//! turn into joins. The catalog is small, so here each becomes a function of the outer columns that
//! it names, which is called only where its `CASE` lets it be.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow::datatypes::FieldRef;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, UnnestOptions};
use datafusion::error::Result;
use datafusion::logical_expr::expr::SetQuantifier;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Expr, JoinType, LogicalPlan, LogicalPlanBuilder, ScalarUDF, Volatility, ident, lit, not,
};

use crate::dialect::arrays::{ARRAY_OF_ROWS, array_of};
use crate::dialect::computed::{self, Form};
use crate::dialect::semantics::map_keeping_names;
use crate::pg::{SqlError, SqlResult, Type, Value, code};
use crate::sync::lock;

/// Gives the rows of a plan that is not yet typed. It may block.
pub(in crate::session) type Run =
    Arc<dyn Fn(LogicalPlan) -> SqlResult<Vec<Vec<Value>>> + Send + Sync>;

/// What is wanted of a subquery's rows.
#[derive(Clone, Copy)]
enum Wanted {
    Existence,
    TheValue,
    AllValues,
}

struct Rewriter<'a> {
    run: &'a Run,
    quantified: &'a ScalarUDF,
    count: usize,
}

/// Replaces all subqueries in expressions. `quantified` is the function behind `ANY`.
pub(in crate::session) fn evaluate_by_row(
    plan: LogicalPlan,
    run: &Run,
    quantified: &ScalarUDF,
) -> Result<LogicalPlan> {
    let mut rewriter = Rewriter { run, quantified, count: 0 };
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let node = rewriter.lateral(&node)?.unwrap_or(node);
        let input = merge_schema(&node.inputs());
        map_keeping_names(node, |expr| {
            expr.transform_down(|expr| {
                Ok(rewriter.replace(&expr, &input)?.map_or(Transformed::no(expr), Transformed::yes))
            })
        })
    });
    Ok(rewritten?.data)
}

impl Rewriter<'_> {
    /// Replaces a join to a function of the rows before it, as in `FROM t, unnest(t.a)`.
    fn lateral(&mut self, node: &LogicalPlan) -> Result<Option<LogicalPlan>> {
        let LogicalPlan::Join(join) = node else { return Ok(None) };
        let (left, Ok([column])) =
            (join.left.schema(), <[_; 1]>::try_from(join.right.schema().columns()))
        else {
            return Ok(None);
        };
        let is_lateral = outer_columns(&join.right)?.iter().any(|own| left.has_column(&own.1));
        if !is_lateral || join.join_type != JoinType::Inner || !join.on.is_empty() {
            return Ok(None);
        }
        let all = self.call(&join.right, Wanted::AllValues, left)?;
        let (kept, item) =
            (Vec::from_iter(left.columns().into_iter().map(Expr::Column)), "lateral item");
        let named = ident(item).alias_qualified(column.relation, column.name);
        let plan = LogicalPlanBuilder::new_from_arc(join.left.clone())
            .project(kept.iter().cloned().chain([all.alias(item)]))?
            .unnest_column_with_options(
                Column::from_name(item),
                UnnestOptions::new().with_preserve_nulls(false),
            )?
            .project(kept.into_iter().chain([named]))?;
        plan.filter(join.filter.clone().unwrap_or(lit(true)))?.build().map(Some)
    }

    fn replace(&mut self, expr: &Expr, input: &DFSchema) -> Result<Option<Expr>> {
        let quantified = self.quantified;
        let compare = |value: &Expr, all: Expr, op: &str, is_all: bool| {
            quantified.call(vec![value.clone(), all, lit(op), lit(is_all)])
        };
        let negate = |expr, is_negated| if is_negated { not(expr) } else { expr };
        Ok(Some(match expr {
            Expr::ScalarSubquery(own) => self.call(&own.subquery, Wanted::TheValue, input)?,
            Expr::Exists(own) => {
                negate(self.call(&own.subquery.subquery, Wanted::Existence, input)?, own.negated)
            }
            Expr::InSubquery(own) => {
                let all = self.call(&own.subquery.subquery, Wanted::AllValues, input)?;
                negate(compare(&own.expr, all, "=", false), own.negated)
            }
            Expr::SetComparison(own) => {
                let all = self.call(&own.subquery.subquery, Wanted::AllValues, input)?;
                let op = own.op.to_string().replace("!=", "<>");
                compare(&own.expr, all, &op, own.quantifier == SetQuantifier::All)
            }
            Expr::ScalarFunction(call) if call.name() == ARRAY_OF_ROWS => match &call.args[..] {
                [Expr::ScalarSubquery(own)] => {
                    self.call(&own.subquery, Wanted::AllValues, input)?
                }
                _ => return Ok(None),
            },
            _ => return Ok(None),
        }))
    }

    fn call(&mut self, plan: &Arc<LogicalPlan>, wanted: Wanted, input: &DFSchema) -> Result<Expr> {
        let (plan, run) = (plan.clone(), self.run.clone());
        let outer = outer_columns(&plan)?;
        // What this query's rows lack belongs to one that is further out.
        let args =
            Vec::from_iter(outer.iter().map(|(field, column)| match input.has_column(column) {
                true => Expr::Column(column.clone()),
                false => Expr::OuterReferenceColumn(field.clone(), column.clone()),
            }));
        let first = plan.schema().fields().first().cloned();
        let item = first.as_ref().map_or(Type::Text, |field| Type::of(field.data_type()));
        let known = Mutex::new(HashMap::<Vec<Value>, Value>::new());
        let evaluate = Arc::new(move |args: &[&Value]| {
            let key = Vec::from_iter(args.iter().copied().cloned());
            if let Some(value) = lock(&known).get(&key) {
                return Ok(value.clone());
            }
            let value = wanted.of(run(bind(&plan, &outer, args)?)?)?;
            lock(&known).insert(key, value.clone());
            Ok(value)
        });
        self.count += 1;
        // The optimizer leaves a volatile call where it is, above the conditions that spare it.
        let name = format!("subquery {}", self.count);
        let function = computed::function(name, Volatility::Volatile, move |given| {
            let gives = match wanted {
                Wanted::Existence => Type::Bool,
                Wanted::TheValue => item.clone(),
                Wanted::AllValues => array_of(item.clone()),
            };
            let evaluate = evaluate.clone();
            let form = Form::new(computed::as_given(given), &gives, move |args| evaluate(args));
            Some(match (wanted, &first) {
                (Wanted::TheValue, Some(field)) => form.with_nulls().giving((**field).clone()),
                _ => form.with_nulls(),
            })
        });
        Ok(function.call(args))
    }
}

impl Wanted {
    fn of(self, rows: Vec<Vec<Value>>) -> SqlResult<Value> {
        let count = rows.len();
        let mut values = rows.into_iter().filter_map(|row| row.into_iter().next());
        match self {
            Self::Existence => Ok(Value::Bool(count > 0)),
            Self::AllValues => Ok(Value::Array(values.collect())),
            Self::TheValue if count <= 1 => Ok(values.next().unwrap_or(Value::Null)),
            Self::TheValue => {
                let message = "more than one row returned by a subquery used as an expression";
                Err(SqlError::new(code::CARDINALITY_VIOLATION, message))
            }
        }
    }
}

fn outer_columns(plan: &LogicalPlan) -> Result<Vec<(FieldRef, Column)>> {
    let mut all = Vec::<(FieldRef, Column)>::new();
    let mut note = |expr: &Expr| {
        if let Expr::OuterReferenceColumn(field, column) = expr
            && all.iter().all(|known| known.1 != *column)
        {
            all.push((field.clone(), column.clone()));
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply(|node| node.apply_expressions(|expr| expr.apply(&mut note)))?;
    Ok(all)
}

/// The plan with `values` in the place of its `outer` columns.
fn bind(
    plan: &LogicalPlan,
    outer: &[(FieldRef, Column)],
    values: &[&Value],
) -> Result<LogicalPlan> {
    let replace = |expr: Expr| {
        let Expr::OuterReferenceColumn(field, column) = &expr else {
            return Ok(Transformed::no(expr));
        };
        let value = outer.iter().zip(values).find(|(own, _)| own.1 == *column);
        let value = value.map_or(&Value::Null, |own| *own.1);
        Ok(Transformed::yes(lit(value.to_scalar(field.data_type())?)))
    };
    let bound = plan.clone().transform_up(|node| {
        // A function in `FROM` that named only those columns is an ordinary relation now.
        if let LogicalPlan::Subquery(lateral) = node {
            return Ok(Transformed::yes(Arc::unwrap_or_clone(lateral.subquery)));
        }
        map_keeping_names(node, |expr| expr.transform_up(replace))
    });
    Ok(bound?.data)
}
