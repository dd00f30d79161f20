//! Finds where a merge would overwrite somebody's change.

use windlass_manifest::{Node, Segment};

use super::three_way;
use crate::stored::{Zeros, is_default, is_stored_as};
use crate::{Change, Schema, diff};

/// The changes of [`three_way`], from the live value to the merged one, to fields that somebody has also
/// changed since `recorded`. Drift that already agrees with `desired` is no conflict. Nor is a known default,
/// the order of a merged list, or a field that `retainKeys` clears.
pub fn conflicts(recorded: &Node, desired: &Node, live: &Node, schema: &Schema) -> Vec<Change> {
    let schema = schema.or_any_object();
    let merged = three_way(recorded, desired, live, &schema);
    let widen_to_atomic_list = |mut change: Change| {
        if let Some(depth) = change.path.0.iter().position(|step| matches!(step, Segment::Index(_))) {
            change.path.0.truncate(depth);
            [change.old, change.new] = [live, &merged].map(|side| find(&change.path.0, side, &schema).cloned());
        }
        change
    };
    let mut changes: Vec<_> = diff(live, &merged, &schema).into_iter().map(widen_to_atomic_list).collect();
    changes.dedup();
    changes.retain(|change| {
        let recorded = find(&change.path.0, recorded, &schema);
        let is_named = recorded.is_some() || find(&change.path.0, desired, &schema).is_some();
        is_named && has_drifted(change, recorded, &schema)
    });
    changes
}

fn has_drifted(change: &Change, recorded: Option<&Node>, root: &Schema) -> bool {
    let Some((last, parents)) = change.path.0.split_last() else { return change.old.as_ref() != recorded };
    let parent = parents.iter().fold(root.clone(), |schema, step| below(&schema, step));
    let schema = below(&parent, last);
    match (recorded, &change.old, last) {
        (_, Some(order), _) if change.new.is_some() && order.as_list().is_some() && !schema.is_atomic(order) => false,
        (Some(recorded), Some(live), _) => !is_stored_as(recorded, live, &schema, Zeros::Forgotten),
        (None, Some(live), Segment::Field(name)) => !is_default(&parent, name, live),
        (recorded, live, _) => recorded.is_some() != live.is_some(),
    }
}

fn below(schema: &Schema, step: &Segment) -> Schema {
    match step {
        Segment::Field(name) => schema.field(name),
        _ => schema.items(),
    }
}

/// Unlike `FieldPath::find`, this knows that a port without a protocol is the TCP one.
fn find<'a>(steps: &[Segment], node: &'a Node, schema: &Schema) -> Option<&'a Node> {
    let Some((step, rest)) = steps.split_first() else { return Some(node) };
    let child = match step {
        Segment::Field(name) => node.get(name)?,
        key => node.as_list()?.iter().rfind(|item| schema.key_of(item).as_ref() == Some(key))?,
    };
    find(rest, child, &below(schema, step))
}
