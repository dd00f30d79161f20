//! The Project document, `windlass.yaml`.

mod check;
mod health;
mod imported;
mod include;
pub mod notify;
mod oci;
mod pattern;
mod source;
mod stages;

use std::collections::BTreeMap;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;
use windlass_manifest::{Diagnostic, FieldPath, Node};

use crate::values::{AnyMap, DnsLabel, Duration, Image, ObjectName, Scalar, Whole};
use crate::{ApiVersion, Written, choices, read};
pub use health::{HealthEntry, HealthSource};
pub use imported::{Imported, Mark, Place, ReadAs, ValuesFile};
pub use include::{Cluster, Include, Labels};
pub use oci::{Oci, Verify};
pub use pattern::{PatternPart, field_pattern};
pub use source::{Directory, Git, LoadRestrictor, Selector, Source, SourceOrPath, ValuesFrom, VarsIn};
pub use stages::{Approval, Stage};

pub const FILE_NAME: &str = "windlass.yaml";
/// The hint for an object under `varsFrom` or `valuesFrom` that is not there.
pub const MISSING_SETTINGS: &str = "create it, or write `optional: true`; or add the app that has it to dependsOn; or, if \
    an operator makes it, first apply the apps for that with --app";

pub type Vars = BTreeMap<String, Written<Scalar>>;

/// Apps, and the clusters that they go to.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Project {
    pub api_version: ApiVersion,
    pub kind: ProjectKind,
    pub metadata: Option<ProjectMetadata>,
    /// For every app. Its own win over these, and a target's over both.
    #[serde(default)]
    pub vars: Vars,
    /// For every app.
    #[serde(default)]
    pub vars_from: Vec<Written<VarsFrom>>,
    /// For every app that does not say.
    pub undefined_vars: Option<UndefinedVars>,
    /// Rules that say when an object is healthy, for every app.
    #[serde(default)]
    pub health: Vec<Written<HealthEntry>>,
    #[serde(default)]
    pub clusters: Vec<Written<Cluster>>,
    /// The documents of Flux, Argo CD or helmfile, which are read at every run.
    #[serde(default)]
    pub include: Vec<Written<Include>>,
    /// Repositories that the files here stand for, beside the remotes of the checkout.
    #[serde(default)]
    pub working_tree: Vec<Git>,
    /// Delete an app that is no longer declared. Its data stays.
    #[serde(default)]
    pub prune_apps: bool,
    /// What a release waits for before it goes to a stage.
    #[serde(default)]
    pub stages: Vec<Written<Stage>>,
    /// Where the agent sends notifications and commit statuses.
    #[serde(default)]
    pub notify: Vec<Written<notify::Notify>>,
    #[serde(default)]
    pub apps: Vec<Written<App>>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
