//! The tree that holds every manifest and every live object.

use std::fmt;

use ecow::EcoVec;

use crate::spelling::Spelling;
use crate::{Map, Position, Text};

pub type List = EcoVec<Node>;

/// A value and where it was written. The value of a map entry carries the line of its key.
/// Equality ignores positions and spellings.
#[derive(Clone, Default)]
pub struct Node {
    pub value: Value,
    pub position: Option<Position>,
    pub spelling: Spelling,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    String(Text),
    List(List),
    Map(Map),
}

/// Equal when numerically equal: JSON does not tell `1` from `1.0`.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Int(i64),
    /// Only for what does not fit `Int`.
    Unsigned(u64),
    Float(f64),
}

impl Number {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Int(n) => n as f64,
            Self::Unsigned(n) => n as f64,
            Self::Float(n) => n,
        }
    }

    pub fn as_i64(self) -> Option<i64> {
        match self {
            Self::Int(n) => Some(n),
            Self::Float(n) if n.fract() == 0.0 && n.abs() < i64::MAX as f64 => Some(n as i64),
            _ => None,
        }
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Unsigned(a), Self::Unsigned(b)) => a == b,
            _ => self.as_f64() == other.as_f64(),
        }
    }
}

impl Node {
    pub fn new(value: Value, position: Option<Position>) -> Self {
        Self { value, position, spelling: Spelling::default() }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Value::Bool(flag) = self.value { Some(flag) } else { None }
    }

    pub fn as_i64(&self) -> Option<i64> {
        if let Value::Number(number) = self.value { number.as_i64() } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Value::String(text) = &self.value { Some(text) } else { None }
    }

    pub fn as_list(&self) -> Option<&[Node]> {
        if let Value::List(list) = &self.value { Some(list) } else { None }
    }

    pub fn as_list_mut(&mut self) -> Option<&mut List> {
        if let Value::List(list) = &mut self.value { Some(list) } else { None }
    }

    pub fn as_map(&self) -> Option<&Map> {
        if let Value::Map(map) = &self.value { Some(map) } else { None }
    }

    pub fn as_map_mut(&mut self) -> Option<&mut Map> {
        if let Value::Map(map) = &mut self.value { Some(map) } else { None }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.as_map()?.get(key)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        self.as_map_mut()?.get_mut(key)
    }

    pub fn at(&self, keys: &[&str]) -> Option<&Node> {
        keys.iter().try_fold(self, |node, key| node.get(key))
    }

    pub fn at_mut(&mut self, keys: &[&str]) -> Option<&mut Node> {
        keys.iter().try_fold(self, |node, key| node.get_mut(key))
    }

    pub fn str_at(&self, keys: &[&str]) -> Option<&str> {
        self.at(keys)?.as_str()
    }

    pub fn i64_at(&self, keys: &[&str]) -> Option<i64> {
        self.at(keys)?.as_i64()
    }

    /// The items of the list at `keys`; none if there is no list.
    pub fn items_at(&self, keys: &[&str]) -> &[Node] {
        self.at(keys).and_then(Node::as_list).unwrap_or_default()
    }

    /// The entries of the map at `keys`; none if there is no map.
    pub fn entries_at<'a>(&'a self, keys: &[&str]) -> impl Iterator<Item = (&'a Text, &'a Node)> + use<'a> {
        self.at(keys).and_then(Node::as_map).into_iter().flat_map(Map::iter)
    }

    /// Sets the value at `keys`, making maps of absent and null parents. A parent of another type is left as
    /// it is, for validation to report, and then nothing is set.
    pub fn set_at(&mut self, keys: &[&str], value: impl Into<Node>) {
        let mut node = self;
        for key in keys {
            if node.is_null() {
                node.value = Value::Map(Map::new());
            }
            let Some(map) = node.as_map_mut() else { return };
            node = map.entry(key);
        }
        *node = value.into();
    }

    pub fn remove_at(&mut self, keys: &[&str]) -> Option<Node> {
        let (last, parents) = keys.split_last()?;
        // Looking first avoids copying shared parents for nothing.
        self.at(keys)?;
        self.at_mut(parents)?.as_map_mut()?.remove(last)
    }

    /// The type, as an error message would name it.
    pub fn type_name(&self) -> &'static str {
        match self.value {
            Value::Null => "null",
            Value::Bool(_) => "a boolean",
            Value::Number(_) => "a number",
            Value::String(_) => "a string",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
        }
    }

    /// How to write this value where a string is wanted.
    pub fn advice_for_string(&self) -> &'static str {
        match self.value {
            Value::List(_) | Value::Map(_) => "give one value; to keep this as text, write it as a block after `|`",
            _ => "put the value in quotes",
        }
    }

    /// Compact JSON with sorted keys: equal trees give equal bytes.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_json())
    }
}

macro_rules! node_from {
    ($($source:ty => $make:expr),* $(,)?) => {$(
        impl From<$source> for Node {
            fn from(source: $source) -> Self {
                let make: fn($source) -> Value = $make;
                Self::new(make(source), None)
            }
        }
    )*};
}

node_from! {
    Value => |value| value,
    bool => Value::Bool,
    i64 => |n| Value::Number(Number::Int(n)),
    &str => |text| Value::String(text.into()),
    String => |text| Value::String(text.into()),
    Text => Value::String,
    Map => Value::Map,
    List => Value::List,
    Vec<Node> => |items| Value::List(items.into()),
}
