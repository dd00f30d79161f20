//! Makes the Applications of an ApplicationSet, as Argo CD does.
//!
//! This crate is pure: clusters and repositories reach it through a [`World`].

use std::collections::BTreeMap;
use std::sync::Arc;

use windlass_manifest::{Diagnostic, Object};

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
pub fn generate(set: &Object, _world: &dyn World) -> Result<Vec<Generated>, Diagnostic> {
    Err(Diagnostic::error("ApplicationSets are not read").at(set.position))
}
