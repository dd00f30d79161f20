//! Tells which item of one list stands for which of another, where items were added, removed or reordered.

use std::cmp::Reverse;
use std::collections::HashMap;

use windlass_manifest::{FieldPath, Node, Segment, Value};

/// Items that are not equal are compared each with each, unless there are more than this.
const MOST_COMPARED: usize = 300;
/// Texts that start alike for fewer characters may do so by chance, or because both are flags.
const SHORTEST_PREFIX: usize = 3;
/// What a text may list its items with, in the order in which they are tried.
const SEPARATORS: [char; 4] = ['\n', ',', ';', ' '];

/// For each of `items`, the index of its counterpart among `others`.
pub(super) fn pair(items: &[Node], others: &[Node]) -> Vec<Option<usize>> {
    let mut places: HashMap<String, Vec<usize>> = HashMap::new();
    for (index, other) in others.iter().enumerate().rev() {
        places.entry(other.to_json()).or_default().push(index);
    }
    let mut paired: Vec<_> = items.iter().map(|item| places.get_mut(&item.to_json())?.pop()).collect();
    let open: Vec<_> = (0..items.len()).filter(|index| paired[*index].is_none()).collect();
    let mut free: Vec<_> = places.into_values().flatten().collect();

    let mut candidates = Vec::new();
    for (&index, &other) in open.iter().flat_map(|index| free.iter().map(move |other| (index, other))) {
        let is_in_place = index == other && items.len() == others.len();
        let has_same_neighbour = index > 0 && other > 0 && items[index - 1] == others[other - 1];
        let likeness =
            if open.len().max(free.len()) > MOST_COMPARED { 0 } else { likeness(&items[index], &others[other]) };
        if likeness > 0 || is_in_place || (has_same_neighbour && items[index].as_map().is_none()) {
            candidates.push((Reverse((likeness, has_same_neighbour, is_in_place)), index, other));
        }
    }
    candidates.sort_unstable();
    for (_, index, other) in candidates {
        if let Some(at) = free.iter().position(|it| *it == other).filter(|_| paired[index].is_none()) {
            paired[index] = Some(free.swap_remove(at));
        }
    }
    paired
}

fn likeness(one: &Node, other: &Node) -> usize {
    match (&one.value, &other.value) {
        (Value::String(one), Value::String(other)) => {
            let shared = one.bytes().zip(other.bytes()).take_while(|(one, other)| one == other).count();
            if shared >= SHORTEST_PREFIX || one == other { shared } else { 0 }
        }
        (Value::Map(_), _) if one.get("name") != other.get("name") => 0,
        (Value::Map(map), Value::Map(others)) => {
            let of_entry = |(key, value): (&windlass_manifest::Text, &Node)| Some(likeness(value, others.get(key)?));
            map.iter().filter_map(of_entry).sum()
        }
        (Value::List(items), Value::List(others)) => {
            items.iter().zip(others).map(|(one, other)| likeness(one, other)).sum()
        }
        _ => usize::from(one == other),
    }
}

/// What `other` has for the field at `path` of `own`.
pub(super) fn counterpart<'a>(path: &FieldPath, mut own: &Node, mut other: &'a Node) -> Option<&'a Node> {
    for segment in &path.0 {
        let step = FieldPath(vec![segment.clone()]);
        other = match segment {
            Segment::Index(index) => other.as_list()?.get((*pair(own.as_list()?, other.as_list()?).get(*index)?)?)?,
            _ => step.find(other)?,
        };
        own = step.find(own)?;
    }
    Some(other)
}

/// `other` with its lines or items in the order of their counterparts in `own`, if that is another order.
///
/// Go ranges over the `keys` of a map in any order.
pub(super) fn reordered(own: &str, other: &str) -> Option<String> {
    let separator = SEPARATORS.into_iter().find(|it| own.trim_end().contains(*it))?;
    let [owns, others] = [own, other].map(|text| Vec::from_iter(text.trim_end().split(separator).map(Node::from)));
    let paired: Vec<usize> = pair(&owns, &others).into_iter().collect::<Option<_>>()?;
    let has_moved = |(index, other): (usize, &usize)| index != *other && likeness(&owns[index], &others[*other]) > 0;
    if owns.len() != others.len() || !paired.iter().enumerate().any(has_moved) {
        return None;
    }
    let items = Vec::from_iter(paired.iter().filter_map(|index| others[*index].as_str()));
    Some(items.join(&separator.to_string()) + &other[other.trim_end().len()..])
}

/// Whether two lists or texts have the same items, in any order.
pub(super) fn is_shuffled(one: &Node, other: &Node) -> bool {
    match (&one.value, &other.value) {
        (Value::List(items), Value::List(others)) => {
            let is_equal = |(item, other): (&Node, Option<usize>)| other.is_some_and(|other| others[other] == *item);
            items.len() == others.len() && items.iter().zip(pair(items, others)).all(is_equal)
        }
        (Value::String(one), Value::String(other)) => {
            one == other || reordered(one, other).is_some_and(|it| it == **one)
        }
        _ => false,
    }
}
