//! What a Kustomization or a post-renderer lays over its objects, as the fields of a kustomization.

use windlass_manifest::{Node, yaml};

use crate::nodes::{field, is_blank, map};

/// The `patches` and `images` of `owner`, with those of the two older fields for patches.
pub fn patches_and_images(owner: &Node) -> Node {
    let text = |patch: &Node| Node { position: patch.position, ..yaml::write_all([patch]).into() };
    let merges = owner.items_at(&["patchesStrategicMerge"]).iter().map(|patch| map([("patch", text(patch))]));
    let operations = owner.items_at(&["patchesJson6902"]).iter();
    let operations = operations.map(|it| map([("patch", text(&field(it, "patch"))), ("target", field(it, "target"))]));
    let patches: Vec<_> = merges.chain(owner.items_at(&["patches"]).iter().cloned()).chain(operations).collect();
    let images: Vec<_> = owner.items_at(&["images"]).iter().map(image).collect();
    Node { position: owner.position, ..map([("patches", patches.into()), ("images", images.into())]) }
}

/// Flux merges an entry into the kustomization's own field by field, so what it leaves out is kept.
fn image(written: &Node) -> Node {
    let mut entry = written.clone();
    for name in ["newName", "newTag", "digest"] {
        if is_blank(&field(written, name)) {
            entry.set_at(&[name], "*");
        }
    }
    entry
}

/// Adds `commonMetadata`, which is for the objects' own metadata. `commonAnnotations` would reach the pods too.
pub fn add_metadata(overlay: &mut Node, spec: &Node) {
    let metadata = field(spec, "commonMetadata");
    let mut transformers = Vec::new();
    for (kind, name) in [("LabelTransformer", "labels"), ("AnnotationsTransformer", "annotations")] {
        if is_blank(&field(&metadata, name)) {
            continue;
        }
        let transformer = map([
            ("apiVersion", "builtin".into()),
            ("kind", kind.into()),
            ("metadata", map([("name", "common-metadata".into())])),
            (name, field(&metadata, name)),
            ("fieldSpecs", vec![map([("path", format!("metadata/{name}").into()), ("create", true.into())])].into()),
        ]);
        transformers.push(Node::from(yaml::write_all([&transformer])));
    }
    if !transformers.is_empty() {
        overlay.set_at(&["transformers"], transformers);
    }
}
