//! Holds an exact number in one of Arrow's types, where it leaves its expression.

use arrow::datatypes::DataType;
use bigdecimal::{BigDecimal, ToPrimitive, Zero};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::interval_arithmetic::Interval as Bounds;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::arithmetic::read;
use crate::dialect::guards::calls;
use crate::pg::{Float, SqlError, SqlResult, Value};

/// Marks a `numeric` in a statement's tree: digits as text, or a float and how many places it has.
pub(in crate::dialect) const MARK: &str = "hydralog_numeric";
/// A float holds any decimal of this many digits.
pub(in crate::dialect) const FLOAT_DIGITS: usize = 15;
/// The digits of the widest decimal.
pub(super) const WIDTH: u8 = 38;

/// What is known of an exact number before it is worked out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    /// Its places, if every row has the same.
    pub places: Option<i8>,
    /// Whether a value of the type `numeric` went into it.
    pub is_declared: bool,
    /// Whether its text is PostgreSQL's, to the last zero.
    pub is_spelled: bool,
}

impl Shape {
    pub const INTEGER: Self = Self { places: Some(0), is_declared: false, is_spelled: true };

    /// A call that gives the exact number `value` as a decimal, if it is declared and its places are
    /// known, or else as the nearest float.
    pub fn hold(self, value: Expr) -> Expr {
        self.function(format!("{self:?}")).call(vec![value])
    }

    pub fn function(self, name: String) -> ScalarUDF {
        let signature = Signature::variadic_any(Volatility::Immutable);
        calls::guard_linear(Held { name, shape: self, signature })
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Held {
    name: String,
    shape: Shape,
    signature: Signature,
}

impl Held {
    /// The shape and the arguments of a call of it.
    pub fn of(expr: &Expr) -> Option<(Shape, &[Expr])> {
        let Expr::ScalarFunction(call) = expr else { return None };
        Some((calls::unguarded(&call.func).downcast_ref::<Self>()?.shape, &call.args))
    }
}

impl ScalarUDFImpl for Held {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        let places =
            self.shape.places.filter(|places| self.shape.is_declared && *places <= WIDTH as i8);
        Ok(places.map_or(DataType::Float64, |places| DataType::Decimal128(WIDTH, places)))
    }

    /// The default bounds have no type, and DataFusion cannot then sort by a comparison with them.
    fn evaluate_bounds(&self, _: &[&Bounds]) -> Result<Bounds> {
        Bounds::make_unbounded(&self.return_type(&[])?)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (given, to) = (&args.args[0], args.return_type());
        if given.data_type() == *to {
            return Ok(given.clone());
        }
        let values = Value::from_array(&given.to_array(1)?)?;
        let values = values
            .iter()
            .map(|value| convert(value, to, self.shape))
            .collect::<SqlResult<Vec<_>>>()?;
        let array = Value::to_array(&Vec::from_iter(&values), to)?;
        Ok(match given {
            ColumnarValue::Array(_) => ColumnarValue::Array(array),
            ColumnarValue::Scalar(_) => {
                ColumnarValue::Scalar(ScalarValue::try_from_array(&array, 0)?)
            }
        })
    }
}

fn convert(value: &Value, to: &DataType, shape: Shape) -> SqlResult<Value> {
    if *value == Value::Null {
        return Ok(Value::Null);
    }
    let number = read(value)?;
    let held = match *to {
        DataType::Decimal128(_, places) => {
            let fitted = number.with_scale(places.into());
            let fits = fitted == number && fitted.digits() <= WIDTH.into();
            let digits = fitted.into_bigint_and_exponent().0.to_i128().filter(|_| fits);
            digits.map(|digits| Value::Numeric(digits, places))
        }
        // Only a fraction that may have no end is rounded.
        _ if shape.places.is_none() || number.digits() <= FLOAT_DIGITS as u64 => {
            nearest_float(&number)
        }
        _ => nearest_float(&number).filter(|float| read(float).is_ok_and(|kept| kept == number)),
    };
    held.ok_or_else(|| {
        SqlError::unsupported(format!(
            "keeping all the digits of {:.100}",
            number.to_plain_string()
        ))
        .hint("Round it, or cast it to double precision.")
    })
}

pub(super) fn nearest_float(number: &BigDecimal) -> Option<Value> {
    // Its own conversion can be off in the last place.
    let float: f64 = number.to_scientific_notation().parse().ok()?;
    (float.is_normal() || number.is_zero()).then_some(Value::Float(Float(float)))
}
