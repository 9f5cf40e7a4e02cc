//! Moves values into and out of Arrow arrays.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::*;
use arrow::util::display::array_value_to_string;
use datafusion::common::ScalarValue;

use super::types::{DURATION, UTC};
use crate::pg::{Float, Interval, SqlError, SqlResult, Type, Value, code};

/// A cast that fails on a value it cannot keep.
fn cast(array: &dyn Array, to: &DataType) -> SqlResult<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn collect<T>(cells: impl IntoIterator<Item = Option<T>>, wrap: impl Fn(T) -> Value) -> Vec<Value> {
    cells.into_iter().map(|cell| cell.map_or(Value::Null, &wrap)).collect()
}

impl Value {
    /// The values of an array of any Arrow type.
    pub(crate) fn from_array(array: &dyn Array) -> SqlResult<Vec<Self>> {
        let ty = Type::of(array.data_type());
        let as_int = |array: &dyn Array| {
            Ok(collect(cast(array, &DataType::Int64)?.as_primitive::<Int64Type>(), Self::Int))
        };
        Ok(match (array.data_type(), &ty) {
            (DataType::Null, _) => vec![Self::Null; array.len()],
            (DataType::Dictionary(_, values), _) => Self::from_array(&cast(array, values)?)?,
            (_, Type::Bool) => collect(array.as_boolean(), Self::Bool),
            (_, Type::Int2 | Type::Int4 | Type::Int8 | Type::Oid) => return as_int(array),
            (_, Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz) => {
                return as_int(&cast(array, &ty.arrow())?);
            }
            (_, Type::Float4 | Type::Float8) => {
                let floats = cast(array, &DataType::Float64)?;
                collect(floats.as_primitive::<Float64Type>(), |value| Self::Float(Float(value)))
            }
            (DataType::Decimal128(_, scale), _) => {
                collect(array.as_primitive::<Decimal128Type>(), |digits| {
                    Self::Numeric(digits, *scale)
                })
            }
            (_, Type::Numeric) => Self::from_array(&cast(array, &ty.arrow())?)?,
            (DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View, _) => {
                collect(cast(array, &DataType::Utf8View)?.as_string_view(), |s| {
                    Self::Text(s.into())
                })
            }
            (_, Type::Bytea) => collect(cast(array, &DataType::Binary)?.as_binary::<i32>(), |b| {
                Self::Bytes(b.into())
            }),
            (DataType::Duration(_), _) => {
                let micros = cast(array, &DURATION)?;
                let micros = micros.as_primitive::<DurationMicrosecondType>();
                collect(micros, |micros| Self::Interval(Interval::from_micros(micros)))
            }
            (_, Type::Interval) => {
                let intervals = cast(array, &ty.arrow())?;
                collect(intervals.as_primitive::<IntervalMonthDayNanoType>(), |i| {
                    Self::Interval(Interval {
                        months: i.months,
                        days: i.days,
                        micros: i.nanoseconds / 1000,
                    })
                })
            }
            (DataType::List(_), _) => {
                let read = |items: ArrayRef| {
                    Self::from_array(&items).map(|items| Self::Array(items.into()))
                };
                let lists = array.as_list::<i32>().iter();
                lists.map(|list| list.map_or(Ok(Self::Null), read)).collect::<SqlResult<_>>()?
            }
            (_, Type::Array(_)) => Self::from_array(&cast(array, &ty.arrow())?)?,
            _ => {
                let text =
                    |row| array.is_valid(row).then(|| array_value_to_string(array, row).ok())?;
                collect((0..array.len()).map(text), |text| Self::Text(text.into()))
            }
        })
    }

