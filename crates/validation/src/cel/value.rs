//! CEL's values, and how an object's fields become such under their schema.

use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use windlass_manifest::{self as manifest, Map, Node, Text};

use super::{Budget, Outcome, Stop};
use crate::schema::Schema;
use crate::time;

/// How a rule spells the characters of a field's name that CEL does not allow.
const ESCAPES: [(&str, &str); 4] = [("__underscores__", "__"), ("__dot__", "."), ("__dash__", "-"), ("__slash__", "/")];
/// The names that a rule spells with `__` on both sides.
const KEYWORDS: &str = "true false null in as break const continue else for function if import let loop package \
                        namespace return var void while";

#[derive(Clone)]
pub(crate) enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Double(f64),
    String(Text),
    Bytes(Rc<[u8]>),
    /// In nanoseconds.
    Duration(i64),
    /// In nanoseconds since 1970.
    Timestamp(i128),
    /// In billionths.
    Quantity(i128),
    Type(&'static str),
    Optional(Option<Rc<Value<'a>>>),
    List(Rc<[Value<'a>]>, Order),
    /// A map that an expression has built.
    Map(Rc<[(Text, Value<'a>)]>),
    /// A map of the object. Its values are read when they are asked for.
    Fields(&'a Map, Schema<'a>),
    /// The metadata of a resource, of which rules see only the name.
    Metadata(&'a Map),
}

/// What the order of a list's items means.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    Fixed,
    /// The list is a set or has keys, and equals any other with the same items.
    Ignored,
    /// The items come from the keys of a map, which the server takes in any order.
    Random,
}

impl<'a> Value<'a> {
    pub fn some(self) -> Self {
        Self::Optional(Some(Rc::new(self)))
    }

    pub(super) fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(items.into_iter().collect(), Order::Fixed)
    }

    pub(super) fn text(text: &str) -> Self {
        Self::String(text.into())
    }

    pub(super) fn count(count: usize) -> Self {
        Self::Int(count as i64)
    }

    pub(super) fn read(node: &'a Node, schema: Schema<'a>, budget: &mut Budget) -> Outcome<'a> {
        let value = match (&node.value, schema.text("type").unwrap_or_default()) {
            (manifest::Value::Null, _) if schema.is_set("nullable") => Some(Self::Null),
            (manifest::Value::String(text), _) if schema.is_int_or_string() => Some(Self::String(text.clone())),
            (manifest::Value::Number(number), _) if schema.is_int_or_string() => number.as_i64().map(Self::Int),
            (manifest::Value::Bool(flag), "boolean") => Some(Self::Bool(*flag)),
            (manifest::Value::Number(number), "integer") => number.as_i64().map(Self::Int),
            (manifest::Value::Number(number), "number") => Some(Self::Double(number.as_f64())),
            (manifest::Value::String(text), "string") => {
                budget.spend_on_text(schema.text("format").map_or(0, |_| text.len()))?;
                Self::read_text(text, schema)
            }
            (manifest::Value::Map(map), "object") => Some(Self::Fields(map, schema)),
            (manifest::Value::List(items), "array") => {
                budget.spend(items.len())?;
                let item_schema = schema.inner("items").ok_or(Stop::Unknown)?;
                let items = items.iter().map(|item| Self::read(item, item_schema, budget)).collect::<Result<_, _>>()?;
                Some(Self::List(items, if schema.list_type() == "atomic" { Order::Fixed } else { Order::Ignored }))
            }
            _ => None,
        };
        value.ok_or(Stop::Unknown)
    }

    fn read_text(text: &Text, schema: Schema) -> Option<Self> {
        match schema.text("format").unwrap_or_default() {
            "duration" => time::duration(text).map(Self::Duration),
            "date" => time::timestamp(&format!("{text}T00:00:00Z")).map(Self::Timestamp),
            "date-time" => time::timestamp(text).map(Self::Timestamp),
            // The server checks one alphabet of base64, and decodes by the other.
            "byte" if text.contains("+") || text.contains("/") => None,
            "byte" => STANDARD.decode(text.as_str()).ok().map(|bytes| Self::Bytes(bytes.into())),
            _ => Some(Self::String(text.clone())),
        }
    }

    /// The value under a key as a rule spells it, or `Ok(None)` if the map lacks that.
    pub(super) fn get(&self, key: &str, budget: &mut Budget) -> Result<Option<Self>, Stop> {
        let text = |node: Option<&Node>| node.and_then(Node::as_str).map(Self::text);
        match *self {
            Self::Map(ref entries) => {
                budget.spend(entries.len())?;
                Ok(entries.iter().find(|(name, _)| name == key).map(|(_, value)| value.clone()))
            }
            Self::Metadata(map) if key == "generateName" => Ok(text(map.get(key))),
            Self::Metadata(map) if key == "name" => text(map.get(key)).map(Some).ok_or(Stop::Unknown),
            Self::Fields(map, schema) if schema.is_resource() && matches!(key, "apiVersion" | "kind") => {
                Ok(text(map.get(key)))
            }
            Self::Fields(map, schema) if schema.is_resource() && key == "metadata" => {
                Ok(map.get(key).and_then(Node::as_map).map(Self::Metadata))
            }
            Self::Fields(map, schema) => match schema.inner("additionalProperties") {
                Some(values) => map.get(key).map(|node| Self::read(node, values, budget)).transpose(),
                None => {
                    let name = unescape(key);
                    let field = schema.field(&name).ok_or(Stop::Unknown)?;
                    // A field that is null counts as absent.
                    map.get(&name)
                        .filter(|node| !node.is_null())
                        .map(|node| Self::read(node, field, budget))
                        .transpose()
                }
            },
            _ => Err(Stop::Unknown),
        }
    }

    /// The keys of a map. An object with declared fields is none.
    pub(super) fn keys(&self, budget: &mut Budget) -> Result<Vec<Text>, Stop> {
        let keys: Vec<_> = match self {
            Self::Map(entries) => entries.iter().map(|(key, _)| key.clone()).collect(),
            Self::Fields(map, schema) if schema.inner("additionalProperties").is_some() => {
                map.keys().cloned().collect()
            }
            _ => return Err(Stop::Unknown),
        };
        budget.spend(keys.len())?;
        Ok(keys)
    }
}

fn unescape(spelling: &str) -> String {
    let inner = spelling.strip_prefix("__").and_then(|rest| rest.strip_suffix("__"));
    if let Some(keyword) = inner.filter(|inner| KEYWORDS.split(' ').any(|keyword| keyword == *inner)) {
        return keyword.into();
    }
    let mut name = String::new();
    let mut rest = spelling;
    while let Some(first) = rest.chars().next() {
        let plain = &rest[..first.len_utf8()];
        let (spelt, meant) = ESCAPES.into_iter().find(|(spelt, _)| rest.starts_with(spelt)).unwrap_or((plain, plain));
        name += meant;
        rest = &rest[spelt.len()..];
    }
    name
}
