//! Stops functions from building huge values, which DataFusion's memory pool does not see.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

use crate::sql::error::{SqlError, code};
use crate::sql::types::Value;

/// Bytes that one function may produce for one batch.
const RESULT_BYTES: f64 = (128 << 20) as f64;

/// One argument of one row: how many bytes it has, and how large a number it is.
#[derive(Clone, Copy, Default)]
struct Size {
    bytes: f64,
    number: f64,
}

/// Bounds the bytes of one row's result.
type Estimate = fn(&[Size]) -> f64;

fn estimate_for(name: &str) -> Option<Estimate> {
    fn at(args: &[Size], index: usize) -> Size {
        args.get(index).copied().unwrap_or_default()
    }
    Some(match name {
        "repeat" => |args| at(args, 0).bytes * at(args, 1).number,
        "array_repeat" => |args| at(args, 0).bytes.max(16.0) * at(args, 1).number,
        "array_resize" => |args| at(args, 2).bytes.max(16.0) * at(args, 1).number,
        "lpad" | "rpad" => |args| 4.0 * at(args, 1).number,
        "replace" | "array_replace_all" | "array_replace_n" => {
            |args| at(args, 0).bytes * (at(args, 2).bytes / at(args, 1).bytes.max(1.0)).max(1.0)
        }
        "regexp_replace" => |args| at(args, 0).bytes * at(args, 2).bytes.max(1.0),
        "array_to_string" => {
            |args| at(args, 0).bytes * (1.0 + at(args, 1).bytes + at(args, 2).bytes)
        }
        "concat" | "array_concat" | "make_array" | "array_append" | "array_prepend" | "encode"
        | "overlay" | "string_to_array" => {
            |args| args.iter().map(|arg| arg.bytes).sum::<f64>() * 2.0
        }
        "concat_ws" => |args| args.iter().map(|arg| arg.bytes + at(args, 0).bytes).sum(),
        "range" | "generate_series" => |args| match args {
            [stop] => 8.0 * stop.number,
            [start, stop] => 8.0 * (stop.number - start.number),
            _ => 8.0 * (at(args, 1).number - at(args, 0).number) / at(args, 2).number,
        },
        _ => return None,
    })
}

fn sizes(array: &ArrayRef) -> Result<Vec<Size>> {
    let bytes = |bytes: usize| Size { bytes: bytes as f64, number: 0.0 };
    Ok(match array.data_type() {
        DataType::Utf8View => array.as_string_view().lengths().map(|n| bytes(n as usize)).collect(),
        DataType::Utf8 => array.as_string::<i32>().offsets().lengths().map(bytes).collect(),
        ty if ty.is_primitive() => {
            // Dates count days, and the steps between them microseconds.
            let unit = if matches!(ty, DataType::Date32) { 86_400e6 } else { 1.0 };
            let number = |value: Value| match value {
                Value::Interval(interval) => interval.length() as f64,
                other => other.as_f64().unwrap_or(0.0) * unit,
            };
            Value::from_array(array)?
                .into_iter()
                .map(|v| Size { bytes: 8.0, number: number(v) })
                .collect()
        }
        _ => {
            vec![bytes(array.to_data().get_slice_memory_size()? / array.len().max(1)); array.len()]
        }
    })
}

fn check(name: &str, args: &ScalarFunctionArgs, estimate: Estimate) -> Result<()> {
    let columns = args.args.iter().map(|arg| match arg {
        ColumnarValue::Array(array) => sizes(array),
        ColumnarValue::Scalar(scalar) => sizes(&scalar.to_array()?),
    });
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let (mut total, mut row) = (0.0, Vec::new());
    for index in 0..args.number_rows.max(1) {
        row.clear();
        row.extend(columns.iter().map(|c| c.get(index).or(c.first()).copied().unwrap_or_default()));
        total += Some(estimate(&row)).filter(|bytes| bytes.is_finite()).unwrap_or(0.0).max(0.0);
    }
    if total <= RESULT_BYTES {
        return Ok(());
    }
    let message = format!("{name} would need too much memory: its result is limited to 128MB");
    Err(SqlError::new(code::OUT_OF_MEMORY, message).into())
}

/// A built-in function that first checks how much it is about to allocate.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Guarded(Arc<ScalarUDF>);

impl ScalarUDFImpl for Guarded {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn aliases(&self) -> &[String] {
        self.0.aliases()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        self.0.return_field_from_args(args)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        estimate_for(self.name()).map_or(Ok(()), |estimate| check(self.name(), &args, estimate))?;
        self.0.invoke_with_args(args)
    }
}

/// `function` with a guard, if it needs one and has none.
pub(super) fn guard(function: &Arc<ScalarUDF>) -> Option<Arc<ScalarUDF>> {
    estimate_for(function.name())?;
    let unguarded = function.inner().downcast_ref::<Guarded>().is_none();
    unguarded.then(|| Arc::new(Guarded(function.clone()).into()))
}

pub(super) fn guard_all(functions: &mut [Arc<ScalarUDF>]) {
    for function in functions {
        *function = guard(function).unwrap_or_else(|| function.clone());
    }
}

/// Refuses to join two strings that are together too long for a batch of them.
pub(super) fn check_concatenation(args: &ScalarFunctionArgs) -> Result<()> {
    check("||", args, |args| args.iter().map(|arg| arg.bytes).sum())
}
