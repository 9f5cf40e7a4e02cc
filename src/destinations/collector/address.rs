//! Where and how to reach a collector.

use std::path::PathBuf;

/// Where and how to reach a collector. A bare URL converts into one.
#[derive(Clone)]
#[must_use]
pub struct Collector {
    pub(super) url: String,
    pub(super) token: Option<String>,
    pub(super) root_certificate: Option<PathBuf>,
    pub(super) buffer_bytes: usize,
}

impl Collector {
    /// The collector whose HTTP address is `url`, such as `https://collector.internal:6876`.
    ///
    /// The token and the root certificate default to the environment's `HYDRALOG_HTTP_TOKEN` and
    /// `HYDRALOG_ROOT_CERTIFICATE`.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            token: std::env::var("HYDRALOG_HTTP_TOKEN").ok(),
            root_certificate: std::env::var_os("HYDRALOG_ROOT_CERTIFICATE").map(PathBuf::from),
            buffer_bytes: 16 << 20,
        }
    }

    /// Sends this bearer token.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.token = Some(token.into());
        self
    }

    /// Trusts the certificates in this PEM file instead of the system's.
    pub fn root_certificate(mut self, path: impl Into<PathBuf>) -> Self {
        self.root_certificate = Some(path.into());
        self
    }

    /// How much memory ended episodes may hold while they wait to be sent. Default: 16 MiB.
    pub fn buffer_bytes(mut self, bytes: usize) -> Self {
        self.buffer_bytes = bytes;
        self
    }
}

impl std::fmt::Debug for Collector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Collector").field("url", &self.url).finish_non_exhaustive()
    }
}

impl From<&str> for Collector {
    fn from(url: &str) -> Self {
        Self::new(url)
    }
}

impl From<String> for Collector {
    fn from(url: String) -> Self {
        Self::new(url)
    }
}
