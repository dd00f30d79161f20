//! The clusters of a project, and the documents of other tools that it includes.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use windlass_manifest::Diagnostic;

use super::{Selector, SourceOrPath, Vars};
use crate::values::{Scalar, Whole};
use crate::{MapOr, Written};

/// The labels or the annotations of a cluster.
pub type Labels = BTreeMap<String, Written<Scalar>>;

/// A cluster that targets, includes and ApplicationSets can choose.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cluster {
    pub name: Written<String>,
    /// Its context in the kubeconfig. Default: the name.
    pub context: Option<String>,
    /// The address by which Applications name it. The connection is always the context's.
    pub server: Option<String>,
    /// The stage of the apps that go to it. Default: 1.
    pub stage: Option<Whole<0>>,
    /// If false, Argo CD has no Secret for it. Only an Argo CD that runs there knows it, as `in-cluster`. Default: true.
    pub registered: Option<bool>,
    #[serde(default)]
    pub labels: Labels,
    #[serde(default)]
    pub annotations: Labels,
    /// For the project's own apps on it. They win over an app's, and a target's win over them.
    #[serde(default)]
    pub vars: Vars,
}

impl Cluster {
    pub fn context(&self) -> &str {
        self.context.as_deref().unwrap_or(&self.name)
    }

    pub fn stage(&self) -> i64 {
        self.stage.map_or(1, |stage| stage.0)
    }

    pub fn has_labels(&self, wanted: &Labels) -> bool {
        wanted.iter().all(|(key, value)| self.labels.get(key).is_some_and(|own| own.0 == value.0))
    }
}

/// Documents that are read at every run, each of which is an app. Exactly one of `flux`, `argocd` and `helmfile`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Include {
    /// The directory that Flux syncs.
    pub flux: Option<String>,
    /// Any source that gives Applications or ApplicationSets.
    pub argocd: Option<SourceOrPath>,
    /// A file or directory for the program helmfile.
    pub helmfile: Option<String>,
    /// That of the helmfile. Default: `default`.
    pub environment: Option<String>,
    /// The one of `clusters` where the controller would run. Default: the current context.
    pub cluster: Option<Written<String>>,
    /// Documents to leave out, with all that they lead to.
    #[serde(default)]
    pub skip: Vec<Written<Selector>>,
}

impl Include {
    /// The file or directory that is included, unless it is in another repository.
    pub fn path(&self) -> Option<&str> {
        let of_argocd = self.argocd.as_ref().and_then(|source| match &source.value {
            MapOr::Map(source) => source.path.as_deref().filter(|_| source.git.is_none() && source.oci.is_none()),
            MapOr::Other(path) => Some(path.as_str()),
        });
        self.flux.as_deref().or(self.helmfile.as_deref()).or(of_argocd)
    }
}

impl Written<Include> {
    pub(super) fn problems(&self, clusters: &[Written<Cluster>]) -> Vec<Diagnostic> {
        let mut problems = Vec::from_iter(self.exactly_one("an include", &["flux", "argocd", "helmfile"]).err());
        problems.extend(self.argocd.iter().flat_map(SourceOrPath::problems));
        if self.environment.is_some() && self.helmfile.is_none() {
            problems.push(self.error("`environment` is that of a `helmfile`, and this include has none"));
        }
        let names = || clusters.iter().map(|cluster| cluster.name.as_str());
        if let Some(wanted) = self.cluster.as_ref().filter(|wanted| names().all(|name| name != wanted.as_str())) {
            let problem = wanted.error(format!("`{}` is none of the project's `clusters`", wanted.escape_debug()));
            problems.push(problem.hint("add it there, with its context").suggest(wanted, names()));
        }
        problems.extend(self.skip.iter().filter_map(Written::problem));
        problems
    }
}
