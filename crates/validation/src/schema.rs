//! Reads one level of a CRD's `openAPIV3Schema`.

use windlass_manifest::{Node, Value};

/// The fields that a resource has whatever its schema says.
pub(crate) const STANDARD_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

#[derive(Clone, Copy)]
pub(crate) struct Schema<'a> {
    pub node: &'a Node,
    is_root: bool,
}

impl<'a> Schema<'a> {
    pub fn root(node: &'a Node) -> Self {
        Self { node, is_root: true }
    }

    pub fn of(node: &'a Node) -> Self {
        Self { node, is_root: false }
    }

    pub fn text(self, keyword: &str) -> Option<&'a str> {
        self.node.get(keyword)?.as_str()
    }

    pub fn number(self, keyword: &str) -> Option<f64> {
        if let Value::Number(number) = self.node.get(keyword)?.value { Some(number.as_f64()) } else { None }
    }

    pub fn is_set(self, keyword: &str) -> bool {
        self.node.get(keyword).and_then(Node::as_bool) == Some(true)
    }

    pub fn list(self, keyword: &str) -> &'a [Node] {
        self.node.items_at(&[keyword])
    }

    /// The schema under a keyword such as `items` or `not`.
    pub fn inner(self, keyword: &str) -> Option<Self> {
        self.node.get(keyword).filter(|inner| inner.as_map().is_some()).map(Self::of)
    }

    /// The schema of the value under a key of a map.
    pub fn field(self, name: &str) -> Option<Self> {
        self.node.at(&["properties", name]).map(Self::of).or_else(|| self.inner("additionalProperties"))
    }

    pub fn default(self) -> Option<&'a Node> {
        self.node.get("default").filter(|default| !default.is_null())
    }

    pub fn list_type(self) -> &'a str {
        self.text("x-kubernetes-list-type").unwrap_or("atomic")
    }

    pub fn is_int_or_string(self) -> bool {
        self.is_set("x-kubernetes-int-or-string")
    }

    pub fn is_embedded_resource(self) -> bool {
        self.is_set("x-kubernetes-embedded-resource")
    }

    pub fn is_resource(self) -> bool {
        self.is_root || self.is_embedded_resource()
    }
}
