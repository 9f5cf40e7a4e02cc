//! Shares out the files that the process may open, so that connections never starve storage.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::sync::Semaphore;

/// HTTP connections at once: one for each process of the most replicas, and as many again.
const HTTP_SOCKETS: usize = 2048;

/// How much each port may have open.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Shares {
    pub sql_sessions: usize,
    /// Beyond the sessions there is room for cancel requests, and for telling a client "too many".
    pub sql_sockets: usize,
    pub http_sockets: usize,
}

impl Shares {
    /// What is wanted or, if that would take over three quarters of `files`, what fits into those.
    pub fn within(files: usize, sql_sessions: usize, has_http: bool) -> Self {
        let sockets = files - files / 4;
        let http_wanted = if has_http { HTTP_SOCKETS } else { 0 };
        let sql_room = sockets - http_wanted.min(sockets / 2);
        let sql_sockets = (2 * sql_sessions + 64).min(sql_room);
        Self {
            sql_sessions: sql_sessions.min(sql_sockets - sql_sockets / 4),
            sql_sockets,
            http_sockets: http_wanted.min(sockets - sql_sockets),
        }
    }
}

/// How many files the process may have open.
pub(super) fn file_limit() -> usize {
    #[cfg(unix)]
    if let Ok(limit) = rlimit::Resource::NOFILE.get_soft() {
        return limit.try_into().unwrap_or(usize::MAX);
    }
    usize::MAX
}

/// How long a connection may keep its socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stay {
    AtWill,
    /// It has one of the last quarter, which others must get their turn at.
    Briefly,
}

/// Serves up to `sockets` connections at a time; further ones wait in the system's queue.
pub(super) async fn accept<F>(
    listener: TcpListener,
    sockets: usize,
    serve: impl Fn(TcpStream, Stay) -> F,
) where
    F: Future<Output = ()> + Send + 'static,
{
    let Ok(listener) = tokio::net::TcpListener::from_std(listener) else { return };
    let [room, lasting] = [sockets, sockets - sockets / 4].map(Semaphore::new).map(Arc::new);
    while let Ok(permit) = room.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((socket, _)) => {
                let _ = socket.set_nodelay(true);
                let place = lasting.clone().try_acquire_owned();
                let connection =
                    serve(socket, if place.is_ok() { Stay::AtWill } else { Stay::Briefly });
                tokio::spawn(async move {
                    connection.await;
                    drop((permit, place));
                });
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}
