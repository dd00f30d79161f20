//! What differs between two objects, field by field.

use windlass_manifest::{FieldPath, Map, Node, Segment, Value};

use crate::keys::{Keyed, segment_of};
use crate::{ListType, Schema};

/// `old` is `None` for an addition and `new` for a removal.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub path: FieldPath,
    pub old: Option<Node>,
    pub new: Option<Node>,
}

/// The changes from `old` to `new`; none exactly when they are equal. An added or removed subtree is one change.
///
/// Items of keyed lists and sets pair up by key, and a reordering is a change of the list from one list of keys
/// to another. Other lists of maps pair up by index, around the items that are the same at both ends.
pub fn diff(old: &Node, new: &Node, schema: &Schema) -> Vec<Change> {
    let mut differ = Differ::default();
    differ.values(&schema.or_any_object(), Some(old), Some(new));
    differ.changes
}

#[derive(Default)]
struct Differ {
    path: FieldPath,
    changes: Vec<Change>,
}

impl Differ {
    fn below(&mut self, step: Segment, schema: &Schema, old: Option<&Node>, new: Option<&Node>) {
        self.path.0.push(step);
        self.values(schema, old, new);
        self.path.0.pop();
    }

    fn values(&mut self, schema: &Schema, old: Option<&Node>, new: Option<&Node>) {
        match (old.map(|node| &node.value), new.map(|node| &node.value)) {
            (old, new) if old == new => {}
            (Some(Value::Map(old)), Some(Value::Map(new))) => self.maps(schema, old, new),
            (Some(Value::List(old)), Some(Value::List(new))) => self.lists(schema, old, new),
            _ => self.push(old.cloned(), new.cloned()),
        }
    }

    fn push(&mut self, old: Option<Node>, new: Option<Node>) {
        self.changes.push(Change { path: self.path.clone(), old, new });
    }

    fn maps(&mut self, schema: &Schema, old: &Map, new: &Map) {
        let mut names: Vec<_> = old.keys().chain(new.keys().filter(|name| !old.contains_key(name))).collect();
        names.sort();
        for name in names {
            self.below(Segment::Field(name.clone()), &schema.field(name), old.get(name), new.get(name));
        }
    }

    fn lists(&mut self, schema: &Schema, old: &[Node], new: &[Node]) {
        if schema.list_type() != ListType::Atomic {
            let old = Keyed::new(schema, old);
            let new = Keyed::new(schema, new);
            if !old.has_duplicates() && !new.has_duplicates() {
                return self.by_key(schema, &old, &new);
            }
        }
        if old.iter().chain(new).all(|item| item.as_map().is_some()) {
            self.by_index(&schema.items(), old, new);
        } else {
            self.push(Some(old.to_vec().into()), Some(new.to_vec().into()));
        }
    }

    fn by_key(&mut self, schema: &Schema, old: &Keyed, new: &Keyed) {
        if !new.items.iter().filter_map(|(id, _)| old.index_of(id)).is_sorted() {
            self.push(Some(keys(schema, old)), Some(keys(schema, new)));
        }
        let items = schema.items();
        for (index, (_, item)) in old.items.iter().enumerate().filter(|(_, (id, _))| !new.contains(id)) {
            self.below(segment_of(schema, item, index), &items, Some(item), None);
        }
        for (index, (id, item)) in new.items.iter().enumerate() {
            self.below(segment_of(schema, item, index), &items, old.get(id), Some(item));
        }
    }

    fn by_index(&mut self, items: &Schema, old: &[Node], new: &[Node]) {
        let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
        let same_end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(a, b)| a == b).count();
        let old = &old[..old.len() - same_end];
        let new = &new[..new.len() - same_end];
        for index in start..old.len().max(new.len()) {
            self.below(Segment::Index(index), items, old.get(index), new.get(index));
        }
    }
}

/// Each item as a path would name it, such as `53/TCP`.
fn keys(schema: &Schema, list: &Keyed) -> Node {
    let name = |(index, (_, item)): (usize, &(_, &Node))| {
        let bracketed = FieldPath(vec![segment_of(schema, item, index)]).to_string();
        Node::from(bracketed.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(&bracketed))
    };
    list.items.iter().enumerate().map(name).collect::<Vec<_>>().into()
}
