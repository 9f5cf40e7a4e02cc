//! `sum` and `avg` of numbers that PostgreSQL would add exactly.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef};
use bigdecimal::BigDecimal;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};

use super::arithmetic::{quotient, read};
use super::held::nearest_float;
use crate::dialect::casts::out_of_range;
use crate::pg::{Type, Value};

/// It gives the float that is nearest to the exact result.
pub(super) fn function(is_mean: bool) -> Arc<AggregateUDF> {
    Arc::new(Sum { is_mean, signature: Signature::any(1, Volatility::Immutable) }.into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sum {
    is_mean: bool,
    signature: Signature,
}

impl AggregateUDFImpl for Sum {
    fn name(&self) -> &str {
        if self.is_mean { "avg" } else { "sum" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Running { is_mean: self.is_mean, sum: BigDecimal::default(), count: 0 }))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field = |part, ty| Arc::new(Field::new(format!("{}[{part}]", args.name), ty, true));
        Ok(vec![field("sum", DataType::Utf8), field("count", DataType::Int64)])
    }
}

#[derive(Debug)]
struct Running {
    is_mean: bool,
    sum: BigDecimal,
    count: i64,
}

/// The sum and the count of the values that are not NULL.
fn total(array: &ArrayRef) -> Result<(BigDecimal, i64)> {
    let (mut sum, mut count) = (BigDecimal::default(), 0);
    for value in Value::from_array(array)?.iter().filter(|value| **value != Value::Null) {
        sum += read(value)?;
        count += 1;
    }
    Ok((sum, count))
}

impl Accumulator for Running {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let (sum, count) = total(&values[0])?;
        self.sum += sum;
        self.count += count;
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let (sum, count) = total(&values[0])?;
        self.sum -= sum;
        self.count -= count;
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.sum += total(&states[0])?.0;
        self.count +=
            Value::from_array(&states[1])?.iter().filter_map(Value::as_f64).sum::<f64>() as i64;
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.sum.to_plain_string().into(), self.count.into()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let result = match self.count {
            0 => return Ok(ScalarValue::Float64(None)),
            count if self.is_mean => quotient(&self.sum, &count.into())?,
            _ => self.sum.clone(),
        };
        let float = nearest_float(&result).ok_or_else(|| out_of_range(&Type::Float8))?;
        Ok(float.to_scalar(&DataType::Float64)?)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.sum.digits() as usize
    }
}
