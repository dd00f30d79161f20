//! Reading the fields of a document, and building those of a project.

use windlass_manifest::{Map, Node, Value};

/// Null, or an empty string, list or map.
pub fn is_blank(node: &Node) -> bool {
    match &node.value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::List(items) => items.is_empty(),
        Value::Map(map) => map.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// A map of the entries that are not blank.
pub fn map<const N: usize>(entries: [(&str, Node); N]) -> Node {
    entries.into_iter().filter(|(_, value)| !is_blank(value)).collect::<Map>().into()
}

/// The value if the condition holds, else null, which [`map`] and [`Fields::put`] leave out.
pub fn when(condition: bool, value: impl Into<Node>) -> Node {
    if condition { value.into() } else { Node::default() }
}

/// Paths are keys with dots between them.
pub trait Fields {
    /// Null if it is absent.
    fn field(&self, path: &str) -> Node;
    /// Empty if it is absent. A number counts, since versions and tags are often left without quotes.
    fn text(&self, path: &str) -> String;
    fn is_on(&self, path: &str) -> bool;
    fn list(&self, path: &str) -> &[Node];
    fn has(&self, path: &str) -> bool;
    /// Sets the key, unless the value is blank.
    fn put(&mut self, key: &str, value: impl Into<Node>);
}

fn find<'a>(node: &'a Node, path: &str) -> Option<&'a Node> {
    path.split('.').try_fold(node, Node::get)
}

impl Fields for Node {
    fn field(&self, path: &str) -> Node {
        find(self, path).cloned().unwrap_or_default()
    }

    fn text(&self, path: &str) -> String {
        let scalar = find(self, path).filter(|it| !it.is_null());
        scalar.and_then(windlass_manifest::yaml::text_of).unwrap_or_default().to_string()
    }

    fn is_on(&self, path: &str) -> bool {
        find(self, path).and_then(Node::as_bool) == Some(true)
    }

    fn list(&self, path: &str) -> &[Node] {
        find(self, path).and_then(Node::as_list).unwrap_or_default()
    }

    fn has(&self, path: &str) -> bool {
        find(self, path).is_some_and(|it| !is_blank(it))
    }

    fn put(&mut self, key: &str, value: impl Into<Node>) {
        let value = value.into();
        if !is_blank(&value) {
            self.set_at(&[key], value);
        }
    }
}

/// The first that is not empty.
pub fn or(text: String, fallback: &str) -> String {
    if text.is_empty() { fallback.to_owned() } else { text }
}
