//! Scalar functions that give PostgreSQL's answers where DataFusion's own would differ.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, Datum};
use arrow::compute::cast;
use arrow::compute::kernels::numeric;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::row::{RowConverter, SortField};
use datafusion::common::{DFSchema, ScalarValue, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::interval_arithmetic::Interval as Bounds;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility, binary_expr,
};
use serde_json::Value as Json;

use super::casts::{convert, out_of_range};
use super::{arrays, json, regex, time};
use crate::columns::types::DURATION;
use crate::pg::{Float, SqlError, SqlResult, Type, Value, code};

/// The most that the type `name` holds.
pub(super) const NAME_BYTES: usize = 63;

/// What a [`Function`] computes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    /// A cast through PostgreSQL's spellings and rounding.
    Cast(DataType),
    /// Integer arithmetic that fails on overflow.
    Checked(Operator, DataType),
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
    /// A pattern of `LIKE` with the backslash in the place of another escape.
    LikeEscape,
    /// Bytes that are equal when the values are.
    Key,
    /// Text that is in the order of `jsonb` values. A window cannot be ordered by bytes.
    JsonOrder,
    /// A float, which must be a finite number.
    Finite,
    /// A length, with 0 for one that is negative.
    NotNegative,
    /// A float, rounded to the nearest whole number, or the even one of two.
    RoundEven,
    /// A cast to `name`.
    Name,
    /// A character's code, which cannot be 0.
    NotNul,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    name: String,
    kind: Kind,
    signature: Signature,
}

impl Kind {
    fn named(self, name: String) -> ScalarUDF {
        let signature = Signature::variadic_any(Volatility::Immutable);
        match (Function { name, kind: self, signature }) {
            // It gets the guard of any other function with the rest of its plan.
            quadratic @ Function { kind: Self::JsonContains, .. } => quadratic.into(),
            linear => super::guards::calls::guard_linear(linear),
        }
    }

    pub fn cast_name(to: &DataType) -> String {
        format!("to {to}")
    }

    /// Expressions are told apart by name, so the name spells out the kind.
    pub fn call(self, args: Vec<Expr>) -> Expr {
        let name = match &self {
            Self::Cast(to) => Self::cast_name(to),
            Self::Checked(op, _) => format!("{op}"),
            other => format!("{other:?}"),
        };
        self.named(name).call(args)
    }
}

/// Integer arithmetic as a plain operator again, if an operand is no longer an integer.
pub(super) fn unchecked(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let function = super::guards::calls::unguarded(&call.func).downcast_ref::<Function>()?;
    let (Kind::Checked(op, to), [left, right]) = (&function.kind, &call.args[..]) else {
        return None;
    };
    let fits = |side: &Expr| match (side, side.get_type(schema)) {
        (Expr::Literal(..), _) | (_, Err(_)) => true,
        (_, Ok(ty)) => ty.is_integer() && ty.primitive_width() <= to.primitive_width(),
    };
    (!fits(left) || !fits(right)).then(|| binary_expr(left.clone(), *op, right.clone()))
}

/// `expr` as a `Duration`, which compares by length.
pub(crate) fn length(expr: Expr) -> Expr {
    Kind::Cast(DURATION).call(vec![expr])
}

/// `expr`, of this type, in a form that the optimizer knows nothing of.
pub(super) fn opaque(expr: Expr, ty: DataType) -> Expr {
    Kind::Cast(ty).call(vec![expr])
}

/// The functions that SQL text can name.
pub(crate) fn named() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let own = [
        ("jsonb_typeof", Kind::JsonTypeOf),
        ("like_escape", Kind::LikeEscape),
        ("hydralog_name", Kind::Name),
    ];
    let own = own.into_iter().map(|(name, kind)| kind.named(name.into()));
    let own = own.chain(time::named()).chain(arrays::named()).chain(json::named());
    own.chain(regex::named()).map(Arc::new)
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(match &self.kind {
            Kind::Cast(to) | Kind::Checked(_, to) => to.clone(),
            Kind::Extreme { .. } => Type::Interval.arrow(),
            Kind::JsonGet { as_text: false } => Type::Jsonb.arrow(),
            Kind::JsonGet { .. } | Kind::JsonTypeOf | Kind::Concatenate | Kind::LikeEscape => {
                Type::Text.arrow()
            }
            Kind::JsonHas | Kind::JsonContains => DataType::Boolean,
            Kind::Key => DataType::Binary,
            Kind::JsonOrder | Kind::Name => Type::Text.arrow(),
            Kind::NotNegative | Kind::NotNul => DataType::Int64,
            Kind::Finite | Kind::RoundEven => DataType::Float64,
        })
    }

    /// The default bounds have no type, and DataFusion cannot then sort by a comparison with them.
    fn evaluate_bounds(&self, input: &[&Bounds]) -> Result<Bounds> {
        let types: Vec<_> = input.iter().map(|bounds| bounds.data_type()).collect();
        Bounds::make_unbounded(&self.return_type(&types)?)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays = ColumnarValue::values_to_arrays(&args.args)?;
        let to = args.return_type();
        let result = match (&self.kind, &arrays[..]) {
            (Kind::Cast(_), [same]) if same.data_type() == to => same.clone(),
            (Kind::Checked(op, _), [left, right]) => {
                checked(*op, &cast(left, to)?, &cast(right, to)?)?
            }
            (Kind::Key, [values]) => key(values)?,
            _ => self.by_value(&arrays, to)?,
        };
        if args.args.iter().all(|arg| matches!(arg, ColumnarValue::Scalar(_))) {
            return Ok(ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?));
        }
        Ok(ColumnarValue::Array(result))
    }
}

