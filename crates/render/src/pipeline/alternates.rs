//! Pairs the objects of two renders of the same sources, to find those that differ each time.

use std::collections::{BTreeMap, HashMap, HashSet};

use windlass_manifest::{Object, ObjectId};

/// Returns each object of `second` that differs from its counterpart in `first`, by the index of that counterpart.
pub(super) fn differing(first: &[Object], second: &[Object]) -> BTreeMap<usize, Object> {
    let named = second.iter().filter(|object| !object.name().is_empty());
    let by_id: HashMap<ObjectId, &Object> = named.map(|object| (object.id(), object)).collect();
    let first_ids: HashSet<ObjectId> = first.iter().map(Object::id).collect();
    let is_unpaired = |other: &Object| other.name().is_empty() || !first_ids.contains(&other.id());

    let mut alternates = BTreeMap::new();
    for (index, object) in first.iter().enumerate() {
        let counterpart = match (by_id.get(&object.id()), second.get(index)) {
            (Some(other), _) => *other,
            // An object whose name is generated or random can only be told by its index.
            (None, Some(other)) if is_unpaired(other) && other.group_kind() == object.group_kind() => other,
            (None, _) => continue,
        };
        if counterpart != object {
            alternates.insert(index, counterpart.clone());
        }
    }
    alternates
}
