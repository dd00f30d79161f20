//! The sandbox's certificate authority, keys, token and kubeconfig.

use std::path::Path;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use serde_json::json;

use crate::directory::{read, write};
use crate::error::Error;

pub const KUBECONFIG: &str = "kubeconfig";
pub const CA_CERT: &str = "pki/ca.crt";
pub const CA_KEY: &str = "pki/ca.key";
/// Both the API server and the simulated node serve with this certificate.
pub const SERVER_CERT: &str = "pki/server.crt";
pub const SERVER_KEY: &str = "pki/server.key";
pub const ACCOUNTS_KEY: &str = "pki/service-accounts.key";
pub const ACCOUNTS_PUBLIC_KEY: &str = "pki/service-accounts.pub";
pub const TOKENS: &str = "pki/tokens.csv";

/// The name of the cluster, the context and the authority.
const NAME: &str = "windlass-sandbox";

/// Both in PEM.
pub struct KeyAndCertificate {
    pub key: String,
    pub certificate: String,
}

/// What an administrator needs to reach the API server.
pub struct Access {
    pub server: String,
    pub ca_pem: String,
    pub token: String,
}

/// Kept apart from the kubeconfig, which users edit.
const SERVER_URL: &str = "server-url";

impl Access {
    pub fn create(dir: &Path, port: u16) -> Result<Self, Error> {
        let ca_key = new_key()?;
        let ca_pem = authority().self_signed(&ca_key)?.pem();
        write(&dir.join(CA_CERT), &ca_pem)?;
        write(&dir.join(CA_KEY), &ca_key.serialize_pem())?;

        let names = ["127.0.0.1", "localhost", "kubernetes.default.svc"].map(String::from);
        let server = issue(dir, CertificateParams::new(names)?, ExtendedKeyUsagePurpose::ServerAuth)?;
        write(&dir.join(SERVER_CERT), &server.certificate)?;
        write(&dir.join(SERVER_KEY), &server.key)?;

        let accounts = new_key()?;
        write(&dir.join(ACCOUNTS_KEY), &accounts.serialize_pem())?;
        write(&dir.join(ACCOUNTS_PUBLIC_KEY), &accounts.public_key_pem())?;

        let access = Self { server: format!("https://127.0.0.1:{port}"), ca_pem, token: random_token()? };
        write(&dir.join(TOKENS), &format!("{},admin,admin,system:masters\n", access.token))?;
        write(&dir.join(SERVER_URL), &access.server)?;
        write(&dir.join(KUBECONFIG), &access.kubeconfig())?;
        Ok(access)
    }

    pub fn load(dir: &Path) -> Result<Self, Error> {
        let token = read(&dir.join(TOKENS))?.split(',').next().unwrap_or_default().to_owned();
        Ok(Self { server: read(&dir.join(SERVER_URL))?, ca_pem: read(&dir.join(CA_CERT))?, token })
    }

    pub fn kubeconfig(&self) -> String {
        let cluster =
            json!({"server": self.server, "certificate-authority-data": BASE64_STANDARD.encode(&self.ca_pem)});
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": NAME, "cluster": cluster}],
            "users": [{"name": NAME, "user": {"token": self.token}}],
            "contexts": [{"name": NAME, "context": {"cluster": NAME, "user": NAME}}],
            "current-context": NAME,
        });
        format!("{kubeconfig:#}\n")
    }
}

pub fn client_certificate(dir: &Path, user: &str, group: &str) -> Result<KeyAndCertificate, Error> {
    let mut params = subject(user);
    params.distinguished_name.push(DnType::OrganizationName, group);
    issue(dir, params, ExtendedKeyUsagePurpose::ClientAuth)
}

fn issue(
    dir: &Path,
    mut params: CertificateParams,
    usage: ExtendedKeyUsagePurpose,
) -> Result<KeyAndCertificate, Error> {
    let issuer = Issuer::new(authority(), KeyPair::from_pem(&read(&dir.join(CA_KEY))?)?);
    let key = new_key()?;
    params.extended_key_usages = vec![usage];
    params.use_authority_key_identifier_extension = true;
    Ok(KeyAndCertificate { certificate: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
}

/// Generates a key on P-256, whose handshakes cost far less than those of the library's default, P-384.
fn new_key() -> Result<KeyPair, Error> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

fn authority() -> CertificateParams {
    let mut params = subject(NAME);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    params
}

fn subject(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

fn random_token() -> Result<String, Error> {
    let mut bytes = [0; 24];
    let random = crypto().secure_random;
    random.fill(&mut bytes).map_err(|error| Error::tls(rustls::Error::from(error)))?;
    Ok(hex::encode(bytes))
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is the one TLS backend in the binary")]
pub fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
