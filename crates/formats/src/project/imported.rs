//! What an included document can say of a source, and a project's own file cannot.

use std::path::PathBuf;

use windlass_manifest::Node;

use super::{Git, Oci};

/// The default changes nothing.
#[derive(Clone, Debug, Default)]
pub struct Imported {
    /// A directory is read as this, whatever files it holds.
    pub read_as: Option<ReadAs>,
    /// Files of values, weakest first. They take the place of the source's `valuesFiles`.
    pub values_files: Vec<ValuesFile>,
    /// Files that win over the source's `values` too.
    pub strongest_files: Vec<ValuesFile>,
    /// The chart's own `values.yaml` does not count.
    pub drops_default_values: bool,
    /// What the chart sees as its namespace, if that is not the app's.
    pub release_namespace: Option<String>,
    /// The values are not checked against the chart's schema.
    pub skips_schema: bool,
    /// Nothing outside the directory in which its path starts may be read.
    pub is_confined: bool,
    /// An object may come twice. The last one counts, with a warning.
    pub may_repeat_objects: bool,
    /// The source's `kustomize` is applied as `kustomize edit` would.
    pub is_as_edited: bool,
    /// Fields of kustomizations, which are applied one after another.
    pub post_renderers: Vec<Node>,
    /// What each object gets last of all, in its own metadata only.
    pub common_metadata: Vec<Mark>,
    /// A kustomization may name nothing in another repository or on the web.
    pub forbids_remote_bases: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReadAs {
    Chart,
    /// Each file by itself and hidden ones too, as Argo CD reads a directory.
    Files,
    /// As Flux reads a directory, without the files that `.sourceignore` or these further rules leave out.
    Flux {
        ignore: String,
    },
}

/// A label or an annotation.
#[derive(Clone, Debug)]
pub struct Mark {
    /// It is `labels` or `annotations`.
    pub field: &'static str,
    pub key: String,
    pub value: String,
}

#[derive(Clone, Debug)]
pub struct ValuesFile {
    pub place: Place,
    pub path: PathBuf,
    /// The file may be missing.
    pub is_optional: bool,
    /// The file's text is the one value at this path.
    pub target_path: Option<String>,
}

/// Where a path starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// In the directory that the app's paths are relative to.
    Base,
    Git(Git),
    Oci {
        oci: Oci,
        plain_http: bool,
    },
    /// In the source's chart, which may be an archive.
    Chart,
}
