//! Makes the patch that takes a live object to its merged form.

use windlass_manifest::{Map, Node, Value};

/// The API server refuses longer patches.
const MAX_OPERATIONS: usize = 10_000;

/// What changes by itself, and is not ours to write.
const IGNORED: [&str; 4] = ["/status", "/metadata/resourceVersion", "/metadata/generation", "/metadata/managedFields"];

/// The patch from `live` to `merged`. Send it as [`encode`](super::encode) spells it, or its tests can fail.
///
/// The patch tests the object's UID and whatever it replaces, removes or indexes into, but not the resourceVersion:
/// it survives changes of status and of unrelated fields, and fails if somebody changed what it touches.
pub fn between(live: &Node, merged: &Node) -> Node {
    let write = |budget| {
        let mut writer = Writer { operations: Vec::new(), budget, version: live.at(&["metadata", "resourceVersion"]) };
        if let Some(uid) = live.at(&["metadata", "uid"]) {
            writer.push("test", "/metadata/uid", Some(uid));
        }
        writer.change("", live, merged);
        writer.operations
    };
    let fine = write(MAX_OPERATIONS / 2);
    if fine.len() <= MAX_OPERATIONS { fine.into() } else { write(0).into() }
}

struct Writer<'a> {
    operations: Vec<Node>,
    version: Option<&'a Node>,
    /// A value that takes more operations than this is replaced as a whole.
    budget: usize,
}

impl Writer<'_> {
    fn push(&mut self, op: &str, path: &str, value: Option<&Node>) {
        let fields = [("op", Some(op.into())), ("path", Some(path.into())), ("value", value.cloned())];
        let operation: Map = fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        self.operations.push(operation.into());
    }

    fn guard(&mut self, path: &str, old: &Node) {
        match self.version {
            Some(version) if cannot_be_tested(old) => self.push("test", "/metadata/resourceVersion", Some(version)),
            _ => self.push("test", path, Some(old)),
        }
    }

    fn change(&mut self, path: &str, old: &Node, new: &Node) {
        if old == new {
            return;
        }
        let start = self.operations.len();
        match (&old.value, &new.value) {
            (Value::Map(old), Value::Map(new)) => self.change_entries(path, old, new),
            (Value::List(old), Value::List(new)) if same_names(old, new) => self.change_items(path, old, new),
            _ => return self.replace(path, old, new),
        }
        let holds_ignored_fields = matches!(path, "" | "/metadata");
        if self.operations.len() - start > self.budget && !holds_ignored_fields {
            self.operations.truncate(start);
            self.replace(path, old, new);
        }
    }

    fn replace(&mut self, path: &str, old: &Node, new: &Node) {
        self.guard(path, old);
        self.push("replace", path, Some(new));
    }

    fn change_entries(&mut self, path: &str, old: &Map, new: &Map) {
        for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(key))) {
            let path = format!("{path}/{}", key.as_str().replace('~', "~0").replace('/', "~1"));
            match (old.get(key), new.get(key)) {
                _ if IGNORED.contains(&path.as_str()) => {}
                (Some(old), Some(new)) => self.change(&path, old, new),
                (Some(old), None) => {
                    self.guard(&path, old);
                    self.push("remove", &path, None);
                }
                (None, new) => {
                    // Adding overwrites. A test for null passes only while the key is absent.
                    self.push("test", &path, Some(&Node::default()));
                    self.push("add", &path, new);
                }
            }
        }
    }

    fn change_items(&mut self, path: &str, old: &[Node], new: &[Node]) {
        for (index, (old, new)) in old.iter().zip(new).enumerate().filter(|(_, (old, new))| old != new) {
            if let Some(name) = old.get("name") {
                self.guard(&format!("{path}/{index}/name"), name);
            }
            self.change(&format!("{path}/{index}"), old, new);
        }
    }
}

/// The server drops the connection when asked to compare a null item. It compares strings as JSON text, and how it
/// spells a backspace or a form feed depends on the version of Go that it was built with.
fn cannot_be_tested(node: &Node) -> bool {
    node.as_str().is_some_and(|text| text.contains(['\u{8}', '\u{c}']))
        || node.items_at(&[]).iter().any(|item| item.is_null() || cannot_be_tested(item))
        || node.entries_at(&[]).any(|(_, value)| cannot_be_tested(value))
}

/// Whether each index holds the same item in both lists, and a test of its name can show that it still does.
fn same_names(old: &[Node], new: &[Node]) -> bool {
    let mut seen = std::collections::HashSet::new();
    let same = |(old, new): (_, &Node)| {
        Node::str_at(old, &["name"]).is_some_and(|name| seen.insert(name) && new.str_at(&["name"]) == Some(name))
    };
    old.len() == new.len() && old.iter().zip(new).all(same)
}