    /// An array of type `to` that holds `values`, which must be of that type's kind or NULL.
    pub(crate) fn to_array(values: &[&Self], to: &DataType) -> SqlResult<ArrayRef> {
        macro_rules! cells {
            ($pattern:pat => $cell:expr) => {
                values.iter().map(|value| if let $pattern = value { Some($cell) } else { None })
            };
        }
        let ty = Type::of(to);
        let ints = || cells!(Self::Int(value) => *value).collect::<Int64Array>();
        let too_long = || SqlError::new(code::DATETIME_FIELD_OVERFLOW, "interval out of range");
        let array: ArrayRef = match (to, &ty) {
            (DataType::Null, _) => return Ok(new_null_array(to, values.len())),
            (_, Type::Bool) => {
                Arc::new(cells!(Self::Bool(value) => *value).collect::<BooleanArray>())
            }
            (_, Type::Int2 | Type::Int4 | Type::Int8 | Type::Oid) => Arc::new(ints()),
            (_, Type::Date | Type::Time | Type::Timestamp) => cast(&ints(), &ty.arrow())?,
            (_, Type::TimestampTz) => Arc::new(
                ints().reinterpret_cast::<TimestampMicrosecondType>().with_timezone(UTC.clone()),
            ),
            (_, Type::Float4 | Type::Float8) => {
                Arc::new(values.iter().map(|value| value.as_f64()).collect::<Float64Array>())
            }
            (_, Type::Numeric) => {
                let is_cut = |value: &&Self| matches!(value, Self::Numeric(_, 11..));
                if *to == ty.arrow() && values.iter().any(is_cut) {
                    return Err(SqlError::unsupported("a numeric with more than 10 places here"));
                }
                let text = values.iter().map(|value| value.to_text(&ty));
                Arc::new(text.collect::<StringArray>())
            }
            (_, Type::Bytea) => {
                Arc::new(cells!(Self::Bytes(bytes) => &**bytes).collect::<BinaryArray>())
            }
            (DataType::Duration(_), _) => {
                let micros =
                    cells!(Self::Interval(i) => i64::try_from(i.length()).map_err(|_| too_long()));
                Arc::new(
                    micros
                        .map(Option::transpose)
                        .collect::<SqlResult<DurationMicrosecondArray>>()?,
                )
            }
            (_, Type::Interval) => {
                let parts = cells!(Self::Interval(i) => {
                    let nanos = i.micros.checked_mul(1000).ok_or_else(too_long);
                    nanos.map(|nanos| IntervalMonthDayNano::new(i.months, i.days, nanos))
                });
                Arc::new(
                    parts
                        .map(Option::transpose)
                        .collect::<SqlResult<IntervalMonthDayNanoArray>>()?,
                )
            }
            (DataType::List(item), _) => {
                let lists = || cells!(Self::Array(items) => items);
                let offsets =
                    OffsetBuffer::from_lengths(lists().map(|list| list.map_or(0, |l| l.len())));
                let items: Vec<_> = lists().flatten().flat_map(|list| list.iter()).collect();
                let valid = lists().map(|list| list.is_some()).collect();
                let items = Self::to_array(&items, item.data_type())?;
                Arc::new(ListArray::try_new(item.clone(), offsets, items, Some(valid))?)
            }
            // Its members are given as an array.
            (DataType::Struct(members), _) => {
                let rows = || cells!(Self::Array(items) => items);
                let column = |(at, member): (usize, &FieldRef)| {
                    let cells =
                        rows().map(|row| row.and_then(|row| row.get(at)).unwrap_or(&Self::Null));
                    Self::to_array(&Vec::from_iter(cells), member.data_type())
                };
                let columns = members.iter().enumerate().map(column).collect::<SqlResult<_>>()?;
                let valid = rows().map(|row| row.is_some()).collect();
                Arc::new(StructArray::try_new(members.clone(), columns, Some(valid))?)
            }
            _ => Arc::new(cells!(Self::Text(text) => &**text).collect::<StringViewArray>()),
        };
        cast(&array, to).map_err(|error| match ty.is_integer() {
            true => SqlError::new(code::NUMERIC_VALUE_OUT_OF_RANGE, format!("{ty} out of range")),
            false => error,
        })
    }

    /// As [`Self::to_array`], for one value.
    pub(crate) fn to_scalar(&self, to: &DataType) -> SqlResult<ScalarValue> {
        Ok(ScalarValue::try_from_array(&Self::to_array(&[self], to)?, 0)?)
    }
}

/// The rows of a batch.
pub(crate) fn rows_of(batch: &RecordBatch) -> SqlResult<Vec<Vec<Value>>> {
    let mut rows: Vec<_> =
        (0..batch.num_rows()).map(|_| Vec::with_capacity(batch.num_columns())).collect();
    for column in batch.columns() {
        rows.iter_mut().zip(Value::from_array(column)?).for_each(|(row, value)| row.push(value));
    }
    Ok(rows)
}

/// The batch that holds `rows`.
pub(crate) fn batch_of<R: AsRef<[Value]>>(
    schema: &SchemaRef,
    rows: &[R],
) -> SqlResult<RecordBatch> {
    let column = |(index, field): (usize, &FieldRef)| {
        let cells: Vec<_> = rows.iter().map(|row| &row.as_ref()[index]).collect();
        Value::to_array(&cells, field.data_type())
    };
    let columns = schema.fields().iter().enumerate().map(column).collect::<SqlResult<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}
