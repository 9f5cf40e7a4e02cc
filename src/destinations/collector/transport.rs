//! Makes one request to the collector, and puts any failure into words.

use std::sync::Arc;
use std::time::Duration;

use ureq::http::{Response, StatusCode, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::unversioned::resolver::Resolver;
use ureq::unversioned::transport::DefaultConnector;

use super::Collector;
use super::conversation::Failure;
use super::lookup::{Addresses, Remembering};
use crate::events::protocol::{self, Reply};
use crate::recorder::Error;

const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Transport {
    agent: ureq::Agent,
    uri: Uri,
    authorization: Option<String>,
    addresses: Arc<Addresses>,
}

impl Transport {
    pub fn new(collector: &Collector, dns: impl Resolver) -> Result<Self, Error> {
        let base = collector.url.trim_end_matches('/').trim_end_matches(protocol::PATH);
        let uri = format!("{base}{}", protocol::PATH).parse::<Uri>().ok();
        let uri = uri.filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let uri = uri.ok_or_else(|| {
            Error::Collector(format!("\"{base}\" is not a URL such as http://127.0.0.1:6876"))
        })?;
        let mut config = ureq::Agent::config_builder()
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None);
        if uri.scheme_str() == Some("https") {
            let roots = crate::trust::roots(collector.root_certificate.as_deref());
            let roots = roots.map_err(Error::Collector)?;
            let roots = roots.iter().map(|der| Certificate::from_der(der).to_owned());
            let tls = TlsConfig::builder()
                .root_certs(RootCerts::from(roots))
                .unversioned_rustls_crypto_provider(crate::trust::provider());
            config = config.tls_config(tls.build());
        }
        let token = collector.token.as_deref().map(str::trim);
        if token.is_some_and(|token| token.contains(char::is_control)) {
            let why = "the collector's token has a line break or a control character";
            return Err(Error::Collector(why.into()));
        }
        let addresses = Arc::<Addresses>::default();
        let resolver = Remembering { dns, addresses: addresses.clone() };
        let agent = ureq::Agent::with_parts(config.build(), DefaultConnector::new(), resolver);
        Ok(Self {
            agent,
            uri,
            authorization: token.map(|token| format!("Bearer {token}")),
            addresses,
        })
    }

    pub fn post(&self, body: String) -> Result<Reply, Failure> {
        let mut request = self.agent.post(&self.uri).content_type(protocol::CONTENT_TYPE);
        request = request.header(protocol::VERSION_HEADER, protocol::VERSION);
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        let outcome = match request.send(body) {
            Ok(response) => self.read(response),
            Err(error) => Err(self.unreachable(&error)),
        };
        outcome.inspect_err(|_| self.addresses.doubt())
    }

    fn unreachable(&self, error: &ureq::Error) -> Failure {
        if !self.addresses.are_known() {
            // The name may yet appear, as that of a service that is starting does.
            let what = format!("cannot be found by that name: {error}");
            return Failure { is_suspect: true, ..self.failure(what, false) };
        }
        let is_tls = match error {
            ureq::Error::Io(error) => error.get_ref().is_some_and(|it| it.is::<rustls::Error>()),
            other => matches!(other, ureq::Error::Rustls(_) | ureq::Error::Tls(_)),
        };
        let is_not_http = matches!(error, ureq::Error::Protocol(_));
        self.failure(
            crate::trust::explain(format!("is unreachable: {error}")),
            is_tls || is_not_http,
        )
    }

    fn read(&self, mut response: Response<ureq::Body>) -> Result<Reply, Failure> {
        let text = response.body_mut().read_to_string().unwrap_or_default();
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let status = response.status();
        if let Some(theirs) = header(protocol::VERSION_HEADER).filter(|v| *v != protocol::VERSION) {
            let ours = protocol::VERSION;
            let what = format!("speaks protocol version {theirs}, but this sender speaks {ours}");
            return Err(self.failure(what, true));
        }
        if status.is_success() {
            let unreadable =
                |_| self.failure("did not answer as a hydralog collector".into(), true);
            return serde_json::from_str(&text).map_err(unreadable);
        }
        if status.is_redirection() {
            let to = header("location").unwrap_or("nowhere");
            let what = format!(
                "redirects to {to:.300}, which a sender does not follow; give its final URL"
            );
            return Err(self.failure(what, true));
        }
        let lasting = status.is_client_error()
            && ![StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status);
        let seconds = header("retry-after").and_then(|value| value.parse::<u64>().ok());
        let remedy = match status {
            StatusCode::UNAUTHORIZED => {
                "; give its token in HYDRALOG_HTTP_TOKEN or Collector::token"
            }
            _ => "",
        };
        Err(Failure {
            is_too_large: status == StatusCode::PAYLOAD_TOO_LARGE,
            retry_after: seconds.map(|seconds| Duration::from_secs(seconds.min(10))),
            ..self.failure(format!("answered {status}: {:.300}{remedy}", text.trim()), lasting)
        })
    }

    fn failure(&self, what: String, lasting: bool) -> Failure {
        let host = self.uri.host().unwrap_or_default();
        let port = self.uri.port().map(|port| format!(":{port}")).unwrap_or_default();
        Failure {
            message: format!("the collector at {host}{port} {what}"),
            lasting,
            ..Failure::default()
        }
    }
}
