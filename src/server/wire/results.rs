//! Sends rows as they are produced, in text, in binary or as `COPY` data.

use bytes::{BufMut, BytesMut};
use pgwire::messages::PgWireBackendMessage as Backend;
use pgwire::messages::copy::{CopyData, CopyDone, CopyOutResponse};
use pgwire::messages::data::{DataRow, FieldDescription, RowDescription};
use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::CommandComplete;

use super::binary;
use super::link::{Outbound, violation};
use crate::columns::values::rows_of;
use crate::pg::{SqlError, SqlResult, Value, code};
use crate::session::CopyFormat;
use crate::session::rows::{Columns, Rows};

/// Rows encoded between chances to send them and to be cancelled.
const CHUNK: usize = 512;
/// PostgreSQL's limit on a result's columns.
const COLUMNS: usize = 1664;

/// For each of `count` values, whether the format codes ask for binary.
pub(super) fn is_binary(codes: &[i16], count: usize) -> SqlResult<Vec<bool>> {
    match codes {
        _ if codes.iter().any(|code| !(0..=1).contains(code)) => {
            Err(violation("a format code is neither 0 nor 1"))
        }
        [] | [_] => Ok(vec![codes == [1]; count]),
        _ if codes.len() == count => Ok(codes.iter().map(|code| *code == 1).collect()),
        _ => Err(violation(format!("bind message has {} formats for {count} values", codes.len()))),
    }
}

/// The columns that the client was told of, and the format that it wants for each.
pub(super) struct Formats {
    columns: Columns,
    binary: Vec<bool>,
}

impl Formats {
    pub fn new(columns: Columns, codes: &[i16]) -> SqlResult<Self> {
        if columns.len() > COLUMNS {
            return Err(SqlError::new(
                code::PROGRAM_LIMIT_EXCEEDED,
                format!("a result may have {COLUMNS} columns"),
            ));
        }
        Ok(Self { binary: is_binary(codes, columns.len())?, columns })
    }

    pub fn description(&self) -> Backend {
        let fields = self.columns.iter().zip(&self.binary).map(|((name, ty), binary)| {
            FieldDescription::new(
                name.replace('\0', ""),
                0,
                0,
                ty.oid(),
                -1,
                -1,
                i16::from(*binary),
            )
        });
        Backend::RowDescription(RowDescription::new(fields.collect()))
    }

    /// Fails if a relation has been replaced by one with other columns since the client was told.
    pub fn check(&self, actual: &Columns) -> SqlResult<()> {
        let alike = |(told, now): (&(_, crate::pg::Type), &(_, crate::pg::Type))| {
            told.1 == now.1 || told.1.is_integer() && now.1.is_integer()
        };
        match self.columns.len() == actual.len() && self.columns.iter().zip(actual).all(alike) {
            true => Ok(()),
            false => Err(SqlError::new(
                code::FEATURE_NOT_SUPPORTED,
                "cached plan must not change result type",
            )),
        }
    }

    fn row(&self, values: &[Value], text: &mut String) -> DataRow {
        let mut data = BytesMut::new();
        for ((value, (_, ty)), binary) in values.iter().zip(&self.columns).zip(&self.binary) {
            if *binary || *value == Value::Null {
                binary::encode_cell(value, ty, &mut data);
            } else {
                text.clear();
                value.write_text(ty, text);
                data.put_i32(text.len() as i32);
                data.put_slice(text.as_bytes());
            }
        }
        DataRow::new(data, values.len() as i16)
    }
}

pub(super) fn complete(outbound: &mut Outbound, tag: String) {
    outbound.send(Backend::CommandComplete(CommandComplete::new(tag)));
}

