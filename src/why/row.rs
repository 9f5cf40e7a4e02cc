//! A row of a result, read by column name.

use std::sync::Arc;

use super::durations::interval_micros;
use super::key::Key;
use crate::events::parse_time;
use crate::pg::Table;

pub(crate) struct Row {
    names: Arc<[String]>,
    cells: Vec<Option<String>>,
}

impl Row {
    pub fn all(table: Table) -> Vec<Self> {
        let names: Arc<[_]> = table.columns.into_iter().map(|column| column.0).collect();
        table.rows.into_iter().map(|cells| Self { names: names.clone(), cells }).collect()
    }

    pub fn get(&self, column: &str) -> Option<&str> {
        self.cells.get(self.names.iter().position(|name| name == column)?)?.as_deref()
    }

    /// Empty if it is NULL.
    pub fn text(&self, column: &str) -> &str {
        self.get(column).unwrap_or_default()
    }

    pub fn number<T: std::str::FromStr>(&self, column: &str) -> Option<T> {
        self.get(column)?.parse().ok()
    }

    /// An interval, or an instant since 1970, in microseconds.
    pub fn micros(&self, column: &str) -> Option<i128> {
        let text = self.get(column)?;
        parse_time(text).ok().map(|at| at.micros().into()).or_else(|| interval_micros(text))
    }

    /// [`Self::micros`], if that fits.
    pub fn micros_i64(&self, column: &str) -> Option<i64> {
        self.micros(column)?.try_into().ok()
    }

    /// The episode that it is about.
    pub fn key(&self) -> Key {
        Key {
            replica: self.text("replica").into(),
            export_id: self.text("export_id").into(),
            run: self.number("run").unwrap_or(0),
            dataflow_id: self.number("dataflow_id").unwrap_or(0),
        }
    }
}
