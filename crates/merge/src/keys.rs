//! Telling the items of a list apart.

use std::collections::{HashMap, HashSet};

use windlass_manifest::{Map, Node, Segment};

use crate::Schema;

/// Equal for the same item in a manifest, a live object and managedFields.
pub type ItemId = String;

/// The items of a keyed list or a set, by identity.
pub struct Keyed<'a> {
    pub items: Vec<(ItemId, &'a Node)>,
    last: HashMap<ItemId, usize>,
}

impl<'a> Keyed<'a> {
    pub fn new(list: &Schema, items: &'a [Node]) -> Self {
        Self::of(items.iter().map(|item| (id_of(list, item), item)).collect())
    }

    /// Gives each item an identity of its own, so that the second with some key pairs up with the second of another
    /// list. The first keeps the identity that its key gives it.
    pub fn numbered(&self) -> Self {
        let mut counts: HashMap<&str, usize> = HashMap::new();
        let mut items = Vec::new();
        for (id, item) in &self.items {
            let count = counts.entry(id).or_default();
            items.push((if *count == 0 { id.clone() } else { format!("{id}#{count}") }, *item));
            *count += 1;
        }
        Self::of(items)
    }

    fn of(items: Vec<(ItemId, &'a Node)>) -> Self {
        let last = items.iter().enumerate().map(|(index, (id, _))| (id.clone(), index)).collect();
        Self { items, last }
    }

    /// The index of the last item with this identity.
    pub fn index_of(&self, id: &str) -> Option<usize> {
        self.last.get(id).copied()
    }

    pub fn get(&self, id: &str) -> Option<&'a Node> {
        self.index_of(id).map(|index| self.items[index].1)
    }

    pub fn contains(&self, id: &str) -> bool {
        self.last.contains_key(id)
    }

    pub fn has_duplicates(&self) -> bool {
        self.last.len() < self.items.len()
    }

    /// The identities that several items have.
    pub fn repeated(&self) -> HashSet<&str> {
        let overridden = self.items.iter().enumerate().filter(|(index, (id, _))| self.index_of(id) != Some(*index));
        overridden.map(|(_, (id, _))| id.as_str()).collect()
    }
}

pub fn id_of(list: &Schema, item: &Node) -> ItemId {
    match list.key_of(item) {
        Some(Segment::Key(fields)) => id_of_key(fields.into_iter().collect()),
        Some(_) => item.to_json(),
        None => id_of_key(Map::new()),
    }
}

pub fn id_of_key(mut key: Map) -> ItemId {
    // The server leaves out an empty name, and still counts it as a key.
    key.retain(|_, value| value.as_str() != Some(""));
    Node::from(key).to_json()
}

/// The step from a list to its item: by key where it has one.
pub fn segment_of(list: &Schema, item: &Node, index: usize) -> Segment {
    list.key_of(item).unwrap_or(Segment::Index(index))
}