fn key(values: &ArrayRef) -> Result<ArrayRef> {
    let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
    let rows = converter.convert_columns(std::slice::from_ref(values))?;
    let keys = rows.iter().enumerate().map(|(at, row)| values.is_valid(at).then_some(row));
    Ok(Arc::new(BinaryArray::from_iter(keys)))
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
        Ok(match (&self.kind, args) {
            (Kind::Extreme { greatest }, _) => {
                let given = args.iter().copied().filter(|value| **value != Null);
                if *greatest { given.max() } else { given.min() }.cloned().unwrap_or(Null)
            }
            _ if args.contains(&&Null) => Null,
            (Kind::Cast(_), [value]) => convert(value, from, to)?,
            (Kind::JsonOrder, [Text(text)]) => Text(
                String::from_iter(json::order(&json(text)?).into_iter().map(char::from)).into(),
            ),
            (Kind::RoundEven, [Value::Float(number)]) => {
                Value::Float(Float(number.0.round_ties_even()))
            }
            (Kind::Name, [value]) => {
                let text = value.to_text(from).unwrap_or_default();
                Text(text[..text.floor_char_boundary(NAME_BYTES)].into())
            }
            (Kind::NotNul, [Value::Int(0)]) => {
                let message = "null character not permitted";
                return Err(SqlError::new(code::PROGRAM_LIMIT_EXCEEDED, message));
            }
            (Kind::NotNul, [Value::Int(code)]) => Value::Int(*code),
            (Kind::NotNegative, [Value::Int(length)]) => Value::Int(0.max(*length)),
            (Kind::Finite, [Value::Float(number)]) if number.0.is_finite() => Value::Float(*number),
            (Kind::Finite, _) => {
                let what = "a result that is infinite or no number, as of a division by zero,";
                return Err(SqlError::unsupported(what));
            }
            (Kind::Concatenate, [Text(left), Text(right)]) => {
                Text([&**left, right].concat().into())
            }
            (Kind::JsonGet { as_text }, [Text(text), path]) => match follow(&json(text)?, path) {
                Some(Json::String(text)) if *as_text => Text(text.as_str().into()),
                Some(found) if !(*as_text && found.is_null()) => Value::jsonb(found),
                _ => Null,
            },
            (Kind::LikeEscape, [Text(pattern), Text(escape)]) if escape.chars().count() <= 1 => {
                Text(with_backslashes(pattern, escape.chars().next()).into())
            }
            (Kind::JsonHas, [Text(text), Text(key)]) => Bool(match json(text)? {
                Json::Object(members) => members.contains_key(&**key),
                Json::Array(items) => items.iter().any(|item| item.as_str() == Some(key)),
                other => other.as_str() == Some(key),
            }),
            (Kind::JsonContains, [Text(outer), Text(inner)]) => {
                Bool(match (json(outer)?, json(inner)?) {
                    (Json::Array(items), inner) if !inner.is_array() && !inner.is_object() => {
                        items.iter().any(|item| contains(item, &inner))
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
            _ => {
                let message = format!("{} does not take an argument of type {from}", self.name);
                return Err(SqlError::new(code::UNDEFINED_FUNCTION, message));
            }
        })
    }
}

fn with_backslashes(pattern: &str, escape: Option<char>) -> String {
    let (mut out, mut letters) = (String::new(), pattern.chars());
    while let Some(letter) = letters.next() {
        match letter {
            _ if Some(letter) == escape => out.extend(['\\'].into_iter().chain(letters.next())),
            '\\' => out.push_str("\\\\"),
            _ => out.push(letter),
        }
    }
    out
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
        // PostgreSQL holds a lone value as an array of one.
        (_, Value::Int(0 | -1)) if !json.is_object() => Some(json),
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
        (Json::Number(_), Json::Number(_)) => json::order(outer) == json::order(inner),
        _ => outer == inner,
    }
}
