//! What both ends of TLS need: the cryptography, and certificates from files.

use std::path::Path;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// The cryptography behind every TLS connection.
#[allow(deprecated, reason = "the alternative, aws-lc, adds minutes to a light build")]
pub(crate) fn provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// The certificates in a PEM file, of which there must be one.
pub(crate) fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(certificates) if certificates.is_empty() => Err("no PEM certificate in it".into()),
        other => other.map_err(|error| error.to_string()),
    }
    .map_err(|cause| format!("{}: {cause}", path.display()))
}

/// The certificates in `path`, or else the system's.
#[cfg(any(feature = "client", feature = "report"))]
pub(crate) fn roots(path: Option<&Path>) -> Result<Vec<CertificateDer<'static>>, String> {
    path.map_or_else(|| Ok(rustls_native_certs::load_native_certs().certs), read_certificates)
}

/// Adds what to do to the `message` of a failed connection, if the server's certificate is of a kind
/// that `openssl req -x509` makes by default and rustls refuses.
#[cfg(any(feature = "client", feature = "report"))]
pub(crate) fn explain(message: String) -> String {
    let fault = if message.contains("CaUsedAsEndEntity") {
        "is marked as a certificate authority's"
    } else if message.contains("not valid for name") {
        "does not have this host in its subjectAltName"
    } else {
        return message;
    };
    format!(
        "{message}. The server's certificate {fault}. With the server's name for localhost, this \
         makes a good one: openssl req -x509 -newkey rsa:2048 -nodes -days 365 -keyout server.key \
         -out server.crt -subj /CN=localhost -addext subjectAltName=DNS:localhost,IP:127.0.0.1 \
         -addext basicConstraints=critical,CA:FALSE"
    )
}
