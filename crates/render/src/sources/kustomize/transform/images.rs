//! `images`: new names, tags and digests. One pass serves all entries, each image looking up those that match it.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use regex::Regex;
use windlass_manifest::{Diagnostic, Node, Text, Value};

use crate::sources::kustomize::config::{FieldSpec, Leaf};
use crate::sources::kustomize::fields::{Fields, Word};
use crate::sources::kustomize::resource::Resource;
use crate::sources::kustomize::resources::Resources;
use crate::sources::kustomize::{Build, Result, pattern, scalar};

pub const FIELDS: &str = "name newName newTag digest tagSuffix";
/// Lists under these keys are searched at any depth.
const CONTAINERS: [&str; 2] = ["containers", "initContainers"];

struct Entry {
    name: Word,
    new_name: Text,
    new_tag: Text,
    digest: Text,
    tag_suffix: Text,
    was_used: AtomicBool,
}

#[derive(Default)]
struct Images {
    entries: Vec<Entry>,
    /// A name is a regular expression, in which a dot matches anything; so the key is what follows the last one.
    by_tail: HashMap<Text, Vec<usize>>,
    tail_lengths: BTreeSet<usize>,
    expressions: Vec<(usize, Regex)>,
}

pub fn apply(build: &Build, entries: &[Fields], specs: &[FieldSpec], resources: &mut Resources) -> Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    let mut images = Images::default();
    entries.iter().try_for_each(|entry| images.add(entry))?;
    resources.edit_all(|resource| images.update(resource, specs))?;
    for Entry { name, .. } in images.entries.iter().filter(|entry| !entry.was_used.load(Relaxed)) {
        build.warn(Diagnostic::warning(format!("no container has the image `{}`", name.text)).at(name.position));
    }
    Ok(())
}

impl Images {
    fn add(&mut self, fields: &Fields) -> Result<()> {
        let name = fields.word("name")?;
        if pattern::is_simple(&name) {
            let tail = name.rsplit('.').next().unwrap_or_default();
            self.tail_lengths.insert(tail.len());
            self.by_tail.entry(tail.into()).or_default().push(self.entries.len());
        } else {
            let expression =
                format!(r"^{}(:[\w.{{}}-]*)?(@sha256:[\w.{{}}-]*)?$", name.text).replace(r"\w", "a-zA-Z0-9_");
            self.expressions.push((self.entries.len(), pattern::compile(&expression, &name)?));
        }
        self.entries.push(Entry {
            name,
            new_name: fields.text("newName")?,
            new_tag: fields.text("newTag")?,
            digest: fields.text("digest")?,
            tag_suffix: fields.text("tagSuffix")?,
            was_used: false.into(),
        });
        Ok(())
    }

    fn update(&self, resource: &mut Resource, specs: &[FieldSpec]) -> Result<()> {
        if resource.id.gvk.kind == "CustomResourceDefinition" {
            return Ok(());
        }
        let is_searched = |spec: &&FieldSpec| {
            let mut keys = spec.keys().rev();
            keys.next() == Some("image") && keys.next().is_some_and(|key| CONTAINERS.contains(&key))
        };
        let repeated: Vec<_> =
            specs.iter().filter(|spec| spec.gvk.selects(&resource.id.gvk)).filter(is_searched).collect();
        if let Some(changed) = self.search(&resource.node, &mut Vec::new(), &repeated)? {
            resource.node = changed;
        }
        for spec in specs {
            let times = usize::from(!is_searched(&spec));
            spec.visit(resource, Leaf::Existing, |image| {
                self.rewritten(image, times).map(|new| *image = new.unwrap_or_else(|| image.clone()))
            })?;
        }
        Ok(())
    }

