//! Makes each call of a scalar function a checkpoint, in steps of bounded time and memory.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::interval_arithmetic::Interval;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::sort_properties::{ExprProperties, SortProperties};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExpressionPlacement, LogicalPlan, ReturnFieldArgs, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature,
};

use super::allowance::{Allowance, checkpoint};
use super::costs::Growth;
use super::{patterns, sizes};
use crate::pg::{SqlError, code};

/// A batch is halved until a call on it takes no more than these steps and bytes.
const BATCH_COST: f64 = (16 << 20) as f64;
/// The steps that a call on one row may take, since nothing can interrupt it.
const ROW_STEPS: f64 = 250e6;
/// The bytes of one result, outside a statement. The engine's must not depend on what else runs.
const RESULT_BYTES: usize = 128 << 20;
/// A result or a constant of up to this size is not worth counting.
const SMALL_BYTES: usize = 1 << 10;
/// A plan holds a constant in several places, and spells it out in names.
const CONSTANT_COPIES: usize = 4;

#[derive(Debug, PartialEq, Eq, Hash)]
struct Guarded {
    function: ScalarUDF,
    growth: Growth,
}

/// `function` with a guard, if it has none.
pub(crate) fn guard(function: &ScalarUDF) -> Option<Arc<ScalarUDF>> {
    let guarded = || Guarded { function: function.clone(), growth: Growth::of(function.name()) };
    function.inner().downcast_ref::<Guarded>().is_none().then(|| Arc::new(guarded().into()))
}

/// `function` with a guard. Its work must be in proportion to its arguments.
pub(crate) fn guard_linear(function: impl ScalarUDFImpl) -> ScalarUDF {
    Guarded { function: function.into(), growth: Growth::Linear }.into()
}

/// What is behind the guard of `function`, if it has one.
pub(crate) fn unguarded(function: &ScalarUDF) -> &dyn ScalarUDFImpl {
    function.inner().downcast_ref::<Guarded>().map_or(&**function.inner(), Guarded::inner)
}

/// A typed plan with a guard on each costly `LIKE` or `~`.
pub(crate) fn guard_patterns(plan: LogicalPlan) -> Result<LogicalPlan> {
    patterns::guard_plan(plan, guard_match)
}

fn guard_match(function: ScalarUDF) -> ScalarUDF {
    Guarded { function, growth: Growth::Matches }.into()
}

/// Holds room for a result that is about to be made.
fn reserve(bytes: usize) -> Result<Option<MemoryReservation>> {
    match Allowance::current() {
        Some(allowance) if bytes > SMALL_BYTES => allowance.reserve(bytes).map(Some),
        None if bytes > RESULT_BYTES => Err(SqlError::out_of_memory().into()),
        _ => Ok(None),
    }
}

/// Counts a result for `rows` rows towards the statement's memory.
fn count(result: &ColumnarValue, rows: usize) -> Result<()> {
    let Some(allowance) = Allowance::current() else { return Ok(()) };
    match result {
        ColumnarValue::Array(array) => match sizes::held(array) {
            bytes if bytes > SMALL_BYTES => Ok(allowance.track(array, bytes)?),
            _ => Ok(()),
        },
        ColumnarValue::Scalar(value) if value.size() <= SMALL_BYTES => Ok(()),
        ColumnarValue::Scalar(value) if rows > 1 => reserve(value.size() * rows).map(drop),
        ColumnarValue::Scalar(value) => Ok(allowance.take(CONSTANT_COPIES * value.size())?),
    }
}

impl Guarded {
    fn inner(&self) -> &dyn ScalarUDFImpl {
        &**self.function.inner()
    }

