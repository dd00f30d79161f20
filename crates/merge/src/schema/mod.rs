//! What the API server knows about the fields of a kind: their types, and how they merge.

mod builtin;
mod exclusions;
mod openapi;
mod table;

use std::fmt;
use std::sync::{Arc, LazyLock};

use windlass_manifest::{FieldType, Node, Segment, Text, Value};

pub use openapi::{OpenApi, OpenApiError};
pub(crate) use table::Scalar;
use table::{Entry, ListMark, Marks, Shape, Table, TypeId};

/// The type of one value. Every lookup succeeds: what is not described is [`Schema::unknown`].
#[derive(Clone, Default)]
pub struct Schema(Option<(Arc<Table>, TypeId)>);

/// How server-side apply treats a list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ListType<'a> {
    /// One value.
    Atomic,
    /// Items are told apart by their value.
    Set,
    /// Items are told apart by these fields.
    Map(&'a [Text]),
}

/// A field's `x-kubernetes-patch-strategy`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PatchStrategy {
    pub merge: bool,
    pub retain_keys: bool,
    pub replace: bool,
}

impl Schema {
    /// Maps merge by key, lists are atomic, and any value is valid.
    pub fn unknown() -> Self {
        Self(None)
    }

    /// A kind that Kubernetes 1.34 serves by default; unknown for any other.
    pub fn builtin(api_version: &str, kind: &str) -> Self {
        builtin::table().kind(api_version, kind).unwrap_or_default()
    }

    /// One version of a CustomResourceDefinition, with the standard `metadata`.
    pub fn from_crd(crd: &Node, version: &str) -> Option<Self> {
        let versions = crd.items_at(&["spec", "versions"]);
        let found = versions.iter().find(|candidate| candidate.str_at(&["name"]) == Some(version))?;
        Some(openapi::custom_resource(found.at(&["schema", "openAPIV3Schema"])?))
    }

    /// This schema for a whole object. Even of an unknown kind, the metadata is known.
    pub fn or_any_object(&self) -> Self {
        static ANY_OBJECT: LazyLock<Schema> = LazyLock::new(|| openapi::custom_resource(&Node::default()));
        if self.is_unknown() { ANY_OBJECT.clone() } else { self.clone() }
    }

    pub fn is_unknown(&self) -> bool {
        self.0.is_none()
    }

    /// The type of a map's entry, whether the map has fixed fields or any keys.
    pub fn field(&self, name: &str) -> Self {
        match self.shape() {
            Some(Shape::Map { fields, others }) => {
                let named = fields.binary_search_by(|(field, _)| field.as_str().cmp(name)).ok();
                self.sibling(named.map(|index| fields[index].1).or(*others))
            }
            _ => self.child_of_free_form(),
        }
    }

    pub fn at(&self, fields: &[&str]) -> Self {
        fields.iter().fold(self.clone(), |schema, name| schema.field(name))
    }

    /// The type of a list's items.
    pub fn items(&self) -> Self {
        match self.shape() {
            Some(Shape::List(items)) => self.sibling(Some(*items)),
            _ => self.child_of_free_form(),
        }
    }

    /// The list type, or where none is declared, what the patch strategy implies.
    pub fn list_type(&self) -> ListType<'_> {
        let Some(marks) = self.marks().find(|marks| marks.list.is_some() || marks.patch.merge) else {
            return ListType::Atomic;
        };
        match marks.list {
            Some(ListMark::Set) => ListType::Set,
            Some(ListMark::Map) if !marks.list_keys.is_empty() => ListType::Map(&marks.list_keys),
            Some(_) => ListType::Atomic,
            None if marks.merge_keys.is_empty() => ListType::Set,
            None => ListType::Map(&marks.merge_keys),
        }
    }

    /// `x-kubernetes-list-map-keys`, as written.
    pub fn list_map_keys(&self) -> &[Text] {
        self.marks().map(|marks| &*marks.list_keys).find(|keys| !keys.is_empty()).unwrap_or_default()
    }

    pub fn patch_strategy(&self) -> PatchStrategy {
        self.marks().map(|marks| marks.patch).find(|patch| *patch != PatchStrategy::default()).unwrap_or_default()
    }

    /// `x-kubernetes-patch-merge-key`; the first, if it names several.
    pub fn merge_key(&self) -> Option<&str> {
        self.marks().find_map(|marks| marks.merge_keys.first()).map(Text::as_str)
    }

    /// Whether server-side apply treats this map as one value.
    pub fn is_atomic_map(&self) -> bool {
        self.marks().find_map(|marks| marks.atomic_map).unwrap_or(false)
    }

    /// The value that the schema gives an absent field. Most defaults of built-in kinds are not published.
    pub fn default_value(&self) -> Option<&Node> {
        self.marks().find_map(|marks| marks.default.as_ref())
    }

    /// What tells `item` from the others of this list, with defaults for key fields that it leaves out.
    /// `None` in an atomic list, and for an item that has none of the key fields.
    pub fn key_of(&self, item: &Node) -> Option<Segment> {
        match self.list_type() {
            ListType::Atomic => None,
            ListType::Set => Some(Segment::Member(item.clone())),
            ListType::Map(names) => {
                let map = item.as_map()?;
                let value = |name: &Text| match map.get(name) {
                    Some(value) if !value.is_null() => Some(value.clone()),
                    _ => self.items().field(name).default_value().cloned(),
                };
                let key: Vec<_> = names.iter().filter_map(|name| Some((name.clone(), value(name)?))).collect();
                (!key.is_empty()).then_some(Segment::Key(key))
            }
        }
    }
}