/// Sends up to `most` rows, each as `message` makes it, and says how many there were.
async fn stream(
    outbound: &mut Outbound,
    rows: &mut Rows,
    most: usize,
    mut message: impl FnMut(&[Value]) -> Backend,
) -> SqlResult<usize> {
    let mut sent = 0;
    while sent < most {
        if outbound.is_full() || rows.endless {
            outbound.flush().await.map_err(|error| SqlError::new("08006", error.to_string()))?;
        }
        let Some(batch) = rows.next(CHUNK.min(most - sent)).await? else { break };
        rows_of(&batch)?.iter().for_each(|row| outbound.send(message(row)));
        sent += batch.num_rows();
        tokio::task::coop::consume_budget().await;
    }
    Ok(sent)
}

/// Says whether the result is complete, rather than suspended after `most` rows.
pub(super) async fn send_rows(
    outbound: &mut Outbound,
    rows: &mut Rows,
    verb: &str,
    formats: &Formats,
    most: usize,
) -> SqlResult<bool> {
    let mut text = String::new();
    let sent =
        stream(outbound, rows, most, |row| Backend::DataRow(formats.row(row, &mut text))).await?;
    match verb {
        _ if sent == most => outbound.send(Backend::PortalSuspended(PortalSuspended::new())),
        "SHOW" => complete(outbound, verb.into()),
        _ => complete(outbound, format!("{verb} {sent}")),
    }
    Ok(sent < most)
}

/// Gives the command tag.
pub(super) async fn copy_out(
    outbound: &mut Outbound,
    mut rows: Rows,
    format: CopyFormat,
    header: bool,
) -> SqlResult<String> {
    let code = i16::from(format == CopyFormat::Binary);
    let formats = Formats::new(rows.columns.clone(), &[code])?;
    let count = formats.columns.len();
    let response = CopyOutResponse::new(code as i8, count as i16, vec![code; count]);
    outbound.send(Backend::CopyOutResponse(response));
    let sent = match format {
        CopyFormat::Binary => copy_binary(outbound, &mut rows, &formats).await?,
        _ => copy_text(outbound, &mut rows, format == CopyFormat::Csv, header).await?,
    };
    outbound.send(Backend::CopyDone(CopyDone::new()));
    Ok(format!("COPY {sent}"))
}

async fn copy_binary(
    outbound: &mut Outbound,
    rows: &mut Rows,
    formats: &Formats,
) -> SqlResult<usize> {
    // Clients count on the file's header coming with what follows it, as PostgreSQL sends it.
    let mut head = &b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0"[..];
    let mut message = |count: i16, cells: &[u8]| {
        let data = [std::mem::take(&mut head), &count.to_be_bytes(), cells].concat();
        Backend::CopyData(CopyData::new(data.into()))
    };
    let sent = stream(outbound, rows, usize::MAX, |row| {
        message(row.len() as i16, &formats.row(row, &mut String::new()).data)
    });
    let sent = sent.await?;
    outbound.send(message(-1, &[]));
    Ok(sent)
}

async fn copy_text(
    outbound: &mut Outbound,
    rows: &mut Rows,
    csv: bool,
    header: bool,
) -> SqlResult<usize> {
    let columns = rows.columns.clone();
    let cell = |text: Option<String>| match text {
        None => (if csv { "" } else { "\\N" }).into(),
        Some(text) if csv && (text.is_empty() || text.contains([',', '"', '\n', '\r'])) => {
            format!("\"{}\"", text.replace('"', "\"\""))
        }
        Some(text) if csv => text,
        Some(text) => text
            .replace('\\', "\\\\")
            .replace('\t', "\\t")
            .replace('\n', "\\n")
            .replace('\r', "\\r"),
    };
    let line = |cells: Vec<String>| {
        Backend::CopyData(CopyData::new((cells.join(if csv { "," } else { "\t" }) + "\n").into()))
    };
    if header {
        outbound.send(line(columns.iter().map(|(name, _)| cell(Some(name.clone()))).collect()));
    }
    let message = |row: &[Value]| {
        line(row.iter().zip(&columns).map(|(value, (_, ty))| cell(value.to_text(ty))).collect())
    };
    stream(outbound, rows, usize::MAX, message).await
}
