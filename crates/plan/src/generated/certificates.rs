//! Certificates, with their keys and authorities. They are kept as a whole, or renewed as a whole.

use std::collections::BTreeSet;

use jiff::Timestamp;
use windlass_manifest::decode_data;
use x509_parser::extensions::ParsedExtension;
use x509_parser::prelude::{FromDer, X509Certificate};
use x509_parser::public_key::PublicKey;

use super::tokens::{Form, Value};

/// How long before its end a certificate is renewed.
const RENEWAL_SECONDS: i64 = 30 * 24 * 3600;

/// The blocks of a text in PEM.
struct Blocks(Vec<Vec<u8>>);

impl Blocks {
    /// A block may be indented, or have its line breaks escaped.
    fn of(text: &str) -> Self {
        let blocks = Form::Pem.pattern().into_iter().flat_map(|pattern| pattern.find_iter(text));
        let bodies = blocks.filter_map(|block| block.as_str().split("-----").nth(2));
        Self(bodies.filter_map(|body| decode_data(&body.replace("\\n", "").replace([' ', '\t'], ""))).collect())
    }

    fn certificates(&self) -> impl Iterator<Item = X509Certificate<'_>> {
        self.0.iter().filter_map(|der| Some(X509Certificate::from_der(der).ok()?.1))
    }

    fn certificate(&self) -> Option<X509Certificate<'_>> {
        self.certificates().next()
    }

    fn has_signed(&self, other: &Self) -> bool {
        let Some(signed) = other.certificate() else { return false };
        let is_signer = |it: X509Certificate| {
            it.subject() == signed.issuer() && signed.verify_signature(Some(it.public_key())).is_ok()
        };
        self.certificates().any(is_signer)
    }

    /// Whether this is the private key of the certificate. None if the key's file would not hold its public half.
    fn is_key_of(&self, other: &Self) -> Option<bool> {
        let certificate = other.certificate().filter(|_| self.certificate().is_none());
        let Some(certificate) = certificate else { return Some(false) };
        let public = match certificate.public_key().parsed().ok()? {
            PublicKey::RSA(key) => key.modulus.to_vec(),
            PublicKey::EC(point) => point.data().to_vec(),
            _ => return None,
        };
        Some(!public.is_empty() && self.0.iter().any(|der| der.windows(public.len()).any(|it| it == public)))
    }

    /// Whether one is the authority or the key of the other.
    fn is_tied_to(&self, other: &Self) -> bool {
        self.has_signed(other) || self.is_key_of(other).unwrap_or(true)
    }
}

/// The generated blocks that belong together, by the indexes of their values.
pub(super) struct Group {
    pub members: Vec<usize>,
    /// The pairs of a certificate's authority or key, and that certificate.
    ties: Vec<(usize, usize)>,
}

/// Sorts the blocks into groups. A key that belongs to no certificate is in none.
pub(super) fn groups(values: &[Value]) -> Vec<Group> {
    let blocks = values.iter().enumerate().filter(|(_, value)| value.form == Form::Pem);
    let blocks: Vec<_> = blocks.map(|(index, value)| (index, Blocks::of(&value.first))).collect();
    let mut groups: Vec<Group> = Vec::new();
    for (index, block) in blocks.iter().filter(|(_, block)| block.certificate().is_some()) {
        let tied = blocks.iter().filter(|(other, it)| other != index && it.is_tied_to(block));
        let ties: Vec<_> = tied.map(|(other, _)| (*other, *index)).collect();
        let mut group = Group { members: ties.iter().map(|(other, _)| *other).chain([*index]).collect(), ties };
        let touches = |other: &mut Group| other.members.iter().any(|member| group.members.contains(member));
        for other in Vec::from_iter(groups.extract_if(.., touches)) {
            group.members.extend(other.members);
            group.ties.extend(other.ties);
        }
        group.members.sort_unstable();
        group.members.dedup();
        groups.push(group);
    }
    groups
}

impl Group {
    /// Whether the blocks that `text_of` gives belong together as the rendered ones do, and are for the same names.
    /// Those that somebody else has issued may be for further names.
    pub fn fits<'a>(&self, values: &[Value], is_foreign: bool, text_of: impl Fn(usize) -> &'a str) -> bool {
        let is_like_rendered = |member: &usize| {
            let [first, second, kept] =
                [&values[*member].first, &values[*member].second, text_of(*member)].map(Blocks::of);
            match (first.certificate(), second.certificate(), kept.certificate()) {
                (Some(first), Some(second), Some(kept)) => may_stand_for(&kept, [&first, &second], is_foreign),
                (first, _, _) => first.is_none() && !kept.0.is_empty(),
            }
        };
        self.members.iter().all(is_like_rendered)
            && self.ties.iter().all(|(one, other)| Blocks::of(text_of(*one)).is_tied_to(&Blocks::of(text_of(*other))))
    }

    /// The second from which the first of the certificates is due for renewal.
    ///
    /// With `spares_short_lives`, one that lives less than 60 days is due halfway, or no plan would ever be empty.
    pub fn due_at<'a>(&self, spares_short_lives: bool, text_of: impl Fn(usize) -> &'a str) -> i64 {
        let due_at = |member: &usize| {
            let validity = Blocks::of(text_of(*member)).certificate()?.validity().clone();
            let end = validity.not_after.timestamp();
            let half_life = (end - validity.not_before.timestamp()) / 2;
            Some(end - if spares_short_lives { half_life.min(RENEWAL_SECONDS) } else { RENEWAL_SECONDS })
        };
        self.members.iter().filter_map(due_at).min().unwrap_or(Timestamp::MAX.as_second())
    }
}

/// What differs between the two renderings is itself generated, and says nothing of the chart's settings.
fn may_stand_for(kept: &X509Certificate, rendered: [&X509Certificate; 2], is_foreign: bool) -> bool {
    fn agrees<T: PartialEq>(kept: T, [first, second]: [T; 2]) -> bool {
        first != second || kept == first
    }
    if is_foreign {
        return hosts(rendered[0]).intersection(&hosts(rendered[1])).all(|host| hosts(kept).contains(host));
    }
    agrees(hosts(kept), rendered.map(hosts))
        && agrees(kept.subject().to_string(), rendered.map(|it| it.subject().to_string()))
        && agrees(kept.issuer().to_string(), rendered.map(|it| it.issuer().to_string()))
        && agrees(authority_key(kept), rendered.map(authority_key))
}

fn hosts(certificate: &X509Certificate) -> BTreeSet<String> {
    let names = certificate.subject_alternative_name().ok().flatten();
    names.iter().flat_map(|names| &names.value.general_names).map(ToString::to_string).collect()
}

fn authority_key(certificate: &X509Certificate) -> Option<Vec<u8>> {
    certificate.extensions().iter().find_map(|extension| match extension.parsed_extension() {
        ParsedExtension::AuthorityKeyIdentifier(authority) => Some(authority.key_identifier.as_ref()?.0.to_vec()),
        _ => None,
    })
}