/// What only this crate asks.
impl Schema {
    /// Whether `node` is an empty list or dictionary of a built-in type, which the server does not store.
    pub(crate) fn omits(&self, node: &Node) -> bool {
        is_empty_collection(node) && self.is_native() && (self.is_list() || self.is_dictionary())
    }

    /// Whether `node`, a value of this type, is merged and owned as a whole.
    pub(crate) fn is_atomic(&self, node: &Node) -> bool {
        match node.value {
            Value::Map(_) => self.is_atomic_map() || self.patch_strategy().replace,
            Value::List(_) => self.list_type() == ListType::Atomic,
            _ => true,
        }
    }

    /// Whether the server stores any JSON here as it is.
    pub(crate) fn is_free_form(&self) -> bool {
        matches!(self.shape(), Some(Shape::Any))
    }

    pub(crate) fn is_nullable(&self) -> bool {
        self.marks().any(|marks| marks.nullable)
    }

    /// Whether the server decodes this into one of its own types, which forgets most empty values.
    pub fn is_native(&self) -> bool {
        self.resolved().is_some_and(|entry| entry.native)
    }

    /// The name of a built-in type, such as `Probe`.
    pub(crate) fn type_name(&self) -> &str {
        self.resolved().map_or("", |entry| &entry.name)
    }

    pub(crate) fn scalar(&self) -> Option<Scalar> {
        if let Some(Shape::Scalar(scalar)) = self.shape() { Some(*scalar) } else { None }
    }

    pub(crate) fn is_list(&self) -> bool {
        matches!(self.shape(), Some(Shape::List(_)))
    }

    pub(crate) fn is_map(&self) -> bool {
        matches!(self.shape(), Some(Shape::Map { .. }))
    }

    /// Whether this is a map of the user's own keys, such as labels.
    pub(crate) fn is_dictionary(&self) -> bool {
        matches!(self.shape(), Some(Shape::Map { fields, others: Some(_) }) if fields.is_empty())
    }

    pub(crate) fn field_names(&self) -> impl Iterator<Item = &str> {
        let fields = if let Some(Shape::Map { fields, .. }) = self.shape() { &**fields } else { &[] };
        fields.iter().map(|(name, _)| name.as_str())
    }

    /// Whether the schema names this field, as opposed to allowing any.
    pub fn has_field(&self, name: &str) -> bool {
        matches!(self.shape(), Some(Shape::Map { fields, .. }) if fields.binary_search_by(|(field, _)| field.as_str().cmp(name)).is_ok())
    }

    /// Groups of this map's fields of which the schema allows only one.
    pub(crate) fn exclusive_groups(&self) -> &[Vec<Text>] {
        self.resolved().map_or(&[], |entry| &entry.marks.exclusive)
    }

    fn sibling(&self, id: Option<TypeId>) -> Self {
        Self(self.0.as_ref().zip(id).map(|((table, _), id)| (table.clone(), id)))
    }

    fn child_of_free_form(&self) -> Self {
        self.sibling(self.is_free_form().then_some(Table::ANY))
    }

    /// This entry, then those that it refers to.
    fn chain(&self) -> impl Iterator<Item = &Entry> {
        self.0.iter().flat_map(|(table, id)| table.chain(*id))
    }

    fn resolved(&self) -> Option<&Entry> {
        self.chain().last()
    }

    fn shape(&self) -> Option<&Shape> {
        self.resolved().map(|entry| &entry.shape)
    }

    fn marks(&self) -> impl Iterator<Item = &Marks> {
        self.chain().map(|entry| &entry.marks)
    }
}

impl FieldType for Schema {
    fn of_field(&self, name: &str) -> Self {
        self.field(name)
    }

    fn of_items(&self) -> Self {
        self.items()
    }

    fn admits(&self, node: &Node) -> bool {
        match self.shape() {
            Some(Shape::Scalar(scalar)) => scalar.admits(node),
            Some(Shape::List(_) | Shape::Map { .. }) => node.as_str().is_none(),
            _ => true,
        }
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Schema").field(&self.resolved().map(|entry| &entry.name)).finish()
    }
}

pub fn is_empty_collection(value: &Node) -> bool {
    value.as_list().is_some_and(<[Node]>::is_empty) || value.as_map().is_some_and(|map| map.is_empty())
}
