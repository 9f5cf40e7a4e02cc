//! A column's one declaration: its name, its description, and how a row gives its value.

use std::sync::Arc;

use datafusion::arrow::array::*;
use datafusion::arrow::datatypes::DataType;

use super::Heading;
use crate::ledger::Timestamp;
use crate::sql::types::{DURATION, Type, UTC};

/// Reads one column from a row of type `R`; the variant is the column's type.
pub(super) enum Getter<R> {
    Text(fn(&R) -> Option<&str>),
    Json(fn(&R) -> Option<&str>),
    Bool(fn(&R) -> bool),
    Int(fn(&R) -> u64),
    Time(fn(&R) -> Option<Timestamp>),
    /// An interval, in microseconds.
    Span(fn(&R) -> Option<i64>),
}

pub(super) struct Column<R> {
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

pub(super) fn headings<R>(columns: &[Column<R>]) -> Vec<Heading> {
    columns.iter().map(Column::heading).collect()
}

impl<R> Getter<R> {
    fn data_type(&self) -> DataType {
        match self {
            Self::Text(_) => Type::Text.arrow(),
            Self::Json(_) => Type::Jsonb.arrow(),
            Self::Bool(_) => DataType::Boolean,
            Self::Int(_) => DataType::Int64,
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
            Self::Time(get) => {
                let micros = rows.map(|row| get(row).map(Timestamp::micros));
                Arc::new(micros.collect::<TimestampMicrosecondArray>().with_timezone(UTC.clone()))
            }
            Self::Span(get) => Arc::new(rows.map(get).collect::<DurationMicrosecondArray>()),
        }
    }
}
