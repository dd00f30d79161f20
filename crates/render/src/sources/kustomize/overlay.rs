//! Kustomizations that stand in no file: the fields that a project lays over a source.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use windlass_manifest::{Map, Node, Object, Value, yaml};

use super::layer::Kustomization;
use super::loader::{Loader, Root};
use super::{Builder, Result, scalar};
use crate::Rendered;

/// Lists in which an entry takes the place of one with the same `name`.
const BY_NAME: [&str; 2] = ["images", "replicas"];
/// Makes a name unique for the time of a build.
const STAND_IN: &str = "-windlass-stand-in-";

pub(crate) struct Overlay {
    pub fields: Node,
    /// What its paths are relative to, unless the source is a kustomization.
    pub directory: PathBuf,
    /// As `kustomize edit` does, it adds no component twice, and sorts the images by name.
    pub is_as_edited: bool,
}

impl Overlay {
    /// Whether its fields are sure to name no file.
    pub fn reads_no_file(&self) -> bool {
        self.fields.entries_at(&[]).all(|(key, value)| match key.as_str() {
            "patches" | "patchesJson6902" => value.items_at(&[]).iter().all(|patch| patch.get("path").is_none()),
            "namespace" | "namePrefix" | "nameSuffix" | "images" | "replicas" => true,
            "labels" | "commonLabels" | "commonAnnotations" => true,
            _ => false,
        })
    }

    /// Edits a kustomization as Flux and Argo CD do, and does not wrap it: a prefix replaces the one that is there.
    pub(super) fn merge_into(&self, document: &Node) -> Node {
        let mut merged = document.as_map().cloned().unwrap_or_default();
        for (key, new) in self.fields.entries_at(&[]).filter(|(_, value)| !value.is_null()) {
            let key = merged.keys().rfind(|known| known.eq_ignore_ascii_case(key)).unwrap_or(key).clone();
            let old = merged.entry(&key);
            if new.as_list().is_some() && old.as_list().is_none() {
                *old = Node { position: new.position, ..Vec::<Node>::new().into() };
            }
            match (&mut old.value, &new.value) {
                (Value::Map(old), Value::Map(new)) => {
                    for (key, value) in new.iter() {
                        old.insert(key, value.clone());
                    }
                }
                (Value::List(old), Value::List(new)) => {
                    let is_named = BY_NAME.iter().any(|name| key.eq_ignore_ascii_case(name));
                    for entry in new {
                        if self.is_as_edited && key.eq_ignore_ascii_case("components") && old.contains(entry) {
                            continue;
                        }
                        match old.iter().position(|it| is_named && it.get("name") == entry.get("name")) {
                            Some(index) => old.make_mut()[index] = with_kept_fields(entry, &old[index]),
                            None => old.push(with_kept_fields(entry, &Node::default())),
                        }
                    }
                    if self.is_as_edited && key.eq_ignore_ascii_case("images") {
                        old.make_mut().sort_by(|one, other| one.str_at(&["name"]).cmp(&other.str_at(&["name"])));
                    }
                }
                _ => *old = new.clone(),
            }
        }
        Node::new(Value::Map(merged), document.position.or(self.fields.position))
    }
}

/// In an entry of `images`, `*` keeps what the entry that it replaces has, as in `kustomize edit set image`.
fn with_kept_fields(entry: &Node, replaced: &Node) -> Node {
    let mut entry = entry.clone();
    for field in ["newName", "newTag", "digest"] {
        if entry.str_at(&[field]) == Some("*") {
            entry.remove_at(&[field]);
            if let Some(kept) = replaced.get(field) {
                entry.set_at(&[field], kept.clone());
            }
        }
    }
    entry
}

impl Builder<'_> {
    /// Builds a directory as if it had a kustomization with these resources.
    pub fn build_listed(&self, directory: &Path, resources: &[PathBuf], overlay: Option<&Overlay>) -> Result<Rendered> {
        let entry = |path: &PathBuf| format!("./{}", path.strip_prefix(directory).unwrap_or(path).display()).into();
        let document = Map::from_iter([("resources", Vec::from_iter(resources.iter().map(entry)).into())]).into();
        self.run(directory, &[], |_, _| Kustomization::made_up(document)?.with(overlay))
    }

    /// Applies an overlay to objects from elsewhere, and keeps their order.
    pub fn build_upon(&self, mut objects: Vec<Object>, overlay: &Overlay) -> Result<Rendered> {
        // Hooks may share a name or have none, which kustomize does not allow.
        let mut seen = HashSet::new();
        for (index, object) in objects.iter_mut().enumerate() {
            if object.name().is_empty() {
                rename(
                    object,
                    "name",
                    format!("{}{STAND_IN}new{index}-", object.metadata("generateName").unwrap_or("")),
                );
            } else if !seen.insert(object.id()) {
                rename(object, "name", format!("{}{STAND_IN}{index}-", object.name()));
            }
        }
        let options = super::Options { keep_order: true, ..self.options.clone() };
        let kustomization = |_: &Loader, _: &Root| Kustomization::made_up(Node::default())?.with(Some(overlay));
        let mut built = Builder { options: &options, ..*self }.run(&overlay.directory, &objects, kustomization)?;
        for object in &mut built.objects {
            restore_name(object);
        }
        Ok(built)
    }
}

/// Marks the strings that would have quotes in a file, by which kustomize tells `"1"` from `1`.
pub(super) fn with_quotes(node: &Node) -> Option<Node> {
    match &node.value {
        Value::String(text) => yaml::needs_quotes(text).then(|| scalar::quoted(text.clone(), node.position)),
        _ => scalar::map_children(node, |_, child| Ok(with_quotes(child))).unwrap_or_default(),
    }
}

fn restore_name(object: &mut Object) {
    let name = object.name().to_owned();
    let Some((start, rest)) = name.split_once(STAND_IN) else { return };
    if rest.starts_with("new") {
        rename(object, "generateName", start.to_owned());
        object.remove_at(&["metadata", "name"]);
    } else {
        rename(object, "name", [start, rest.split_once('-').map_or("", |(_, suffix)| suffix)].concat());
    }
}

fn rename(object: &mut Object, field: &str, name: String) {
    let position = object.at(&["metadata", field]).and_then(|node| node.position);
    object.set_at(&["metadata", field], Node { position, ..name.into() });
}
