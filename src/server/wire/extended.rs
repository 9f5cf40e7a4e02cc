//! The extended protocol: prepared statements, their parameters, and portals.

use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, CloseComplete, Describe, Parse, ParseComplete,
};
use pgwire::messages::response::EmptyQueryResponse;
use pgwire::messages::{PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend};

use super::binary;
use super::client::{Client, Parsed, Portal, PortalState};
use super::link::violation;
use super::results::{self, Formats, is_binary};
use crate::pg::{SqlError, SqlResult, Type, Value, code};
use crate::session::Outcome;

/// What one connection's prepared statements may hold, and how many portals it may have.
const PREPARED_BYTES: usize = 64 << 20;
const PORTALS: usize = 64;
/// The OID of PostgreSQL's type `unknown`.
const UNKNOWN: u32 = 705;

impl Client {
    pub async fn extended(&mut self, message: Frontend) -> SqlResult<()> {
        match message {
            Frontend::Parse(parse) => self.parse(parse).await,
            Frontend::Bind(bind) => self.bind(bind),
            Frontend::Describe(describe) => self.describe(describe),
            Frontend::Execute(execute) => {
                let most = usize::try_from(execute.max_rows).ok().filter(|most| *most > 0);
                self.execute(execute.name.unwrap_or_default(), most.unwrap_or(usize::MAX)).await
            }
            Frontend::Close(close) => {
                let name = close.name.unwrap_or_default();
                match close.target_type {
                    b'S' => drop(self.named.statements.remove(&name)),
                    _ => drop(self.named.portals.remove(&name)),
                }
                self.outbound.send(Backend::CloseComplete(CloseComplete::new()));
                Ok(())
            }
            Frontend::PasswordMessageFamily(_) => Err(violation("unexpected password message")),
            _ => Ok(()),
        }
    }

    async fn parse(&mut self, parse: Parse) -> SqlResult<()> {
        let name = parse.name.unwrap_or_default();
        if !name.is_empty() && self.named.statements.contains_key(&name) {
            let message = format!("prepared statement \"{name}\" already exists");
            return Err(SqlError::new(code::DUPLICATE_PREPARED_STATEMENT, message));
        }
        self.named.statements.remove("");
        let given = parse.type_oids.iter().map(|oid| match *oid {
            0 | UNKNOWN => Ok(None),
            oid => Type::from_oid(oid)
                .map(Some)
                .ok_or_else(|| SqlError::unsupported(format!("a parameter of type OID {oid}"))),
        });
        let prepared = self.session.prepare(&parse.query, given.collect::<SqlResult<_>>()?).await?;
        let columns = match prepared.sample()? {
            Some(statement) => self.session.describe(&statement).await?,
            None => None,
        };
        let oid = |(at, ty): (usize, &Type)| {
            parse
                .type_oids
                .get(at)
                .copied()
                .filter(|oid| ![0, UNKNOWN].contains(oid))
                .unwrap_or(ty.oid())
        };
        let (oids, bytes) = (
            prepared.parameters.iter().enumerate().map(oid).collect(),
            prepared.bytes() + name.len(),
        );
        if !name.is_empty()
            && self.named.statements.values().map(|s| s.bytes).sum::<usize>() + bytes
                > PREPARED_BYTES
        {
            return Err(SqlError::new(
                code::PROGRAM_LIMIT_EXCEEDED,
                "a connection's prepared statements may hold 64MB",
            ));
        }
        self.named.statements.insert(name, Parsed { prepared, oids, columns, bytes });
        self.outbound.send(Backend::ParseComplete(ParseComplete::new()));
        Ok(())
    }

    fn bind(&mut self, bind: Bind) -> SqlResult<()> {
        let parsed = self.named.statement(&bind.statement_name.unwrap_or_default())?;
        let (given, needed) = (bind.parameters.len(), parsed.oids.len());
        if given != needed {
            return Err(violation(format!(
                "bind message supplies {given} parameters, but the statement requires {needed}"
            )));
        }
        let in_binary = is_binary(&bind.parameter_format_codes, needed)?;
        let value = |(at, ty): (usize, &Type)| match &bind.parameters[at] {
            None => Ok(Value::Null),
            Some(bytes) if in_binary[at] => binary::decode(bytes, ty, parsed.oids[at]),
            Some(bytes) => Value::parse(binary::utf8(bytes)?, ty),
        };
        let values =
            parsed.prepared.parameters.iter().enumerate().map(value).collect::<SqlResult<_>>()?;
        let progress = PortalState::Bound(parsed.prepared.bind(values)?);
        let formats = parsed
            .columns
            .clone()
            .map(|c| Formats::new(c, &bind.result_column_format_codes))
            .transpose()?;
        if self.named.portals.len() >= PORTALS {
            return Err(SqlError::new(
                code::PROGRAM_LIMIT_EXCEEDED,
                format!("a connection may hold {PORTALS} portals"),
            ));
        }
        self.named
            .portals
            .insert(bind.portal_name.unwrap_or_default(), Portal { formats, progress });
        self.outbound.send(Backend::BindComplete(BindComplete::new()));
        Ok(())
    }

    fn describe(&mut self, describe: Describe) -> SqlResult<()> {
        let name = describe.name.unwrap_or_default();
        let in_text = |columns| Formats::new(columns, &[]).map(|formats| formats.description());
        let description = if describe.target_type == b'S' {
            let parsed = self.named.statement(&name)?;
            self.outbound.send(Backend::ParameterDescription(ParameterDescription::new(
                parsed.oids.clone(),
            )));
            parsed.columns.clone().map(in_text).transpose()?
        } else if let Some(portal) = self.named.portals.get(&name) {
            portal.formats.as_ref().map(Formats::description)
        } else {
            Some(in_text(self.session.cursor_columns(&name)?)?)
        };
        self.outbound.send(description.unwrap_or(Backend::NoData(NoData::new())));
        Ok(())
    }

    async fn execute(&mut self, name: String, most: usize) -> SqlResult<()> {
        // Taken out, so that a cancelled portal is dropped with all that it holds.
        let missing = || {
            SqlError::new(code::INVALID_CURSOR_NAME, format!("portal \"{name}\" does not exist"))
        };
        let Portal { formats, progress } = self.named.portals.remove(&name).ok_or_else(missing)?;
        let outcome = match progress {
            PortalState::Bound(Some(statement)) => self.session.execute(statement).await?,
            PortalState::Bound(None) => {
                self.outbound.send(Backend::EmptyQueryResponse(EmptyQueryResponse::new()));
                return Ok(());
            }
            PortalState::Suspended(rows, verb) => Outcome::Rows(rows, verb),
            PortalState::Finished => Outcome::Done("SELECT 0".into()),
        };
        let progress = match (outcome, &formats) {
            (Outcome::Rows(mut rows, verb), Some(formats)) => {
                formats.check(&rows.columns)?;
                match results::send_rows(&mut self.outbound, &mut rows, verb, formats, most).await?
                {
                    true => PortalState::Finished,
                    false => PortalState::Suspended(rows, verb),
                }
            }
            (other, _) => self.finish(other).await.map(|()| PortalState::Finished)?,
        };
        self.named.portals.insert(name, Portal { formats, progress });
        Ok(())
    }
}
