//! Refuses a certificate with a critical extension that is not checked, since that may forbid its use.

use rustls::Error;
use x509_parser::objects::{oid_registry, oid2sn};
use x509_parser::prelude::{ParsedExtension, X509Certificate};

use super::refusal;

/// Checks a server's own certificate. webpki finds the names only in one whose critical extensions it knows.
pub fn check_server(certificate: &X509Certificate) -> Result<(), Error> {
    check(certificate, is_known_to_webpki)
}

/// Checks a certificate of a chain. Policies restrict nothing until an authority below the trusted one requires one.
pub fn check_authority(certificate: &X509Certificate, is_trusted: bool) -> Result<(), Error> {
    check(certificate, |extension| match extension {
        ParsedExtension::CertificatePolicies(_) | ParsedExtension::InhibitAnyPolicy(_) => true,
        ParsedExtension::PolicyConstraints(constraints) => is_trusted || constraints.require_explicit_policy.is_none(),
        ParsedExtension::PolicyMappings(_) => is_trusted,
        other => is_known_to_webpki(other),
    })
}

fn is_known_to_webpki(extension: &ParsedExtension) -> bool {
    matches!(
        extension,
        ParsedExtension::BasicConstraints(_)
            | ParsedExtension::KeyUsage(_)
            | ParsedExtension::ExtendedKeyUsage(_)
            | ParsedExtension::SubjectAlternativeName(_)
            | ParsedExtension::NameConstraints(_)
            | ParsedExtension::CRLDistributionPoints(_)
    )
}

fn check(certificate: &X509Certificate, is_handled: impl Fn(&ParsedExtension) -> bool) -> Result<(), Error> {
    let mut critical = certificate.extensions().iter().filter(|extension| extension.critical);
    let Some(extension) = critical.find(|extension| !is_handled(extension.parsed_extension())) else { return Ok(()) };
    let name = oid2sn(&extension.oid, oid_registry()).map_or_else(|_| extension.oid.to_id_string(), String::from);
    let subject = certificate.subject().to_string();
    Err(refusal(format!("{subject:?} has the critical extension {name}, which Windlass cannot check")))
}
