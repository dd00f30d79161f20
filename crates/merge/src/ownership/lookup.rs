//! Finds the managers of one field.

use windlass_manifest::{FieldPath, Map, Node, Segment};

use super::{Entry, entries};

/// The managers that own this field, a field below it, or the atomic value that it is part of. Sorted.
pub fn managers_of(live: &Node, path: &FieldPath) -> Vec<String> {
    let mut reached: Vec<(Entry, &Node)> = entries(live).filter_map(|entry| Some((entry, entry.fields()?))).collect();
    let is_leaf = |fields: &Node| fields.as_map().is_none_or(Map::is_empty);
    for (depth, step) in path.0.iter().enumerate() {
        // An atomic value and a map that was declared empty look alike, until somebody owns a part of it.
        if depth > 0 && reached.iter().all(|(_, fields)| is_leaf(fields)) {
            break;
        }
        let item = match step {
            Segment::Index(_) => FieldPath(path.0[..=depth].to_vec()).find(live),
            _ => None,
        };
        reached = reached.into_iter().filter_map(|(entry, fields)| Some((entry, below(fields, step, item)?))).collect();
    }
    let mut found: Vec<_> = reached.iter().map(|(entry, _)| entry.text("manager").to_owned()).collect();
    found.sort();
    found.dedup();
    found
}

/// `item` is the live item, for a step that goes by index.
fn below<'a>(fields: &'a Node, step: &Segment, item: Option<&Node>) -> Option<&'a Node> {
    if let Segment::Field(name) = step {
        return fields.get(&format!("f:{name}"));
    }
    let matches = |name: &str| {
        let (prefix, json) = name.split_once(':')?;
        let named: Node = serde_json::from_str(json).ok()?;
        Some(match (prefix, step) {
            ("k", Segment::Key(key)) => key.iter().all(|(field, value)| named.get(field) == Some(value)),
            ("k", Segment::Index(_)) => {
                named.as_map()?.iter().all(|(field, value)| item.and_then(|item| item.get(field)) == Some(value))
            }
            ("v", Segment::Member(member)) => named == *member,
            ("v", Segment::Index(_)) => Some(&named) == item,
            _ => false,
        })
    };
    fields.entries_at(&[]).find(|(name, _)| matches(name) == Some(true)).map(|(_, below)| below)
}
