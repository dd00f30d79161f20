//! Decides whether a server's certificate goes back to one of some authorities.
//!
//! webpki judges the usual chain. It refuses outright a server whose certificate is marked as an authority's, as
//! `openssl req -x509` marks it, and it cannot trust a certificate by itself. So a chain that it refuses is walked here,
//! by rules that refuse whatever they do not check.

use rustls::client::verify_server_name;
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, Error};
use webpki::{EndEntityCert, KeyUsage, VerifiedPath, anchor_from_trusted_cert};
use x509_parser::prelude::{ParsedExtension, X509Certificate, X509Version};

use super::{extensions, limits, parse, refusal};

/// The most authorities above a server's certificate, and the most that it may send along, in a chain that is walked here.
const LONGEST_CHAIN: usize = 8;

type Algorithms<'a> = &'a [&'static dyn SignatureVerificationAlgorithm];

#[derive(Debug)]
pub struct Authorities(pub Vec<CertificateDer<'static>>);

/// What a server has sent, and what it is held against.
pub struct Presented<'a> {
    pub own: &'a CertificateDer<'a>,
    pub others: &'a [CertificateDer<'a>],
    pub name: &'a ServerName<'a>,
    pub now: UnixTime,
    pub algorithms: Algorithms<'a>,
}

impl Authorities {
    pub fn of_system() -> Self {
        Self(rustls_native_certs::load_native_certs().certs)
    }

    pub fn verify(&self, presented: &Presented) -> Result<(), Error> {
        let own = parse(presented.own).ok_or(CertificateError::BadEncoding)?;
        if !matches!(own.subject_alternative_name(), Ok(Some(_))) {
            return Err(refusal("it has no subject alternative name, and so is valid for no server"));
        }
        extensions::check_server(&own)?;
        let parsed = ParsedCertificate::try_from(presented.own)?;
        if !self.satisfies_webpki(presented) {
            let explained = |why| self.name_limit(presented).or_else(|| self.name_lapse(presented)).unwrap_or(why);
            self.walk(presented).map_err(explained)?;
        }
        verify_server_name(&parsed, presented.name)
    }

    /// Whether a certificate is of a kind that only [`Self::walk`] takes: one of these, or marked as an authority's.
    pub fn needs_walk(&self, own: &CertificateDer) -> bool {
        self.contains(own) || parse(own).is_some_and(|own| own.is_ca())
    }

    fn contains(&self, der: &CertificateDer) -> bool {
        self.0.iter().any(|trusted| trusted.as_ref() == der.as_ref())
    }

    /// webpki lets a trusted certificate sign anything at any time, and reads no key usage of an intermediate. So those
    /// restrictions are checked here.
    fn satisfies_webpki(&self, presented: &Presented) -> bool {
        let &Presented { own, others, now, algorithms, .. } = presented;
        let Ok(own) = EndEntityCert::try_from(own) else { return false };
        self.0.iter().any(|der| {
            let (Some(root), Ok(anchor)) = (parse(der), anchor_from_trusted_cert(der)) else { return false };
            let check_path = |path: &VerifiedPath| {
                if !allows_between(&root, path.intermediate_certificates().count()) {
                    return Err(webpki::Error::PathLenConstraintViolated);
                }
                let mut between = path.intermediate_certificates().map(|certificate| certificate.der());
                match between.all(|der| parse(&der).is_some_and(|signer| may_sign(&signer, false))) {
                    true => Ok(()),
                    false => Err(webpki::Error::UnknownIssuer),
                }
            };
            let (anchors, usage) = ([anchor], KeyUsage::server_auth());
            may_sign(&root, true)
                && is_for_servers(&root)
                && extensions::check_authority(&root, true).is_ok()
                && check_time(&root, now).is_ok()
                && own.verify_for_usage(algorithms, &anchors, others, now, usage, None, Some(&check_path)).is_ok()
        })
    }

    /// Goes from the server's certificate to its signer, and so on, until one is trusted.
    fn walk(&self, presented: &Presented) -> Result<(), Error> {
        let mut current = presented.own;
        for between in 0..=LONGEST_CHAIN {
            let certificate = parse(current).ok_or(CertificateError::BadEncoding)?;
            check_time(&certificate, presented.now).map_err(|why| refusal(format!("it {why}")))?;
            extensions::check_authority(&certificate, self.contains(current))?;
            check_restrictions(&certificate)?;
            if self.contains(current) {
                return Ok(());
            }
            let mut candidates = self.0.iter().chain(presented.others.iter().take(LONGEST_CHAIN));
            let signer = candidates.find(|der| {
                parse(der).is_some_and(|signer| {
                    signer.subject().as_raw() == certificate.issuer().as_raw()
                        && may_sign(&signer, self.contains(der))
                        && allows_between(&signer, between)
                        && check_time(&signer, presented.now).is_ok()
                        && is_signed(
                            &signer.public_key().raw.into(),
                            presented.algorithms,
                            certificate.tbs_certificate.as_ref(),
                            &certificate.signature_value.data,
                        )
                })
            });
            current = signer.ok_or(CertificateError::UnknownIssuer)?;
        }
        Err(CertificateError::UnknownIssuer.into())
    }

