//! What the connections of both ports share.

use std::time::Duration;

use super::access::Gate;
use crate::session::Database;

/// How long a client may take to say who it is, or to finish what it has begun to send.
pub(super) const IO_TIMEOUT: Duration = Duration::from_secs(10);

/// What every connection shares.
pub(super) struct Context {
    pub database: Database,
    pub gate: Gate,
    pub max_connections: usize,
    /// Where statements run.
    pub queries: tokio::runtime::Handle,
}

/// A connection, with or without TLS.
pub(super) trait Socket:
    tokio::io::AsyncRead + tokio::io::AsyncWrite + Send + Unpin
{
}

impl<T: tokio::io::AsyncRead + tokio::io::AsyncWrite + Send + Unpin> Socket for T {}