pub enum ProjectKind {
    Project,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProjectMetadata {
    /// Tells this project's apps from those of others. Default: the file's repository and its path there.
    pub name: ObjectName,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct App {
    pub name: Written<DnsLabel>,
    /// For targets that name none. Default: the context's.
    pub namespace: Option<DnsLabel>,
    /// For targets that name none. Default: the current one.
    pub context: Option<String>,
    pub source: Option<SourceOrPath>,
    /// In place of `source`, where there are several.
    #[serde(default)]
    pub sources: Vec<SourceOrPath>,
    /// Replace `${NAME}`. They win over `varsFrom`.
    #[serde(default)]
    pub vars: Vars,
    /// Of several, the last wins.
    #[serde(default)]
    pub vars_from: Vec<Written<VarsFrom>>,
    pub undefined_vars: Option<UndefinedVars>,
    /// From an image's name to the reference that takes its place.
    #[serde(default)]
    pub images: BTreeMap<String, Written<Image>>,
    /// The shared volumes that the cluster offers to Workloads.
    pub storage: Option<Vec<Storage>>,
    #[serde(default)]
    pub ignore_differences: Vec<Written<IgnoreDifferences>>,
    /// Apps that must be healthy first.
    #[serde(default)]
    pub depends_on: Vec<Written<DnsLabel>>,
    /// Copied into each target's namespace.
    #[serde(default)]
    pub mirror: Vec<Written<Mirror>>,
    /// Delete the objects that leave the manifests. Default: true.
    pub prune: Option<bool>,
    /// Wait for the last wave to be healthy. Default: true.
    pub wait: Option<bool>,
    /// Run hooks. Default: true.
    pub hooks: Option<bool>,
    /// Refuse unknown fields. If false, they are left out with a warning. Default: true.
    pub validate: Option<bool>,
    /// Delete and create again an object whose immutable field changes.
    #[serde(default)]
    pub replace_immutable: bool,
    /// How long a run of this app may wait in all. Default: 5m.
    pub timeout: Option<Duration>,
    /// How long new pods must stay ready before a release counts as healthy. Default: 10s.
    pub settle: Option<Duration>,
    /// Return to the last healthy revision when a release fails. The agent does not try those manifests again.
    #[serde(default)]
    pub rollback_on_failure: bool,
    /// Rules that say when an object is healthy. They win over the project's.
    #[serde(default)]
    pub health: Vec<Written<HealthEntry>>,
    /// Default: one, in the current context.
    #[serde(default)]
    pub targets: Vec<Written<Target>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Target {
    /// It is needed unless `clusters` is given.
    pub name: Option<Written<ObjectName>>,
    /// In place of `name` and `context`: one target for each of the project's clusters that has these labels.
    pub clusters: Option<Written<Labels>>,
    pub context: Option<String>,
    pub namespace: Option<DnsLabel>,
    /// A stage starts when those with lower numbers are healthy. Default: the cluster's, or 1.
    pub stage: Option<Whole<0>>,
    pub storage: Option<Vec<Storage>>,
    /// Takes the place of the app's.
    pub source: Option<SourceOrPath>,
    #[serde(default)]
    pub sources: Vec<SourceOrPath>,
    /// They win over the `valuesFiles` and `values` of the source.
    #[serde(default)]
    pub values_files: Vec<String>,
    /// They win over this target's `valuesFiles`.
    pub values: Option<Written<AnyMap>>,
    #[serde(default)]
    pub vars: Vars,
    #[serde(default)]
    pub vars_from: Vec<Written<VarsFrom>>,
    #[serde(default)]
    pub images: BTreeMap<String, Written<Image>>,
}

impl Target {
    /// The clusters that have the target's labels. A target without `clusters` chooses none.
    pub fn chosen<'a>(&self, clusters: &'a [Written<Cluster>]) -> Vec<&'a Written<Cluster>> {
        let is_chosen = |cluster: &&Written<Cluster>| self.clusters.as_ref().is_some_and(|it| cluster.has_labels(it));
        clusters.iter().filter(is_chosen).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Storage {
    Efs,
    Fsx,
}

impl Storage {
    pub const ALL: [Self; 2] = [Self::Efs, Self::Fsx];

    pub fn name(self) -> &'static str {
        match self {
            Self::Efs => "efs",
            Self::Fsx => "fsx",
        }
    }
}

impl FromStr for Storage {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|storage| storage.name() == word);
        known.ok_or_else(|| format!("use {}", choices(Self::ALL.map(Self::name))))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum SettingsKind {
    ConfigMap,
    Secret,
}

impl SettingsKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::ConfigMap => "ConfigMap",
            Self::Secret => "Secret",
        }
    }
}

/// An object of the target's cluster whose keys are variables.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VarsFrom {
    pub kind: SettingsKind,
    pub name: ObjectName,
    /// Default: the app's.
    pub namespace: Option<DnsLabel>,
    /// The object may be missing.
    #[serde(default)]
    pub optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum UndefinedVars {
    /// The default.
    Error,
    /// Flux's lenient way.
    Empty,
}

/// Fields that are set when an object is created, and afterwards neither shown nor overwritten.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct IgnoreDifferences {
    pub group: Option<String>,
    pub kind: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// Such as /spec/replicas. `*` stands for every item of a list.
    #[serde(default)]
    pub json_pointers: Vec<Written<String>>,
    /// Such as `.webhooks[]?.clientConfig.caBundle` or `.spec.containers[] | select(.name == "a") | .image`.
    #[serde(default)]
    pub jq_path_expressions: Vec<Written<String>>,
    /// Whatever these field managers own.
    #[serde(default)]
    pub managed_fields_managers: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mirror {
    /// That of the original. Default: the current one.
    pub context: Option<String>,
    pub kind: MirrorKind,
    /// That of the original. Default: its context's.
    pub namespace: Option<DnsLabel>,
    pub name: ObjectName,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum MirrorKind {
    Secret,
    ConfigMap,
    Service,
}

impl MirrorKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Secret => "Secret",
            Self::ConfigMap => "ConfigMap",
            Self::Service => "Service",
        }
    }
}

impl Project {
    pub fn read(document: &Node) -> Result<Self, Vec<Diagnostic>> {
        let project: Self = read(document, FieldPath::default())?;
        let problems = check::problems(&project);
        if problems.is_empty() { Ok(project) } else { Err(problems) }
    }
}

impl App {
    /// Checks an app by itself, and so not its `dependsOn`. The messages name fields by their path within the app.
    pub fn check(app: &Node) -> Result<(), Vec<Diagnostic>> {
        let mut problems = check::of_app(&read(app, FieldPath::default())?);
        problems.sort_by_key(|problem| problem.position.map(|position| position.line));
        if problems.is_empty() { Ok(()) } else { Err(problems) }
    }
}

/// Whether `name` can stand in `${...}`.
pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
