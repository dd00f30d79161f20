//! Finds the secret values that a variable has put into names and keys, where masking by field cannot reach.

use std::collections::{BTreeSet, HashSet};

use windlass_manifest::{Diagnostic, Node, Object, ObjectId};
use windlass_secrets::{MASK, Patterns, counts_in_names, replace_ranges};

use crate::record::marks::App;

/// The ones among `values` that stand in the name or the namespace of an object.
///
/// What names the app, or an object of a file that SOPS has encrypted whole, is no secret.
pub fn in_names<'a>(
    values: impl Iterator<Item = &'a String>,
    ids: impl Iterator<Item = ObjectId>,
    app: &App,
) -> BTreeSet<String> {
    let values: BTreeSet<&str> = values.map(String::as_str).collect();
    if values.is_empty() {
        return BTreeSet::new();
    }
    let ids: Vec<_> = ids.collect();
    // In a file that is encrypted whole, even the kind is among the values.
    let encrypted = ids.iter().filter(|id| values.contains(id.kind.as_str()));
    let encrypted: HashSet<&str> = encrypted.flat_map(|id| [id.name.as_str(), id.namespace.as_str()]).collect();
    // A short word comes with the character beside it.
    let is_of_app = |word: &str| app.name.contains(word) || app.namespace.contains(word);
    let is_public = |value: &str| is_of_app(value.trim_matches(['-', '.'])) || encrypted.contains(value);
    let patterns = Patterns::from_iter(values.iter().filter(|value| counts_in_names(value) && !is_public(value)));
    ids.iter().flat_map(|id| [&id.name, &id.namespace]).flat_map(|name| found_in(name, &patterns)).collect()
}

fn found_in<'a>(name: &'a str, patterns: &Patterns) -> impl Iterator<Item = String> + use<'a> {
    patterns.find(name.as_bytes()).into_iter().filter_map(|place| name.get(place)).map(String::from)
}

/// Masks in `diagnostics` the ones among `values` that stand in a key, and so in the path of a field that is at fault.
pub(crate) fn hide_keys<'a>(
    values: &BTreeSet<String>,
    objects: impl Iterator<Item = &'a Object>,
    diagnostics: &mut [Diagnostic],
) {
    if values.is_empty() || diagnostics.is_empty() {
        return;
    }
    let patterns = Patterns::from_iter(values.iter().filter(|value| counts_in_names(value)));
    let mut in_keys = Patterns::default();
    objects.for_each(|object| collect_from_keys(object, &patterns, &mut in_keys));
    for Diagnostic { message, notes, hint, .. } in diagnostics {
        for text in notes.iter_mut().chain(hint).chain([message]) {
            *text = replace_ranges(text, in_keys.find(text.as_bytes()), MASK);
        }
    }
}

fn collect_from_keys(node: &Node, patterns: &Patterns, found: &mut Patterns) {
    for (key, child) in node.entries_at(&[]) {
        found_in(key, patterns).for_each(|value| found.add(value.as_bytes()));
        collect_from_keys(child, patterns, found);
    }
    for item in node.items_at(&[]) {
        // Any field of an item may be its key.
        let fields = item.entries_at(&[]).filter_map(|(_, field)| field.as_str());
        fields.flat_map(|text| found_in(text, patterns)).for_each(|value| found.add(value.as_bytes()));
        collect_from_keys(item, patterns, found);
    }
}
