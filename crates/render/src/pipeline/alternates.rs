//! Pairs the objects of two renders of the same sources, to find those that differ each time.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use windlass_manifest::{Node, Object, ObjectId, Value};

use crate::sources::helm::is_image_of;

/// Returns each object of `second` that differs from its counterpart in `first`, by the index of that counterpart.
pub(super) fn differing(first: &[Object], second: &[Object]) -> BTreeMap<usize, Object> {
    let mut by_id: HashMap<ObjectId, VecDeque<&Object>> = HashMap::new();
    for object in second.iter().filter(|object| !object.name().is_empty()) {
        // A hook may have the name of another object.
        by_id.entry(object.id()).or_default().push_back(object);
    }
    let first_ids: HashSet<ObjectId> = first.iter().map(Object::id).collect();
    let is_unpaired = |other: &Object| other.name().is_empty() || !first_ids.contains(&other.id());

    let mut alternates = BTreeMap::new();
    for (index, object) in first.iter().enumerate() {
        let counterpart = match (by_id.get_mut(&object.id()).and_then(VecDeque::pop_front), second.get(index)) {
            (Some(other), _) => other,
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

/// Adds to the alternates the fields in which the `disguised` run shows a value of the app's own live objects.
pub(super) fn add_copies(
    alternates: &mut BTreeMap<usize, Object>,
    first: &[Object],
    disguised: BTreeMap<usize, Object>,
) {
    for (index, disguised) in disguised {
        let mut alternate = alternates.get(&index).unwrap_or(&first[index]).clone();
        let name = alternate.at(&["metadata", "name"]).cloned();
        take_images(&mut alternate, &first[index], &disguised);
        if let Some(name) = name {
            alternate.set_at(&["metadata", "name"], name);
        }
        if alternate != first[index] {
            alternates.insert(index, alternate);
        }
    }
}

fn take_images(alternate: &mut Node, first: &Node, disguised: &Node) {
    let is_steady = alternate == first;
    match (&mut alternate.value, &first.value, &disguised.value) {
        _ if first == disguised => {}
        (Value::Map(map), Value::Map(firsts), Value::Map(others)) => {
            for (key, value) in map.iter_mut() {
                if let (Some(first), Some(other)) = (firsts.get(key), others.get(key)) {
                    take_images(value, first, other);
                }
            }
        }
        (Value::List(items), Value::List(firsts), Value::List(others)) => {
            for ((item, first), other) in items.make_mut().iter_mut().zip(firsts).zip(others) {
                take_images(item, first, other);
            }
        }
        _ if is_steady && is_image_of(disguised, first) => alternate.value = disguised.value.clone(),
        _ => {}
    }
}
