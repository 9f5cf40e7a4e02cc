//! A statement's result: a stream that can be taken a few rows at a time, or a table of text.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};

use crate::columns::values::{batch_of, rows_of};
use crate::dialect::guards::allowance::Allowance;
use crate::dialect::syntax::shown_name;
use crate::pg::{SqlResult, Table, Type, Value};

/// Rows that are unpacked between looks at their size.
const CHUNK: usize = 256;

/// Each column's name and type.
pub(crate) type Columns = Vec<(String, Type)>;

pub(super) fn columns_of(schema: &Schema) -> Columns {
    schema
        .fields()
        .iter()
        .map(|field| (shown_name(field.name()).into(), Type::of(field.data_type())))
        .collect()
}

pub(super) fn schema_of(columns: &[(String, Type)]) -> Arc<Schema> {
    Arc::new(Schema::new(
        columns.iter().map(|(name, ty)| Field::new(name, ty.arrow(), true)).collect::<Vec<_>>(),
    ))
}

/// The memory that `rows` hold.
pub(super) fn bytes_of(rows: &[Vec<Value>]) -> usize {
    size_of_val(rows) + rows.iter().flatten().map(Value::bytes).sum::<usize>()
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

    /// All the rows, if `allowance` can pay for them.
    pub async fn into_values(mut self, allowance: &Allowance) -> SqlResult<Vec<Vec<Value>>> {
        let mut rows = Vec::new();
        while let Some(batch) = self.next(CHUNK).await? {
            let more = rows_of(&batch)?;
            allowance.take(bytes_of(&more))?;
            rows.extend(more);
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
