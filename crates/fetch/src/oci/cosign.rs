//! Verifies a signature of cosign with a public key, and without a transparency log.
//!
//! cosign 2 keeps its signatures under the tag `sha256-HEX.sig`. cosign 3 makes bundles that refer to the artifact.
//! They are found by the referrers API, or else in an index under the tag `sha256-HEX`.
//!
//! Invariant: a signature counts only if what it signs names the artifact's digest. Any other may have been copied.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use serde_json::Value;
use windlass_manifest::Diagnostic;
use x509_parser::pem::parse_x509_pem;
use x509_parser::prelude::FromDer;
use x509_parser::public_key::PublicKey as Parsed;
use x509_parser::x509::SubjectPublicKeyInfo;

use super::connection::Connection;
use super::manifest::{Descriptor, Manifest};

const SIMPLE_SIGNING: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
/// A larger layer is an attestation, such as a bill of materials.
const LARGEST_SIGNATURE: u64 = 1 << 20;
/// How many referrers, and how many layers of each manifest, are looked at. The newest come last.
const MOST_TRIED: usize = 100;

/// A key that may have signed an artifact.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PublicKey {
    kind: Kind,
    bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    P256,
    Rsa,
}

impl PublicKey {
    pub fn from_pem(text: &str) -> Result<Self, Diagnostic> {
        let unreadable = || {
            Diagnostic::error("this is no public key in PEM").hint("name the cosign.pub of `cosign generate-key-pair`")
        };
        let (_, pem) = parse_x509_pem(text.trim().as_bytes()).map_err(|_| unreadable())?;
        let (_, key) = SubjectPublicKeyInfo::from_der(&pem.contents).map_err(|_| unreadable())?;
        let kind = match key.parsed() {
            Ok(Parsed::EC(point)) if point.key_size() == 256 => Kind::P256,
            Ok(Parsed::RSA(_)) => Kind::Rsa,
            _ => return Err(Diagnostic::error("only keys of ECDSA P-256 and of RSA are supported")),
        };
        Ok(Self { kind, bytes: key.subject_public_key.data.to_vec() })
    }

    fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        let algorithm: &'static dyn VerificationAlgorithm = match self.kind {
            Kind::P256 => &signature::ECDSA_P256_SHA256_ASN1,
            Kind::Rsa => &signature::RSA_PKCS1_2048_8192_SHA256,
        };
        UnparsedPublicKey::new(algorithm, &self.bytes).verify(message, signature).is_ok()
    }
}

/// Fails unless one of `keys` has signed the artifact with this digest.
pub(super) fn verify(connection: &Connection, digest: &str, keys: &[PublicKey]) -> Result<(), Diagnostic> {
    let mut search = Search { connection, digest, keys, has_seen_any: false, trouble: None };
    let tag = digest.replace(':', "-");
    let listed_under_tag =
        || Ok(connection.tagged_manifest(&tag)?.map(|index| index.manifests().to_vec()).unwrap_or_default());
    if search.in_manifest(connection.tagged_manifest(&format!("{tag}.sig")))
        || search.in_referrers(connection.referrers(digest))
        || search.in_referrers(listed_under_tag())
    {
        return Ok(());
    }
    let problem = if search.has_seen_any {
        Diagnostic::error(format!("no signature of {digest} is valid for the key"))
    } else if let Some(trouble) = &search.trouble {
        return Err(Diagnostic {
            message: format!("cannot read its signatures: {}", trouble.message),
            ..trouble.clone()
        });
    } else {
        Diagnostic::error(format!("{digest} has no signature"))
    };
    let problem = Diagnostic { notes: search.trouble.map(|it| it.message).into_iter().collect(), ..problem };
    Err(problem.hint(format!(
        "sign it with `cosign sign --key KEY {}/{}@{digest}`",
        connection.repository.host,
        connection.repository.name()
    )))
}

/// The search for one good signature. Each of its functions says whether it has found one.
struct Search<'a> {
    connection: &'a Connection,
    digest: &'a str,
    keys: &'a [PublicKey],
    has_seen_any: bool,
    /// The first request that has failed. It must not hide a good signature in another place.
    trouble: Option<Diagnostic>,
}

impl Search<'_> {
    fn unless_failed<T>(&mut self, outcome: Result<T, Diagnostic>) -> Option<T> {
        outcome.map_err(|problem| self.trouble.get_or_insert(problem)).ok()
    }

    /// An index does not reliably tell the type of its entries, so each is fetched.
    fn in_referrers(&mut self, referrers: Result<Vec<Descriptor>, Diagnostic>) -> bool {
        let referrers = self.unless_failed(referrers).unwrap_or_default();
        referrers.iter().rev().take(MOST_TRIED).any(|it| self.in_manifest(self.connection.manifest(&it.digest)))
    }

    fn in_manifest(&mut self, manifest: Result<Option<Manifest>, Diagnostic>) -> bool {
        let Some(manifest) = self.unless_failed(manifest).flatten() else { return false };
        manifest.layers().iter().rev().take(MOST_TRIED).any(|layer| self.in_layer(layer))
    }

    fn in_layer(&mut self, layer: &Descriptor) -> bool {
        let is_bundle = layer.media_type.starts_with(BUNDLE);
        if !(is_bundle || layer.media_type == SIMPLE_SIGNING) || layer.size > LARGEST_SIGNATURE {
            return false;
        }
        let Some(bytes) = self.unless_failed(self.connection.blob(layer)) else { return false };
        self.has_seen_any = true;
        let verdict = if is_bundle { self.is_good_bundle(&bytes) } else { self.is_good_payload(layer, &bytes) };
        verdict == Some(true)
    }

    fn is_good_payload(&self, layer: &Descriptor, payload: &[u8]) -> Option<bool> {
        let claim: Value = serde_json::from_slice(payload).ok()?;
        let is_about_artifact = claim["critical"]["type"] == "cosign container image signature"
            && claim["critical"]["image"]["docker-manifest-digest"] == self.digest;
        Some(is_about_artifact && self.is_signed(payload, layer.annotation("dev.cosignproject.cosign/signature")?))
    }

    fn is_good_bundle(&self, bundle: &[u8]) -> Option<bool> {
        let bundle: Value = serde_json::from_slice(bundle).ok()?;
        let envelope = &bundle["dsseEnvelope"];
        let payload = STANDARD.decode(envelope["payload"].as_str()?).ok()?;
        let statement: Value = serde_json::from_slice(&payload).ok()?;
        let hash = self.digest.strip_prefix("sha256:")?;
        // A statement of another type is an attestation, which approves nothing.
        let is_about_artifact = statement["predicateType"] == "https://sigstore.dev/cosign/sign/v1"
            && statement["subject"].as_array()?.iter().any(|subject| subject["digest"]["sha256"] == hash);

        let payload_type = envelope["payloadType"].as_str()?;
        let mut message = format!("DSSEv1 {} {payload_type} {} ", payload_type.len(), payload.len()).into_bytes();
        message.extend(payload);
        let mut signatures =
            envelope["signatures"].as_array()?.iter().take(MOST_TRIED).filter_map(|it| it["sig"].as_str());
        Some(is_about_artifact && signatures.any(|signature| self.is_signed(&message, signature)))
    }

    /// `signature` is in base64.
    fn is_signed(&self, message: &[u8], signature: &str) -> bool {
        STANDARD
            .decode(signature)
            .is_ok_and(|signature| self.keys.iter().any(|key| key.has_signed(message, &signature)))
    }
}
