//! Certificates, and TLS servers that present them.

use std::fs;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore, ServerConfig, SupportedProtocolVersion};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, TlsConnector, server};

use super::Client;
use crate::support::RUNTIME;

/// A certificate, or a chain of them, and a key. Both are PEM.
#[derive(Clone)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

/// A certificate that can sign others, whether or not it may.
pub struct Made {
    pub pair: Pair,
    issuer: Issuer<'static, KeyPair>,
}

/// Makes a certificate for 127.0.0.1, which signs itself if there is no `signer`.
pub fn make(name: &str, signer: Option<&Made>, changes: &[fn(&mut CertificateParams)]) -> Made {
    let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    changes.iter().for_each(|change| change(&mut params));
    let key = KeyPair::generate().unwrap();
    let certificate = match signer {
        Some(signer) => params.signed_by(&key, &signer.issuer),
        None => params.self_signed(&key),
    };
    let pair = Pair { certificate: certificate.unwrap().pem(), key: key.serialize_pem() };
    Made { pair, issuer: Issuer::new(params, key) }
}

pub fn authority(params: &mut CertificateParams) {
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
}

impl Made {
    pub fn pem(&self) -> String {
        self.pair.certificate.clone()
    }

    pub fn followed_by(&self, other: &Made) -> Pair {
        Pair { certificate: self.pem() + &other.pem(), ..self.pair.clone() }
    }
}

pub const P256: &str = "ec -pkeyopt ec_paramgen_curve:P-256";

impl Client {
    /// Has openssl make `NAME.crt` and `NAME.key`, for an administrator or for 127.0.0.1. `signer` is the path of another
    /// such pair without its ending. Without a signer the certificate signs itself.
    pub fn openssl(&self, name: &str, key: &str, signer: Option<&str>, version: u8) -> Pair {
        let signing = signer.map_or(format!("-signkey {name}.key"), |it| format!("-CA {it}.crt -CAkey {it}.key"));
        let mut script = format!(
            "openssl req -new -newkey {key} -nodes -keyout {name}.key -subj /O=system:masters/CN={name} -out csr || exit\n"
        );
        let sign = format!("openssl x509 -req -in csr {signing} -set_serial 7 -days 1 -out {name}.crt");
        script += &match version {
            // From OpenSSL 3.2 on, version 1 has to be asked for.
            1 => format!(
                "openssl req -in csr -x509v1 -config /dev/null {} -days 1 -out {name}.crt || {sign}\n\
                 openssl x509 -in {name}.crt -noout -text | grep -q 'Version: 1'",
                signing.replace("-signkey", "-key"),
            ),
            _ => format!("echo subjectAltName=IP:127.0.0.1 >extensions && {sign} -extfile extensions"),
        };
        self.app.program("sh").arg("-c").arg(script).succeeds();
        let read = |ending| fs::read_to_string(self.app.dir().join(format!("{name}.{ending}"))).unwrap();
        Pair { certificate: read("crt"), key: read("key") }
    }

    /// The sandbox's authority, as a signer for [`Client::openssl`].
    pub fn sandbox_signer(&self) -> String {
        self.app.cluster().sandbox().dir().join("pki/ca").display().to_string()
    }

    pub fn sandbox_authority(&self) -> String {
        fs::read_to_string(self.sandbox_signer() + ".crt").unwrap()
    }

    /// Starts a server that presents `pair` and passes all else on to the sandbox, and returns its URL.
    pub fn front(&self, pair: &Pair, version: &'static SupportedProtocolVersion) -> String {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(self.sandbox_authority().as_bytes()).unwrap()).unwrap();
        let config = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().unwrap();
        let config = config.with_root_certificates(roots).with_no_client_auth();
        let connector = TlsConnector::from(Arc::new(config));
        let sandbox = self.app.cluster().sandbox().server().replace("https://", "");
        serve_tls(pair, version, move |mut near| {
            let (connector, sandbox) = (connector.clone(), sandbox.clone());
            async move {
                let far = TcpStream::connect(sandbox).await.unwrap();
                far.set_nodelay(true).unwrap();
                let mut far = connector.connect("127.0.0.1".try_into().unwrap(), far).await.unwrap();
                let _ = tokio::io::copy_bidirectional(&mut near, &mut far).await;
            }
        })
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is the one TLS backend in the binary")]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Starts a TLS server and returns its URL. The key need not be the certificate's.
pub fn serve_tls<F: Future<Output = ()> + Send>(
    pair: &Pair,
    version: &'static SupportedProtocolVersion,
    serve: impl Fn(server::TlsStream<TcpStream>) -> F + Clone + Send + Sync + 'static,
) -> String {
    let chain = CertificateDer::pem_slice_iter(pair.certificate.as_bytes()).map(Result::unwrap).collect();
    let key = any_supported_type(&PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).unwrap()).unwrap();
    let resolver = Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)));
    let config = ServerConfig::builder_with_provider(provider()).with_protocol_versions(&[version]).unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(config.with_no_client_auth().with_cert_resolver(resolver)));
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    RUNTIME.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            let (acceptor, serve) = (acceptor.clone(), serve.clone());
            tokio::spawn(async move {
                if let Ok(stream) = acceptor.accept(stream).await {
                    serve(stream).await;
                }
            });
        }
    });
    url
}
