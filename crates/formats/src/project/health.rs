//! The entries of `health`: a rule for a kind, or a place that holds more rules.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Git;
use crate::{MapOr, Written};

/// One of: Flux's `current` with `failed` and `inProgress`, Argo CD's `lua`, `disabled`, and `source`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct HealthEntry {
    /// As in Flux. Only its group counts.
    pub api_version: Option<String>,
    /// In place of `apiVersion`. It is "" for the core group, and may have `*`.
    pub group: Option<String>,
    /// It may have `*`. Default: every kind of the group.
    pub kind: Option<String>,

    /// A CEL expression that is true while the object is Progressing. It is tried first.
    pub in_progress: Option<Written<String>>,
    /// A CEL expression that is true if the object is Degraded. It is tried second.
    pub failed: Option<Written<String>>,
    /// A CEL expression that is true if the object is Healthy.
    pub current: Option<Written<String>>,
    /// A health script of Argo CD.
    pub lua: Option<Written<String>>,
    /// Judge these kinds as if they had no rule, whatever a source or the project says of them.
    pub disabled: Option<bool>,

    /// A list like this one, Argo CD's ConfigMap, or a directory laid out like its `resource_customizations`.
    pub source: Option<Written<MapOr<HealthSource, String>>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HealthSource {
    /// Another repository, in which `path` lies.
    pub git: Option<Git>,
    /// A file or directory, relative to the file that names it. Default: the root of `git`.
    pub path: Option<String>,
}
