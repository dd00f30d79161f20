//! An HTTP client that trusts the system's certificates, and follows the proxy variables for all but loopback.

use std::io::{self, Read};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

const CONNECT_WITHIN: Duration = Duration::from_secs(30);

pub fn client(url: &str, timeout: Duration, skips_verification: bool) -> ConfigBuilder<AgentScope> {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is the one TLS backend in the binary")]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(crypto).root_certs(RootCerts::PlatformVerifier);
    let is_local = url.parse::<http::Uri>().is_ok_and(|url| url.host().is_some_and(is_loopback));
    ureq::Agent::config_builder()
        .tls_config(tls.disable_verification(skips_verification).build())
        .proxy(ureq::Proxy::try_from_env().filter(|_| !is_local))
        .https_only(url.starts_with("https:"))
        .timeout_connect(Some(CONNECT_WITHIN))
        .timeout_global(Some(timeout))
}

/// The body of a successful answer.
pub fn get(url: &str, timeout: Duration) -> io::Result<impl Read + use<>> {
    let response = client(url, timeout, false).build().new_agent().get(url).call().map_err(ureq::Error::into_io)?;
    Ok(response.into_body().into_reader())
}

pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
