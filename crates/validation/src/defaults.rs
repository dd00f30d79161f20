//! Does to an object what the server does before it validates: it drops unknown fields and nulls, and adds defaults.

use windlass_manifest::{Node, Value};

use crate::schema::{STANDARD_FIELDS, Schema};

pub(crate) fn as_read(object: &Node, schema: Schema) -> Node {
    let mut object = object.clone();
    read(&mut object, schema, false);
    object
}

/// `keeps_unknown` is set for the items of a list that preserves unknown fields.
fn read(node: &mut Node, schema: Schema, keeps_unknown: bool) {
    let keeps_unknown = keeps_unknown || schema.is_set("x-kubernetes-preserve-unknown-fields");
    match &mut node.value {
        Value::Map(map) => {
            for (name, field) in schema.node.entries_at(&["properties"]) {
                if let Some(default) = Schema::of(field).default().filter(|_| !map.contains_key(name)) {
                    map.insert(name, default.clone());
                }
            }
            map.retain(|name, value| match schema.field(name) {
                _ if schema.is_resource() && STANDARD_FIELDS.contains(&name) => true,
                Some(field) => {
                    replace_null(value, field);
                    read(value, field, false);
                    !value.is_null() || field.is_set("nullable")
                }
                None => keeps_unknown || schema.is_set("additionalProperties"),
            });
        }
        Value::List(items) => {
            let Some(schema) = schema.inner("items") else { return };
            for item in items.make_mut() {
                replace_null(item, schema);
                read(item, schema, keeps_unknown);
            }
        }
        _ => {}
    }
}

fn replace_null(node: &mut Node, schema: Schema) {
    if let Some(default) = schema.default().filter(|_| node.is_null() && !schema.is_set("nullable")) {
        *node = default.clone();
    }
}
