//! Tells the items of a list apart, as `x-kubernetes-list-type` says.

use std::collections::HashMap;

use windlass_manifest::{FieldPath, Node, Segment, Value};

use crate::Fault;
use crate::schema::Schema;

const KEYS: &str = "x-kubernetes-list-map-keys";

fn key_of(item: &Node, list: Schema) -> String {
    let names = list.list(KEYS).iter().filter_map(Node::as_str);
    Node::from(names.map(|name| item.get(name).cloned().unwrap_or_default()).collect::<Vec<_>>()).to_json()
}

/// Pairs each item with what it was in the `old` list. Only the items of a list with keys have a former self.
pub(crate) fn pairs<'a>(items: &'a [Node], old: Option<&'a Node>, list: Schema) -> Vec<(&'a Node, Option<&'a Node>)> {
    let Some(old) = old.and_then(Node::as_list).filter(|_| list.list_type() == "map") else {
        return items.iter().map(|item| (item, None)).collect();
    };
    let by_key: HashMap<_, _> = old.iter().rev().map(|item| (key_of(item, list), item)).collect();
    items.iter().map(|item| (item, by_key.get(&key_of(item, list)).copied())).collect()
}

/// Whether an update leaves a value as it is. The order of a list with keys does not count.
pub(crate) fn is_unchanged(node: &Node, old: &Node, schema: Option<Schema>) -> bool {
    let Some(schema) = schema.filter(|_| node != old) else { return node == old };
    match (&node.value, &old.value) {
        (Value::Map(map), Value::Map(old)) if map.len() == old.len() => map
            .iter()
            .all(|(name, value)| old.get(name).is_some_and(|old| is_unchanged(value, old, schema.field(name)))),
        (Value::List(items), Value::List(old_items)) if items.len() == old_items.len() => {
            let mut pairs = pairs(items, Some(old), schema).into_iter();
            pairs.all(|(item, old)| old.is_some_and(|old| is_unchanged(item, old, schema.inner("items"))))
        }
        _ => false,
    }
}

/// The items that a set or a list with keys has twice, anywhere in `object`.
pub(crate) fn repeats(object: &Node, schema: Schema) -> Vec<Fault> {
    let mut faults = Vec::new();
    find_repeats(object, schema, &FieldPath::default(), &mut faults);
    faults
}

fn find_repeats(node: &Node, schema: Schema, path: &FieldPath, faults: &mut Vec<Fault>) {
    for (name, value) in node.entries_at(&[]) {
        if let Some(field) = schema.field(name) {
            find_repeats(value, field, &path.join(Segment::Field(name.clone())), faults);
        }
    }
    let Some(item_schema) = schema.inner("items") else { return };
    let mut seen = HashMap::new();
    for (index, item) in node.items_at(&[]).iter().enumerate() {
        let path = path.join(Segment::Index(index));
        find_repeats(item, item_schema, &path, faults);
        let (key, what) = match schema.list_type() {
            "set" => (item.to_json(), "value".into()),
            "map" => {
                let names: Vec<_> = schema.list(KEYS).iter().filter_map(Node::as_str).collect();
                (key_of(item, schema), names.join(" and "))
            }
            _ => continue,
        };
        if let Some(earlier) = seen.insert(key, index) {
            faults.push(Fault { path, message: format!("has the same {what} as item {earlier}") });
        }
    }
}
