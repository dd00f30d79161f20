//! TLS with the certificates that kubectl takes. rustls by itself takes only those that are fit for the public web.

mod authorities;
mod extensions;
mod identity;
mod limits;
mod verifier;

use std::io;
use std::sync::Arc;

use http::Uri;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{AlertDescription, CertificateError, ClientConfig, Error, NamedGroup};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tower::BoxError;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::dial::Io;
use super::{address, encoding};
pub use identity::Identity;
pub use verifier::Trust;
use verifier::Verifier;

const NOT_SUPPORTED: &str = "offer only what Windlass does not support: CBC ciphers, or the curve P-521";

pub struct Tls {
    connector: TlsConnector,
    /// The name that is asked for and verified in place of the URL's host.
    name: Option<ServerName<'static>>,
}

impl Tls {
    pub fn new(trust: Trust, key: Option<CertifiedKey>, name: Option<&str>) -> Result<Self, String> {
        let name = name.map(|name| ServerName::try_from(name.trim_matches(['[', ']']).to_owned())).transpose();
        let name = name.map_err(|_| "its tls-server-name is neither a host name nor an IP address")?;
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but it is the one TLS backend in the binary"
        )]
        let mut provider = rustls::crypto::ring::default_provider();
        // The first group is the one that a handshake uses, and P-384 costs many times as much as X25519.
        provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
        let provider = Arc::new(provider);
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(|why| why.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier::new(trust, provider)));
        let config = match key {
            Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
            None => builder.with_no_client_auth(),
        };
        Ok(Self { connector: Arc::new(config).into(), name })
    }

    pub async fn connect(&self, to: &Uri, io: Box<dyn Io>) -> Result<TlsStream<Box<dyn Io>>, BoxError> {
        let name = self.name.clone().map_or_else(|| ServerName::try_from(address::host(to).to_owned()), Ok)?;
        self.connector.connect(name, io).await.map_err(|why| match why.kind() {
            io::ErrorKind::UnexpectedEof => {
                format!("the server has hung up in the TLS handshake: it may be down, or {NOT_SUPPORTED}").into()
            }
            _ => why.into(),
        })
    }
}

/// Says why a handshake has failed, where the library's own words would not.
pub fn explain(error: &Error) -> Option<String> {
    Some(match error {
        Error::InvalidCertificate(CertificateError::Other(why)) => format!("invalid peer certificate: {}", why.0),
        Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
            "invalid peer certificate: it is signed by an unknown authority".into()
        }
        Error::InvalidCertificate(
            CertificateError::BadSignature | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. },
        ) => "invalid peer certificate: a signature does not fit the key that should have made it".into(),
        Error::AlertReceived(AlertDescription::HandshakeFailure) => {
            format!("the server has refused the TLS handshake: it may want a client certificate, or {NOT_SUPPORTED}")
        }
        _ => return None,
    })
}

fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    let blocks = encoding::pem_blocks(pem).into_iter();
    blocks.filter(|block| block.label == "CERTIFICATE").map(|block| block.der.into()).collect()
}

fn parse<'a>(der: &'a CertificateDer<'_>) -> Option<X509Certificate<'a>> {
    X509Certificate::from_der(der).ok().map(|(_, certificate)| certificate)
}

/// An error about the peer's certificate, in words of our own.
fn refusal(why: impl Into<String>) -> Error {
    let why: BoxError = why.into().into();
    CertificateError::Other(rustls::OtherError(why.into())).into()
}
