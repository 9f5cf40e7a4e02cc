//! Scalar functions that give PostgreSQL's answers where DataFusion's own would differ.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Datum};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::error::ArrowError;
use datafusion::common::{ScalarValue, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::interval_arithmetic::Interval as Bounds;
use datafusion::logical_expr::{
    ColumnarValue, Expr, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use serde_json::Value as Json;

use crate::sql::error::{SqlError, SqlResult, code};
use crate::sql::types::{DURATION, Float, Interval, Type, Value};

/// What a [`Function`] computes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    /// A cast through PostgreSQL's spellings and rounding.
    Cast(DataType),
    /// Integer arithmetic that fails on overflow.
    Checked(Operator, DataType),
    IntervalArithmetic(Operator),
    IntervalPart,
    Extreme {
        greatest: bool,
    },
    Concatenate,
    JsonGet {
        as_text: bool,
    },
    JsonHas,
    JsonContains,
    JsonTypeOf,
    /// An interval's length in microseconds, or any number, as a float.
    Magnitude,
    /// The reverse of `Magnitude`, if the second argument is an interval.
    MagnitudeLike,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    name: String,
    kind: Kind,
    signature: Signature,
}

impl Kind {
    fn named(self, name: String) -> ScalarUDF {
        Function { name, kind: self, signature: Signature::variadic_any(Volatility::Immutable) }
            .into()
    }

    /// Expressions are told apart by name, so the name spells out the kind.
    pub fn call(self, args: Vec<Expr>) -> Expr {
        let name = match &self {
            Self::Cast(to) => format!("to {to}"),
            Self::Checked(op, _) | Self::IntervalArithmetic(op) => format!("{op}"),
            other => format!("{other:?}"),
        };
        self.named(name).call(args)
    }
}

/// `expr` as a `Duration`, which compares by length.
pub(super) fn length(expr: Expr) -> Expr {
    Kind::Cast(DURATION).call(vec![expr])
}

/// The functions that SQL text can name.
pub(super) fn named() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let all = [
        ("jsonb_typeof", Kind::JsonTypeOf),
        ("hydralog_magnitude", Kind::Magnitude),
        ("hydralog_magnitude_like", Kind::MagnitudeLike),
    ];
    all.into_iter().map(|(name, kind)| Arc::new(kind.named(name.into())))
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(match &self.kind {
            Kind::Cast(to) | Kind::Checked(_, to) => to.clone(),
            Kind::IntervalArithmetic(_) | Kind::Extreme { .. } => Type::Interval.arrow(),
            Kind::MagnitudeLike if types.get(1).map(Type::of) == Some(Type::Interval) => DURATION,
            Kind::IntervalPart | Kind::Magnitude | Kind::MagnitudeLike => DataType::Float64,
            Kind::JsonGet { as_text: false } => Type::Jsonb.arrow(),
            Kind::JsonGet { .. } | Kind::JsonTypeOf | Kind::Concatenate => Type::Text.arrow(),
            Kind::JsonHas | Kind::JsonContains => DataType::Boolean,
        })
    }

    /// The default bounds have no type, and DataFusion cannot then sort by a comparison with them.
    fn evaluate_bounds(&self, input: &[&Bounds]) -> Result<Bounds> {
        let types: Vec<_> = input.iter().map(|bounds| bounds.data_type()).collect();
        Bounds::make_unbounded(&self.return_type(&types)?)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if self.kind == Kind::Concatenate {
            super::hunger::check_concatenation(&args)?;
        }
        let arrays = ColumnarValue::values_to_arrays(&args.args)?;
        let to = args.return_type();
        let result = match (&self.kind, &arrays[..]) {
            (Kind::Cast(_), [same]) if same.data_type() == to => same.clone(),
            (Kind::Checked(op, _), [left, right]) => checked(*op, left, right)?,
            _ => self.by_value(&arrays, to)?,
        };
        if args.args.iter().all(|arg| matches!(arg, ColumnarValue::Scalar(_))) {
            return Ok(ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?));
        }
        Ok(ColumnarValue::Array(result))
    }
}

fn checked(op: Operator, left: &ArrayRef, right: &ArrayRef) -> Result<ArrayRef> {
    let kernel: fn(&dyn Datum, &dyn Datum) -> _ = match op {
        Operator::Plus => numeric::add,
        Operator::Minus => numeric::sub,
        _ => numeric::mul,
    };
    kernel(left, right).map_err(|error| match error {
        ArrowError::ArithmeticOverflow(_) => out_of_range(&Type::of(left.data_type())).into(),
        other => other.into(),
    })
}

pub(crate) fn out_of_range(ty: &Type) -> SqlError {
    let code = if *ty == Type::Interval {
        code::DATETIME_FIELD_OVERFLOW
    } else {
        code::NUMERIC_VALUE_OUT_OF_RANGE
    };
    SqlError::new(code, format!("{ty} out of range"))
}

impl Function {
    fn by_value(&self, arrays: &[ArrayRef], to: &DataType) -> Result<ArrayRef> {
        let from = arrays
            .first()
            .ok_or_else(|| plan_datafusion_err!("{} needs an argument", self.name))?;
        let columns =
            arrays.iter().map(|array| Value::from_array(array)).collect::<SqlResult<Vec<_>>>()?;
        let types = (Type::of(from.data_type()), Type::of(to));
        let results = (0..from.len()).map(|row| {
            let args: Vec<_> = columns.iter().map(|column| &column[row]).collect();
            self.evaluate(&args, &types.0, &types.1)
        });
        let results = results.collect::<SqlResult<Vec<_>>>()?;
        Ok(Value::to_array(&results.iter().collect::<Vec<_>>(), to)?)
    }

