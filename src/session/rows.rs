//! A statement's result: a stream that can be taken a few rows at a time, or a table of text.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Field, Schema};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};

use super::dialect::syntax::shown_name;
use super::types::{Type, Value, batch_of, rows_of};
use super::{SqlError, SqlResult};

/// Rows that are unpacked between looks at their size.
const CHUNK: usize = 256;

/// Each column's name and type.
pub(crate) type Columns = Vec<(String, Type)>;

pub(crate) fn columns_of(schema: &Schema) -> Columns {
    schema
        .fields()
        .iter()
        .map(|field| (shown_name(field.name()).into(), Type::of(field.data_type())))
        .collect()
}

pub(crate) fn schema_of(columns: &[(String, Type)]) -> Arc<Schema> {
    Arc::new(Schema::new(
        columns.iter().map(|(name, ty)| Field::new(name, ty.arrow(), true)).collect::<Vec<_>>(),
    ))
}

pub(crate) struct Rows {
    pub columns: Columns,
    /// Whether more rows may come at any later time.
    pub endless: bool,
    stream: futures::stream::Fuse<BoxStream<'static, SqlResult<RecordBatch>>>,
    rest: Option<RecordBatch>,
}

impl Rows {
    pub fn new(
        schema: &Schema,
        stream: impl Stream<Item = SqlResult<RecordBatch>> + Send + 'static,
    ) -> Self {
        Self {
            columns: columns_of(schema),
            endless: false,
            stream: stream.boxed().fuse(),
            rest: None,
        }
    }

    /// Rows of text.
    pub fn text(names: &[&str], rows: Vec<Vec<String>>) -> SqlResult<Self> {
        let columns: Columns = names.iter().map(|name| ((*name).into(), Type::Text)).collect();
        let values = |row: Vec<String>| {
            row.into_iter().map(|text| Value::Text(text.into())).collect::<Vec<_>>()
        };
        let batch =
            batch_of(&schema_of(&columns), &rows.into_iter().map(values).collect::<Vec<_>>())?;
        Ok(Self::new(&batch.schema(), futures::stream::iter([Ok(batch)])))
    }

    /// At least one row and at most `most`, or `None` at the end. Safe to cancel.
    pub async fn next(&mut self, most: usize) -> SqlResult<Option<RecordBatch>> {
        loop {
            match self.rest.take().filter(|batch| batch.num_rows() > 0) {
                Some(batch) => {
                    let count = most.min(batch.num_rows());
                    self.rest = Some(batch.slice(count, batch.num_rows() - count));
                    return Ok(Some(batch.slice(0, count)));
                }
                None => match self.stream.next().await {
                    Some(batch) => self.rest = Some(batch?),
                    None => return Ok(None),
                },
            }
        }
    }

    /// All the rows, unless they take more than `memory` bytes.
    pub async fn into_values(mut self, mut memory: usize) -> SqlResult<Vec<Vec<Value>>> {
        let mut rows = Vec::new();
        while let Some(batch) = self.next(CHUNK).await? {
            for row in rows_of(&batch)? {
                let bytes = size_of_val(&row) + row.iter().map(Value::bytes).sum::<usize>();
                memory = memory.checked_sub(bytes).ok_or_else(SqlError::out_of_memory)?;
                rows.push(row);
            }
        }
        Ok(rows)
    }

    pub async fn into_table(mut self) -> SqlResult<Table> {
        let mut table = Table { columns: self.columns.clone(), rows: Vec::new() };
        while let Some(batch) = self.next(usize::MAX).await? {
            let text = |row: Vec<Value>| {
                row.iter().zip(&self.columns).map(|(v, (_, ty))| v.to_text(ty)).collect()
            };
            table.rows.extend(rows_of(&batch)?.into_iter().map(text));
        }
        Ok(table)
    }
}

/// A whole result, with each cell as PostgreSQL would print it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Table {
    /// Each column's name and type.
    pub columns: Vec<(String, Type)>,
    /// The rows; `None` is NULL.
    pub rows: Vec<Vec<Option<String>>>,
}
