//! Finds the secret values that a variable has put into names and keys, where masking by field cannot reach.

use std::collections::BTreeSet;

use windlass_manifest::{Diagnostic, Node, Object, ObjectId};

use super::{MASK, SHORTEST_INSIDE_WORDS};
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
    let is_in_name = |value: &str| ids.iter().any(|id| id.name.contains(value) || id.namespace.contains(value));
    let is_public = |value: &str| {
        // In a file that is encrypted whole, even the kind is among the values.
        let was_encrypted =
            |id: &ObjectId| values.contains(id.kind.as_str()) && (id.name == value || id.namespace == value);
        app.name.contains(value) || app.namespace.contains(value) || ids.iter().any(was_encrypted)
    };
    let found =
        values.iter().filter(|value| value.len() >= SHORTEST_INSIDE_WORDS && is_in_name(value) && !is_public(value));
    found.map(|value| (*value).into()).collect()
}

/// Masks in `diagnostics` the ones among `values` that stand in a key, and so in the path of a field that is at fault.
pub(crate) fn hide_keys<'a>(
    values: &BTreeSet<String>,
    objects: impl Iterator<Item = &'a Object>,
    diagnostics: &mut [Diagnostic],
) {
    if values.is_empty() {
        return;
    }
    let objects: Vec<_> = objects.collect();
    for Diagnostic { message, notes, hint, .. } in diagnostics {
        for text in notes.iter_mut().chain(hint).chain([message]) {
            for value in values.iter().rev().filter(|value| value.len() >= SHORTEST_INSIDE_WORDS) {
                if text.contains(value) && objects.iter().any(|object| has_in_key(object, value)) {
                    *text = text.replace(value, MASK);
                }
            }
        }
    }
}

fn has_in_key(node: &Node, value: &str) -> bool {
    node.entries_at(&[]).any(|(key, child)| key.contains(value) || has_in_key(child, value))
        || node.items_at(&[]).iter().any(|item| has_in_key(item, value))
}
