//! What the server asks of the name, labels and annotations of every custom object.

use windlass_manifest::{FieldPath, Node};

use crate::{Fault, is_match};

const WORD: &str = "at most 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end";

pub(crate) fn faults(object: &Node) -> Vec<Fault> {
    let mut faults = Vec::new();
    let mut report = |path: &[&str], message: String| faults.push(Fault { path: FieldPath::of(path), message });
    if object.str_at(&["metadata", "name"]).is_some_and(|name| !name.is_empty() && !is_subdomain(name)) {
        let rule = "must be at most 253 lower-case letters, digits, `-` and `.`, with a letter or digit at each end";
        report(&["metadata", "name"], rule.into());
    }
    for map in ["labels", "annotations"] {
        for (key, value) in object.entries_at(&["metadata", map]) {
            let is_label = map == "labels";
            if !is_key(&if is_label { key.to_string() } else { key.as_str().to_lowercase() }) {
                report(&["metadata", map, key], format!("its key must be {WORD}, after an optional domain and `/`"));
            } else if is_label && value.as_str().is_some_and(|value| !value.is_empty() && !is_word(value)) {
                report(&["metadata", map, key], format!("must be {WORD}"));
            }
        }
    }
    faults
}

pub(crate) fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(|part| is_match!(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", part))
}

fn is_word(text: &str) -> bool {
    text.len() <= 63 && is_match!(r"^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$", text)
}

fn is_key(text: &str) -> bool {
    text.split_once('/').map_or(is_word(text), |(domain, name)| is_subdomain(domain) && is_word(name))
}
