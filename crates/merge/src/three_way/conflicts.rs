//! Finds where a merge would overwrite somebody's change.

use windlass_manifest::Node;

use super::three_way;
use crate::stored::{Zeros, is_default, is_stored_as};
use crate::{Change, Schema, diff};
use windlass_manifest::Segment;

/// The changes of [`three_way`], from the live value to the merged one, to fields that somebody has also
/// changed since `recorded`. Drift that already agrees with `desired` is no conflict, nor is a known default.
pub fn conflicts(recorded: &Node, desired: &Node, live: &Node, schema: &Schema) -> Vec<Change> {
    let schema = schema.or_any_object();
    let mut changes = diff(live, &three_way(recorded, desired, live, &schema), &schema);
    changes.retain(|change| has_drifted(change, recorded, live, &schema));
    changes
}

fn has_drifted(change: &Change, recorded: &Node, live: &Node, root: &Schema) -> bool {
    let Some((last, parents)) = change.path.0.split_last() else { return recorded != live };
    let step = |schema: &Schema, segment: &Segment| match segment {
        Segment::Field(name) => schema.field(name),
        _ => schema.items(),
    };
    let parent = parents.iter().fold(root.clone(), |schema, segment| step(&schema, segment));
    let schema = step(&parent, last);
    match (change.path.find(recorded), change.path.find(live), last) {
        (Some(recorded), Some(live), _) if change.new.is_some() && !schema.is_atomic(live) => {
            diff(recorded, live, &schema).iter().any(|drift| drift.path.0.is_empty())
        }
        (Some(recorded), Some(live), _) => !is_stored_as(recorded, live, &schema, Zeros::Forgotten),
        (None, Some(live), Segment::Field(name)) => !is_default(&parent, name, live),
        (recorded, live, _) => recorded.is_some() != live.is_some(),
    }
}