    fn evaluate(&self, args: &[&Value], from: &Type, to: &Type) -> SqlResult<Value> {
        use Value::{Bool, Null, Text};
        let float = |number| Value::Float(Float(number));
        Ok(match (&self.kind, args) {
            (Kind::Extreme { greatest }, _) => {
                let given = args.iter().copied().filter(|value| **value != Null);
                if *greatest { given.max() } else { given.min() }.cloned().unwrap_or(Null)
            }
            _ if args.contains(&&Null) => Null,
            (Kind::Cast(_), [value]) => cast(value, from, to)?,
            (Kind::IntervalArithmetic(op), [Value::Interval(left), right]) => {
                arithmetic(*op, *left, right)?
            }
            (Kind::IntervalPart, [Text(field), Value::Interval(interval)]) => {
                let part = interval.part(&field.to_ascii_lowercase());
                float(part.ok_or_else(|| {
                    SqlError::unsupported(format!("unit \"{field}\" of an interval"))
                })?)
            }
            (Kind::Concatenate, [Text(left), Text(right)]) => {
                Text([&**left, right].concat().into())
            }
            (Kind::JsonGet { as_text }, [Text(text), path]) => match follow(&json(text)?, path) {
                Some(Json::String(text)) if *as_text => Text(text.as_str().into()),
                Some(found) if !(*as_text && found.is_null()) => Value::jsonb(found),
                _ => Null,
            },
            (Kind::JsonHas, [Text(text), Text(key)]) => Bool(match json(text)? {
                Json::Object(members) => members.contains_key(&**key),
                Json::Array(items) => items.iter().any(|item| item.as_str() == Some(key)),
                other => other.as_str() == Some(key),
            }),
            (Kind::JsonContains, [Text(outer), Text(inner)]) => {
                Bool(match (json(outer)?, json(inner)?) {
                    (Json::Array(items), inner) if !inner.is_array() && !inner.is_object() => {
                        items.contains(&inner)
                    }
                    (outer, inner) => contains(&outer, &inner),
                })
            }
            (Kind::JsonTypeOf, [Text(text)]) => Text(Arc::from(match json(text)? {
                Json::Null => "null",
                Json::Bool(_) => "boolean",
                Json::Number(_) => "number",
                Json::String(_) => "string",
                Json::Array(_) => "array",
                Json::Object(_) => "object",
            })),
            (Kind::Magnitude, [Value::Interval(interval)]) => float(interval.length() as f64),
            (Kind::MagnitudeLike, [Value::Float(micros), Value::Interval(_)]) => {
                Value::Interval(Interval::from_micros(micros.0.round() as i64))
            }
            (Kind::Magnitude | Kind::MagnitudeLike, [number, ..]) if from.is_number() => {
                (*number).clone()
            }
            _ => {
                let message = format!("{} does not take an argument of type {from}", self.name);
                return Err(SqlError::new(code::UNDEFINED_FUNCTION, message));
            }
        })
    }
}

fn cast(value: &Value, from: &Type, to: &Type) -> SqlResult<Value> {
    match value {
        _ if from == to => Ok(value.clone()),
        Value::Bool(value) if *to == Type::Text => Ok(Value::Text(value.to_string().into())),
        Value::Float(Float(number)) if to.is_integer() => match number.round_ties_even() {
            whole if whole.abs() < i64::MAX as f64 => Ok(Value::Int(whole as i64)),
            _ => Err(out_of_range(to)),
        },
        _ => Value::parse(&value.to_text(from).unwrap_or_default(), to),
    }
}

fn arithmetic(op: Operator, left: Interval, right: &Value) -> SqlResult<Value> {
    let result = match (op, right, right.as_f64()) {
        (Operator::Plus, Value::Interval(right), _) => left.checked_add(*right),
        (Operator::Minus, Value::Interval(right), _) => {
            right.checked_neg().and_then(|r| left.checked_add(r))
        }
        (Operator::Divide, _, Some(0.0)) => return Err(ArrowError::DivideByZero.into()),
        (Operator::Divide, _, Some(divisor)) => left.scale(|part| part / divisor),
        (Operator::Multiply, _, Some(factor)) => left.scale(|part| part * factor),
        _ => None,
    };
    result.map(Value::Interval).ok_or_else(|| out_of_range(&Type::Interval))
}

fn json(text: &str) -> SqlResult<Json> {
    let invalid = |error| format!("invalid input syntax for type jsonb: {error}");
    serde_json::from_str(text)
        .map_err(|e| SqlError::new(code::INVALID_TEXT_REPRESENTATION, invalid(e)))
}

/// Follows a key, an index, or an array of either.
fn follow<'a>(json: &'a Json, path: &Value) -> Option<&'a Json> {
    match (json, path) {
        (Json::Object(members), Value::Text(key)) => members.get(&**key),
        (Json::Array(items), Value::Int(index)) => items.get(
            usize::try_from(if *index < 0 { items.len() as i64 + index } else { *index }).ok()?,
        ),
        (_, Value::Array(steps)) => steps.iter().try_fold(json, |json, step| match (json, step) {
            (Json::Array(_), Value::Text(index)) => follow(json, &Value::Int(index.parse().ok()?)),
            _ => follow(json, step),
        }),
        _ => None,
    }
}

fn contains(outer: &Json, inner: &Json) -> bool {
    match (outer, inner) {
        (Json::Object(outer), Json::Object(inner)) => inner
            .iter()
            .all(|(key, value)| outer.get(key).is_some_and(|held| contains(held, value))),
        (Json::Array(outer), Json::Array(inner)) => {
            inner.iter().all(|item| outer.iter().any(|held| contains(held, item)))
        }
        _ => outer == inner,
    }
}
