//! Carries out `--image`, which puts one reference in the place of every image of a name.

use std::collections::{BTreeMap, BTreeSet};

use windlass_manifest::{Diagnostic, Node, Object, Value, nearest};

/// Lists under these keys are searched at any depth, each for the image at this path in its items.
const LISTS: [(&str, &[&str]); 4] = [
    ("containers", &["image"]),
    ("initContainers", &["image"]),
    ("ephemeralContainers", &["image"]),
    ("volumes", &["image", "reference"]),
];
/// The paths of a Workload's own images.
const IN_A_WORKLOAD: [&[&str]; 2] = [&["spec", "image"], &["spec", "init", "image"]];

/// Replaces the images that `references` names, and returns a warning for each name that no image has.
pub(crate) fn set_all(objects: &mut [Object], references: &BTreeMap<String, String>) -> Vec<Diagnostic> {
    if references.is_empty() {
        return Vec::new();
    }
    let mut setter = Setter { references, seen: BTreeSet::new() };
    for object in objects.iter_mut().filter(|object| object.kind() != "CustomResourceDefinition") {
        if object.is(windlass_formats::GROUP, "Workload") {
            for path in IN_A_WORKLOAD {
                setter.set(object, path);
            }
        }
        setter.search(object);
    }
    let mut warnings = Vec::new();
    for name in references.keys() {
        if !setter.seen.iter().any(|image| names_of(image).contains(&name.as_str())) {
            warnings.push(unused(name, &setter.seen));
        }
    }
    warnings
}

/// Warns of a name that none of `images` has, and hints at one that is spelt alike or is in another registry.
fn unused(name: &str, images: &BTreeSet<String>) -> Diagnostic {
    let warning = Diagnostic::warning(format!("no container has the image `{name}`"));
    let repositories = || images.iter().map(|image| repository_of(image));
    let last_segment = repository_of(name).rsplit('/').next();
    let in_another_registry = repositories().find(|other| other.rsplit('/').next() == last_segment);
    match nearest(name, repositories()).or(in_another_registry) {
        Some(meant) => warning.hint(format!("did you mean `{meant}`?")),
        None => warning,
    }
}

struct Setter<'a> {
    references: &'a BTreeMap<String, String>,
    /// Every image that was found, as it was before its replacement.
    seen: BTreeSet<String>,
}

impl Setter<'_> {
    fn search(&mut self, node: &mut Node) {
        for (key, path) in LISTS {
            if let Some(items) = node.get_mut(key).and_then(Node::as_list_mut) {
                for item in items.make_mut() {
                    self.set(item, path);
                }
            }
        }
        match &mut node.value {
            Value::List(items) => {
                for item in items.make_mut() {
                    self.search(item);
                }
            }
            Value::Map(map) => {
                for (_, value) in map.iter_mut() {
                    self.search(value);
                }
            }
            _ => {}
        }
    }

    fn set(&mut self, owner: &mut Node, path: &[&str]) {
        let Some(node) = owner.at_mut(path) else { return };
        let Some(image) = node.as_str() else { return };
        self.seen.insert(image.to_owned());
        if let Some(reference) = names_of(image).iter().find_map(|name| self.references.get(*name)) {
            *node = Node { position: node.position, ..reference.as_str().into() };
        }
    }
}

/// Lists the names by which an image can be chosen, the most exact first.
fn names_of(image: &str) -> [&str; 3] {
    [image, without_digest(image), repository_of(image)]
}

fn without_digest(image: &str) -> &str {
    image.split_once('@').map_or(image, |(tagged, _)| tagged)
}

/// Returns an image without its tag and its digest.
fn repository_of(image: &str) -> &str {
    let tagged = without_digest(image);
    match tagged.rsplit_once(':') {
        // A colon before a slash is a registry's port.
        Some((repository, tag)) if !tag.contains('/') => repository,
        _ => tagged,
    }
}
