//! Verifies a server. It must have a trusted certificate, and prove that it has its key.

use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};

use super::authorities::{Authorities, Presented, is_signed};
use super::{certificates, limits, parse, refusal};

/// Whose certificates are believed.
#[derive(Debug)]
pub enum Trust {
    Authorities(Authorities),
    /// The system's authorities, which are read when they are first needed.
    SystemFiles(OnceLock<Authorities>),
    /// Whatever macOS or Windows believes. kubectl, too, leaves the judgement to those.
    Platform(OnceLock<Result<rustls_platform_verifier::Verifier, Error>>),
    /// The kubeconfig says `insecure-skip-tls-verify`.
    Anyone,
}

impl Trust {
    /// Trusts the certificates in `pem`, or without it the system's.
    pub fn of(pem: Option<&[u8]>) -> Result<Self, String> {
        let Some(pem) = pem else {
            return Ok(match cfg!(any(windows, target_vendor = "apple")) {
                true => Self::Platform(OnceLock::new()),
                false => Self::SystemFiles(OnceLock::new()),
            });
        };
        let readable: Vec<_> = certificates(pem).into_iter().filter(|der| parse(der).is_some()).collect();
        if readable.is_empty() {
            return Err("its certificate authority is not a PEM certificate".into());
        }
        Ok(Self::Authorities(Authorities(readable)))
    }
}

#[derive(Debug)]
pub struct Verifier {
    trust: Trust,
    provider: Arc<CryptoProvider>,
}

impl Verifier {
    pub fn new(trust: Trust, provider: Arc<CryptoProvider>) -> Self {
        Self { trust, provider }
    }

    /// Whether the key cannot be checked, and need not be, since any certificate would do.
    fn is_excused(&self, own: &CertificateDer<'_>) -> bool {
        matches!(self.trust, Trust::Anyone) && public_key(own).is_err()
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if !self.is_excused(own) {
            public_key(own)?;
        }
        let algorithms = self.provider.signature_verification_algorithms.all;
        let presented = Presented { own, others, name, now, algorithms };
        match &self.trust {
            Trust::Authorities(authorities) => authorities.verify(&presented)?,
            Trust::SystemFiles(authorities) => authorities.get_or_init(Authorities::of_system).verify(&presented)?,
            Trust::Platform(system) => {
                let system = system.get_or_init(|| rustls_platform_verifier::Verifier::new(self.provider.clone()));
                let system = system.as_ref().map_err(Clone::clone);
                if let Err(why) = system.and_then(|system| system.verify_server_cert(own, others, name, ocsp, now)) {
                    // The system may trust this very certificate, or one that calls itself an authority.
                    let authorities = Authorities::of_system();
                    if !authorities.needs_walk(own) {
                        return Err(authorities.name_limit(&presented).unwrap_or(why));
                    }
                    authorities.verify(&presented)?;
                }
            }
            Trust::Anyone => {}
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if self.is_excused(own) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        let mapping = self.provider.signature_verification_algorithms.mapping;
        let Some((_, algorithms)) = mapping.iter().find(|(scheme, _)| *scheme == signed.scheme) else {
            return Err(refusal(format!("the server signs with {:?}, which is not supported", signed.scheme)));
        };
        match is_signed(&public_key(own)?, algorithms, message, signed.signature()) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if self.is_excused(own) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls13_signature_with_raw_key(message, &public_key(own)?, signed, algorithms)
    }

    /// P-521 is offered last. A server with such a key then sends it, and it can be named as the cause.
    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        let mut schemes = self.provider.signature_verification_algorithms.supported_schemes();
        schemes.push(SignatureScheme::ECDSA_NISTP521_SHA512);
        schemes
    }
}

/// Returns the key of the server's certificate, which may be of any version.
fn public_key<'a>(der: &'a CertificateDer<'_>) -> Result<SubjectPublicKeyInfoDer<'a>, Error> {
    let certificate = parse(der).ok_or(CertificateError::BadEncoding)?;
    match limits::unsupported_key(&certificate) {
        Some(key) => Err(refusal(format!("it has {key}"))),
        None => Ok(certificate.tbs_certificate.subject_pki.raw.into()),
    }
}
