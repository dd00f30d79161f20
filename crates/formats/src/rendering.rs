//! What helm has made of a chart, and all that this depends on. A revision stores it: see `docs/internals/record.md`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use windlass_manifest::ObjectId;

/// One rendering of one chart.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rendering {
    /// A digest of the inputs that no cluster changes: the chart's content, the values, and the release's name and
    /// namespace.
    pub key: String,
    pub release: String,
    pub stage: Stage,
    /// The cluster's version, if the chart has seen it.
    pub kube_version: Option<String>,
    /// Whether the cluster served each API that the chart's text names.
    pub apis: BTreeMap<String, bool>,
    /// The calls of `lookup`, each with a digest of what it found of others' objects.
    pub lookups: Vec<(Lookup, String)>,
    /// The files of `crds/` that are in use, each as helm names it and by its path in the chart.
    pub crds: Vec<(String, String)>,
    /// The output in pieces, each of which starts with the comment that names its template.
    pub documents: Vec<String>,
    /// The output of a second run at another time, if that differs.
    pub repeated: Option<Vec<Piece>>,
    /// The output of a run in which the values that the chart copies from its own live objects were disguised.
    pub disguised: Option<Vec<Piece>>,
    /// The longer ones among those values, as they are.
    pub copied: BTreeSet<String>,
    pub notes: String,
    /// The values of others' Secrets that `lookup` has brought into the output, and the lines that depend on a secret.
    pub secret_values: BTreeSet<String>,
    /// Whether some of the values that the chart was given were secret.
    pub has_secret_values: bool,
    /// Whether `lookup` has found a Secret.
    pub has_read_secrets: bool,
    /// The inputs that a salted hash may cover, the most likely first. Only a new rendering has them.
    #[serde(skip)]
    pub passwords: Vec<String>,
}

/// What a chart is told of its release.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Stage {
    pub revision: u64,
    pub is_upgrade: bool,
    /// A chart under kustomize or Tanka sees no cluster.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub nested_offline: bool,
}

/// The arguments of a call of `lookup`. It lists objects if it has no name.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lookup {
    #[serde(flatten)]
    pub id: ObjectId,
    pub version: String,
}

/// A piece of another run's output.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Piece {
    /// The piece at this index of [`Rendering::documents`].
    Same(usize),
    Other(String),
}

impl Rendering {
    /// Replaces a text wherever the first run gave it. The other runs then differ from that in the same places.
    pub fn replace(&mut self, old: &str, new: &str) {
        for text in self.documents.iter_mut().chain([&mut self.notes]) {
            *text = text.replace(old, new);
        }
    }
}
