//! A source's `kustomize`, as the fields of a kustomization.

use std::collections::BTreeMap;

use serde::Deserialize;
use windlass_formats::Written;
use windlass_formats::values::Scalar;
use windlass_manifest::{Diagnostic, FieldPath, Map, Node};
use windlass_render::Folder;

use super::environment::Environment;
use crate::nodes::{field, map};
use crate::reader::within;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Kustomize {
    images: Vec<String>,
    replicas: Vec<Replicas>,
    components: Vec<Written<String>>,
    ignore_missing_components: bool,
    common_labels: BTreeMap<String, Scalar>,
    label_without_selector: bool,
    label_include_templates: bool,
    common_annotations: BTreeMap<String, Scalar>,
    common_annotations_envsubst: bool,
}

#[derive(Deserialize)]
struct Replicas {
    name: String,
    count: Written<Scalar>,
}

/// `root` is the folder of the source's repository.
pub fn overlay(written: &Node, environment: &Environment, root: &Folder) -> Result<Node, Diagnostic> {
    if written.is_null() {
        return Ok(Node::default());
    }
    let settings: Kustomize = windlass_formats::read_known(written, FieldPath::of(&["spec", "source", "kustomize"]))?;
    let pairs = |texts: &BTreeMap<String, Scalar>, expands: bool| {
        let value = |text: &str| if expands { environment.expand(text) } else { Ok(text.to_owned()) };
        let entries = texts.iter().map(|(key, text)| Ok((key.as_str(), value(&text.0)?.into())));
        entries.collect::<Result<Map, Diagnostic>>().map(Node::from)
    };
    let mut images: Vec<Node> = Vec::new();
    for text in &settings.images {
        let entry = image(&environment.expand(text)?);
        images.retain(|earlier| earlier.get("name") != entry.get("name"));
        images.push(entry);
    }
    let replicas = settings.replicas.iter().map(|Replicas { name, count }| {
        let number = count.0.parse::<i64>().map_err(|_| count.error("a count of replicas must be a whole number"))?;
        Ok(map([("name", name.as_str().into()), ("count", number.into())]))
    });
    let directory = within(&environment.source.path);
    let exists = |name: &str| name.contains("://") || root.locate(&within(directory.join(name))).is_ok();
    let components = settings.components.iter().filter(|name| !settings.ignore_missing_components || exists(name));
    let mut overlay = map([
        ("namespace", field(written, "namespace")),
        ("namePrefix", field(written, "namePrefix")),
        ("nameSuffix", field(written, "nameSuffix")),
        ("patches", field(written, "patches")),
        ("components", Vec::from_iter(components.map(|name| name.node.clone())).into()),
        ("images", images.into()),
        ("replicas", replicas.collect::<Result<Vec<_>, Diagnostic>>()?.into()),
        ("commonAnnotations", pairs(&settings.common_annotations, settings.common_annotations_envsubst)?),
    ]);
    if !settings.common_labels.is_empty() {
        let labels = pairs(&settings.common_labels, true)?;
        if settings.label_without_selector {
            let entry = map([("pairs", labels), ("includeTemplates", settings.label_include_templates.into())]);
            overlay.set_at(&["labels"], vec![entry]);
        } else {
            overlay.set_at(&["commonLabels"], labels);
        }
    }
    Ok(Node { position: written.position, ..overlay })
}

/// Reads `[NAME=]IMAGE[:TAG][@DIGEST]`, as `kustomize edit set image` does. A `*` keeps what the kustomization has.
fn image(text: &str) -> Node {
    let (name, reference) = text.split_once('=').map_or((None, text), |(name, reference)| (Some(name), reference));
    let (tagged, digest) = reference.split_once('@').unwrap_or((reference, ""));
    let (image, tag) = tagged.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((tagged, ""));
    map([
        ("name", name.unwrap_or(image).into()),
        ("newName", name.map_or("", |_| image).into()),
        ("newTag", tag.into()),
        ("digest", digest.into()),
    ])
}
