//! Functions that are written for one row of [`Value`]s, and choose what to do by their types.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::interval_arithmetic::Interval as Bounds;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    TypeSignature, Volatility,
};

use super::casts::convert;
use super::guards::calls;
use crate::pg::{SqlError, SqlResult, Type, Value, code};

/// The types of a call's arguments. A bare NULL has none, nor has a parameter not yet described.
pub(crate) type Given = [Option<Type>];

type Evaluate = dyn Fn(&[&Value]) -> SqlResult<Value> + Send + Sync;
type Choose = dyn Fn(&Given) -> Option<Form> + Send + Sync;

/// A function for arguments of certain types.
pub(crate) struct Form {
    /// Each argument is converted to its type here.
    takes: Vec<Type>,
    gives: Field,
    is_strict: bool,
    evaluate: Box<Evaluate>,
}

impl Form {
    /// It gives NULL if any argument is NULL.
    pub fn new(
        takes: impl Into<Vec<Type>>,
        gives: &Type,
        evaluate: impl Fn(&[&Value]) -> SqlResult<Value> + Send + Sync + 'static,
    ) -> Self {
        let gives = Field::new("", gives.arrow(), true);
        Self { takes: takes.into(), gives, is_strict: true, evaluate: Box::new(evaluate) }
    }

    /// Has it evaluated with NULL arguments too.
    pub fn with_nulls(self) -> Self {
        Self { is_strict: false, ..self }
    }

    /// Gives its result this Arrow type and metadata.
    pub fn giving(self, gives: Field) -> Self {
        Self { gives: gives.with_nullable(true), ..self }
    }
}

/// The types as they are, with text for those that are not known.
pub(crate) fn as_given(given: &Given) -> Vec<Type> {
    given.iter().map(|ty| ty.clone().unwrap_or(Type::Text)).collect()
}

/// A function whose form `choose` finds, if it has one. Its name alone tells it from others, and its
/// work must be in proportion to its arguments.
pub(crate) fn function(
    name: impl Into<String>,
    volatility: Volatility,
    choose: impl Fn(&Given) -> Option<Form> + Send + Sync + 'static,
) -> ScalarUDF {
    let any = vec![TypeSignature::Nullary, TypeSignature::VariadicAny];
    let signature = Signature::one_of(any, volatility);
    calls::guard_linear(Computed { name: name.into(), signature, choose: Box::new(choose) })
}

/// The arguments of a call of such a function, if it can tell a parameter among them its type.
pub(super) fn type_parameters(
    function: &ScalarUDF,
    args: &[Expr],
    types: &[DataType],
) -> Option<Vec<Expr>> {
    let is_open = |arg: &Expr| matches!(arg, Expr::Placeholder(own) if own.field.is_none());
    args.iter().find(|arg| is_open(arg))?;
    let form = calls::unguarded(function).downcast_ref::<Computed>()?.form(types).ok()?;
    let typed = args.iter().zip(&form.takes).map(|(arg, ty)| match arg.clone() {
        Expr::Placeholder(mut parameter) if is_open(arg) => {
            parameter.field = Some(Arc::new(Field::new("", ty.arrow(), true)));
            Expr::Placeholder(parameter)
        }
        other => other,
    });
    Some(typed.collect())
}

struct Computed {
    name: String,
    signature: Signature,
    choose: Box<Choose>,
}

impl Computed {
    fn form(&self, types: &[DataType]) -> SqlResult<Form> {
        let given = Vec::from_iter(types.iter().map(|ty| (!ty.is_null()).then(|| Type::of(ty))));
        (self.choose)(&given).filter(|form| form.takes.len() == given.len()).ok_or_else(|| {
            let spell = |ty: &Option<Type>| ty.as_ref().map_or("unknown".into(), Type::to_string);
            let (name, types) = (&self.name, Vec::from_iter(given.iter().map(spell)));
            let message = match &types[..] {
                [left, right] if !name.starts_with(char::is_alphabetic) => {
                    format!("the operator {left} {name} {right} is not supported")
                }
                _ => format!("the function {name}({}) is not supported", types.join(", ")),
            };
            SqlError::new(code::FEATURE_NOT_SUPPORTED, message)
        })
    }
}

impl ScalarUDFImpl for Computed {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(self.form(types)?.gives.data_type().clone())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let types = Vec::from_iter(args.arg_fields.iter().map(|field| field.data_type().clone()));
        Ok(Arc::new(self.form(&types)?.gives.with_name(&self.name)))
    }

    /// The default bounds have no type, and DataFusion cannot then sort by a comparison with them.
    fn evaluate_bounds(&self, input: &[&Bounds]) -> Result<Bounds> {
        let types = Vec::from_iter(input.iter().map(|bounds| bounds.data_type()));
        Bounds::make_unbounded(&self.return_type(&types)?)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let types = Vec::from_iter(args.args.iter().map(ColumnarValue::data_type));
        let form = self.form(&types)?;
        // A constant stays one value.
        let read = |(arg, to): (&ColumnarValue, &Type)| {
            let array = arg.to_array(1)?;
            let (from, values) = (Type::of(array.data_type()), Value::from_array(&array)?);
            if from == *to {
                return Ok(values);
            }
            values.iter().map(|value| convert(value, &from, to)).collect()
        };
        let columns = args.args.iter().zip(&form.takes).map(read).collect::<SqlResult<Vec<_>>>()?;
        let varies = args.args.iter().any(|arg| matches!(arg, ColumnarValue::Array(_)));
        let mut row = Vec::new();
        let results = (0..if varies { args.number_rows } else { 1 }).map(|at| {
            row.clear();
            row.extend(columns.iter().map(|column| &column[at % column.len()]));
            let is_null = form.is_strict && row.iter().any(|value| matches!(value, Value::Null));
            if is_null { Ok(Value::Null) } else { (form.evaluate)(&row) }
        });
        let results = results.collect::<SqlResult<Vec<_>>>()?;
        let array = Value::to_array(&Vec::from_iter(&results), args.return_type())?;
        Ok(match varies {
            true => ColumnarValue::Array(array),
            false => ColumnarValue::Scalar(ScalarValue::try_from_array(&array, 0)?),
        })
    }
}

impl std::fmt::Debug for Computed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Computed {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Computed {}

impl Hash for Computed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
