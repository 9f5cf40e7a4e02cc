//! The YAML configuration file. A key that it does not know is an error.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{Access, Secret, ServeError};
use crate::ledger::{Assignment, parse_size};

/// What `hydralog serve --config` reads. `docs/settings.md` describes each key.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// The address of the Postgres wire.
    pub sql_addr: Option<String>,
    /// The HTTP address.
    pub http_addr: Option<String>,
    /// Where the ledger and its history are kept.
    pub data_dir: Option<PathBuf>,
    /// The limit on SQL sessions.
    pub max_connections: Option<usize>,
    /// See [`Access::behind_tls_proxy`].
    pub behind_tls_proxy: bool,
    query_memory: Option<String>,
    sql_password_file: Option<PathBuf>,
    sql_reader_password_file: Option<PathBuf>,
    http_token_file: Option<PathBuf>,
    tls_certificate_file: Option<PathBuf>,
    tls_key_file: Option<PathBuf>,
    settings: Option<BTreeMap<String, String>>,
}

impl Config {
    /// Reads and checks a file. Paths in it are relative to its folder.
    pub fn read(path: &Path) -> Result<Self, ServeError> {
        let named = |cause: &dyn std::fmt::Display| {
            ServeError::Config(format!("{}: {cause}", path.display()))
        };
        let bytes = std::fs::read(path).map_err(|error| named(&error))?;
        let text = crate::events::decode(&bytes).map_err(|error| named(&error))?;
        // Reading it untyped first catches a repeated key, which a map would take silently.
        serde_yaml::from_str::<serde_yaml::Value>(&text).map_err(|error| named(&error))?;
        let mut config = serde_yaml::from_str::<Option<Self>>(&text)
            .map_err(|error| named(&error))?
            .unwrap_or_default();
        config.settings().and(config.query_memory()).map_err(|error| named(&error))?;
        let paths = [
            &mut config.data_dir,
            &mut config.sql_password_file,
            &mut config.sql_reader_password_file,
            &mut config.http_token_file,
            &mut config.tls_certificate_file,
            &mut config.tls_key_file,
        ];
        for own in paths.into_iter().flatten() {
            *own = path.parent().unwrap_or(Path::new("")).join(&*own);
        }
        Ok(config)
    }

    /// The system settings.
    pub fn settings(&self) -> Result<Vec<Assignment>, ServeError> {
        let parsed =
            self.settings.iter().flatten().map(|(name, value)| Assignment::parse(name, value));
        parsed.collect::<Result<_, _>>().map_err(|error| ServeError::Config(error.to_string()))
    }

    /// The limit on each query's memory, in bytes.
    pub fn query_memory(&self) -> Result<Option<usize>, ServeError> {
        let parse = |text: &String| {
            let bytes = parse_size(text)
                .and_then(|bytes| usize::try_from(bytes).ok())
                .filter(|bytes| *bytes >= 1 << 20);
            bytes.ok_or_else(|| {
                ServeError::Config(format!("query_memory \"{text}\" is not a size of 1MB or more"))
            })
        };
        self.query_memory.as_ref().map(parse).transpose()
    }

    /// The credentials, from the files named here or else from the environment, and the
    /// certificate.
    pub fn access(&self) -> Result<Access, ServeError> {
        let secret =
            |file: &Option<PathBuf>, variable: &str| match (file, std::env::var_os(variable)) {
                (Some(path), _) => Secret::from_file(path).map(Some),
                (None, Some(text)) => Secret::new(&text.to_string_lossy())
                    .map(Some)
                    .map_err(|error| ServeError::Config(format!("{variable}: {error}"))),
                (None, None) => Ok(None),
            };
        if self.tls_certificate_file.is_some() != self.tls_key_file.is_some() {
            return Err(ServeError::Config(
                "TLS needs both tls_certificate_file and tls_key_file".into(),
            ));
        }
        Ok(Access {
            sql_password: secret(&self.sql_password_file, "HYDRALOG_SQL_PASSWORD")?,
            sql_reader_password: secret(
                &self.sql_reader_password_file,
                "HYDRALOG_SQL_READER_PASSWORD",
            )?,
            http_token: secret(&self.http_token_file, "HYDRALOG_HTTP_TOKEN")?,
            tls: self.tls_certificate_file.clone().zip(self.tls_key_file.clone()),
            behind_tls_proxy: self.behind_tls_proxy,
        })
    }
}
