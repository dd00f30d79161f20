//! What a Kustomization or a post-renderer lays over its objects.

use std::collections::BTreeMap;

use serde::Deserialize;
use windlass_formats::project::{Mark, Source};
use windlass_formats::values::Scalar;
use windlass_manifest::Node;

use crate::nodes::{field, is_blank, json_patch, map, merge_patch};

/// The `patches` and `images` of `owner`, with those of the two older fields for patches.
pub fn patches_and_images(owner: &Node) -> Node {
    let merges = owner.items_at(&["patchesStrategicMerge"]).iter().map(merge_patch);
    let operations = owner.items_at(&["patchesJson6902"]).iter().map(json_patch);
    let patches: Vec<_> = merges.chain(owner.items_at(&["patches"]).iter().cloned()).chain(operations).collect();
    Node {
        position: owner.position,
        ..map([
            ("patches", patches.into()),
            ("images", Vec::from_iter(owner.items_at(&["images"]).iter().map(image)).into()),
        ])
    }
}

/// Flux keeps the name of the kustomization's own entry if this one gives none, and likewise its tag and digest, as one.
fn image(written: &Node) -> Node {
    let mut entry = written.clone();
    for names in [&["newName"][..], &["newTag", "digest"]] {
        if names.iter().all(|name| is_blank(&field(written, name))) {
            names.iter().for_each(|name| entry.set_at(&[name], "*"));
        }
    }
    entry
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CommonMetadata {
    labels: BTreeMap<String, Scalar>,
    annotations: BTreeMap<String, Scalar>,
}

impl CommonMetadata {
    pub fn apply_to(&self, source: &mut Source) {
        for (field, entries) in [("labels", &self.labels), ("annotations", &self.annotations)] {
            let entries = entries.iter().map(|(key, value)| Mark { field, key: key.clone(), value: value.0.clone() });
            source.imported.common_metadata.extend(entries);
        }
    }
}
