//! Writes trees in code, keeping the position of whatever comes from the document.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};
use windlass_formats::Written;
use windlass_manifest::{Map, Node, Value};

/// A map that leaves out its absent values, which are `None`, empty vectors and empty `BTreeMap`s.
macro_rules! map {
    ($($key:literal: $value:expr),* $(,)?) => {
        $crate::workload::build::map_of([$(($key, $crate::workload::build::ToNode::to_node(&$value))),*])
    };
}
pub(super) use map;

pub fn map_of<'a>(entries: impl IntoIterator<Item = (&'a str, Node)>) -> Node {
    Map::from_iter(entries.into_iter().filter(|(_, value)| !value.is_null())).into()
}

pub trait ToNode {
    fn to_node(&self) -> Node;

    /// The node, with the position of the field that it follows from.
    fn because_of<T>(&self, field: &Written<T>) -> Node {
        Node { position: field.position(), ..self.to_node() }
    }
}

macro_rules! to_node {
    ($($type:ty: $make:expr),* $(,)?) => {$(
        impl ToNode for $type {
            fn to_node(&self) -> Node {
                let make: fn(&$type) -> Node = $make;
                make(self)
            }
        }
    )*};
}

to_node! {
    Node: Node::clone,
    bool: |flag| (*flag).into(),
    i64: |n| (*n).into(),
    str: |text| text.into(),
    String: |text| text.as_str().into(),
}

impl<T: ToNode + ?Sized> ToNode for &T {
    fn to_node(&self) -> Node {
        (**self).to_node()
    }
}

impl<T: ToNode> ToNode for Option<T> {
    fn to_node(&self) -> Node {
        self.as_ref().map(T::to_node).unwrap_or_default()
    }
}

impl<T: ToNode> ToNode for [T] {
    fn to_node(&self) -> Node {
        if self.is_empty() { Node::default() } else { self.iter().map(T::to_node).collect::<Vec<_>>().into() }
    }
}

impl<T: ToNode> ToNode for Vec<T> {
    fn to_node(&self) -> Node {
        self.as_slice().to_node()
    }
}

impl<T: ToNode, const N: usize> ToNode for [T; N] {
    fn to_node(&self) -> Node {
        self.as_slice().to_node()
    }
}

impl<T: ToNode> ToNode for BTreeMap<String, T> {
    fn to_node(&self) -> Node {
        if self.is_empty() {
            Node::default()
        } else {
            map_of(self.iter().map(|(key, it)| (key.as_str(), it.to_node())))
        }
    }
}

/// As it was written.
impl<T> ToNode for Written<T> {
    fn to_node(&self) -> Node {
        without_nulls(&self.node)
    }
}

fn drop_nulls(node: &mut Node) {
    match &mut node.value {
        Value::Map(map) => map.retain(|_, value| {
            drop_nulls(value);
            !value.is_null()
        }),
        Value::List(items) => {
            for item in items.make_mut() {
                drop_nulls(item);
            }
        }
        _ => {}
    }
}

/// What was written, or else the default.
pub fn or(written: &impl ToNode, default: impl ToNode) -> Node {
    Some(written.to_node()).filter(|node| !node.is_null()).unwrap_or_else(|| default.to_node())
}

/// Maps merge, null deletes, lists whose items all have a name merge by it, and anything else is replaced.
pub fn merge(target: &mut Node, patch: &Node) {
    let all_named = |items: &[Node]| !items.is_empty() && items.iter().all(|item| item.str_at(&["name"]).is_some());
    match (&mut target.value, &patch.value) {
        (Value::Map(own), Value::Map(changes)) => {
            for (key, change) in changes.iter() {
                match change.is_null() {
                    true => drop(own.remove(key)),
                    false => {
                        let field = own.entry(key);
                        if key.ends_with("Probe") || key == "preStop" {
                            give_way(field, change, &["exec", "httpGet", "tcpSocket", "grpc", "sleep"]);
                        }
                        merge(field, change);
                    }
                }
            }
        }
        (Value::List(own), Value::List(changes)) if all_named(own) && all_named(changes) => {
            let generated = own.len();
            for change in changes {
                match own.make_mut().iter_mut().take(generated).find(|item| item.get("name") == change.get("name")) {
                    Some(item) => {
                        give_way(item, change, &["value", "valueFrom"]);
                        merge(item, change);
                    }
                    None => own.push(without_nulls(change)),
                }
            }
        }
        _ => *target = without_nulls(patch),
    }
}

/// Removes the generated field when a patch sets one of its `rivals`, which are fields that exclude each other.
fn give_way(target: &mut Node, patch: &Node, rivals: &[&str]) {
    let is_set = |field: &&str| patch.get(field).is_some_and(|value| !value.is_null());
    if rivals.iter().any(is_set) {
        for field in rivals.iter().filter(|field| !is_set(field)) {
            target.remove_at(&[field]);
        }
    }
}

fn without_nulls(node: &Node) -> Node {
    let mut node = node.clone();
    drop_nulls(&mut node);
    node
}

/// Layers of labels or annotations, of which the later win. Null if all are absent.
pub fn layered<const N: usize>(layers: [Node; N]) -> Node {
    let mut all = Node::default();
    for layer in layers.iter().filter(|layer| !layer.is_null()) {
        merge(&mut all, layer);
    }
    all
}

/// Returns a short digest of a tree, for a name or a label that has to change with it.
pub(super) fn digest(node: &Node) -> String {
    hex::encode(Sha256::digest(node.to_json())).chars().take(8).collect()
}
