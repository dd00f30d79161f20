//! Lists in which two items have one key. The server stores some of those, but server-side apply takes none.

use windlass_manifest::{FieldPath, Node, Segment, Value};

use super::visit_all;
use crate::keys::{Keyed, segment_of};
use crate::{ListType, Problem, Schema};

/// The built-in types of which the server's validation allows only one item for each key.
const UNIQUE: [&str; 13] = [
    "Container",
    "EphemeralContainer",
    "MatchCondition",
    "MutatingWebhook",
    "PodResourceClaim",
    "PodSchedulingGate",
    "ResourceClaim",
    "ServicePort",
    "TopologySpreadConstraint",
    "ValidatingWebhook",
    "Volume",
    "VolumeDevice",
    "VolumeMount",
];

/// Finds the repeats that the server rejects however they are sent. In a custom resource that is each of them.
pub fn check(object: &mut Node, schema: &Schema, problems: &mut Vec<Problem>) {
    visit_all(object, schema, &mut FieldPath::default(), &mut |node, schema, path| {
        let Some(items) = node.as_list().filter(|items| items.len() > 1 && !schema.is_atomic(node)) else { return };
        if schema.is_native() && !UNIQUE.contains(&schema.items().type_name()) {
            return;
        }
        let keyed = Keyed::new(schema, items);
        for (index, (id, _)) in keyed.items.iter().enumerate() {
            problems.extend(
                keyed.index_of(id).filter(|last| *last != index).map(|last| repeated(schema, path, index, last)),
            );
        }
    });
}

fn repeated(list: &Schema, path: &FieldPath, first: usize, last: usize) -> Problem {
    let same = match list.list_type() {
        ListType::Map(keys) => keys.join(" and "),
        _ => "value".into(),
    };
    let other = FieldPath(path.0.last().cloned().into_iter().chain([Segment::Index(first)]).collect());
    Problem::new(path.join(Segment::Index(last)), format!("has the same {same} as {other}"))
        .hint("remove one of them, or merge the two")
}

/// The fields that a server-side apply of `object` has to leave out: each list with a repeated key, or the atomic value
/// that holds such a list.
pub fn fields_with_repeats(object: &Node, schema: &Schema) -> Vec<FieldPath> {
    let mut found = Vec::new();
    collect(object, &schema.or_any_object(), &mut FieldPath::default(), &mut found);
    found
}

fn collect(node: &Node, schema: &Schema, path: &mut FieldPath, found: &mut Vec<FieldPath>) {
    if !has_repeats(node, schema) {
        return;
    }
    if schema.is_atomic(node) || repeats_a_key(node, schema) {
        return found.push(path.clone());
    }
    let fields = node.entries_at(&[]).map(|(name, value)| (Segment::Field(name.clone()), value, schema.field(name)));
    let items = node.items_at(&[]).iter().enumerate();
    let items = items.map(|(index, item)| (segment_of(schema, item, index), item, schema.items()));
    for (step, child, schema) in fields.chain(items) {
        path.0.push(step);
        collect(child, &schema, path, found);
        path.0.pop();
    }
}

fn repeats_a_key(node: &Node, schema: &Schema) -> bool {
    let items = node.items_at(&[]);
    items.len() > 1 && !schema.is_atomic(node) && Keyed::new(schema, items).has_duplicates()
}

fn has_repeats(node: &Node, schema: &Schema) -> bool {
    let is_collection = |node: &Node| matches!(node.value, Value::Map(_) | Value::List(_));
    !schema.is_unknown()
        && !schema.is_free_form()
        && (repeats_a_key(node, schema)
            || node.items_at(&[]).iter().any(|item| is_collection(item) && has_repeats(item, &schema.items()))
            || node
                .entries_at(&[])
                .any(|(name, value)| is_collection(value) && has_repeats(value, &schema.field(name))))
}
