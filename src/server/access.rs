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
pub(super) const ADMIN: &str = "hydralog";
const READER: &str = "reader";
/// pgwire's and PostgreSQL's default.
const SCRAM_ITERATIONS: usize = 4096;
/// What a client that begins with TLS calls the Postgres wire.
const SQL_PROTOCOL: &[u8] = b"postgresql";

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
/// With any, a port that has none of its own lets nobody in.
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
    /// A proxy in front of the HTTP port ends TLS, so that port needs no certificate beyond loopback.
    pub behind_tls_proxy: bool,
}

/// [`Access`], ready to check connections against.
pub(super) struct Gate {
    logins: Vec<(&'static str, Role, Password)>,
    /// What an unknown user is checked against, so that the exchange looks the same.
    decoy: Password,
    token: Option<Secret>,
    pub tls: Option<Tls>,
    behind_tls_proxy: bool,
}

/// One certificate, for each port's protocol.
pub(super) struct Tls {
    pub sql: TlsAcceptor,
    pub http: TlsAcceptor,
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
        let tls = self.tls.map(|(certificate, key)| acceptors(&certificate, &key)).transpose();
        let decoy = Password::new(
            Some(random_nonce().into_bytes()),
            (random_nonce() + &random_nonce()).into_bytes(),
        );
        Ok(Gate {
            logins: logins.collect(),
            decoy,
            token: self.http_token.map(as_header_carries).transpose()?,
            tls: tls.map_err(ServeError::Config)?,
            behind_tls_proxy: self.behind_tls_proxy,
        })
    }
}

/// HTTP drops the white space around a header's value, and has no way to send a line break.
fn as_header_carries(Secret(token): Secret) -> Result<Secret, ServeError> {
    if token.trim().contains(char::is_control) {
        let why = "the HTTP token has a line break or a control character, so nobody could send it";
        return Err(ServeError::Config(why.into()));
    }
    Secret::new(token.trim())
}

fn acceptors(certificate: &Path, key_path: &Path) -> Result<Tls, String> {
    let chain = trust::read_certificates(certificate)?;
    let key = PrivateKeyDer::from_pem_file(key_path).map_err(|error| match error {
        rustls::pki_types::pem::Error::Io(error) => format!("{}: {error}", key_path.display()),
        _ => format!("{}: no PEM private key in it", key_path.display()),
    })?;
    let config = rustls::ServerConfig::builder_with_provider(trust::provider())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    let http =
        config.map_err(|error| format!("cannot use {} for TLS: {error}", certificate.display()))?;
    let mut sql = http.clone();
    sql.alpn_protocols = vec![SQL_PROTOCOL.into()];
    Ok(Tls { sql: Arc::new(sql).into(), http: Arc::new(http).into() })
}

impl Gate {
    /// Whether anyone may do anything, on both ports.
    pub fn is_open(&self) -> bool {
        self.logins.is_empty() && self.token.is_none()
    }

    /// Why the SQL port lets nobody in, if it does not.
    pub fn sql_closure(&self) -> Option<&'static str> {
        (self.logins.is_empty() && !self.is_open()).then_some(
            "SQL is closed, since the server has an HTTP token and no SQL password; start it with \
             HYDRALOG_SQL_PASSWORD too",
        )
    }

    /// Why the HTTP port lets nobody in, if it does not.
    pub fn http_closure(&self) -> Option<&'static str> {
        (self.token.is_none() && !self.is_open()).then_some(
            "HTTP is closed, since the server has a SQL password and no HTTP token; start it with \
             HYDRALOG_HTTP_TOKEN too",
        )
    }

    /// What the SQL port lacks to listen beyond loopback.
    pub fn sql_lacks(&self) -> Option<&'static str> {
        self.logins.is_empty().then_some("a SQL password (HYDRALOG_SQL_PASSWORD)")
    }

    /// What the HTTP port lacks to listen beyond loopback.
    pub fn http_lacks(&self) -> Option<&'static str> {
        if self.token.is_none() {
            return Some("an HTTP token (HYDRALOG_HTTP_TOKEN)");
        }
        (self.tls.is_none() && !self.behind_tls_proxy).then_some(
            "a certificate, since its token would travel in the clear. Give tls_certificate_file \
             and tls_key_file or, if a proxy in front of it ends TLS, behind_tls_proxy: true \
             (--behind-tls-proxy)",
        )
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
        let both = self.token.as_ref().zip(given);
        self.is_open()
            || both.is_some_and(|(token, given)| token.0.as_bytes().ct_eq(given.as_bytes()).into())
    }
}
