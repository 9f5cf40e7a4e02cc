//! Frames messages on a connection, with a bound on their size and on a peer's slowness.

use std::io;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::messages::{
    DecodeContext, PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend,
    ProtocolVersion,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::time::timeout;

use crate::dialect::guards::statement_size::{self, SQL_BYTES};
use crate::pg::{SqlError, SqlResult, code};
use crate::server::context::{IO_TIMEOUT, Socket};

/// The largest message that is read: a statement, with room for its frame.
const MESSAGE_BYTES: usize = SQL_BYTES + (64 << 10);
/// A larger one is skipped up to this size, so that the session survives its refusal.
const SKIPPED_BYTES: usize = 64 << 20;
/// How long a client may leave results unread.
const WRITE_PATIENCE: Duration = Duration::from_secs(300);
/// Output is sent once there is this much.
const FLUSH_BYTES: usize = 64 << 10;

/// The client has gone, or broke the protocol so that nothing more can be read.
pub(super) struct Hangup(pub Option<SqlError>);

impl From<io::Error> for Hangup {
    fn from(_: io::Error) -> Self {
        Self(None)
    }
}

impl From<SqlError> for Hangup {
    fn from(error: SqlError) -> Self {
        Self(Some(error))
    }
}

/// How a client has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Parting {
    /// It sent Terminate, and so expects what it sent before that to be carried out.
    Orderly,
    Abrupt,
}

pub(super) struct Inbound {
    socket: ReadHalf<Box<dyn Socket>>,
    buffer: BytesMut,
}

pub(super) struct Outbound {
    socket: WriteHalf<Box<dyn Socket>>,
    pub buffer: BytesMut,
}

pub(super) fn split(socket: Box<dyn Socket>) -> (Inbound, Outbound) {
    let (read, write) = tokio::io::split(socket);
    (
        Inbound { socket: read, buffer: BytesMut::new() },
        Outbound { socket: write, buffer: BytesMut::new() },
    )
}

impl Inbound {
    async fn fill(&mut self, limit: Duration) -> Result<(), Hangup> {
        self.buffer.reserve(8192);
        match timeout(limit, self.socket.read_buf(&mut self.buffer)).await {
            Ok(Ok(1..)) => Ok(()),
            Ok(_) => Err(Hangup(None)),
            Err(_) => Err(SqlError::new(
                code::IDLE_SESSION_TIMEOUT,
                "terminating a connection that has gone silent",
            )
            .into()),
        }
    }

    /// The next message's type, and the message unless it is too large or malformed.
    pub async fn next(&mut self, idle: Duration) -> Result<(u8, SqlResult<Frontend>), Hangup> {
        while self.buffer.len() < 5 {
            self.fill(if self.buffer.is_empty() { idle } else { IO_TIMEOUT }).await?;
        }
        let (kind, length) = (self.buffer[0], (&self.buffer[1..5]).get_u32() as usize + 1);
        if !(5..=SKIPPED_BYTES).contains(&length) {
            return Err(statement_size::check_length(length)
                .err()
                .unwrap_or_else(|| violation("invalid message length"))
                .into());
        }
        if length > MESSAGE_BYTES {
            let mut left = length;
            while left > self.buffer.len() {
                left -= self.buffer.split().len();
                self.fill(IO_TIMEOUT).await?;
            }
            self.buffer.advance(left);
            return Ok((
                kind,
                statement_size::check_length(length)
                    .and(Err(violation("the message is too large"))),
            ));
        }
        while self.buffer.len() < length {
            self.fill(IO_TIMEOUT).await?;
        }
        if !b"QPBDECHSXpdcf".contains(&kind) {
            return Err(violation(format!("invalid frontend message type {kind}")).into());
        }
        Ok((kind, decode(self.buffer.split_to(length))))
    }

    /// Resolves when the client hangs up, keeping what it sends meanwhile.
    pub async fn closed(&mut self) -> Parting {
        while self.buffer.len() < MESSAGE_BYTES {
            if self.fill(Duration::MAX).await.is_err() {
                return if self.has_terminate() { Parting::Orderly } else { Parting::Abrupt };
            }
        }
        std::future::pending().await
    }

    fn has_terminate(&self) -> bool {
        let mut rest = &self.buffer[..];
        while let Some((&[kind, length @ ..], _)) = rest.split_first_chunk::<5>() {
            if kind == b'X' {
                return true;
            }
            rest = rest[1..].get(u32::from_be_bytes(length) as usize..).unwrap_or_default();
        }
        false
    }
}

fn decode(mut frame: BytesMut) -> SqlResult<Frontend> {
    if frame[0] == b'Q' && std::str::from_utf8(&frame[5..]).is_err() {
        return Err(SqlError::new("22021", "invalid byte sequence for encoding \"UTF8\""));
    }
    // pgwire reads fixed-size fields without checking that they are there.
    const SLACK: usize = 16;
    frame.extend_from_slice(&[0; SLACK]);
    let mut context = DecodeContext::new(ProtocolVersion::PROTOCOL3_0);
    (context.awaiting_frontend_ssl, context.awaiting_frontend_startup) = (false, false);
    let decoded = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        Frontend::decode(&mut frame, &context)
    }));
    match decoded {
        Ok(Ok(Some(message))) if frame.len() >= SLACK => Ok(message),
        _ => Err(violation("invalid message format")),
    }
}

impl Outbound {
    pub fn send(&mut self, message: Backend) {
        let start = self.buffer.len();
        if let Err(error) = message.encode(&mut self.buffer) {
            self.buffer.truncate(start);
            self.send_error(
                "ERROR",
                &SqlError::new(code::PROGRAM_LIMIT_EXCEEDED, error.to_string()),
            );
        }
    }

    pub fn send_error(&mut self, severity: &str, error: &SqlError) {
        let fields = [
            (b'S', Some(severity)),
            (b'V', Some(severity)),
            (b'C', Some(&error.code)),
            (b'M', Some(&error.message)),
            (b'H', error.hint.as_deref()),
        ];
        let fields = fields.into_iter().filter_map(|(kind, text)| {
            Some((kind, format!("{:.8000}", text?.replace('\0', "\\0"))))
        });
        let message = match severity {
            "WARNING" => Backend::NoticeResponse(NoticeResponse::new(fields.collect())),
            _ => Backend::ErrorResponse(ErrorResponse::new(fields.collect())),
        };
        let _ = message.encode(&mut self.buffer);
    }

    pub fn is_full(&self) -> bool {
        self.buffer.len() >= FLUSH_BYTES
    }

    /// Safe to cancel: what is not yet sent stays in the buffer.
    pub async fn flush(&mut self) -> io::Result<()> {
        while !self.buffer.is_empty() {
            if timeout(WRITE_PATIENCE, self.socket.write_buf(&mut self.buffer)).await?? == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
        }
        timeout(WRITE_PATIENCE, self.socket.flush()).await?
    }

    /// Says why, if there is a reason, and closes the connection.
    pub async fn close(mut self, Hangup(reason): Hangup) {
        reason.inspect(|error| self.send_error("FATAL", error));
        let _ = timeout(IO_TIMEOUT, async { self.flush().await.and(self.socket.shutdown().await) })
            .await;
    }
}

pub(super) fn violation(message: impl Into<String>) -> SqlError {
    SqlError::new(code::PROTOCOL_VIOLATION, message)
}
