//! Reads the fields of a kustomization, or of a file that it names, as kustomize does: in any letter case.

use std::ops::Deref;

use windlass_manifest::{Diagnostic, Node, Position, Text, Value, yaml};

use super::{Result, scalar};

/// How much a kind of file lets pass.
#[derive(Clone, Copy, PartialEq)]
pub enum Rules {
    /// No unknown field, and no number or boolean for a string.
    Kustomization,
    /// No unknown field.
    Configuration,
    Plugin,
}

/// A string, and where it was written.
#[derive(Clone, Default)]
pub struct Word {
    pub text: Text,
    pub position: Option<Position>,
}

impl Word {
    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(self.position)
    }

    /// Whether an entry that is either a path or YAML looks like a path. A message may quote a path, but not YAML,
    /// which could be secret.
    pub fn may_be_path(&self) -> bool {
        !self.trim().contains('\n') && !self.trim().starts_with('{')
    }

    pub fn node(&self) -> Node {
        scalar::string(self.text.clone(), self.position)
    }
}

impl Deref for Word {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

/// A map of settings. A null stands for an absent field.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub node: &'a Node,
    rules: Rules,
}

impl<'a> Fields<'a> {
    /// `known` has the names of the fields, with spaces between them.
    pub fn new(node: &'a Node, rules: Rules, known: &'static str) -> Result<Self> {
        if node.as_map().is_none() && !node.is_null() {
            return Err(mistyped("this", "a map", node));
        }
        let is_unknown = |key: &str| !known.split(' ').any(|name| name.eq_ignore_ascii_case(key));
        match node.entries_at(&[]).find(|(key, _)| rules != Rules::Plugin && is_unknown(key)) {
            // It is probably a literal that has lost its list, and that may be a Secret's.
            Some((key, value)) if key.contains('=') => Err(Diagnostic::error("unknown field with a `=` in its name")
                .at(value.position)
                .hint("an entry such as `key=value` belongs in the list `literals`")),
            Some((key, value)) => Err(Diagnostic::error(format!("unknown field `{key}`"))
                .at(value.position)
                .hint(format!("the fields here are {}", known.replace(' ', ", ")))
                .suggest(key, known.split(' '))),
            None => Ok(Self { node, rules }),
        }
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(self.node.position)
    }

    pub fn get(&self, name: &str) -> Option<&'a Node> {
        let (_, found) = self.node.as_map()?.iter().rfind(|(key, _)| key.eq_ignore_ascii_case(name))?;
        (!found.is_null()).then_some(found)
    }

    pub fn word(&self, name: &str) -> Result<Word> {
        let absent = Word { text: Text::new(), position: self.node.position };
        self.get(name).map_or(Ok(absent), |node| self.word_of(name, node))
    }

    pub fn text(&self, name: &str) -> Result<Text> {
        Ok(self.word(name)?.text)
    }

    pub fn required(&self, name: &str) -> Result<Word> {
        let word = self.word(name)?;
        if word.is_empty() { Err(self.error(format!("`{name}` is missing"))) } else { Ok(word) }
    }

    fn word_of(&self, name: &str, node: &Node) -> Result<Word> {
        let text = match &node.value {
            Value::String(text) => text.clone(),
            _ if let Some(text) = node.open_text() => text,
            Value::Null => Text::new(),
            Value::List(_) | Value::Map(_) => return Err(mistyped(name, "a string", node)),
            _ if self.rules == Rules::Kustomization => {
                return Err(mistyped(name, "a string", node).hint("put the value in quotes"));
            }
            value => yaml::text_of(&value.clone().into()).unwrap_or_default(),
        };
        Ok(Word { text, position: node.position })
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        self.get(name).map_or(Ok(false), |node| node.as_bool().ok_or_else(|| mistyped(name, "true or false", node)))
    }

    pub fn integer(&self, name: &str) -> Result<i64> {
        self.get(name).map_or(Ok(0), |node| node.as_i64().ok_or_else(|| mistyped(name, "a whole number", node)))
    }

    pub fn list(&self, name: &str) -> Result<&'a [Node]> {
        self.get(name).map_or(Ok(&[]), |node| node.as_list().ok_or_else(|| mistyped(name, "a list", node)))
    }

    pub fn words(&self, name: &str) -> Result<Vec<Word>> {
        self.list(name)?.iter().map(|item| self.word_of(name, item)).collect()
    }

    /// A map of strings, in the order of its keys.
    pub fn pairs(&self, name: &str) -> Result<Vec<(Text, Node)>> {
        let Some(node) = self.get(name) else { return Ok(Vec::new()) };
        let map = node.as_map().ok_or_else(|| mistyped(name, "a map", node))?;
        map.iter().map(|(key, value)| Ok((key.clone(), self.word_of(key, value)?.node()))).collect()
    }

    pub fn child(&self, name: &str, known: &'static str) -> Result<Option<Self>> {
        self.get(name).map(|node| Self::new(node, self.rules, known)).transpose()
    }

    pub fn children(&self, name: &str, known: &'static str) -> Result<Vec<Self>> {
        self.list(name)?.iter().map(|item| Self::new(item, self.rules, known)).collect()
    }
}

fn mistyped(name: &str, expected: &str, found: &Node) -> Diagnostic {
    let subject = if name == "this" { name.to_owned() } else { format!("`{name}`") };
    Diagnostic::error(format!("{subject} must be {expected}, not {}", found.type_name())).at(found.position)
}
