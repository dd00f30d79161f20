//! Parameters and the values of templates, with the types that they have in Go.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{self as manifest, Diagnostic, FileName, Node, Number, Text};

use crate::limits::{MAX_DEPTH, STEP};

pub type Entries = BTreeMap<Text, Value>;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    String(Text),
    List(Rc<[Value]>),
    Map(Rc<Entries>),
    /// Go's `map[string]string`, as for labels. `index` gives an empty string for a key that it lacks.
    StringMap(Rc<Entries>),
}

impl Value {
    /// Numbers become floats, since Argo CD reads all data as JSON.
    pub fn of_node(node: &Node) -> Self {
        match &node.value {
            manifest::Value::Null => Self::Nil,
            manifest::Value::Bool(flag) => Self::Bool(*flag),
            manifest::Value::Number(number) => Self::Float(number.as_f64()),
            manifest::Value::String(text) => Self::String(text.clone()),
            manifest::Value::List(items) => items.iter().map(Self::of_node).collect(),
            manifest::Value::Map(map) => {
                map.iter().map(|(key, item)| (key.clone(), Self::of_node(item))).collect::<Entries>().into()
            }
        }
    }

    pub fn to_node(&self) -> Node {
        match self {
            Self::Nil => Node::default(),
            Self::Bool(flag) => (*flag).into(),
            Self::Int(number) => (*number).into(),
            Self::Float(number) => {
                let float = Number::Float(*number);
                manifest::Value::Number(float.as_i64().map_or(float, Number::Int)).into()
            }
            Self::String(text) => text.clone().into(),
            Self::List(items) => items.iter().map(Self::to_node).collect::<Vec<_>>().into(),
            Self::Map(map) | Self::StringMap(map) => {
                map.iter().map(|(key, item)| (key.clone(), item.to_node())).collect::<manifest::Map>().into()
            }
        }
    }

    pub fn as_map(&self) -> Option<&Entries> {
        if let Self::Map(map) | Self::StringMap(map) = self { Some(map) } else { None }
    }

    /// Whether `if` takes it for false.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Nil => true,
            Self::Bool(flag) => !flag,
            Self::Int(number) => *number == 0,
            Self::Float(number) => *number == 0.0,
            Self::String(text) => text.is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Map(map) | Self::StringMap(map) => map.is_empty(),
        }
    }

    /// Go's name for the kind of value.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Nil => "invalid",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Float(_) => "float64",
            Self::String(_) => "string",
            Self::List(_) => "slice",
            Self::Map(_) | Self::StringMap(_) => "map",
        }
    }

    /// The kind, as an error names it.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Nil => "a missing value",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Float(_) => "a float",
            Self::String(_) => "a string",
            Self::List(_) => "a list",
            Self::Map(_) | Self::StringMap(_) => "a map",
        }
    }

    /// About how many bytes it takes when it is written out. Fails if it is nested too deeply.
    pub fn size(&self) -> Result<usize, String> {
        self.size_within(MAX_DEPTH).ok_or_else(|| format!("a value is nested more than {MAX_DEPTH} deep"))
    }

    fn size_within(&self, depth: usize) -> Option<usize> {
        let inner = |item: &Self| item.size_within(depth.checked_sub(1)?);
        let content = match self {
            Self::String(text) => text.len(),
            Self::List(items) => items.iter().map(inner).sum::<Option<usize>>()?,
            Self::Map(map) | Self::StringMap(map) => {
                map.iter().map(|(key, item)| Some(key.len() + inner(item)?)).sum::<Option<usize>>()?
            }
            _ => 0,
        };
        Some(STEP / 4 + content)
    }
}

/// The first document of a YAML or JSON text, or null.
pub fn parse_yaml(text: &str, name: &str) -> Result<Node, Diagnostic> {
    Ok(yaml::parse(text, FileName::new(name), Dialect::Settings)?.into_iter().next().unwrap_or_default())
}

/// Whose value stays where two maps have the same key.
#[derive(Clone, Copy, PartialEq)]
pub enum Winner {
    /// The first map's, unless it is empty.
    First,
    Second,
}

/// Merges `second` into `first`, and likewise the maps that both have under one key.
pub fn merge(first: &mut Entries, second: &Entries, winner: Winner) {
    for (key, value) in second {
        match (first.get_mut(key), value.as_map()) {
            (Some(Value::Map(map) | Value::StringMap(map)), Some(other)) => merge(Rc::make_mut(map), other, winner),
            (Some(kept), _) if winner == Winner::First && !kept.is_empty() => {}
            _ if winner == Winner::First && *value == Value::Nil => {}
            _ => _ = first.insert(key.clone(), value.clone()),
        }
    }
}

/// Every scalar as a string, under a dotted key such as `zones.0.name`.
pub fn flatten(entries: &Entries) -> BTreeMap<Text, Text> {
    fn add(key: &str, value: &Value, flat: &mut BTreeMap<Text, Text>) {
        match value {
            Value::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    add(&format!("{key}.{index}"), item, flat);
                }
            }
            Value::Map(map) | Value::StringMap(map) => {
                for (name, item) in map.iter() {
                    add(&format!("{key}.{name}"), item, flat);
                }
            }
            scalar => _ = flat.insert(key.into(), scalar.to_string().into()),
        }
    }
    let mut flat = BTreeMap::new();
    for (key, value) in entries {
        add(key, value, &mut flat);
    }
    flat
}

/// As Go's `%v` prints it.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nil => f.write_str("<nil>"),
            Self::Bool(flag) => write!(f, "{flag}"),
            Self::Int(number) => write!(f, "{number}"),
            Self::Float(number) => write_float(*number, f),
            Self::String(text) => f.write_str(text),
            Self::List(items) => write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(" ")),
            Self::Map(map) | Self::StringMap(map) => {
                let entries: Vec<_> = map.iter().map(|(key, item)| format!("{key}:{item}")).collect();
                write!(f, "map[{}]", entries.join(" "))
            }
        }
    }
}

/// Go writes an exponent from a million up, and below 0.0001.
fn write_float(number: f64, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !(-4..6).contains(&power) => write!(f, "{digits}e{power:+03}"),
        _ => write!(f, "{number}"),
    }
}

macro_rules! value_from {
    ($($source:ty => $make:expr),* $(,)?) => {$(
        impl From<$source> for Value {
            fn from(source: $source) -> Self {
                let make: fn($source) -> Value = $make;
                make(source)
            }
        }
    )*};
}

value_from! {
    bool => Value::Bool,
    i64 => Value::Int,
    &str => |text| Value::String(text.into()),
    String => |text| Value::String(text.into()),
    Text => Value::String,
    Entries => |entries| Value::Map(Rc::new(entries)),
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}
