//! A map kept sorted by key, so that lookups in a large one are logarithmic and its JSON is canonical.

use std::fmt;

use ecow::EcoVec;

use crate::{Node, Text};

/// A map with more entries than this is searched by halves.
const SCANNED_UP_TO: usize = 16;

#[derive(Clone, Default, PartialEq)]
pub struct Map(EcoVec<(Text, Node)>);

impl Map {
    pub fn new() -> Self {
        Self::default()
    }

    /// The caller has sorted `entries` by key and left no key twice.
    pub(crate) fn from_sorted(entries: EcoVec<(Text, Node)>) -> Self {
        Self(entries)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn find(&self, key: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(candidate, _)| candidate.as_str().cmp(key))
    }

    /// Most maps are small. There, comparing lengths rules out nearly every key, and is quicker than a binary search.
    fn index_of(&self, key: &str) -> Option<usize> {
        if self.0.len() > SCANNED_UP_TO {
            return self.find(key).ok();
        }
        self.0.iter().position(|(candidate, _)| candidate.as_str() == key)
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.index_of(key).is_some()
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.index_of(key).map(|index| &self.0[index].1)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        self.index_of(key).map(|index| &mut self.0.make_mut()[index].1)
    }

    /// The value under `key`, which is added as null if it is absent.
    pub fn entry(&mut self, key: &str) -> &mut Node {
        let index = self.find(key).unwrap_or_else(|index| {
            self.0.insert(index, (key.into(), Node::default()));
            index
        });
        &mut self.0.make_mut()[index].1
    }

    pub fn insert(&mut self, key: &str, value: impl Into<Node>) {
        *self.entry(key) = value.into();
    }

    pub fn remove(&mut self, key: &str) -> Option<Node> {
        self.index_of(key).map(|index| self.0.remove(index).1)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&str, &mut Node) -> bool) {
        self.0.retain(|(key, value)| keep(key, value));
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&Text, &Node)> + ExactSizeIterator {
        self.0.iter().map(|(key, value)| (key, value))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Text, &mut Node)> {
        self.0.make_mut().iter_mut().map(|(key, value)| (&*key, value))
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &Text> {
        self.0.iter().map(|(key, _)| key)
    }
}

/// Collects entries into a map. If several have the same key, the last one wins.
impl<K: Into<Text>> FromIterator<(K, Node)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, Node)>>(entries: I) -> Self {
        let mut entries: Vec<(Text, Node)> = entries.into_iter().map(|(key, value)| (key.into(), value)).collect();
        if !entries.is_sorted_by(|a, b| a.0 < b.0) {
            entries.reverse();
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            entries.dedup_by(|later, kept| later.0 == kept.0);
        }
        Self(entries.into())
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
