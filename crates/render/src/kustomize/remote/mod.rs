//! Bases in git repositories, and files on the web.

mod address;
mod git;

use std::sync::Arc;
use std::time::Duration;

use ureq::tls::{RootCerts, TlsConfig};
use windlass_manifest::Diagnostic;

use super::Result;
use crate::files;
pub use address::{Repository, is_surely_git, is_web, parse, redact};

const TIMEOUT: Duration = Duration::from_secs(300);

pub fn download(url: &str) -> Result<Vec<u8>> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is the one TLS backend in the binary")]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(crypto).root_certs(RootCerts::PlatformVerifier);
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .https_only(url.starts_with("https:"))
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_global(Some(TIMEOUT));
    let response = config.build().new_agent().get(url).call().map_err(ureq::Error::into_io);
    let body = response.and_then(|response| files::read_all(response.into_body().into_reader(), 0));
    body.map_err(|why| {
        Diagnostic::error(format!("cannot download {}: {}", redact(url), why.to_string().replace(url, &redact(url))))
    })
}
