//! `buildMetadata`: annotations that say where an object came from and what changed it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use windlass_fetch::git;
use windlass_manifest::{Node, Text, yaml};

use super::Result;
use super::fields::Fields;
use super::loader::clean;
use super::remote;
use super::resource::Resource;
use super::resources::Resources;

const ORIGIN: &str = "config.kubernetes.io/origin";
const TRANSFORMATIONS: &str = "alpha.config.kubernetes.io/transformations";
const OPTIONS: [&str; 3] = ["originAnnotations", "transformerAnnotations", "managedByLabel"];

/// Only that of the top kustomization counts.
#[derive(Clone, Copy)]
pub struct BuildMetadata {
    origins: bool,
    transformations: bool,
    pub managed_by: bool,
}

impl BuildMetadata {
    pub fn read(kustomization: &Fields) -> Result<Self> {
        let asked = kustomization.words("buildMetadata")?;
        let [origins, transformations, managed_by] = OPTIONS.map(|option| asked.iter().any(|word| word.text == option));
        Ok(Self { origins, transformations, managed_by })
    }

    /// `find` runs only if the result is wanted.
    pub fn origin(self, find: impl FnOnce() -> Origin) -> Option<Arc<Origin>> {
        (self.origins || self.transformations).then(|| find().into())
    }

    /// Notes a transformer on every object, whether it changed it or not. kustomize does so under any
    /// `buildMetadata`, and it shows: the annotations are strings from then on.
    pub fn trace(self, resources: &mut Resources, origin: impl FnOnce() -> Origin) -> Result<()> {
        if !(self.origins || self.transformations || self.managed_by) {
            return Ok(());
        }
        let item = format!("- {}\n", origin().describe().trim_end().replace('\n', "\n  "));
        resources.edit_all(|resource| {
            resource.history.transformations.push_str(&item);
            resource.stringify("annotations");
            Ok(())
        })
    }

    pub fn annotate(self, resource: &mut Resource) {
        let origin = resource.history.origin.as_deref().map(Origin::describe).unwrap_or_default();
        let earlier = resource.node.str_at(&["metadata", "annotations", TRANSFORMATIONS]).unwrap_or_default();
        let transformations = [earlier, &resource.history.transformations].concat();
        for (key, is_wanted, text) in
            [(ORIGIN, self.origins, origin), (TRANSFORMATIONS, self.transformations, transformations)]
        {
            if !is_wanted {
                resource.node.remove_at(&["metadata", "annotations", key]);
            } else if !text.is_empty() {
                resource.node.set_at(&["metadata", "annotations", key], text);
            }
        }
    }
}

/// A path from the top kustomization, or within a remote repository.
#[derive(Clone, Default)]
pub struct Origin {
    pub path: PathBuf,
    pub repository: Text,
    pub reference: Text,
    /// The kind, name and namespace of the plugin that the file configures.
    pub plugin: Option<[Text; 3]>,
}

impl Origin {
    pub fn in_repository(repository: &git::Source, path: &str) -> Self {
        let git::Source { url, reference, .. } = repository;
        Self { path: clean(Path::new(path)), repository: url.into(), reference: reference.into(), plugin: None }
    }

    /// As in kustomize, the address of a remote file is split as if it named a repository.
    pub fn join(&self, path: &str) -> Self {
        if let Some((repository, path)) = remote::parse(path) {
            return Self::in_repository(&repository, &path);
        }
        Self { path: clean(&self.path.join(Path::new(path))), ..self.clone() }
    }

    fn describe(&self) -> String {
        let path = self.path.to_string_lossy();
        let remote = line("repo", &self.repository) + &line("ref", &self.reference);
        let Some(plugin) = &self.plugin else { return line("path", &path) + &remote };
        let parts = ["kind", "name", "namespace"].iter().zip(plugin).filter(|(_, value)| !value.is_empty());
        let parts: String = parts.map(|(key, value)| format!("  {}", line(key, value))).collect();
        format!("{remote}{}configuredBy:\n  apiVersion: builtin\n{parts}", line("configuredIn", &path))
    }
}

fn line(key: &str, value: &str) -> String {
    if value.is_empty() { String::new() } else { format!("{key}: {}", yaml::write_all([&Node::from(value)])) }
}
