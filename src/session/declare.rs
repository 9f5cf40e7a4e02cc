//! `DECLARE` and `CLOSE`: the cursors that a transaction holds.

use super::cursor::Cursor;
use super::rows::Columns;
use super::{Session, Statement};
use crate::pg::{SqlError, SqlResult, code};

/// Cursors that one transaction may hold open.
const CURSORS: usize = 64;

impl Session {
    pub(super) async fn declare(&mut self, name: String, source: Statement) -> SqlResult<()> {
        self.transaction().check_is_block("DECLARE CURSOR")?;
        let open = &self.transaction().cursors;
        if open.contains_key(&name) {
            let message = format!("cursor \"{name}\" already exists");
            return Err(SqlError::new(code::DUPLICATE_CURSOR, message));
        }
        if open.len() >= CURSORS {
            let message = format!("a transaction may hold {CURSORS} cursors");
            return Err(SqlError::new(code::PROGRAM_LIMIT_EXCEEDED, message));
        }
        let cursor = Cursor::new(self.rows(source).await?);
        self.transaction().cursors.insert(name, cursor);
        Ok(())
    }

    pub(super) fn cursor(&self, name: &str) -> SqlResult<&Cursor> {
        let cursor =
            self.transaction.as_ref().and_then(|transaction| transaction.cursors.get(name));
        cursor.ok_or_else(|| {
            SqlError::new(code::INVALID_CURSOR_NAME, format!("cursor \"{name}\" does not exist"))
        })
    }

    /// The columns of the cursor called `name`, which the wire also knows as a portal.
    pub fn cursor_columns(&self, name: &str) -> SqlResult<Columns> {
        Ok(self.cursor(name)?.columns.clone())
    }

    pub(super) fn close(&mut self, name: Option<&str>) -> SqlResult<()> {
        name.map(|name| self.cursor(name)).transpose()?;
        if let Some(transaction) = &mut self.transaction {
            transaction.cursors.retain(|own, _| name.is_some_and(|name| name != own));
        }
        Ok(())
    }
}
