//! Walks a manifest and its live object side by side.

use std::collections::BTreeSet;

use windlass_manifest::{FieldPath, Node, Object, Segment};
use windlass_merge::{ListType, Schema};

/// A place in the manifest, and the same in the live object.
#[derive(Clone)]
pub(super) struct Place<'a> {
    pub path: FieldPath,
    pub declared: Option<&'a Node>,
    pub live: Option<&'a Node>,
    pub schema: Schema,
    /// The place is a part of a value that the server takes whole, so an apply cannot leave it out.
    pub is_enclosed: bool,
    /// The live map or list that the place is a part of.
    pub live_parent: Option<&'a Node>,
}

impl<'a> Place<'a> {
    pub fn root(manifest: &'a Object, live: Option<&'a Object>, schema: &Schema) -> Self {
        Self {
            path: FieldPath::default(),
            declared: Some(manifest),
            live: live.map(|live| &live.0),
            schema: schema.clone(),
            is_enclosed: false,
            live_parent: None,
        }
    }

    /// The declared value, or else the live one.
    pub fn value(&self) -> Option<&'a Node> {
        self.declared.or(self.live)
    }

    fn child(&self, segment: Segment, schema: Schema, is_enclosed: bool) -> Self {
        let relative = FieldPath(vec![segment.clone()]);
        Self {
            path: self.path.join(segment),
            declared: self.declared.and_then(|parent| relative.find(parent)),
            live: self.live.and_then(|parent| relative.find(parent)),
            schema,
            is_enclosed: is_enclosed || self.is_enclosed,
            live_parent: self.live,
        }
    }

    pub fn field(&self, name: &str) -> Self {
        // A key of a list's item cannot be left out of that item.
        let is_key =
            matches!(self.path.0.last(), Some(Segment::Key(key)) if key.iter().any(|(field, _)| field == name));
        self.child(Segment::Field(name.into()), self.schema.field(name), self.schema.is_atomic_map() || is_key)
    }

    /// The fields that either map has.
    pub fn fields(&self) -> Vec<Self> {
        let maps = [self.declared, self.live].into_iter().flatten();
        let names: BTreeSet<_> = maps.flat_map(|map| map.entries_at(&[])).map(|(name, _)| name).collect();
        names.into_iter().map(|name| self.field(name)).collect()
    }

    /// The items of the manifest's list alone. An item that it has dropped must go, whatever is ignored inside it.
    pub fn items(&self) -> Vec<Self> {
        let is_atomic = matches!(self.schema.list_type(), ListType::Atomic);
        let mut places = Vec::new();
        let items = self.declared.and_then(Node::as_list).unwrap_or_default();
        let keys: Vec<_> = items.iter().map(|item| self.schema.key_of(item)).collect();
        for (index, (item, key)) in items.iter().zip(&keys).enumerate() {
            if key.is_some() && keys.iter().filter(|other| *other == key).nth(1).is_some() {
                // Items that share a key are written whole, and pair up in their order.
                let earlier = keys[..index].iter().filter(|other| *other == key).count();
                let live = self.live.and_then(Node::as_list).unwrap_or_default().iter();
                let live = live.filter(|live| self.schema.key_of(live) == *key).nth(earlier);
                places.push(Self { live, ..self.child(Segment::Index(index), self.schema.items(), true) });
                continue;
            }
            let segment = key.clone().unwrap_or(Segment::Index(index));
            let mut place = self.child(segment, self.schema.items(), is_atomic);
            if is_atomic && let Some(name) = item.get("name") {
                place = place.paired_by(|live| live.get("name") == Some(name));
            }
            places.push(place);
        }
        places
    }

    /// This item, paired with the live item that `is_same` accepts. Items that have no key may have moved, so their
    /// indexes say nothing of which is which.
    pub fn paired_by(self, is_same: impl Fn(&Node) -> bool) -> Self {
        let Some(siblings) = self.live_parent.and_then(Node::as_list) else { return self };
        let at_same_index = self.live.filter(|item| is_same(item));
        Self { live: at_same_index.or_else(|| siblings.iter().find(|item| is_same(item))), ..self }
    }

    /// Whether no rule may cover the place: it says which object this is or whose, or the server keeps it for itself.
    pub fn is_reserved(&self) -> bool {
        let path = &self.path;
        let is_mark = matches!(path.0.last(), Some(Segment::Field(key)) if key.starts_with("windlass.dev/"));
        let is_free =
            ["labels", "annotations", "finalizers"].iter().any(|field| path.starts_with(&["metadata", field]));
        is_mark
            || ["apiVersion", "kind", "status"].iter().any(|field| path.starts_with(&[field]))
            || (path.starts_with(&["metadata"]) && path.0.len() > 1 && !is_free)
    }
}
