//! The fields in which two renderings of an object differ.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use windlass_manifest::{FieldPath, Node, Object, Segment, Value};

use super::pairing::{is_shuffled, pair};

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

/// A field, and what each of two renderings has in it.
pub(super) type Difference = (FieldPath, [Node; 2]);

/// The smallest parts in which two values differ. An item of a list goes by its name if it has one.
///
/// A key or an item that only one of them has is left out: to keep all that holds it would hide every change to that.
pub(super) fn differences(first: &Node, second: &Node) -> Vec<Difference> {
    let mut found = Vec::new();
    collect(FieldPath::default(), first, second, &mut found);
    found
}

fn collect(path: FieldPath, first: &Node, second: &Node, found: &mut Vec<Difference>) {
    match (&first.value, &second.value) {
        _ if first == second => {}
        (Value::List(firsts), Value::List(seconds)) if !is_shuffled(first, second) => {
            let names: HashSet<_> = firsts.iter().filter_map(|item| item.str_at(&["name"])).collect();
            for (index, (first, other)) in firsts.iter().zip(pair(firsts, seconds)).enumerate() {
                let Some(second) = other.map(|other| &seconds[other]) else { continue };
                let name = first.get("name").filter(|name| second.get("name") == Some(name));
                let segment = match name {
                    Some(name) if names.len() == firsts.len() => Segment::Key(vec![("name".into(), name.clone())]),
                    _ => Segment::Index(index),
                };
                collect(path.join(segment), first, second, found);
            }
        }
        (Value::Map(firsts), Value::Map(seconds)) => {
            for (key, first) in firsts.iter() {
                if let Some(second) = seconds.get(key) {
                    collect(path.join(Segment::Field(key.clone())), first, second, found);
                }
            }
        }
        _ => found.push((path, [first.clone(), second.clone()])),
    }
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
