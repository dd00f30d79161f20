//! The types of one document, numbered so that they can refer to each other in cycles.

use std::sync::Arc;

use windlass_manifest::{Node, Text, Value};

use super::{PatchStrategy, Schema};

pub type TypeId = usize;

/// Real documents go through one reference; the bound is for one that refers to itself.
const MAX_REFERENCES: usize = 8;

#[derive(Clone)]
pub struct Table {
    pub entries: Vec<Entry>,
    pub kinds: Vec<KindEntry>,
}

/// A kind of object and its type in the table.
#[derive(Clone)]
pub struct KindEntry {
    pub api_version: Text,
    pub name: Text,
    pub id: TypeId,
}

#[derive(Clone, Default)]
pub struct Entry {
    pub name: Text,
    pub native: bool,
    pub shape: Shape,
    pub marks: Marks,
}

#[derive(Clone, Default)]
pub enum Shape {
    #[default]
    Any,
    Reference(TypeId),
    Scalar(Scalar),
    List(TypeId),
    /// `fields` is sorted. `others` is the type under any other key, if those are allowed.
    Map {
        fields: Box<[(Text, TypeId)]>,
        others: Option<TypeId>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    String,
    /// Base64.
    Bytes,
    Integer,
    /// An integer of a built-in type, of which the server keeps 32 bits.
    Int32,
    Number,
    Boolean,
    IntOrString,
    Quantity,
}

impl Scalar {
    /// Whether `node` has this type, whatever its content.
    pub fn admits(self, node: &Node) -> bool {
        match (self, &node.value) {
            (Self::String | Self::Bytes | Self::IntOrString | Self::Quantity, Value::String(_))
            | (Self::Number | Self::Quantity, Value::Number(_))
            | (Self::Boolean, Value::Bool(_)) => true,
            (Self::Integer | Self::Int32 | Self::IntOrString, Value::Number(number)) => number.as_f64().fract() == 0.0,
            (_, Value::Null) => !matches!(self, Self::String | Self::Bytes),
            _ => false,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum ListMark {
    Atomic,
    Set,
    Map,
}

#[derive(Clone, Default)]
pub struct Marks {
    pub list: Option<ListMark>,
    pub list_keys: Box<[Text]>,
    pub patch: PatchStrategy,
    pub merge_keys: Box<[Text]>,
    pub atomic_map: Option<bool>,
    pub nullable: bool,
    pub default: Option<Node>,
    pub exclusive: Box<[Vec<Text>]>,
}

impl Marks {
    pub fn set_list_type(&mut self, name: &str) {
        self.list = Some(match name {
            "set" => ListMark::Set,
            "map" => ListMark::Map,
            _ => ListMark::Atomic,
        });
    }

    pub fn set_patch_strategy(&mut self, names: &str) {
        let has = |wanted| names.split([',', '|']).any(|name| name == wanted);
        self.patch = PatchStrategy { merge: has("merge"), retain_keys: has("retainKeys"), replace: has("replace") };
    }
}

pub fn comma_separated(names: &str) -> Box<[Text]> {
    names.split(',').map(Text::from).collect()
}

impl Table {
    /// Every table starts with the type of any value. Named types follow it.
    pub const ANY: TypeId = 0;

    pub fn with_named_types(count: usize) -> Self {
        Self { entries: vec![Entry::default(); count + 1], kinds: Vec::new() }
    }

    pub fn push(&mut self, entry: Entry) -> TypeId {
        self.entries.push(entry);
        self.entries.len() - 1
    }

    pub fn chain(&self, id: TypeId) -> impl Iterator<Item = &Entry> {
        let next = |entry: &&Entry| if let Shape::Reference(id) = entry.shape { self.entries.get(id) } else { None };
        std::iter::successors(self.entries.get(id), next).take(MAX_REFERENCES)
    }

    pub fn kind(self: &Arc<Self>, api_version: &str, kind: &str) -> Option<Schema> {
        let found = self.kinds.iter().find(|it| it.name == kind && it.api_version == api_version)?;
        Some(Schema(Some((self.clone(), found.id))))
    }
}
