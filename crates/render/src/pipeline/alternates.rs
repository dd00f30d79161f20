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
    copied: &HashSet<&str>,
) {
    for (index, disguised) in disguised {
        let mut alternate = alternates.get(&index).unwrap_or(&first[index]).clone();
        let name = alternate.at(&["metadata", "name"]).cloned();
        take_images(&mut alternate, &first[index], &disguised, Search { copied, is_in_metadata: false });
        if let Some(name) = name {
            alternate.set_at(&["metadata", "name"], name);
        }
        if alternate != first[index] {
            alternates.insert(index, alternate);
        }
    }
}

#[derive(Clone, Copy)]
struct Search<'a> {
    /// The values that a chart is known to have copied.
    copied: &'a HashSet<&'a str>,
    is_in_metadata: bool,
}

impl Search<'_> {
    fn is_copy(self, first: &Node, disguised: &Node) -> bool {
        let is_hex =
            |node: &Node| node.as_str().is_some_and(|it| it.len() >= 8 && it.bytes().all(|c| c.is_ascii_hexdigit()));
        let is_checksum = self.is_in_metadata && is_hex(first) && is_hex(disguised);
        is_checksum || is_image_of(disguised, first) || first.as_str().is_some_and(|text| self.copied.contains(text))
    }
}

fn take_images(alternate: &mut Node, first: &Node, disguised: &Node, search: Search) {
    let is_steady = alternate == first;
    match (&mut alternate.value, &first.value, &disguised.value) {
        _ if first == disguised => {}
        (Value::Map(map), Value::Map(firsts), Value::Map(others)) => {
            for (key, value) in map.iter_mut() {
                if let (Some(first), Some(other)) = (firsts.get(key), others.get(key)) {
                    take_images(
                        value,
                        first,
                        other,
                        Search { is_in_metadata: search.is_in_metadata || key == "metadata", ..search },
                    );
                }
            }
        }
        (Value::List(items), Value::List(firsts), Value::List(others)) => {
            for ((item, first), other) in items.make_mut().iter_mut().zip(firsts).zip(others) {
                take_images(item, first, other, search);
            }
        }
        _ if is_steady && search.is_copy(first, disguised) => alternate.value = disguised.value.clone(),
        _ => {}
    }
}
