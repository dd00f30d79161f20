//! Turns documents into objects: Lists are opened, and what is no object is refused.

use windlass_manifest::{Diagnostic, Node, Object};

use crate::transforms::sops;

pub(crate) fn from_documents(documents: impl IntoIterator<Item = Node>) -> Result<Vec<Object>, Vec<Diagnostic>> {
    let mut found = Vec::new();
    for document in documents {
        open_lists(Object(document), &mut found);
    }
    let problems: Vec<_> = found.iter().filter_map(|object| check(object).err()).collect();
    if problems.is_empty() { Ok(found) } else { Err(problems) }
}

/// Does the same for objects that are only looked at. They need no name, and may be of any kind.
pub(crate) fn from_documents_leniently(documents: Vec<Node>) -> Result<Vec<Object>, Vec<Diagnostic>> {
    let mut found = Vec::new();
    for document in documents {
        open_lists(Object(document), &mut found);
    }
    let untyped = found.iter().filter(|object| object.api_version().is_empty() || object.kind().is_empty());
    let problems: Vec<_> = untyped.filter_map(|object| check(object).err()).collect();
    if problems.is_empty() { Ok(found) } else { Err(problems) }
}

/// Adds a document to `found`, or its items if it is a list.
fn open_lists(document: Object, found: &mut Vec<Object>) {
    let Some(item_kind) = item_kind(&document) else {
        found.push(document);
        return;
    };
    for item in document.items_at(&["items"]).iter().filter(|item| !item.is_null()) {
        let mut item = Object(item.clone());
        // The API server leaves these out of the items of a typed list.
        if !item_kind.is_empty() && item.kind().is_empty() && item.api_version().is_empty() {
            item.set_at(&["kind"], item_kind);
            item.set_at(&["apiVersion"], document.api_version());
        }
        open_lists(item, found);
    }
}

/// Returns the kind of a list's items: `Pod` for a PodList, the empty string for a List, and None for what is no list.
fn item_kind(document: &Object) -> Option<&str> {
    let item_kind = document.kind().strip_suffix("List")?;
    let items = document.get("items").filter(|items| items.is_null() || items.as_list().is_some())?;
    // A custom resource such as an AllowList has a name, and items that are no objects.
    let holds_objects = items.items_at(&[]).iter().any(|item| item.get("metadata").is_some());
    (item_kind.is_empty() || document.name().is_empty() || holds_objects).then_some(item_kind)
}

/// Refuses a document that lacks the `apiVersion`, the `kind` or the name of a Kubernetes object.
pub(crate) fn check(object: &Object) -> Result<(), Diagnostic> {
    let error = |message: &str| Diagnostic::error(message).at(object.position);
    if object.as_map().is_none() {
        return Err(error(&format!("expected a Kubernetes object, found {}", object.type_name()))
            .hint("write each object as a map with apiVersion, kind and metadata, with `---` between them"));
    }
    if object.get("apiVersion").is_none() && object.get("kind").is_none() {
        if sops::is_opaque(object) {
            return Ok(());
        }
        return Err(error("this document is not a Kubernetes object: it has neither apiVersion nor kind")
            .hint("if it holds values for a Helm chart, pass it with --values; otherwise move it out of the source"));
    }
    require_text(object, &["apiVersion"])?;
    require_text(object, &["kind"])?;
    if object.group() == "kustomize.config.k8s.io" {
        return Err(error("this is a kustomization, not an object for the cluster")
            .hint("call the file kustomization.yaml, and name its directory as the source"));
    }
    let is_given = |field| object.at(&["metadata", field]).is_some_and(|it| !it.is_null() && it.as_str() != Some(""));
    if is_given("namespace") {
        require_text(object, &["metadata", "namespace"])?;
    }
    let is_generated = is_given("generateName") && !is_given("name");
    require_text(object, &["metadata", if is_generated { "generateName" } else { "name" }])
}

fn require_text(object: &Object, path: &[&str]) -> Result<(), Diagnostic> {
    match object.at(path) {
        Some(node) if node.as_str().is_some_and(|text| !text.is_empty()) => Ok(()),
        Some(node) if node.as_str().is_none() && !node.is_null() => {
            Err(Diagnostic::error(format!("{} must be a string, not {}", path.join("."), node.type_name()))
                .at(node.position.or(object.position))
                .hint(node.advice_for_string()))
        }
        _ => Err(Diagnostic::error(format!("this object has no {}", path.join(".")))
            .at(object.position)
            .hint("every object needs apiVersion, kind and metadata.name; check their spelling and indentation")),
    }
}
