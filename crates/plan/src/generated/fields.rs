//! The fields in which two renderings of an object differ.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use windlass_manifest::{FieldPath, Node, Object, Segment, Value};

/// The object as the server stores it, where that matters here: a Secret has its `stringData` in `data`.
pub(super) fn as_stored(object: &Object) -> Object {
    let mut stored = object.clone();
    if object.is("", "Secret") {
        for (key, value) in object.entries_at(&["stringData"]) {
            let Some(text) = value.as_str() else { continue };
            stored.set_at(&["data", key], Node { position: value.position, ..STANDARD.encode(text).into() });
            stored.remove_at(&["stringData", key]);
        }
        if stored.entries_at(&["stringData"]).next().is_none() {
            stored.remove_at(&["stringData"]);
        }
    }
    stored
}

/// The smallest parts in which two values differ. An item of a list goes by its name, so that it is found in other
/// releases too.
pub(super) fn differing_fields(first: &Node, second: &Node) -> Vec<FieldPath> {
    let mut found = Vec::new();
    collect(FieldPath::default(), first, second, &mut found);
    found
}

fn collect(path: FieldPath, first: &Node, second: &Node, found: &mut Vec<FieldPath>) {
    match (&first.value, &second.value) {
        _ if first == second => {}
        (Value::List(firsts), Value::List(seconds)) if firsts.len() == seconds.len() && !is_shuffled(first, second) => {
            let names: HashSet<_> = firsts.iter().filter_map(|item| item.str_at(&["name"])).collect();
            for (index, (first, second)) in firsts.iter().zip(seconds).enumerate() {
                let name = first.get("name").filter(|name| second.get("name") == Some(name));
                let segment = match name {
                    Some(name) if names.len() == firsts.len() => Segment::Key(vec![("name".into(), name.clone())]),
                    _ => Segment::Index(index),
                };
                collect(path.join(segment), first, second, found);
            }
        }
        (Value::Map(firsts), Value::Map(seconds)) if firsts.keys().eq(seconds.keys()) => {
            for ((key, first), (_, second)) in firsts.iter().zip(seconds.iter()) {
                collect(path.join(Segment::Field(key.clone())), first, second, found);
            }
        }
        _ => found.push(path),
    }
}

/// Whether two lists or texts have the same items or words. Go ranges over the `keys` of a map in any order.
pub(super) fn is_shuffled(first: &Node, second: &Node) -> bool {
    let members = |node: &Node| {
        let mut members: Vec<String> = match &node.value {
            Value::List(items) => items.iter().map(Node::to_json).collect(),
            Value::String(text) => text.split(|c: char| !c.is_alphanumeric()).map(String::from).collect(),
            _ => vec![node.to_json()],
        };
        members.sort();
        members
    };
    members(first) == members(second)
}

/// The key under which a field stands among annotations or labels.
pub(super) fn metadata_key(path: &FieldPath) -> Option<&str> {
    match &path.0[..] {
        [.., Segment::Field(map), Segment::Field(key)] if map == "annotations" || map == "labels" => Some(key),
        _ => None,
    }
}

pub(super) fn is_pod_annotation(path: &FieldPath) -> bool {
    let mut parents = path.0.iter().rev().skip(1);
    ["annotations", "metadata", "template"].iter().all(|name| parents.next() == Some(&Segment::Field((*name).into())))
}

pub(super) fn is_name(path: &FieldPath) -> bool {
    path.starts_with(&["metadata", "name"])
}

pub(super) fn is_configuration(object: &Object) -> bool {
    object.is("", "Secret") || object.is("", "ConfigMap")
}
