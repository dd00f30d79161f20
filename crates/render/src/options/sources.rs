//! The settings for each kind of source.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// The settings of a chart that is named as a source.
#[derive(Clone, Debug, Default)]
pub struct HelmOptions {
    /// Files of values, weakest first; `-` is standard input.
    pub values: Vec<PathBuf>,
    pub set: Vec<String>,
    pub set_string: Vec<String>,
    /// These three are merged into the values, and helm does not get them as flags. See [`Self::without_overridden`].
    pub set_json: Vec<String>,
    pub set_file: Vec<String>,
    pub set_literal: Vec<String>,
    pub repo: Option<String>,
    pub version: Option<String>,
    pub release_name: Option<String>,
    /// What the chart sees as its namespace, if that is not the destination's.
    pub release_namespace: Option<String>,
    pub skips_schema: bool,
    pub kube_version: Option<String>,
    pub api_versions: Vec<String>,
    /// Reach OCI registries without TLS.
    pub plain_http: bool,
    /// Leave out the `crds` directory.
    pub skip_crds: bool,
}

impl HelmOptions {
    /// Whether anything is set that would be lost without a chart among the sources.
    pub(crate) fn needs_a_chart(&self) -> bool {
        let flags = [&self.set, &self.set_string, &self.set_json, &self.set_file, &self.set_literal];
        let has_values = !self.values.is_empty() || flags.iter().any(|it| !it.is_empty());
        has_values || self.skip_crds || self.repo.is_some() || self.version.is_some() || self.release_name.is_some()
    }
}

/// The settings of a jsonnet program.
#[derive(Clone, Debug, Default)]
pub struct JsonnetOptions {
    /// The directories that are searched for imports before the project's own, strongest first.
    pub library_paths: Vec<PathBuf>,
    /// The directories that are searched after the project's own, strongest first.
    pub fallback_paths: Vec<PathBuf>,
    /// The variables for `std.extVar`.
    pub external: BTreeMap<String, JsonnetArgument>,
    /// The arguments of a program that is a function.
    pub top_level: BTreeMap<String, JsonnetArgument>,
    /// Which of several inline Tanka environments to take.
    pub environment: Option<String>,
    /// Give the inline environments themselves, without their `data`, and nothing else.
    pub lists_environments: bool,
}

#[derive(Clone, Debug)]
pub enum JsonnetArgument {
    Text(String),
    Code(String),
}

impl JsonnetOptions {
    /// Whether anything is set that would be lost without jsonnet among the sources.
    pub(crate) fn needs_a_program(&self) -> bool {
        !self.external.is_empty() || !self.top_level.is_empty() || self.environment.is_some()
    }
}

/// The flags of `kustomize build`.
#[derive(Clone, Debug, Default)]
pub struct KustomizeOptions {
    /// Let a local kustomization read files outside its directory.
    pub unrestricted: bool,
    /// Refuse resources and components in other repositories and on the web.
    pub forbids_remote: bool,
    /// Keep the order of loading, unless the kustomization has `sortOptions`.
    pub keep_order: bool,
    pub managed_by_label: bool,
    pub enable_helm: bool,
    /// The program to run for charts. It defaults to `helm`.
    pub helm_command: Option<String>,
    /// The version that takes the place of a chart's own `kubeVersion`.
    pub helm_kube_version: Option<String>,
    /// The versions that take the place of a chart's own `apiVersions`.
    pub helm_api_versions: Vec<String>,
}