    /// kustomize applies an entry again where a field spec has the same place, which doubles a `tagSuffix`.
    fn search<'a>(&self, node: &'a Node, trail: &mut Vec<&'a str>, repeated: &[&FieldSpec]) -> Result<Option<Node>> {
        scalar::map_children(node, |key, child| {
            if scalar::is_scalar(child) {
                return Ok(None);
            }
            trail.push(key);
            let mut changed = self.search(child, trail, repeated)?;
            if CONTAINERS.contains(&key) && child.as_list().is_some() {
                let here = || trail.iter().copied().filter(|key| !key.is_empty()).chain(["image"]);
                let times = 1 + repeated.iter().filter(|spec| spec.keys().eq(here())).count();
                let containers = changed.as_ref().unwrap_or(child);
                changed =
                    scalar::map_children(containers, |_, container| self.in_container(container, times))?.or(changed);
            }
            trail.pop();
            Ok(changed)
        })
    }

    fn in_container(&self, container: &Node, times: usize) -> Result<Option<Node>> {
        if !matches!(container.value, Value::Map(_) | Value::Null) {
            return Err(scalar::unexpected("a container", container));
        }
        let image = container.get("image").map(|image| self.rewritten(image, times)).transpose()?.flatten();
        Ok(image.map(|image| {
            let mut container = container.clone();
            container.set_at(&["image"], image);
            container
        }))
    }

    fn rewritten(&self, node: &Node, times: usize) -> Result<Option<Node>> {
        scalar::require_scalar(node)?;
        if node.is_null() || times == 0 {
            return Ok(None);
        }
        let mut image = scalar::text(node).to_string();
        let mut from = 0;
        let mut position = None;
        while let Some(index) = self.first_match(&image, from) {
            let entry = &self.entries[index];
            entry.was_used.store(true, Relaxed);
            image = entry.rewrite(&image);
            for _ in 1..times {
                if self.first_match(&image, index) == Some(index) {
                    image = entry.rewrite(&image);
                }
            }
            from = index + 1;
            position = entry.name.position;
        }
        Ok((from > 0).then(|| scalar::retyped(node, &image, position)))
    }

    /// The first entry from `from` on that matches `image`, with or without its tag and its digest.
    fn first_match(&self, image: &str, from: usize) -> Option<usize> {
        let undigested = without(image, "@sha256:");
        let stems = [Some(image), undigested, without(undigested.unwrap_or(image), ":")];
        let simple = stems.into_iter().flatten().flat_map(|stem| {
            let tails = self.tail_lengths.iter().filter_map(|length| stem.get(stem.len().checked_sub(*length)?..));
            let candidates = tails.filter_map(|tail| self.by_tail.get(tail)).flatten().copied();
            candidates.filter(move |index| *index >= from && pattern::matches_simple(&self.entries[*index].name, stem))
        });
        let other = self.expressions.iter().find(|(index, regex)| *index >= from && regex.is_match(image));
        simple.chain(other.map(|(index, _)| *index)).min()
    }
}

/// `image` without a last part that `separator` starts.
fn without<'a>(image: &'a str, separator: &str) -> Option<&'a str> {
    let (stem, last) = image.rsplit_once(separator)?;
    last.chars().all(|c| c.is_ascii_alphanumeric() || "_.{}-".contains(c)).then_some(stem)
}

impl Entry {
    fn rewrite(&self, image: &str) -> String {
        // A colon before the first slash is a registry's port.
        let (registry, rest) = image.split_at(image.find('/').unwrap_or(0));
        let (rest, digest) = rest.split_once('@').unwrap_or((rest, ""));
        let (repository, tag) = rest.split_once(':').unwrap_or((rest, ""));
        let suffixed = [tag, &self.tag_suffix].concat();
        let (tag, digest) = match (self.new_tag.as_str(), self.digest.as_str()) {
            ("", "") if self.tag_suffix.is_empty() => (tag, digest),
            ("", "") => (suffixed.as_str(), ""),
            given => given,
        };
        let mut image =
            if self.new_name.is_empty() { [registry, repository].concat() } else { self.new_name.to_string() };
        for (separator, part) in [(':', tag), ('@', digest)].into_iter().filter(|(_, part)| !part.is_empty()) {
            image.push(separator);
            image.push_str(part);
        }
        image
    }
}
