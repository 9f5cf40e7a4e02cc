//! How PostgreSQL's types lie in Arrow.
//!
//! Some choices make types survive any plan. `jsonb` is `LargeUtf8` and `oid` is `UInt32`, which
//! nothing else uses. An `interval` is either Arrow's interval or a `Duration`, which stands for whole days plus a time
//! of day, as PostgreSQL gives for the difference of two instants.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};

use crate::pg::Type;

pub(crate) static UTC: LazyLock<Arc<str>> = LazyLock::new(|| "+00:00".into());

pub(crate) const DURATION: DataType = DataType::Duration(TimeUnit::Microsecond);

impl Type {
    /// How a column of this Arrow type appears to a client. What has no counterpart is text.
    pub fn of(arrow: &DataType) -> Self {
        use DataType as A;
        match arrow {
            A::Boolean => Self::Bool,
            A::Int8 | A::UInt8 | A::Int16 => Self::Int2,
            A::UInt16 | A::Int32 => Self::Int4,
            A::UInt32 => Self::Oid,
            A::Int64 | A::UInt64 => Self::Int8,
            A::Float16 | A::Float32 => Self::Float4,
            A::Float64 => Self::Float8,
            A::Decimal32(..) | A::Decimal64(..) | A::Decimal128(..) | A::Decimal256(..) => {
                Self::Numeric
            }
            A::LargeUtf8 => Self::Jsonb,
            A::Binary | A::LargeBinary | A::BinaryView | A::FixedSizeBinary(_) => Self::Bytea,
            A::Date32 | A::Date64 => Self::Date,
            A::Time32(_) | A::Time64(_) => Self::Time,
            A::Timestamp(_, None) => Self::Timestamp,
            A::Timestamp(_, Some(_)) => Self::TimestampTz,
            A::Duration(_) | A::Interval(_) => Self::Interval,
            A::List(item) | A::LargeList(item) | A::FixedSizeList(item, _) => {
                Self::Array(Box::new(Self::of(item.data_type())))
            }
            A::Dictionary(_, values) => Self::of(values),
            _ => Self::Text,
        }
    }

    /// The Arrow type that holds any value of this type.
    pub(crate) fn arrow(&self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Int2 => DataType::Int16,
            Self::Int4 => DataType::Int32,
            Self::Int8 => DataType::Int64,
            Self::Oid => DataType::UInt32,
            Self::Float4 => DataType::Float32,
            Self::Float8 => DataType::Float64,
            Self::Numeric => DataType::Decimal128(38, 10),
            Self::Text => DataType::Utf8View,
            Self::Jsonb => DataType::LargeUtf8,
            Self::Bytea => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::TimestampTz => DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.clone())),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            Self::Array(item) => DataType::new_list(item.arrow(), true),
        }
    }
}
