//! Names the keys and signatures that ring, the library of cryptography, cannot handle.

use x509_parser::oid_registry::{
    OID_EC_P256, OID_KEY_TYPE_EC_PUBLIC_KEY, OID_NIST_EC_P384, OID_NIST_EC_P521, OID_PKCS1_MD5WITHRSAENC,
    OID_PKCS1_RSAENCRYPTION, OID_PKCS1_SHA1WITHRSA, OID_SIG_ECDSA_WITH_SHA512, OID_SIG_ED25519,
};
use x509_parser::prelude::X509Certificate;
use x509_parser::public_key::PublicKey;

const SUPPORTED: &str = "Windlass supports RSA of 2048 bits or more, P-256, P-384 and Ed25519";

/// Describes the certificate's key, if it cannot be used. The text follows "has".
pub fn unsupported_key(certificate: &X509Certificate) -> Option<String> {
    let algorithm = &certificate.public_key().algorithm;
    let key = if algorithm.algorithm == OID_PKCS1_RSAENCRYPTION {
        let bits = rsa_bits(certificate).filter(|bits| !(2048..=8192).contains(bits))?;
        format!("an RSA key of {bits} bits")
    } else if algorithm.algorithm == OID_KEY_TYPE_EC_PUBLIC_KEY {
        match algorithm.parameters.as_ref().and_then(|curve| curve.as_oid().ok()) {
            Some(curve) if curve == OID_EC_P256 || curve == OID_NIST_EC_P384 => return None,
            Some(curve) if curve == OID_NIST_EC_P521 => "a key on the curve P-521".into(),
            Some(curve) => format!("a key on the curve {curve}"),
            None => "a key on a curve without a name".into(),
        }
    } else if algorithm.algorithm == OID_SIG_ED25519 {
        return None;
    } else {
        format!("a key of the type {}", algorithm.algorithm)
    };
    Some(format!("{key}, which is not supported; {SUPPORTED}"))
}

/// Describes the signature on the certificate, if it cannot be verified. The text follows "has".
pub fn unsupported_signature(certificate: &X509Certificate) -> Option<String> {
    let names = [
        (OID_SIG_ECDSA_WITH_SHA512, "ECDSA and SHA-512"),
        (OID_PKCS1_SHA1WITHRSA, "SHA-1"),
        (OID_PKCS1_MD5WITHRSAENC, "MD5"),
    ];
    let (_, name) = names.iter().find(|(oid, _)| *oid == certificate.signature_algorithm.algorithm)?;
    Some(format!("a signature with {name}, which is not supported; have it signed with SHA-256 or SHA-384"))
}

/// Says what may be wrong with the private key of `certificate`, which the library has refused without a reason.
pub fn unusable_private_key(certificate: &X509Certificate) -> String {
    match rsa_bits(certificate) {
        Some(2048 | 3072 | 4096) => {
            "its client key is damaged, or has an RSA exponent below 65537, which is not supported".into()
        }
        Some(bits) => format!(
            "its client certificate has an RSA key of {bits} bits, which is not supported; Windlass signs with 2048, 3072 or 4096"
        ),
        None => "its client key is damaged, or lacks its public part, which is not supported".into(),
    }
}

fn rsa_bits(certificate: &X509Certificate) -> Option<usize> {
    let Ok(PublicKey::RSA(key)) = certificate.public_key().parsed() else { return None };
    let start = key.modulus.iter().position(|byte| *byte != 0)?;
    Some((key.modulus.len() - start) * 8 - key.modulus.get(start)?.leading_zeros() as usize)
}
