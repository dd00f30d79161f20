//! Values that variables have given, and that may be meant as their text or as what YAML reads in it.
//!
//! `${N}` may be the number of replicas or the value of a label. Only a schema tells, and that of a custom resource may
//! be known much later than the variable. So such a node keeps its text, and each schema that it meets may retype it.

use crate::spelling::Spelling;
use crate::{Node, Text, Value, yaml};

/// What a schema says of one place in a document.
pub trait FieldType: Sized {
    fn of_field(&self, name: &str) -> Self;
    fn of_items(&self) -> Self;
    /// Whether a value of this type may stand here. Anything may where the schema is silent.
    fn admits(&self, node: &Node) -> bool;
}

impl Node {
    /// Notes that variables have given `text` for this node, whose value is either that or what YAML reads in it.
    pub fn leave_type_open(&mut self, text: &str) {
        self.spelling = Spelling::open(text);
    }

    /// The text that was given to [`Self::leave_type_open`].
    pub fn open_text(&self) -> Option<Text> {
        self.spelling.is_open().then(|| self.spelling.unusual_text())?
    }

    pub fn has_open_types(&self) -> bool {
        match &self.value {
            _ if self.spelling.is_open() => true,
            Value::List(items) => items.iter().any(Self::has_open_types),
            Value::Map(map) => map.iter().any(|(_, value)| value.has_open_types()),
            _ => false,
        }
    }

    /// Gives each open value in this tree its other reading, if its field admits only that.
    pub fn fit_open_types(&mut self, field: &impl FieldType) {
        if let Some(text) = self.open_text() {
            let other = Node::from(match self.value {
                Value::String(_) => yaml::non_string(&text).unwrap_or(Value::String(text)),
                _ => Value::String(text),
            });
            if !field.admits(self) && field.admits(&other) {
                self.value = other.value;
            }
            return;
        }
        if !self.has_open_types() {
            return;
        }
        match &mut self.value {
            Value::List(items) => items.make_mut().iter_mut().for_each(|item| item.fit_open_types(&field.of_items())),
            Value::Map(map) => map.iter_mut().for_each(|(name, value)| value.fit_open_types(&field.of_field(name))),
            _ => {}
        }
    }
}
