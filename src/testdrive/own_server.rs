//! The fresh server that a script gets when it is given no other.

use crate::Hydralog;
use crate::client::Target;

/// It stops when this is dropped.
pub(super) struct OwnServer {
    pub hydralog: Hydralog,
    pub target: Target,
    #[cfg(feature = "testdrive")]
    _server: crate::server::Server,
}

impl OwnServer {
    #[cfg(feature = "testdrive")]
    pub fn start() -> Result<Self, Box<dyn std::error::Error>> {
        let hydralog = Hydralog::start()?;
        let database = crate::session::Database::new(&hydralog)?;
        #[cfg(feature = "engine")]
        let database = database.with_extension(crate::engine::Engine::start(&hydralog)?);
        let server = crate::server::Server::builder(database).sql_addr("127.0.0.1:0").start()?;
        let url =
            format!("postgres://materialize@{}/materialize?sslmode=disable", server.sql_addr());
        Ok(Self { hydralog, target: url.parse()?, _server: server })
    }

    #[cfg(not(feature = "testdrive"))]
    pub fn start() -> Result<Self, &'static str> {
        Err("this build has no server of its own: name one with --url, or build with the feature \
             `testdrive`")
    }
}