    /// Names a key or a signature in the chain that cannot be verified.
    pub fn name_limit(&self, presented: &Presented) -> Option<Error> {
        let chain = self.chain_by_names(presented);
        let key = chain.iter().find_map(|it| Some((it, limits::unsupported_key(it)?)));
        let signed = chain.iter().filter(|it| it.subject() != it.issuer());
        let (certificate, what) =
            key.or_else(|| signed.clone().find_map(|it| Some((it, limits::unsupported_signature(it)?))))?;
        Some(refusal(format!("{:?} has {what}", certificate.subject().to_string())))
    }

    /// Names a certificate in the chain that is out of date.
    fn name_lapse(&self, presented: &Presented) -> Option<Error> {
        let chain = self.chain_by_names(presented);
        let (certificate, why) = chain.iter().find_map(|it| Some((it, check_time(it, presented.now).err()?)))?;
        Some(refusal(format!("{:?} {why}", certificate.subject().to_string())))
    }

    /// The chain as the names in it suggest. It serves only to explain a refusal.
    fn chain_by_names<'a>(&'a self, presented: &Presented<'a>) -> Vec<X509Certificate<'a>> {
        let signer = |signed: &X509Certificate<'a>| {
            let mut candidates = self.0.iter().chain(presented.others).filter_map(parse);
            candidates.find(|it| it.subject() == signed.issuer() && it.subject() != signed.subject())
        };
        std::iter::successors(parse(presented.own), signer).take(LONGEST_CHAIN).collect()
    }
}

pub fn is_signed(key: &SubjectPublicKeyInfoDer, algorithms: Algorithms, message: &[u8], signature: &[u8]) -> bool {
    let Ok(key) = webpki::RawPublicKeyEntity::try_from(key) else { return false };
    algorithms.iter().any(|algorithm| key.verify_signature(*algorithm, message, signature).is_ok())
}

/// A certificate of version 1 cannot say that it is an authority's. It is taken for one only if it is trusted.
fn may_sign(certificate: &X509Certificate, is_trusted: bool) -> bool {
    let is_authority = certificate.is_ca() || (is_trusted && certificate.version() == X509Version::V1);
    is_authority && certificate.key_usage().is_ok_and(|usage| usage.is_none_or(|usage| usage.value.key_cert_sign()))
}

/// Whether there may be this many authorities between `signer` and the server's certificate.
fn allows_between(signer: &X509Certificate, between: usize) -> bool {
    let most = signer.basic_constraints().ok().flatten().and_then(|it| it.value.path_len_constraint);
    most.is_none_or(|most| between <= most as usize)
}

fn is_for_servers(certificate: &X509Certificate) -> bool {
    certificate
        .extended_key_usage()
        .is_ok_and(|usage| usage.is_none_or(|usage| usage.value.server_auth || usage.value.any))
}

fn check_time(certificate: &X509Certificate, now: UnixTime) -> Result<(), String> {
    let now = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);
    let validity = certificate.validity();
    if now < validity.not_before.timestamp() {
        Err(format!("is not valid before {}", validity.not_before))
    } else if now > validity.not_after.timestamp() {
        Err(format!("has expired on {}", validity.not_after))
    } else {
        Ok(())
    }
}

/// Refuses the known restrictions that are not met, or that a walk does not check.
fn check_restrictions(certificate: &X509Certificate) -> Result<(), Error> {
    for extension in certificate.extensions() {
        match extension.parsed_extension() {
            ParsedExtension::ExtendedKeyUsage(_) if !is_for_servers(certificate) => {
                return Err(refusal("it, or its authority, is not meant for servers"));
            }
            ParsedExtension::NameConstraints(_) => {
                return Err(refusal(
                    "its authority has name constraints, which it breaks, or which cannot be checked since it is marked as an authority itself",
                ));
            }
            ParsedExtension::ParseError { .. } => return Err(CertificateError::BadEncoding.into()),
            _ => {}
        }
    }
    Ok(())
}
