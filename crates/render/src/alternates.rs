//! Pairs the objects of two renderings of the same sources, to find those that differ each time.

use std::collections::{BTreeMap, HashMap, HashSet};

use windlass_manifest::{Object, ObjectId};

/// For each index of `first` whose counterpart in `second` differs, that counterpart.
pub(crate) fn differing(first: &[Object], second: &[Object]) -> BTreeMap<usize, Object> {
    let named = second.iter().filter(|object| !object.name().is_empty());
    let by_id: HashMap<ObjectId, &Object> = named.map(|object| (object.id(), object)).collect();
    let first_ids: HashSet<ObjectId> = first.iter().map(Object::id).collect();
    // An object whose name is generated or random can only be told by its place.
    let by_place = |index: usize, object: &Object| {
        let is_unclaimed = |other: &&Object| other.name().is_empty() || !first_ids.contains(&other.id());
        second.get(index).filter(is_unclaimed).filter(|other| other.group_kind() == object.group_kind())
    };
    let counterpart = |(index, object): (usize, &Object)| {
        let other = by_id.get(&object.id()).copied().or_else(|| by_place(index, object))?;
        (other != object).then(|| (index, other.clone()))
    };
    first.iter().enumerate().filter_map(counterpart).collect()
}
