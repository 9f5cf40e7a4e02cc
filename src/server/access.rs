//! Who may connect, and how connections are encrypted.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pgwire::api::auth::Password;
use pgwire::api::auth::sasl::scram::{gen_salted_password, random_nonce};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use subtle::ConstantTimeEq;
use tokio_rustls::TlsAcceptor;

use super::ServeError;
use crate::session::Role;
use crate::trust;

/// The login that may change things, and the one that may only read.
const ADMIN: &str = "hydralog";
const READER: &str = "reader";
/// pgwire's and PostgreSQL's default.
const SCRAM_ITERATIONS: usize = 4096;

/// A password or token, which no log or `Debug` output shows.
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    /// The secret `text`, without a trailing line end. Fails if nothing is left.
    pub fn new(text: &str) -> Result<Self, ServeError> {
        match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
            "" => Err(ServeError::Config("a password or token is empty".into())),
            text => Ok(Self(text.into())),
        }
    }

    /// The secret in a file.
    pub fn from_file(path: &Path) -> Result<Self, ServeError> {
        let text =
            std::fs::read_to_string(path).map_err(|error| ServeError::Config(error.to_string()));
        text.and_then(|text| Self::new(&text))
            .map_err(|error| ServeError::Config(format!("{}: {error}", path.display())))
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// A server's credentials and certificate. With none, anyone on the machine may do anything.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Access {
    /// The password of the SQL login `hydralog`, which may do everything.
    pub sql_password: Option<Secret>,
    /// The password of the SQL login `reader`, which may only query.
    pub sql_reader_password: Option<Secret>,
    /// The bearer token for HTTP.
    pub http_token: Option<Secret>,
    /// PEM files with the certificate chain and its key. Both ports then refuse plaintext.
    pub tls: Option<(PathBuf, PathBuf)>,
}

/// [`Access`], ready to check connections against.
pub(super) struct Gate {
    logins: Vec<(&'static str, Role, Password)>,
    /// What an unknown user is checked against, so that the exchange looks the same.
    decoy: Password,
    token: Option<Secret>,
    pub tls: Option<TlsAcceptor>,
}

fn salted(secret: &str) -> Password {
    let salt = random_nonce().into_bytes();
    let hash = gen_salted_password(secret, &salt, SCRAM_ITERATIONS);
    Password::new(Some(salt), hash)
}

impl Access {
    pub(super) fn into_gate(self) -> Result<Gate, ServeError> {
        let logins = [
            (ADMIN, Role::Admin, self.sql_password),
            (READER, Role::Reader, self.sql_reader_password),
        ];
        let logins = logins
            .into_iter()
            .filter_map(|(user, role, secret)| Some((user, role, salted(&secret?.0))));
        let tls = self.tls.map(|(certificate, key)| acceptor(&certificate, &key)).transpose();
        let decoy = Password::new(
            Some(random_nonce().into_bytes()),
            (random_nonce() + &random_nonce()).into_bytes(),
        );
        Ok(Gate {
            logins: logins.collect(),
            decoy,
            token: self.http_token,
            tls: tls.map_err(ServeError::Config)?,
        })
    }
}

fn acceptor(certificate: &Path, key_path: &Path) -> Result<TlsAcceptor, String> {
    let chain = trust::read_certificates(certificate)?;
    let key = PrivateKeyDer::from_pem_file(key_path).map_err(|error| match error {
        rustls::pki_types::pem::Error::Io(error) => format!("{}: {error}", key_path.display()),
        _ => format!("{}: no PEM private key in it", key_path.display()),
    })?;
    let config = rustls::ServerConfig::builder_with_provider(trust::provider())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    Ok(Arc::new(
        config.map_err(|error| format!("cannot use {} for TLS: {error}", certificate.display()))?,
    )
    .into())
}

impl Gate {
    pub fn guards_sql(&self) -> bool {
        !self.logins.is_empty()
    }

    pub fn guards_http(&self) -> bool {
        self.token.is_some()
    }

    /// The user's role, if there is such a user, and the salted password to check.
    pub fn login(&self, user: &str) -> (Option<Role>, Password) {
        let found = self.logins.iter().find(|login| login.0 == user);
        let password = found.map_or(&self.decoy, |login| &login.2);
        (
            found.map(|login| login.1),
            Password::new(password.salt().map(Vec::from), password.password().into()),
        )
    }

    pub fn admits_token(&self, given: Option<&str>) -> bool {
        self.token.as_ref().is_none_or(|token| {
            given.is_some_and(|given| token.0.as_bytes().ct_eq(given.as_bytes()).into())
        })
    }
}
