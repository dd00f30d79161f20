//! Where an app's manifests come from: what the source flags can say, and what Flux and Argo CD add to them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use windlass_manifest::Diagnostic;

use super::{Imported, Oci, SettingsKind};
use crate::values::{AnyMap, DnsLabel, ObjectName};
use crate::{MapOr, Written};

/// A path, or a map that says more.
pub type SourceOrPath = Written<MapOr<Box<Source>, String>>;

/// Exactly one of `path` and `chart`, though `oci` needs neither. Paths are relative to the project's file.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Source {
    /// A file or directory, whose kind is detected.
    pub path: Option<String>,
    /// Another repository, in which `path` lies.
    pub git: Option<Git>,
    /// An artifact, in which `path` lies. That is its root by default.
    pub oci: Option<Oci>,
    /// The name of a chart in `repo`, or its oci:// address.
    pub chart: Option<String>,
    pub repo: Option<String>,
    /// That of the chart, or a range. Default: the latest.
    pub version: Option<String>,

    /// Default: the app's name.
    pub release_name: Option<String>,
    /// The weakest values; of several files, the last wins.
    #[serde(default)]
    pub values_files: Vec<String>,
    /// Values in ConfigMaps and Secrets. They win over the files.
    #[serde(default)]
    pub values_from: Vec<Written<ValuesFrom>>,
    /// They win over `valuesFrom`.
    pub values: Option<Written<AnyMap>>,
    /// The strongest values, each as in Helm: a.b=1
    #[serde(default)]
    pub set: Vec<String>,
    #[serde(default)]
    pub set_string: Vec<String>,
    pub kube_version: Option<String>,
    #[serde(default)]
    pub api_versions: Vec<String>,
    /// Reach OCI registries without TLS.
    #[serde(default)]
    pub plain_http: bool,
    /// Leave out the chart's `crds` directory.
    #[serde(default)]
    pub skip_crds: bool,

    pub load_restrictor: Option<LoadRestrictor>,
    /// Render the charts that a kustomization lists.
    #[serde(default)]
    pub enable_helm: bool,
    /// Fields of a kustomization, such as `namespace` and `patches`, to apply on top of a source of any kind.
    pub kustomize: Option<Written<AnyMap>>,

    /// Directories to search for jsonnet imports; of several, the last wins.
    #[serde(default)]
    pub jpath: Vec<String>,
    #[serde(default)]
    pub ext_str: BTreeMap<String, String>,
    #[serde(default)]
    pub ext_code: BTreeMap<String, String>,
    #[serde(default)]
    pub tla_str: BTreeMap<String, String>,
    #[serde(default)]
    pub tla_code: BTreeMap<String, String>,
    /// Which of several inline Tanka environments to take.
    pub tanka_env: Option<String>,

    /// How a directory of plain manifests is read.
    pub directory: Option<Directory>,
    /// Objects to leave out.
    #[serde(default)]
    pub skip: Vec<Written<Selector>>,
    /// Where variables are replaced. Default: objects.
    pub vars_in: Option<VarsIn>,

    #[serde(skip)]
    pub imported: Imported,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Git {
    pub url: String,
    /// A branch, tag or commit. Default: the remote's HEAD.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// In place of `ref`, a range of versions. The highest tag in it is taken.
    pub semver: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ValuesFrom {
    pub kind: SettingsKind,
    pub name: ObjectName,
    /// Default: the app's.
    pub namespace: Option<DnsLabel>,
    /// Default: values.yaml
    pub values_key: Option<String>,
    /// Take the key's text as the one value at this path, such as `auth.password`.
    pub target_path: Option<String>,
    /// The object may be missing.
    #[serde(default)]
    pub optional: bool,
}

/// Whether a kustomization may read files outside its directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum LoadRestrictor {
    LoadRestrictionsRootOnly,
    LoadRestrictionsNone,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Directory {
    /// Read subdirectories too. Default: true.
    pub recurse: Option<bool>,
    /// Read only the files whose relative path matches this glob.
    pub include: Option<String>,
    pub exclude: Option<String>,
    /// Read it as Flux does: without a kustomization of its own, it gets one that lists its manifests and the
    /// kustomizations below it.
    #[serde(default)]
    pub flux: bool,
}

/// Objects that have all that is given. `*` stands for any group or kind.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Selector {
    pub group: Option<String>,
    pub kind: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

impl Selector {
    pub fn matches(&self, id: &windlass_manifest::ObjectId) -> bool {
        [(&self.group, &id.group), (&self.kind, &id.kind), (&self.namespace, &id.namespace), (&self.name, &id.name)]
            .iter()
            .all(|(wanted, found)| wanted.as_deref().is_none_or(|wanted| wanted == "*" || wanted == found.as_str()))
    }
}

impl Written<Selector> {
    pub(super) fn problem(&self) -> Option<Diagnostic> {
        let is_blank = self.given(&["group", "kind", "namespace", "name"]).is_empty();
        is_blank.then(|| self.error("this would skip every object").hint("give a kind or a name"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum VarsIn {
    /// In the rendered objects.
    Objects,
    /// In what a chart is given, and not in what it renders, as for a HelmRelease of Flux.
    Values,
}

impl Source {
    /// Whether `path` lies in another repository or in an artifact.
    pub fn is_elsewhere(&self) -> bool {
        self.git.is_some() || self.oci.is_some()
    }
}

impl Written<MapOr<Box<Source>, String>> {
    pub fn spelt_out(&self) -> Written<Source> {
        let value = match &self.value {
            MapOr::Map(source) if source.oci.is_some() && source.path.is_none() => {
                Source { path: Some(".".into()), ..(**source).clone() }
            }
            MapOr::Map(source) => (**source).clone(),
            MapOr::Other(path) => Source { path: Some(path.clone()), ..Source::default() },
        };
        Written { value, node: self.node.clone() }
    }

    pub(super) fn problems(&self) -> Vec<Diagnostic> {
        let MapOr::Map(source) = &self.value else { return Vec::new() };
        let mut problems = Vec::new();
        if let Some(oci) = &source.oci {
            let at = self.node.get("oci").and_then(|node| node.position);
            problems.extend(oci.problems().into_iter().map(|problem| problem.at(at)));
            if source.git.is_some() || source.chart.is_some() {
                let problem = self.error("a source with `oci` can have neither `git` nor `chart`");
                problems.push(problem.hint("for a chart that is the artifact, `oci` alone will do"));
            }
        } else {
            problems.extend(self.exactly_one("a source", &["path", "chart"]).err());
        }
        if source.git.as_ref().is_some_and(|git| git.reference.is_some() && git.semver.is_some()) {
            problems.push(self.error("`git` takes either `ref` or `semver`"));
        }
        if source.chart.is_none() && !self.given(&["repo", "version"]).is_empty() {
            problems.push(self.error("`repo` and `version` are those of a `chart`, and this source has none"));
        }
        if source.git.is_some() && source.chart.is_some() {
            problems.push(self.error("a chart in a git repository is named by `path`, not by `chart`"));
        }
        problems.extend(source.skip.iter().filter_map(Written::problem));
        problems
    }
}
