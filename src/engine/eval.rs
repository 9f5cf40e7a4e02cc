//! Evaluates expressions on rows with DataFusion, and aggregates groups. Errors become values.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::PhysicalExpr;

use super::row::{Diff, Fallible, Row};
use crate::columns::values::batch_of;
use crate::dialect::casts::out_of_range;
use crate::pg::{Float, SqlError, SqlResult, Type, Value, code};

pub(super) fn error_row(error: SqlError) -> Row {
    [error.code, error.message].map(|text| Value::Text(text.into())).into()
}

pub(super) fn row_error(row: &Row) -> SqlError {
    let mut texts = row.iter().filter_map(|value| value.to_text(&Type::Text));
    SqlError::new(&texts.next().unwrap_or_default(), texts.next().unwrap_or_default())
}

/// A schema with these types, any of which may be NULL.
pub(super) fn nullable(fields: impl IntoIterator<Item = (String, DataType)>) -> SchemaRef {
    Arc::new(Schema::new(
        fields.into_iter().map(|(name, ty)| Field::new(name, ty, true)).collect::<Vec<_>>(),
    ))
}

/// A list of expressions over one schema.
#[derive(Debug)]
pub(super) struct Evaluator {
    schema: SchemaRef,
    exprs: Vec<Arc<dyn PhysicalExpr>>,
}

impl Evaluator {
    pub fn new(
        exprs: impl IntoIterator<Item = Expr>,
        input: &DFSchema,
        state: &SessionState,
    ) -> SqlResult<Arc<Self>> {
        let simplifier = ExprSimplifier::new(
            SimplifyContext::builder().with_schema(Arc::new(input.clone())).build(),
        );
        let exprs = exprs.into_iter().map(|expr| {
            // Some functions, such as `coalesce`, exist only as what they simplify to.
            let expr = expr.unalias_nested().data;
            state.create_physical_expr(simplifier.simplify(expr.clone()).unwrap_or(expr), input)
        });
        let schema = nullable(
            input.fields().iter().map(|field| (field.name().clone(), field.data_type().clone())),
        );
        Ok(Arc::new(Self { schema, exprs: exprs.collect::<Result<_, _>>()? }))
    }

    /// The expressions' values for each row. A batch that fails is halved until the rows at
    /// fault are alone, so that each row's result depends on that row only.
    pub fn evaluate(&self, rows: &[Row]) -> Vec<Fallible> {
        let panicked =
            |_| Err(SqlError::new(code::INTERNAL_ERROR, "internal error: an expression panicked"));
        match catch_unwind(AssertUnwindSafe(|| self.evaluate_all(rows))).unwrap_or_else(panicked) {
            Ok(results) => results,
            Err(error) if rows.len() <= 1 => vec![Err(error_row(error)); rows.len()],
            Err(_) => {
                rows.chunks(rows.len().div_ceil(2)).flat_map(|half| self.evaluate(half)).collect()
            }
        }
    }

    fn evaluate_all(&self, rows: &[Row]) -> SqlResult<Vec<Fallible>> {
        let batch = batch_of(&self.schema, rows)?;
        let column = |expr: &Arc<dyn PhysicalExpr>| {
            Value::from_array(&expr.evaluate(&batch)?.into_array(rows.len())?)
        };
        let columns = self.exprs.iter().map(column).collect::<SqlResult<Vec<_>>>()?;
        Ok((0..rows.len())
            .map(|row| Ok(columns.iter().map(|column| column[row].clone()).collect()))
            .collect())
    }
}

/// One aggregate over one column of a group's rows.
#[derive(Clone, Debug)]
pub(super) struct Aggregate {
    pub function: Function,
    pub distinct: bool,
    pub result: DataType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Function {
    Count,
    Sum,
    Min,
    Max,
    Avg,
}

impl Function {
    pub fn named(name: &str) -> Option<Self> {
        let all = [
            ("count", Self::Count),
            ("sum", Self::Sum),
            ("min", Self::Min),
            ("max", Self::Max),
            ("avg", Self::Avg),
        ];
        all.into_iter().find(|function| function.0 == name).map(|function| function.1)
    }
}

impl Aggregate {
    /// The aggregate of values, each with its number of copies.
    pub fn apply<'a>(&self, values: impl Iterator<Item = (&'a Value, Diff)>) -> SqlResult<Value> {
        let mut values: Vec<_> =
            values.filter(|(value, copies)| **value != Value::Null && *copies > 0).collect();
        if self.distinct {
            values.sort();
            values.dedup_by_key(|(value, _)| *value);
            values.iter_mut().for_each(|(_, copies)| *copies = 1);
        }
        let count: i128 = values.iter().map(|(_, copies)| *copies).sum();
        let result = match self.function {
            Function::Count => i64::try_from(count).ok().map(Value::Int),
            _ if values.is_empty() => Some(Value::Null),
            Function::Min => values.iter().map(|(value, _)| *value).min().cloned(),
            Function::Max => values.iter().map(|(value, _)| *value).max().cloned(),
            Function::Sum => self.sum_over(&values, 1),
            Function::Avg => self.sum_over(&values, count),
        };
        result.ok_or_else(|| out_of_range(&Type::of(&self.result)))
    }

    /// The sum divided by `divisor`, or `None` on overflow.
    fn sum_over(&self, values: &[(&Value, Diff)], divisor: i128) -> Option<Value> {
        let exact = |to: i8| {
            values.iter().try_fold(0i128, |sum, (value, copies)| {
                let (digits, scale) = match value {
                    Value::Int(number) => (i128::from(*number), 0),
                    Value::Numeric(digits, scale) => (*digits, *scale),
                    _ => return None,
                };
                let scaled =
                    digits.checked_mul(10i128.checked_pow(u32::try_from(to - scale).ok()?)?)?;
                sum.checked_add(scaled.checked_mul(*copies)?)
            })
        };
        Some(match (&self.result, Type::of(&self.result)) {
            (DataType::Decimal128(_, scale), _) => Value::Numeric(exact(*scale)? / divisor, *scale),
            (_, ty) if ty.is_integer() => Value::Int(exact(0)?.try_into().ok()?),
            (_, Type::Interval) => {
                let add = |sum: crate::pg::Interval, (value, copies): &(&Value, Diff)| match value {
                    Value::Interval(interval) => {
                        sum.checked_add(interval.scale(|part| part * *copies as f64)?)
                    }
                    _ => None,
                };
                Value::Interval(
                    values
                        .iter()
                        .try_fold(Default::default(), add)?
                        .scale(|part| part / divisor as f64)?,
                )
            }
            _ => {
                let sum: f64 = values
                    .iter()
                    .filter_map(|(value, copies)| Some(value.as_f64()? * *copies as f64))
                    .sum();
                Value::Float(Float(sum / divisor as f64))
            }
        })
    }
}
