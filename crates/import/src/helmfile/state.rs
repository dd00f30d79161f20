//! What `helmfile build` prints: one document for each file, with its templates and environment worked in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use windlass_formats::Written;
use windlass_formats::values::{AnyMap, Anything, Scalar};
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FieldPath, FileName};

/// The comment before each document, which is followed by the path of its file.
const SOURCE: &str = "#  Source: ";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    pub filepath: PathBuf,
    pub environments: BTreeMap<String, Environment>,
    pub helm_defaults: Flags,
    pub repositories: Vec<Repository>,
    pub releases: Vec<Written<Release>>,
    pub renderedvalues: Option<Written<AnyMap>>,
    pub api_versions: Vec<String>,
    pub kube_version: String,
    pub hooks: Vec<Written<Anything>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Environment {
    pub kube_context: String,
    pub secrets: Vec<Anything>,
}

/// The settings that a release takes from `helmDefaults` unless it has its own.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Flags {
    pub kube_context: String,
    pub wait: Option<bool>,
    pub atomic: Option<bool>,
    pub timeout: Option<u64>,
    pub verify: Option<bool>,
    pub devel: Option<bool>,
    pub plain_http: Option<bool>,
    pub post_renderer: Option<String>,
    pub args: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Repository {
    pub name: String,
    pub url: String,
    pub oci: bool,
    pub plain_http: bool,
    pub verify: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Release {
    pub name: String,
    pub namespace: String,
    pub kube_context: String,
    pub chart: String,
    pub version: Option<Scalar>,
    pub needs: Vec<String>,
    pub installed: Option<bool>,
    pub condition: String,
    pub values: Vec<Written<Anything>>,
    pub secrets: Vec<Written<Anything>>,
    pub set: Vec<Assignment>,
    pub set_string: Vec<Assignment>,
    pub api_versions: Vec<String>,
    pub kube_version: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Assignment {
    pub name: String,
    pub value: Option<Scalar>,
    pub values: Vec<Scalar>,
    pub file: String,
}

impl State {
    pub fn directory(&self) -> &Path {
        self.filepath.parent().unwrap_or(Path::new(""))
    }
}

pub fn parse(printed: &str) -> Result<Vec<State>, Diagnostic> {
    let mut files = printed.lines().filter_map(|line| line.strip_prefix(SOURCE));
    let mut states = Vec::new();
    for document in yaml::parse(printed, FileName::new("the output of helmfile"), Dialect::Settings)? {
        let mut state: State = windlass_formats::read_known(&document, FieldPath::default())?;
        let file = files.next();
        if let Some(file) = file.filter(|_| state.filepath.is_relative()) {
            state.filepath = file.into();
        }
        states.push(state);
    }
    Ok(states)
}
