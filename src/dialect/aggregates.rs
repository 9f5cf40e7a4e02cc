//! `min`, `max`, `sum` and `avg` of intervals, by length and with PostgreSQL's spelling.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, ExprSchemable, Signature, Volatility, lit,
};

use super::arrays::{array_of, items};
use super::casts::out_of_range;
use crate::pg::{Interval, Type, Value};

/// The aggregate to use instead of the one called `name`, for an argument of type `arg`.
pub(crate) fn replacement(name: &str, arg: &DataType) -> Option<Arc<AggregateUDF>> {
    let name = ["min", "max", "sum", "avg"].into_iter().find(|known| *known == name)?;
    // Durations already order by length.
    let needed = matches!(arg, DataType::Interval(_))
        || matches!(Type::of(arg), Type::Interval | Type::Time) && !name.starts_with('m');
    let signature = Signature::any(1, Volatility::Immutable);
    needed.then(|| Arc::new(IntervalAggregate { name, signature }.into()))
}

/// `function`, but such that a statement can be planned with it before it is replaced.
pub(super) fn while_planning(function: &Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    let signature = Signature::any(1, Volatility::Immutable);
    match function.name() {
        "sum" | "avg" => Arc::new(Undecided { function: function.clone(), signature }.into()),
        _ => function.clone(),
    }
}

/// The aggregate to run for a call of `function` with an argument of type `arg`.
pub(super) fn decide(function: &Arc<AggregateUDF>, arg: &DataType) -> Arc<AggregateUDF> {
    let undecided = function.inner().downcast_ref::<Undecided>();
    replacement(function.name(), arg)
        .unwrap_or(undecided.map_or(function, |own| &own.function).clone())
}

/// Takes any argument, and gives the type of the aggregate that will take its place.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Undecided {
    function: Arc<AggregateUDF>,
    signature: Signature,
}

impl AggregateUDFImpl for Undecided {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let nulls = types.iter().map(|ty| ScalarValue::try_from(ty).map(lit));
        let call = decide(&self.function, &types[0]).call(nulls.collect::<Result<_>>()?);
        call.get_type(&DFSchema::empty())
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.function.accumulator(args)
    }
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

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(match args.is_distinct {
            true => self.create_sliding_accumulator(args)?,
            false => Box::new(Running::new(self.name)),
        })
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Kept { name: self.name, is_distinct: args.is_distinct, all: VecDeque::new() }))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field = |part, ty| Arc::new(Field::new(format!("{}[{part}]", args.name), ty, true));
        if args.is_distinct {
            return Ok(vec![field("all", array_of(Type::Interval).arrow())]);
        }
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
    fn new(name: &'static str) -> Self {
        Self { name, value: None, count: 0 }
    }

    fn add(&mut self, intervals: impl IntoIterator<Item = Interval>) -> Result<i64> {
        let mut added = 0;
        for next in intervals {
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

fn interval(value: &Value) -> Option<Interval> {
    match *value {
        Value::Interval(interval) => Some(interval),
        Value::Int(micros) => Some(Interval { micros, ..Interval::default() }),
        _ => None,
    }
}

/// The intervals or times of day that are not NULL.
fn intervals(array: &ArrayRef) -> Result<Vec<Interval>> {
    Ok(Value::from_array(array)?.iter().filter_map(interval).collect())
}

fn scalar(interval: Option<Interval>) -> Result<ScalarValue> {
    let value = interval.map_or(Value::Null, Value::Interval);
    Ok(value.to_scalar(&Type::Interval.arrow())?)
}

impl Accumulator for Running {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.count += self.add(intervals(&values[0])?)?;
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.add(intervals(&states[0])?)?;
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

/// Keeps its values, for a frame that sheds them or to count each once.
#[derive(Debug)]
struct Kept {
    name: &'static str,
    is_distinct: bool,
    all: VecDeque<Interval>,
}

impl Accumulator for Kept {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.all.extend(intervals(&values[0])?);
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.all.drain(..intervals(&values[0])?.len().min(self.all.len()));
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.all.extend(Value::from_array(&states[0])?.iter().flat_map(items).filter_map(interval));
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let all = Value::Array(self.all.iter().copied().map(Value::Interval).collect());
        Ok(vec![all.to_scalar(&array_of(Type::Interval).arrow())?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let (mut running, all) = (Running::new(self.name), self.all.iter().copied());
        running.count = match self.is_distinct {
            true => running.add(BTreeSet::from_iter(all))?,
            false => running.add(all)?,
        };
        running.evaluate()
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.all.capacity() * size_of::<Interval>()
    }
}
