//! What the caller tells the sources.

use std::path::PathBuf;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub destination: Destination,
    /// Render twice whatever ran Helm, to find the fields that differ each time.
    pub find_alternates: bool,
}

/// What a source may want to know of where it goes.
#[derive(Clone, Debug, Default)]
pub struct Destination {
    /// The default name of a Helm release.
    pub app: Option<String>,
    /// The namespace of a Helm release. Objects that name none are left so.
    pub namespace: Option<String>,
    pub cluster: Option<Cluster>,
}

/// What a chart may learn of the cluster, and how its `lookup` reaches it.
#[derive(Clone, Debug, Default)]
pub struct Cluster {
    /// Such as `v1.34.3`.
    pub kube_version: String,
    /// Each `group/version` and `group/version/Kind` that is served.
    pub api_versions: Vec<String>,
    pub is_upgrade: bool,
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub as_user: Option<String>,
    pub as_groups: Vec<String>,
}
