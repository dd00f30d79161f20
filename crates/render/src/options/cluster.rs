//! What a chart may learn of the cluster that it goes to, and how helm reaches that.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use windlass_formats::rendering::{Lookup, Rendering, Stage};
use windlass_manifest::{Diagnostic, Object};

/// The objects that each call of `lookup` has found.
pub type Answers = BTreeMap<Lookup, Vec<Object>>;

#[derive(Clone)]
pub struct Cluster {
    /// The server's version, such as `v1.34.3`.
    pub kube_version: String,
    /// The namespace of a chart that is given none.
    pub default_namespace: String,
    /// The renderings that are used again if their keys hold. The caller has checked their other inputs.
    pub stored: Vec<Arc<Rendering>>,
    /// What a chart is rendered as, unless `stages` has its key or the name of its release.
    pub stage: Stage,
    pub stages: BTreeMap<String, Stage>,
    pub relay: Arc<dyn Relay>,
    /// Set once the render has met a chart, whether or not it then succeeds.
    pub has_charts: Arc<AtomicBool>,
}

impl Cluster {
    /// Whether the server is known to be older than Kubernetes 1.`minor`.
    pub(crate) fn is_before(&self, minor: u32) -> bool {
        let own = self.kube_version.strip_prefix("v1.").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
        own.is_some_and(|own| own < minor)
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster").finish_non_exhaustive()
    }
}

/// Stands between helm and the cluster.
pub trait Relay: Send + Sync {
    /// Serves the cluster's API, for reading only, until the result is dropped.
    fn serve(&self, scene: Scene) -> Result<Box<dyn Serving>, Diagnostic>;
}

pub trait Serving {
    fn url(&self) -> String;
    fn answers(&self) -> Answers;
}

/// How the cluster is to look to one run of helm.
#[derive(Clone)]
pub struct Scene {
    /// CRDs whose kinds count as served.
    pub crds: Vec<Object>,
    pub kube_version: String,
    /// Further names of the form `group/version` or `group/version/Kind` that count as served.
    pub api_versions: Vec<String>,
    /// Otherwise `lookup` finds nothing.
    pub allows_lookups: bool,
    /// The answers that are given without asking the cluster.
    pub answers: Answers,
}

/// A rendering that a render has used.
#[derive(Clone)]
pub struct ChartRendering {
    pub rendering: Arc<Rendering>,
    /// Set if the rendering is new. The caller fills in its `apis` and `lookups` before it is stored.
    pub answers: Option<Answers>,
}

impl fmt::Debug for ChartRendering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChartRendering").finish_non_exhaustive()
    }
}
