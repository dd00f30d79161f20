//! The text of a field as fixed parts and generated values.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};
use windlass_manifest::{Node, decode_data};

const ESCAPED_IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b' ');

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Part {
    Fixed(String),
    Slot(Slot),
    /// A template in base64.
    Encoded(Vec<Part>),
}

/// A generated value, by its index, as it is written in one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Slot {
    pub value: usize,
    pub spelling: Spelling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Spelling {
    Plain,
    InQuery,
    InJson,
    /// As `toJson` writes it, which also escapes what HTML would take for markup.
    InJsonOfGo,
    /// In single quotes, with those. `toYaml` gives them to some values and not to others.
    QuotedInYaml,
    /// A block of PEM on one line, without its frame.
    Unframed,
    Sha1,
    Sha256,
    Sha512,
}

impl Spelling {
    pub const ALL: [Self; 9] = [
        Self::Plain,
        Self::InQuery,
        Self::InJson,
        Self::InJsonOfGo,
        Self::QuotedInYaml,
        Self::Unframed,
        Self::Sha1,
        Self::Sha256,
        Self::Sha512,
    ];

    /// The value that is spelled so, if that can be told.
    pub fn undone(self, text: &str) -> Option<String> {
        match self {
            Self::Plain => Some(text.into()),
            Self::InQuery => Some(percent_decode_str(&text.replace('+', " ")).decode_utf8().ok()?.into()),
            Self::InJson | Self::InJsonOfGo => serde_json::from_str(&format!("\"{text}\"")).ok(),
            Self::QuotedInYaml => {
                let quoted = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
                Some(quoted.map_or_else(|| text.into(), |inner| inner.replace("''", "'")))
            }
            Self::Unframed | Self::Sha1 | Self::Sha256 | Self::Sha512 => None,
        }
    }

    pub fn of(self, text: &str) -> String {
        match self {
            Self::Plain => text.into(),
            Self::InQuery => utf8_percent_encode(text, ESCAPED_IN_QUERY).to_string().replace(' ', "+"),
            Self::InJson => {
                let quoted = Node::from(text).to_json();
                quoted[1..quoted.len() - 1].into()
            }
            Self::InJsonOfGo => {
                Self::InJson.of(text).replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026")
            }
            Self::QuotedInYaml => format!("'{}'", text.replace('\'', "''")),
            Self::Unframed => text.lines().filter(|line| !line.starts_with("-----")).collect(),
            Self::Sha1 => hex::encode(Sha1::digest(whole(text))),
            Self::Sha512 => hex::encode(Sha512::digest(whole(text))),
            Self::Sha256 => hex::encode(Sha256::digest(whole(text))),
        }
    }
}

/// A value as the chart had it. A block of PEM is found without the line break that ends it.
fn whole(text: &str) -> String {
    if text.starts_with("-----BEGIN ") && text.ends_with("-----") { format!("{text}\n") } else { text.into() }
}

pub(super) fn slots(parts: &[Part]) -> Vec<Slot> {
    let of_part = |part: &Part| match part {
        Part::Fixed(_) => Vec::new(),
        Part::Slot(slot) => vec![*slot],
        Part::Encoded(inner) => slots(inner),
    };
    parts.iter().flat_map(of_part).collect()
}

/// Whether the template is one value, but for as few characters as two renderings may share by chance.
pub(super) fn is_bare(parts: &[Part]) -> bool {
    match parts {
        [Part::Encoded(inner)] => is_bare(inner),
        _ => fill(parts, &|_| String::new()).len() <= 3,
    }
}

/// Whether `text` has the fixed parts around the one value, but for the characters next to it, which may be its own.
pub(super) fn fits_but_for_edges(parts: &[Part], text: &str) -> bool {
    let (before, after) = match parts {
        [Part::Encoded(inner)] => return decoded(text).is_some_and(|text| fits_but_for_edges(inner, &text)),
        [Part::Fixed(before), Part::Slot(_)] => (before.as_str(), ""),
        [Part::Slot(_), Part::Fixed(after)] => ("", after.as_str()),
        [Part::Fixed(before), Part::Slot(_), Part::Fixed(after)] => (before.as_str(), after.as_str()),
        _ => return false,
    };
    let is_edge = |c: char| c.is_ascii_punctuation() || c == ' ';
    let rest = text.strip_prefix(before.strip_suffix(is_edge).unwrap_or(before));
    let value = rest.and_then(|rest| rest.strip_suffix(after.strip_prefix(is_edge).unwrap_or(after)));
    value.is_some_and(|value| value.len() > 3 && !value.contains('\n'))
}

pub(super) fn is_one_line(parts: &[Part]) -> bool {
    parts.iter().all(|part| match part {
        Part::Fixed(text) => !text.trim_end().contains('\n'),
        Part::Slot(_) => true,
        Part::Encoded(inner) => is_one_line(inner),
    })
}

pub(super) fn fill(parts: &[Part], text_of: &impl Fn(Slot) -> String) -> String {
    let of_part = |part: &Part| match part {
        Part::Fixed(text) => text.clone(),
        Part::Slot(slot) => text_of(*slot),
        Part::Encoded(inner) => STANDARD.encode(fill(inner, text_of)),
    };
    parts.iter().map(of_part).collect()
}

pub(super) fn decoded(text: &str) -> Option<String> {
    String::from_utf8(decode_data(text)?).ok()
}
