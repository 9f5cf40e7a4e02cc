//! A column's one declaration: its name, its description, and how a row gives its value.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::types::{DURATION, UTC};
use crate::ledger::Timestamp;
use crate::pg::Type;

/// Reads one column from a row of type `R`; the variant is the column's type.
pub(crate) enum Getter<R> {
    Text(fn(&R) -> Option<&str>),
    Json(fn(&R) -> Option<&str>),
    Bool(fn(&R) -> bool),
    Int(fn(&R) -> u64),
    MaybeInt(fn(&R) -> Option<u64>),
    Float(fn(&R) -> Option<f64>),
    /// For files alone: no SQL type goes with it.
    Bytes(fn(&R) -> Option<Vec<u8>>),
    Time(fn(&R) -> Option<Timestamp>),
    /// An interval, in microseconds.
    Span(fn(&R) -> Option<i64>),
}

pub(crate) struct Column<R> {
    pub name: &'static str,
    pub getter: Getter<R>,
    pub description: &'static str,
}

impl<R> Column<R> {
    pub const fn new(name: &'static str, getter: Getter<R>, description: &'static str) -> Self {
        Self { name, getter, description }
    }

    pub fn heading(&self) -> Heading {
        (self.name, self.getter.data_type(), self.description)
    }
}

pub(crate) fn headings<R>(columns: &[Column<R>]) -> Vec<Heading> {
    columns.iter().map(Column::heading).collect()
}

impl<R> Getter<R> {
    fn data_type(&self) -> DataType {
        match self {
            Self::Text(_) => Type::Text.arrow(),
            Self::Json(_) => Type::Jsonb.arrow(),
            Self::Bool(_) => DataType::Boolean,
            Self::Int(_) | Self::MaybeInt(_) => DataType::Int64,
            Self::Float(_) => DataType::Float64,
            Self::Bytes(_) => DataType::Binary,
            Self::Time(_) => Type::TimestampTz.arrow(),
            Self::Span(_) => DURATION,
        }
    }

    pub fn array(&self, rows: &[&R]) -> ArrayRef {
        let rows = rows.iter().copied();
        match self {
            Self::Text(get) => Arc::new(rows.map(get).collect::<StringViewArray>()),
            Self::Json(get) => Arc::new(rows.map(get).collect::<LargeStringArray>()),
            Self::Bool(get) => Arc::new(rows.map(|row| Some(get(row))).collect::<BooleanArray>()),
            Self::Int(get) => Arc::new(Int64Array::from_iter_values(
                rows.map(|row| get(row).try_into().unwrap_or(i64::MAX)),
            )),
            Self::MaybeInt(get) => Arc::new(
                rows.map(|row| Some(get(row)?.try_into().unwrap_or(i64::MAX)))
                    .collect::<Int64Array>(),
            ),
            Self::Float(get) => Arc::new(rows.map(get).collect::<Float64Array>()),
            Self::Bytes(get) => Arc::new(rows.map(get).collect::<BinaryArray>()),
            Self::Time(get) => {
                let micros = rows.map(|row| get(row).map(Timestamp::micros));
                Arc::new(micros.collect::<TimestampMicrosecondArray>().with_timezone(UTC.clone()))
            }
            Self::Span(get) => Arc::new(rows.map(get).collect::<DurationMicrosecondArray>()),
        }
    }
}

/// A column's name, Arrow type and description.
pub(crate) type Heading = (&'static str, DataType, &'static str);

pub(crate) fn arrow_schema(headings: &[Heading]) -> SchemaRef {
    let fields: Vec<_> =
        headings.iter().map(|(name, ty, _)| Field::new(*name, ty.clone(), true)).collect();
    Arc::new(Schema::new(fields))
}
