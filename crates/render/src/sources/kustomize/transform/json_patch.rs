//! JSON patches as kustomize applies them, which is more leniently than RFC 6902 says.

use windlass_manifest::{Diagnostic, Map, Node, yaml};
use windlass_merge::json_patch;

use crate::sources::kustomize::resource::Resource;
use crate::sources::kustomize::{Build, Result, limits, scalar};

pub fn apply(build: &Build, resource: &mut Resource, operations: &Node) -> Result<()> {
    // kustomize's own annotations are in the object at this point, so a patch may count on the map being there.
    if resource.has_history() && resource.node.at(&["metadata", "annotations"]).is_none_or(Node::is_null) {
        resource.node.set_at(&["metadata", "annotations"], Map::new());
    }
    scalar::respell(&mut resource.node);
    for operation in operations.items_at(&[]) {
        let fail = |cause: &dyn std::fmt::Display| {
            Diagnostic::error(format!("cannot patch {}: {cause}", resource.id)).at(operation.position)
        };
        if operation.str_at(&["path"]).is_some_and(|path| path.matches('/').count() > yaml::MAX_DEPTH) {
            return Err(fail(&format!("the path has more than {} parts", yaml::MAX_DEPTH)));
        }
        let standard = vec![standardized(operation, &resource.node)].into();
        json_patch::apply(&mut resource.node, &standard).map_err(|error| fail(&error.cause))?;
        if operation.str_at(&["op"]).is_some_and(|op| op == "copy" || op == "move") {
            limits::check_size(&resource.node).map_err(|problem| fail(&problem))?;
            build.limits.weigh(resource).map_err(|problem| problem.at(operation.position))?;
        }
    }
    if resource.node.as_map().is_none() {
        return Err(scalar::unexpected("a Kubernetes object after the patch", &resource.node));
    }
    if resource.has_history() {
        resource.stringify("annotations");
    }
    resource.refresh(&build.schemas);
    build.limits.weigh(resource)
}

/// The operation of the standard that does what kustomize makes of `operation`.
fn standardized(operation: &Node, object: &Node) -> Node {
    let mut standard = operation.clone();
    let op = operation.str_at(&["op"]).unwrap_or_default();
    if operation.get("value").is_none() {
        standard.set_at(&["value"], Node::default());
    }
    for field in ["path", "from"] {
        let Some(pointer) = operation.str_at(&[field]) else { continue };
        let inserts = field == "path" && matches!(op, "add" | "move" | "copy");
        let (pointer, is_absent_key) = resolve(pointer, object, inserts);
        standard.set_at(&[field], pointer);
        if is_absent_key && matches!((op, field), ("replace", "path") | ("copy", "from")) {
            standard.set_at(&["op"], "add");
        }
    }
    standard
}

/// Makes negative and padded indexes plain ones, and drops what stands before the first slash. Also says whether
/// only the last key is missing.
fn resolve(pointer: &str, object: &Node, inserts: bool) -> (String, bool) {
    let Some((_, rest)) = pointer.split_once('/') else { return (pointer.to_owned(), false) };
    let mut resolved = String::new();
    let mut node = Some(object);
    let mut in_a_map = false;
    let mut tokens = rest.split('/').peekable();
    while let Some(token) = tokens.next() {
        in_a_map = node.is_some_and(|node| node.as_map().is_some());
        resolved.push('/');
        if let Some((items, index)) = node.and_then(Node::as_list).zip(token.parse::<isize>().ok()) {
            let end = items.len() + usize::from(inserts && tokens.peek().is_none());
            let index = if index < 0 { end.checked_add_signed(index) } else { Some(index.unsigned_abs()) };
            resolved.push_str(&index.map_or_else(|| token.to_owned(), |index| index.to_string()));
            node = index.and_then(|index| items.get(index));
        } else {
            resolved.push_str(token);
            node = node.and_then(|node| node.get(&token.replace("~1", "/").replace("~0", "~")));
        }
    }
    (resolved, in_a_map && node.is_none())
}
