//! Reads the fields of a controller's document, and builds those of a kustomization.

use std::hash::{Hash, Hasher};

use serde::de::DeserializeOwned;
use windlass_formats::Written;
use windlass_formats::project::Selector;
use windlass_manifest::{Diagnostic, FieldPath, Map, Node, Object, Value, yaml};

/// Reads the `spec` of a document. The type has only the fields that matter here.
pub fn spec<T: DeserializeOwned>(document: &Object) -> Result<Written<T>, Diagnostic> {
    let Some(spec) = document.get("spec").filter(|spec| !spec.is_null()) else {
        return Err(Diagnostic::error(format!("this {} has no spec", document.kind())).at(document.position));
    };
    windlass_formats::read_known(spec, FieldPath::of(&["spec"]))
}

/// Warns of each field at `path` that is not among `known`, which has them with spaces between.
pub fn unknown_fields(document: &Object, path: &[&str], known: &'static str) -> Vec<Diagnostic> {
    let unknown = document.entries_at(path).filter(|(key, _)| known.split(' ').all(|it| it != key.as_str()));
    let warn = |(key, value): (&windlass_manifest::Text, &Node)| {
        let text = format!(
            "{}.{} of this {} is not known, and has no effect",
            path.join("."),
            key.escape_debug(),
            document.kind()
        );
        Diagnostic::warning(text).at(value.position).suggest(key, known.split(' '))
    };
    unknown.map(warn).collect()
}

/// Refuses a field that would restrict or redirect an app, and that cannot be honoured.
pub fn refuse(owner: &Node, field: &str, why: &str) -> Result<(), Diagnostic> {
    match owner.get(field).filter(|value| !is_blank(value)) {
        Some(value) => Err(Diagnostic::error(format!("`{field}` is not supported: {why}")).at(value.position)),
        None => Ok(()),
    }
}

/// Whether a value is null, false, or an empty string, list or map.
pub fn is_blank(node: &Node) -> bool {
    match &node.value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::List(items) => items.is_empty(),
        Value::Map(map) => map.is_empty(),
        Value::Bool(true) | Value::Number(_) => false,
    }
}

/// A map of the entries that are not blank.
pub fn map<const N: usize>(entries: [(&str, Node); N]) -> Node {
    entries.into_iter().filter(|(_, value)| !is_blank(value)).collect::<Map>().into()
}

/// The value of a field, which is null if the field is absent.
pub fn field(owner: &Node, name: &str) -> Node {
    owner.get(name).cloned().unwrap_or_default()
}

/// The controllers take an empty text for none.
pub fn given(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

/// Fields for a source's `kustomize` or `values`, unless there are none.
pub fn any_map(node: Node) -> Option<Written<windlass_formats::values::AnyMap>> {
    (!is_blank(&node)).then_some(Written { value: windlass_formats::values::AnyMap, node })
}

/// A strategic merge patch as an entry of a kustomization's `patches`.
pub fn merge_patch(patch: &Node) -> Node {
    map([("patch", as_text(patch))])
}

/// The `patch` and the `target` of a JSON patch as such an entry.
pub fn json_patch(written: &Node) -> Node {
    map([("patch", as_text(&field(written, "patch"))), ("target", field(written, "target"))])
}

fn as_text(patch: &Node) -> Node {
    Node { position: patch.position, ..yaml::write_all([patch]).into() }
}

/// Selects the objects of a group, or only those of one kind.
pub fn every(group: &str, kind: Option<&str>) -> Written<Selector> {
    Selector { group: Some(group.into()), kind: kind.map(Into::into), ..Selector::default() }.into()
}

/// Selects this object alone.
pub fn only(object: &Object) -> Written<Selector> {
    let every = every(object.group(), Some(object.kind())).value;
    Selector { namespace: given(object.namespace()), name: Some(object.name().into()), ..every }.into()
}

/// The text under a key of a ConfigMap or a Secret.
pub fn text_under(object: &Object, key: &str) -> Option<String> {
    if let Some(text) = object.str_at(&["stringData", key]) {
        return Some(text.into());
    }
    let text = object.str_at(&["data", key])?;
    if object.kind() != "Secret" {
        return Some(text.into());
    }
    Some(String::from_utf8_lossy(&windlass_manifest::decode_data(text)?).into_owned())
}

/// The keys of a ConfigMap or a Secret.
pub fn keys_of(object: &Object) -> impl Iterator<Item = &str> {
    object.entries_at(&["data"]).chain(object.entries_at(&["stringData"])).map(|(key, _)| key.as_str())
}

/// JSON does not show whether a variable had quotes, which decides the type of its value.
pub fn hash_spellings(node: &Node, hasher: &mut impl Hasher) {
    match &node.value {
        Value::List(items) => items.iter().for_each(|item| hash_spellings(item, hasher)),
        Value::Map(map) => map.iter().for_each(|(_, value)| hash_spellings(value, hasher)),
        _ => format!("{:?}", node.spelling).hash(hasher),
    }
}
