//! `min`, `max`, `sum` and `avg` of intervals, by length and with PostgreSQL's spelling.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};

use super::functions::out_of_range;
use crate::sql::types::{Interval, Type, Value};

/// The aggregate to use instead of the one called `name`, for an argument of type `arg`.
pub(super) fn replacement(name: &str, arg: &DataType) -> Option<Arc<AggregateUDF>> {
    let name = ["min", "max", "sum", "avg"].into_iter().find(|known| *known == name)?;
    // Durations already order by length.
    let needed = matches!(arg, DataType::Interval(_))
        || Type::of(arg) == Type::Interval && !name.starts_with('m');
    let signature = Signature::any(1, Volatility::Immutable);
    needed.then(|| Arc::new(IntervalAggregate { name, signature }.into()))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct IntervalAggregate {
    name: &'static str,
    signature: Signature,
}

impl AggregateUDFImpl for IntervalAggregate {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(Type::Interval.arrow())
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Running { name: self.name, value: None, count: 0 }))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field = |part, ty| Arc::new(Field::new(format!("{}[{part}]", args.name), ty, true));
        Ok(vec![field("value", Type::Interval.arrow()), field("count", DataType::Int64)])
    }
}

#[derive(Debug)]
struct Running {
    name: &'static str,
    value: Option<Interval>,
    count: i64,
}

impl Running {
    fn add(&mut self, intervals: &ArrayRef) -> Result<i64> {
        let mut added = 0;
        for value in Value::from_array(intervals)? {
            let Value::Interval(next) = value else { continue };
            added += 1;
            self.value = Some(match (self.value, self.name) {
                (None, _) => next,
                (Some(value), "min") => value.min(next),
                (Some(value), "max") => value.max(next),
                (Some(value), _) => {
                    value.checked_add(next).ok_or_else(|| out_of_range(&Type::Interval))?
                }
            });
        }
        Ok(added)
    }
}

fn scalar(interval: Option<Interval>) -> Result<ScalarValue> {
    let value = interval.map_or(Value::Null, Value::Interval);
    ScalarValue::try_from_array(&Value::to_array(&[&value], &Type::Interval.arrow())?, 0)
}

impl Accumulator for Running {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.count += self.add(&values[0])?;
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.add(&states[0])?;
        self.count +=
            Value::from_array(&states[1])?.iter().filter_map(Value::as_f64).sum::<f64>() as i64;
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![scalar(self.value)?, self.count.into()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        match self.name {
            "avg" => scalar(self.value.and_then(|sum| sum.scale(|part| part / self.count as f64))),
            _ => scalar(self.value),
        }
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}
