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
            (change.old, change.new) = (change.path.find(live).cloned(), change.path.find(&merged).cloned());
        }
        change
    };
    let mut changes: Vec<_> = diff(live, &merged, &schema).into_iter().map(widen_to_atomic_list).collect();
    changes.dedup();
    changes.retain(|change| {
        let is_named = change.path.find(recorded).or_else(|| change.path.find(desired)).is_some();
        is_named && has_drifted(change, recorded, &schema)
    });
    changes
}

fn has_drifted(change: &Change, recorded: &Node, root: &Schema) -> bool {
    let Some((last, parents)) = change.path.0.split_last() else { return change.old.as_ref() != Some(recorded) };
    let step = |schema: &Schema, segment: &Segment| match segment {
        Segment::Field(name) => schema.field(name),
        _ => schema.items(),
    };
    let parent = parents.iter().fold(root.clone(), |schema, segment| step(&schema, segment));
    let schema = step(&parent, last);
    match (change.path.find(recorded), &change.old, last) {
        (_, Some(order), _) if change.new.is_some() && order.as_list().is_some() && !schema.is_atomic(order) => false,
        (Some(recorded), Some(live), _) => !is_stored_as(recorded, live, &schema, Zeros::Forgotten),
        (None, Some(live), Segment::Field(name)) => !is_default(&parent, name, live),
        (recorded, live, _) => recorded.is_some() != live.is_some(),
    }
}