    fn invoke_in_steps(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays = args.args.iter().map(|arg| arg.to_array(1)).collect::<Result<Vec<_>>>()?;
        let arrays = Vec::from_iter(arrays.iter().map(|array| &**array));
        let (cost, all_rows) = (self.growth.cost(&arrays, args.return_type())?, args.number_rows);
        let varies = args.args.iter().any(|arg| matches!(arg, ColumnarValue::Array(_)));
        let rows = if varies { all_rows } else { 1 };
        let result = if rows > 1 && cost.steps.max(cost.bytes) * rows as f64 > BATCH_COST {
            let halves =
                [self.invoke_on(&args, 0..rows / 2)?, self.invoke_on(&args, rows / 2..rows)?];
            let _room = reserve(sizes::held(&halves[0]) + sizes::held(&halves[1]))?;
            ColumnarValue::Array(concat(&[&*halves[0], &*halves[1]])?)
        } else {
            let _room = reserve((cost.bytes * rows as f64) as usize)?;
            if rows > 0 && cost.steps > ROW_STEPS {
                let message = format!("the arguments of {} are too large", self.name());
                let hint = "One call cannot be interrupted, so it may take 250 million steps.";
                return Err(SqlError::new(code::PROGRAM_LIMIT_EXCEEDED, message).hint(hint).into());
            }
            self.inner().invoke_with_args(args)?
        };
        count(&result, all_rows).map(|()| result)
    }

    fn invoke_on(
        &self,
        all: &ScalarFunctionArgs,
        rows: std::ops::Range<usize>,
    ) -> Result<ArrayRef> {
        let part = all.args.iter().map(|arg| match arg {
            ColumnarValue::Array(array) => {
                ColumnarValue::Array(array.slice(rows.start, rows.len()))
            }
            constant => constant.clone(),
        });
        let args =
            ScalarFunctionArgs { args: part.collect(), number_rows: rows.len(), ..all.clone() };
        self.invoke_with_args(args)?.into_array(rows.len())
    }
}

impl ScalarUDFImpl for Guarded {
    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        checkpoint()?;
        let is_fixed = |field: &FieldRef| sizes::is_fixed(field.data_type());
        match is_fixed(&args.return_field) && args.arg_fields.iter().all(is_fixed) {
            true => self.inner().invoke_with_args(args),
            false => self.invoke_in_steps(args),
        }
    }

    /// Planning asks this of every call within an expression, for every call around it.
    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        checkpoint()?;
        self.inner().return_field_from_args(args)
    }

    fn with_updated_config(&self, config: &ConfigOptions) -> Option<ScalarUDF> {
        let function = self.inner().with_updated_config(config)?;
        Some(Self { function, growth: self.growth }.into())
    }

    fn name(&self) -> &str {
        self.inner().name()
    }

    fn aliases(&self) -> &[String] {
        self.inner().aliases()
    }

    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        self.inner().schema_name(args)
    }

    fn signature(&self) -> &Signature {
        self.inner().signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.inner().coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.inner().return_type(types)
    }

    fn is_strict(&self) -> bool {
        self.inner().is_strict()
    }

    fn simplify(&self, args: Vec<Expr>, info: &SimplifyContext) -> Result<ExprSimplifyResult> {
        match self.inner().simplify(args, info)? {
            // `regexp_like` becomes `~`.
            ExprSimplifyResult::Simplified(expr) if self.growth == Growth::Matches => {
                patterns::guard(expr, guard_match).map(ExprSimplifyResult::Simplified)
            }
            other => Ok(other),
        }
    }

    fn preimage(&self, args: &[Expr], of: &Expr, info: &SimplifyContext) -> Result<PreimageResult> {
        self.inner().preimage(args, of, info)
    }

    fn short_circuits(&self) -> bool {
        self.inner().short_circuits()
    }

    fn conditional_arguments<'a>(
        &self,
        args: &'a [Expr],
    ) -> Option<(Vec<&'a Expr>, Vec<&'a Expr>)> {
        self.inner().conditional_arguments(args)
    }

    fn evaluate_bounds(&self, inputs: &[&Interval]) -> Result<Interval> {
        self.inner().evaluate_bounds(inputs)
    }

    fn output_ordering(&self, inputs: &[ExprProperties]) -> Result<SortProperties> {
        self.inner().output_ordering(inputs)
    }

    fn placement(&self, args: &[ExpressionPlacement]) -> ExpressionPlacement {
        self.inner().placement(args)
    }
}
