//! What a connection's statements work on: its session, prepared statements and portals.

use std::collections::HashMap;

use super::link::Outbound;
use super::results::Formats;
use crate::pg::{SqlError, SqlResult, code};
use crate::session::rows::{Columns, Rows};
use crate::session::{Prepared, Session, Statement};

pub(super) struct Parsed {
    pub prepared: Prepared,
    /// The parameters' OIDs, which say how a binary value is laid out.
    pub oids: Vec<u32>,
    pub columns: Option<Columns>,
    pub bytes: usize,
}

pub(super) struct Portal {
    pub formats: Option<Formats>,
    pub progress: PortalState,
}

pub(super) enum PortalState {
    /// `None` is the empty query.
    Bound(Option<Statement>),
    Suspended(Rows, &'static str),
    Finished,
}

/// A connection's statements and portals. The unnamed ones have the empty name.
#[derive(Default)]
pub(super) struct Named {
    pub statements: HashMap<String, Parsed>,
    pub portals: HashMap<String, Portal>,
}

impl Named {
    pub fn close_portals(&mut self) {
        self.portals.clear();
    }

    pub fn deallocate(&mut self, name: Option<&str>) -> SqlResult<()> {
        name.map(|name| self.statement(name)).transpose()?;
        self.statements.retain(|own, _| name.map_or(own.is_empty(), |name| name != own));
        Ok(())
    }

    pub fn statement(&self, name: &str) -> SqlResult<&Parsed> {
        let missing = || format!("prepared statement \"{name}\" does not exist");
        self.statements
            .get(name)
            .ok_or_else(|| SqlError::new(code::INVALID_SQL_STATEMENT_NAME, missing()))
    }
}

/// What statements work on.
pub(super) struct Client {
    pub outbound: Outbound,
    pub session: Session,
    pub named: Named,
}
