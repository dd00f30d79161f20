//! Typed values that remember how and where they were written.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::Deref;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use windlass_manifest::{Diagnostic, Node, Position};

use super::choices;

thread_local! {
    /// Serde has no channel for positions, so the reader leaves here the node that it is about to hand over.
    static CURRENT: RefCell<Node> = RefCell::default();
}

pub(super) fn announce(node: &Node) {
    CURRENT.set(node.clone());
}

pub(super) fn current() -> Node {
    CURRENT.with_borrow(Node::clone)
}

#[derive(Clone, Debug, Default)]
pub struct Written<T> {
    pub value: T,
    pub node: Node,
}

impl<T> Written<T> {
    /// A value that was worked out from what stands at `position`.
    pub fn at(value: T, position: Option<Position>) -> Self {
        Self { value, node: Node { position, ..Node::default() } }
    }

    pub fn position(&self) -> Option<Position> {
        self.node.position
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(self.position())
    }

    pub fn warning(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::warning(message).at(self.position())
    }

    /// The fields among `fields` to which this map gives a value.
    pub fn given<'a>(&self, fields: &[&'a str]) -> Vec<&'a str> {
        fields.iter().copied().filter(|field| self.node.get(field).is_some_and(|value| !value.is_null())).collect()
    }

    pub fn exactly_one(&self, subject: &str, fields: &[&str]) -> Result<(), Diagnostic> {
        match self.given(fields).len() {
            1 => Ok(()),
            _ => Err(self.error(format!("{subject} needs exactly one of {}", choices(fields.iter().copied())))),
        }
    }
}

/// A value that stands in no file.
impl<T> From<T> for Written<T> {
    fn from(value: T) -> Self {
        Self { value, node: Node::default() }
    }
}

impl<T> Deref for Written<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Written<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let node = current();
        Ok(Self { value: T::deserialize(deserializer)?, node })
    }
}

impl<T: JsonSchema> JsonSchema for Written<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn schema_id() -> Cow<'static, str> {
        format!("Written<{}>", T::schema_id()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

// Unlike an untagged enum it chooses by shape, so an error inside the chosen form is reported as it is.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(untagged, inline)]
pub enum MapOr<M, O> {
    Map(M),
    Other(O),
}

impl<'de, M: Deserialize<'de>, O: Deserialize<'de>> Deserialize<'de> for MapOr<M, O> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match current().as_map() {
            Some(_) => M::deserialize(deserializer).map(Self::Map),
            None => O::deserialize(deserializer).map(Self::Other),
        }
    }
}

/// Deserializes a field that templates leave as `""`, `[]` or `{}` to mean unset.
pub(super) fn unless_empty<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    let node = current();
    let is_empty = node.as_str() == Some("")
        || node.as_list().is_some_and(<[Node]>::is_empty)
        || node.as_map().is_some_and(|map| map.iter().all(|(_, value)| value.is_null()));
    if is_empty { IgnoredAny::deserialize(deserializer).map(|_| T::default()) } else { T::deserialize(deserializer) }
}
