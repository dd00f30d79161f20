//! An HTTP client that trusts the system's certificates, and follows the proxy variables for all but loopback.

use std::io::{self, Read};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ureq::config::ConfigBuilder;
use ureq::http::{Request, Response, Uri};
use ureq::middleware::{Middleware, MiddlewareNext};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use ureq::{Body, SendBody};

use crate::address;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// Returns the settings of a client for requests to `url`, which the caller may add to.
/// The client logs no part of the address, since a canary's probe may have a secret even in its host.
pub fn client(url: &str, timeout: Duration, skips_verification: bool) -> ConfigBuilder<AgentScope> {
    unlogged_client(url, timeout, skips_verification).middleware(DebugLog { host: None })
}

fn unlogged_client(url: &str, timeout: Duration, skips_verification: bool) -> ConfigBuilder<AgentScope> {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is the one TLS backend in the binary")]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(crypto).root_certs(RootCerts::PlatformVerifier);
    let is_local = url.parse::<Uri>().is_ok_and(|url| url.host().is_some_and(is_loopback));
    let proxy = if is_local { None } else { ureq::Proxy::try_from_env() };
    ureq::Agent::config_builder()
        .tls_config(tls.disable_verification(skips_verification).build())
        .proxy(proxy)
        .https_only(url.starts_with("https:"))
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_global(Some(timeout))
}

/// Sends a GET request, and returns the body of a successful answer. The host is logged.
pub fn get(url: &str, timeout: Duration) -> io::Result<impl Read + use<>> {
    let log = DebugLog { host: Some(address::host(url).to_owned()) };
    let agent = unlogged_client(url, timeout, false).middleware(log).build().new_agent();
    let response = agent.get(url).call().map_err(ureq::Error::into_io)?;
    Ok(response.into_body().into_reader())
}

pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// Logs each request. Of the address it logs at most the host.
struct DebugLog {
    host: Option<String>,
}

impl Middleware for DebugLog {
    fn handle(&self, request: Request<SendBody>, next: MiddlewareNext) -> Result<Response<Body>, ureq::Error> {
        let method = request.method().clone();
        let started = Instant::now();
        let outcome = next.handle(request);
        let status = match &outcome {
            Ok(response) => response.status().as_u16().to_string(),
            Err(ureq::Error::StatusCode(status)) => status.to_string(),
            Err(_) => "no answer".to_owned(),
        };
        tracing::debug!(%method, host = self.host.as_deref(), status, ms = started.elapsed().as_millis(), "HTTP request");
        outcome
    }
}
