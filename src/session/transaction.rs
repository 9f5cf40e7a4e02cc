//! A session's transaction: what it holds back until it commits, and its savepoints.
//!
//! Outside a block, the statements of one request share a transaction, as in PostgreSQL. The engine
//! can neither undo a definition nor read a write that is held back, so there it commits early when
//! it must, and an error after that says so.

use std::collections::HashMap;

use super::Variables;
use super::cursor::Cursor;
use super::extension::{Extension, Write};
use crate::pg::{SqlError, SqlResult, code};

/// Savepoints that one transaction may hold.
const SAVEPOINTS: usize = 256;

pub(super) struct Transaction {
    /// Whether `BEGIN` has made it outlast its request.
    pub is_block: bool,
    pub has_failed: bool,
    pub has_queried: bool,
    /// Whether it has made a change that no rollback can undo.
    pub has_committed_early: bool,
    /// The variables to return to on a rollback, and on a commit.
    pub before: Variables,
    pub lasting: Variables,
    /// The writes from before any `BEGIN`, and from after it.
    loose_writes: Vec<Write>,
    writes: Vec<Write>,
    savepoints: Vec<Savepoint>,
    pub cursors: HashMap<String, Cursor>,
}

struct Savepoint {
    name: String,
    current: Variables,
    lasting: Variables,
    writes: usize,
    cursors: Vec<String>,
}

impl Transaction {
    pub fn begin(variables: &mut Variables) -> Self {
        let (before, lasting) = (variables.clone(), variables.clone());
        variables.begin_transaction();
        Self {
            is_block: false,
            has_failed: false,
            has_queried: false,
            has_committed_early: false,
            before,
            lasting,
            loose_writes: Vec::new(),
            writes: Vec::new(),
            savepoints: Vec::new(),
            cursors: HashMap::new(),
        }
    }

    pub fn hold(&mut self, write: Write) {
        if self.is_block { &mut self.writes } else { &mut self.loose_writes }.push(write);
    }

    /// Makes sure that no write is held back from a statement that reads the engine's objects.
    pub fn expose_writes(&mut self, engine: &dyn Extension) -> SqlResult<()> {
        if !self.writes.is_empty() {
            let what = "reading objects after writing in the same transaction";
            return Err(SqlError::unsupported(what));
        }
        if !self.loose_writes.is_empty() {
            engine.commit(std::mem::take(&mut self.loose_writes))?;
            self.has_committed_early = true;
        }
        Ok(())
    }

    /// Ends it, and gives the variables that follow and the writes to commit.
    pub fn end(mut self, commits: bool) -> (Variables, Vec<Write>) {
        self.loose_writes.append(&mut self.writes);
        if commits { (self.lasting, self.loose_writes) } else { (self.before, Vec::new()) }
    }

    pub fn save(&mut self, name: String, current: &Variables) -> SqlResult<()> {
        self.check_is_block("SAVEPOINT")?;
        if self.savepoints.len() >= SAVEPOINTS {
            let message = format!("a transaction may hold {SAVEPOINTS} savepoints");
            return Err(SqlError::new(code::PROGRAM_LIMIT_EXCEEDED, message));
        }
        let (current, lasting) = (current.clone(), self.lasting.clone());
        let (writes, cursors) = (self.writes.len(), self.cursors.keys().cloned().collect());
        self.savepoints.push(Savepoint { name, current, lasting, writes, cursors });
        Ok(())
    }

    pub fn release(&mut self, name: &str) -> SqlResult<()> {
        self.savepoints.truncate(self.find("RELEASE SAVEPOINT", name)?);
        Ok(())
    }

    /// Undoes all since the savepoint, which stays, and gives the variables as they were then.
    pub fn roll_back_to(&mut self, name: &str) -> SqlResult<Variables> {
        let at = self.find("ROLLBACK TO SAVEPOINT", name)?;
        self.savepoints.truncate(at + 1);
        let Savepoint { current, lasting, writes, cursors, .. } = &self.savepoints[at];
        self.writes.truncate(*writes);
        self.cursors.retain(|name, _| cursors.contains(name));
        (self.lasting, self.has_failed) = (lasting.clone(), false);
        Ok(current.clone())
    }

    fn find(&self, what: &str, name: &str) -> SqlResult<usize> {
        self.check_is_block(what)?;
        self.savepoints.iter().rposition(|own| own.name == name).ok_or_else(|| {
            let message = format!("savepoint \"{name}\" does not exist");
            SqlError::new(code::INVALID_SAVEPOINT_SPECIFICATION, message)
        })
    }

    pub fn check_is_block(&self, what: &str) -> SqlResult<()> {
        let message = || format!("{what} can only be used in transaction blocks");
        self.is_block
            .then_some(())
            .ok_or_else(|| SqlError::new(code::NO_ACTIVE_SQL_TRANSACTION, message()))
    }
}
