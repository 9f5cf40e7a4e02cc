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
#[cfg(any(feature = "report", feature = "testdrive"))]
pub(crate) fn roots(path: Option<&Path>) -> Result<Vec<CertificateDer<'static>>, String> {
    path.map_or_else(|| Ok(rustls_native_certs::load_native_certs().certs), read_certificates)
}
