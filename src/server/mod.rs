//! Serves a [`Database`] over the Postgres wire, and over HTTP as a collector with a timeline.
//!
//! A server runs on threads of its own, so a host needs no tokio, and may have any.
//!
//! ```
//! let hydralog = hydralog::Hydralog::start()?;
//! let server = hydralog.serve("127.0.0.1:0")?;
//! println!("psql postgres://{}/hydralog", server.sql_addr());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod access;
mod config;
mod context;
mod error;
mod http;
mod runtimes;
mod sockets;
mod wire;

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::thread::JoinHandle;

use tokio_util::sync::CancellationToken;

pub use self::access::{Access, Secret};
pub use self::config::Config;
use self::context::Context;
pub use self::error::ServeError;
use self::runtimes::Runtimes;
use self::sockets::{Shares, accept};
use crate::Hydralog;
use crate::session::Database;

/// Configures a [`Server`].
#[derive(Debug)]
#[must_use]
pub struct ServerBuilder {
    database: Database,
    sql_addr: String,
    http_addr: Option<String>,
    access: Access,
    max_connections: usize,
}

/// A running server. Dropping it closes its ports and its connections.
#[derive(Debug)]
#[must_use = "dropping the server stops it"]
pub struct Server {
    sql_addr: SocketAddr,
    http_addr: Option<SocketAddr>,
    stop: CancellationToken,
    thread: Option<JoinHandle<()>>,
}

impl Hydralog {
    /// Opens a SQL port on a loopback address, such as `127.0.0.1:6875`.
    pub fn serve(&self, address: &str) -> Result<Server, ServeError> {
        Server::builder(Database::new(self)?).sql_addr(address).start()
    }
}

impl Server {
    /// A server for `database`, by default with SQL on `127.0.0.1:6875` and no HTTP.
    pub fn builder(database: Database) -> ServerBuilder {
        let (sql_addr, access) = ("127.0.0.1:6875".into(), Access::default());
        ServerBuilder { database, sql_addr, http_addr: None, access, max_connections: 256 }
    }

    /// Where the Postgres wire listens.
    pub fn sql_addr(&self) -> SocketAddr {
        self.sql_addr
    }

    /// Where HTTP listens, if it does.
    pub fn http_addr(&self) -> Option<SocketAddr> {
        self.http_addr
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop.cancel();
        self.thread.take().map(JoinHandle::join);
    }
}

impl ServerBuilder {
    /// The address of the Postgres wire; port 0 picks a free one.
    pub fn sql_addr(self, address: impl Into<String>) -> Self {
        Self { sql_addr: address.into(), ..self }
    }

    /// Also serves the collector, the timeline, `/metrics` and `/healthz` at this address.
    pub fn http_addr(self, address: impl Into<String>) -> Self {
        Self { http_addr: Some(address.into()), ..self }
    }

    /// Sets credentials and TLS. An address beyond loopback needs credentials, and for HTTP, TLS.
    pub fn access(self, access: Access) -> Self {
        Self { access, ..self }
    }

    /// Limits SQL sessions. Default: 256.
    pub fn max_connections(self, max_connections: usize) -> Self {
        Self { max_connections: max_connections.min(1 << 20), ..self }
    }

    /// Binds the addresses and starts serving.
    pub fn start(self) -> Result<Server, ServeError> {
        let gate = self.access.into_gate()?;
        let sql = listen(&self.sql_addr, gate.sql_lacks())?;
        let http = self.http_addr.map(|address| listen(&address, gate.http_lacks())).transpose()?;
        if let Some(closure) = gate.sql_closure().or(http.as_ref().and(gate.http_closure())) {
            tracing::warn!("{closure}");
        }
        let files = sockets::file_limit();
        let shares = Shares::within(files, self.max_connections, http.is_some());
        if shares.sql_sessions < self.max_connections {
            let sessions = shares.sql_sessions;
            tracing::warn!(
                "the limit of {files} open files leaves room for {sessions} SQL sessions"
            );
        }
        let runtimes = Runtimes::start().map_err(ServeError::Threads)?;
        let context = Arc::new(Context {
            database: self.database,
            gate,
            max_connections: shares.sql_sessions,
            queries: runtimes.queries.handle().clone(),
        });
        let (sql_addr, http_addr) = (sql.1, http.as_ref().map(|http| http.1));
        let wire = wire::Wire::new(context.clone());
        let serve = move |socket, _| wire.clone().serve(socket);
        runtimes.io.spawn(accept(sql.0, shares.sql_sockets, serve));
        if let Some((listener, address)) = http {
            runtimes.io.spawn(runtimes::show_listening(context.database.hydralog.clone()));
            let web = http::Web::new(context, address);
            let serve = move |socket, stay| web.clone().serve(socket, stay);
            runtimes.io.spawn(accept(listener, shares.http_sockets, serve));
        }
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        let thread = std::thread::Builder::new().name("hydralog-server".into()).spawn(move || {
            runtimes.io.block_on(stopped.cancelled());
            runtimes.stop();
        });
        Ok(Server { sql_addr, http_addr, stop, thread: Some(thread.map_err(ServeError::Threads)?) })
    }
}

/// Binds `address`, which must be loopback if its port `lacks` anything.
fn listen(address: &str, lacks: Option<&str>) -> Result<(TcpListener, SocketAddr), ServeError> {
    let failed = |error| ServeError::Listen { address: address.into(), error };
    let candidates: Vec<_> = address.to_socket_addrs().map_err(failed)?.collect();
    let is_local = candidates.iter().all(|candidate| candidate.ip().to_canonical().is_loopback());
    if let Some(guard) = lacks.filter(|_| !is_local) {
        return Err(ServeError::Config(format!(
            "refusing to listen on {address}, which is not loopback, without {guard}"
        )));
    }
    let listener = TcpListener::bind(&candidates[..]).map_err(failed)?;
    let local =
        listener.set_nonblocking(true).and_then(|()| listener.local_addr()).map_err(failed)?;
    Ok((listener, local))
}
