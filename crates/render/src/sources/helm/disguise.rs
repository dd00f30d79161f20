//! Finds where a chart puts the values that it copies from its own live objects.
//!
//! The chart is run once more, and `lookup` gives it those values in disguise. A field that then comes out in the same
//! disguise holds such a value.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use windlass_manifest::{Node, Object, Value, decode_data};
use windlass_secrets::{disguise, shifted};

use crate::options::Answers;

const SHORTEST_COPY: usize = 8;
/// The parts of an object whose values a chart may keep.
const KEPT_PARTS: [&[&str]; 3] = [&["data"], &["spec"], &["metadata", "annotations"]];

/// The answers, with each value disguised that the rendering has in the same place. None if there is no such value.
pub(super) fn disguised(answers: &Answers, rendered: &[Node], namespace: &str) -> Option<Answers> {
    let mut disguised = answers.clone();
    for live in disguised.values_mut().flatten() {
        let Some(own) = own_manifest(live, rendered, namespace) else { continue };
        let is_secret = live.is("", "Secret");
        for (key, value) in own.entries_at(&["stringData"]).filter(|_| is_secret) {
            let encoded = Node::from(STANDARD.encode(value.as_str().unwrap_or_default()));
            if let Some(field) = live.at_mut(&["data", key]) {
                disguise_shared(field, &encoded, true);
            }
        }
        for part in KEPT_PARTS {
            if let (Some(field), Some(ours)) = (live.at_mut(part), own.at(part)) {
                disguise_shared(field, ours, is_secret && part == ["data"]);
            }
        }
    }
    (disguised != *answers).then_some(disguised)
}

/// The texts that were disguised, and are too long to stand elsewhere by chance. A Secret's are given in both forms.
pub(super) fn copied(answers: &Answers, disguised: &Answers) -> BTreeSet<String> {
    let mut copied = BTreeSet::new();
    for (plain, other) in answers.values().flatten().zip(disguised.values().flatten()) {
        for (key, value) in plain.entries_at(&["data"]).filter(|(key, value)| other.at(&["data", key]) != Some(value)) {
            let text = plain.str_at(&["data", key]).unwrap_or_default();
            let decoded =
                decode_data(text).filter(|_| plain.is("", "Secret")).and_then(|it| String::from_utf8(it).ok());
            if decoded.as_deref().or(value.as_str()).is_some_and(|text| text.len() >= SHORTEST_COPY) {
                copied.extend(decoded.into_iter().chain([text.into()]));
            }
        }
    }
    copied
}

/// The document of a rendering that stands for a live object.
pub(super) fn own_manifest<'a>(live: &Object, rendered: &'a [Node], namespace: &str) -> Option<&'a Node> {
    rendered.iter().find(|document| {
        let stated = document.str_at(&["metadata", "namespace"]).filter(|it| !it.is_empty());
        document.str_at(&["kind"]) == Some(live.kind())
            && document.str_at(&["metadata", "name"]) == Some(live.name())
            && (live.namespace().is_empty() || stated.unwrap_or(namespace) == live.namespace())
    })
}

fn disguise_shared(live: &mut Node, rendered: &Node, is_encoded: bool) {
    if let Some(map) = live.as_map_mut() {
        for (key, value) in map.iter_mut() {
            if let Some(ours) = rendered.get(key) {
                disguise_shared(value, ours, is_encoded);
            }
        }
    } else if let Some(items) = live.as_list_mut() {
        for (item, ours) in items.make_mut().iter_mut().zip(rendered.as_list().unwrap_or_default()) {
            disguise_shared(item, ours, is_encoded);
        }
    } else if live == rendered {
        match (live.as_str(), live.as_i64()) {
            (Some(text), _) if is_encoded => {
                *live = STANDARD.encode(disguise(&decode_data(text).unwrap_or_default())).into()
            }
            (Some(text), _) => *live = String::from_utf8_lossy(&disguise(text.as_bytes())).into_owned().into(),
            (_, Some(number)) => *live = number.saturating_add(1).into(),
            _ => {}
        }
    }
}

/// Whether `other` is `plain` with some of it in disguise.
///
/// Any other difference comes from a decision that the chart has made by the value, and holds no copy of it.
pub(crate) fn is_image_of(other: &Node, plain: &Node) -> bool {
    match (&other.value, &plain.value) {
        (Value::String(other), Value::String(plain)) => is_text_image(other.as_bytes(), plain.as_bytes()),
        _ => other.as_i64().is_some() && other.as_i64() == plain.as_i64().map(|number| number.saturating_add(1)),
    }
}

fn is_text_image(other: &[u8], plain: &[u8]) -> bool {
    let is_base64 = |c: &u8| c.is_ascii_alphanumeric() || b"+/=".contains(c);
    let is_shifted = |other: &[u8], plain: &[u8]| {
        other.len() == plain.len()
            && other.iter().zip(plain).all(|(other, plain)| other == plain || *other == shifted(*plain))
    };
    let is_word_image = |(other, plain): (&[u8], &[u8])| {
        let decoded = |text: &[u8]| STANDARD.decode(text).ok().filter(|bytes| !bytes.is_empty());
        is_shifted(other, plain)
            || decoded(other).zip(decoded(plain)).is_some_and(|(other, plain)| is_text_image(&other, &plain))
    };
    let [others, plains] = [other, plain].map(|text| Vec::from_iter(text.trim_ascii_end().split(|c| !is_base64(c))));
    others.len() == plains.len() && others.into_iter().zip(plains).all(is_word_image)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_told_from_a_decision() {
        let hidden = |text: &str| String::from_utf8(disguise(text.as_bytes())).unwrap();
        let encoded = |text: &str| STANDARD.encode(text);
        let pem = "-----BEGIN KEY-----\nabc\n-----END KEY-----\n";
        for (other, plain, want) in [
            (hidden("Zz9!a"), "Zz9!a".into(), true),
            (format!("db://u:{}@h", hidden("s3cr.et")), "db://u:s3cr.et@h".into(), true),
            (encoded(&format!("u:{}", hidden("s3cret"))), encoded("u:s3cret"), true),
            (hidden(&encoded("long password")), encoded("long password"), true),
            (encoded(&hidden(pem)), encoded(pem), true),
            ("0123abcd".into(), "fe0099aa".into(), false),
            ("true".into(), "false".into(), false),
            ("old".into(), "new".into(), false),
        ] {
            assert_ne!(other, plain);
            assert_eq!(is_image_of(&other.as_str().into(), &plain.as_str().into()), want, "{plain}");
        }
    }
}
