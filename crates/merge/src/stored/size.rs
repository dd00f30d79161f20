//! How many bytes an object takes in etcd, at the least.
//!
//! The server stores built-in kinds as protobuf, which has no names of fields. It stores CRDs and custom objects as JSON.

use windlass_manifest::{Node, Object, Segment, Value};

use crate::Schema;
use crate::schema::Scalar;

const MANAGED_FIELDS: [&str; 2] = ["metadata", "managedFields"];
/// A field of protobuf has a tag, and a length or a value.
const PROTOBUF_FIELD: usize = 2;
/// What an entry of managedFields has around a name or a key, as in `"f:name":{},`.
const MANAGED_ENTRY: usize = 8;

/// The size of `object`, with the managedFields that it has.
pub fn stored_size(object: &Object, schema: &Schema) -> usize {
    if object.is("apiextensions.k8s.io", "CustomResourceDefinition") {
        return json_size(object) - size_of_repeated_schemas(object);
    }
    if !schema.is_native() {
        return json_size(object);
    }
    let mut rest = object.clone();
    let managers = rest.remove_at(&MANAGED_FIELDS).unwrap_or_default();
    let sets = managers.items_at(&[]).iter().filter_map(|manager| manager.get("fieldsV1"));
    protobuf_size(&rest, schema) + sets.map(|set| set.to_json().len()).sum::<usize>()
}

/// The size of the entry in managedFields that an apply of `node` makes.
pub fn managed_fields_size(node: &Node, schema: &Schema) -> usize {
    match &node.value {
        _ if schema.is_atomic(node) => 0,
        Value::Map(map) => {
            let entries = map.iter().map(|(name, value)| name.len() + managed_fields_size(value, &schema.field(name)));
            map.len() * MANAGED_ENTRY + entries.sum::<usize>()
        }
        Value::List(items) => {
            let entry = |item| match schema.key_of(item) {
                Some(Segment::Key(fields)) => {
                    let key: usize = fields.iter().map(|(name, value)| name.len() + value.to_json().len()).sum();
                    // The key is JSON within a string, and the item has an entry for itself.
                    r#"{\"\":}".":{},"#.len() + key + managed_fields_size(item, &schema.items())
                }
                _ => item.to_json().len(),
            };
            items.iter().map(|item| MANAGED_ENTRY + entry(item)).sum()
        }
        _ => 0,
    }
}

/// Go spells a few more characters as `\u003c` and the like than JSON asks for.
fn json_size(node: &Node) -> usize {
    let text = node.to_json();
    text.len() + 5 * text.bytes().filter(|byte| b"<>&".contains(byte)).count()
}

/// A schema that all versions of a CRD have in common is stored once.
fn size_of_repeated_schemas(crd: &Object) -> usize {
    let schemas: Vec<_> = crd.items_at(&["spec", "versions"]).iter().map(|version| version.get("schema")).collect();
    match schemas.split_first() {
        Some((first @ Some(schema), others)) if others.iter().all(|other| other == first) => {
            others.len() * json_size(schema)
        }
        _ => 0,
    }
}

fn protobuf_size(node: &Node, schema: &Schema) -> usize {
    match &node.value {
        Value::Null => 0,
        Value::Bool(_) | Value::Number(_) => PROTOBUF_FIELD,
        Value::String(text) if schema.scalar() == Some(Scalar::Bytes) => text.len() / 4 * 3,
        Value::String(text) => PROTOBUF_FIELD + text.len(),
        Value::List(items) => items.iter().map(|item| protobuf_size(item, &schema.items())).sum(),
        Value::Map(map) => {
            let key_size = |key: &str| if schema.is_dictionary() { 2 * PROTOBUF_FIELD + key.len() } else { 0 };
            let entries = map.iter().map(|(key, value)| key_size(key) + protobuf_size(value, &schema.field(key)));
            PROTOBUF_FIELD + entries.sum::<usize>()
        }
    }
}
