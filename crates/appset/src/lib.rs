//! Makes the Applications of an ApplicationSet, as Argo CD does.
//!
//! This crate is pure: clusters and repositories reach it through a [`World`].

mod application;
mod fields;
mod generators;
mod limits;
mod rolling;
mod selector;
mod template;
#[cfg(test)]
mod tests;
mod value;

use std::collections::BTreeMap;
use std::sync::Arc;

use windlass_manifest::{Diagnostic, Object};

use crate::generators::Generators;
use crate::template::Renderer;

/// What generators can ask for. An error fails the whole set, and is never taken for an empty answer.
pub trait World {
    fn clusters(&self) -> Result<Vec<Cluster>, Diagnostic>;

    /// The paths of all files of a repository, relative to its root and sorted.
    fn files(&self, url: &str, revision: &str) -> Result<Arc<[String]>, Diagnostic>;

    /// The text of one of those files.
    fn read(&self, url: &str, revision: &str, path: &str) -> Result<String, Diagnostic>;
}

/// A cluster as Argo CD knows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cluster {
    pub name: String,
    pub server: String,
    pub project: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// Only Argo CD's own cluster may have no Secret. Then only an empty selector finds it.
    pub has_secret: bool,
}

/// One Application of a set.
#[derive(Clone, Debug)]
pub struct Generated {
    /// It is in the set's namespace, and its root has the set's position.
    pub application: Object,
    pub sync: Sync,
}

/// When a generated Application is synced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sync {
    /// The set has no RollingSync, so the Application's own `syncPolicy` says.
    ByItsPolicy,
    /// In this step of RollingSync, counted from 1. A step whose `maxUpdate` is 0 is synced by hand.
    InStep { step: usize, is_by_hand: bool },
    /// No step of RollingSync selects it, so it is synced by hand.
    InNoStep,
}

/// The Applications of `set`, sorted by name.
pub fn generate(set: &Object, world: &dyn World) -> Result<Vec<Generated>, Diagnostic> {
    applications(set, world).map_err(|error| {
        let position = error.position.or(set.position);
        error.at(position)
    })
}

fn applications(set: &Object, world: &dyn World) -> Result<Vec<Generated>, Diagnostic> {
    let spec = fields::required(set, "spec")?;
    let renderer = Renderer::new(spec)?;
    let generators = Generators::new(world, &renderer);
    let steps = rolling::Steps::read(spec)?;
    fields::required(spec, "generators")?;

    let mut by_name = BTreeMap::new();
    for entry in fields::list(spec, "generators")? {
        for generator in generators::read(entry)? {
            let template = application::template(set, generator.settings.get("template"))?;
            for parameters in generators.run(&generator, entry.get("selector"))? {
                let application = application::make(set, &template, &parameters, &renderer)?;
                let name = application.name().to_owned();
                if by_name.contains_key(&name) {
                    return Err(Diagnostic::error(format!("two Applications are named {name:?}"))
                        .at(template.at(&["metadata", "name"]).and_then(|name| name.position))
                        .hint("put a parameter that tells them apart into the template's name"));
                }
                by_name.insert(name, Generated { sync: steps.sync_of(&application), application });
                limits::check_count(by_name.len())?;
            }
        }
    }
    Ok(by_name.into_values().collect())
}
