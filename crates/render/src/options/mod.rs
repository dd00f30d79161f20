//! The settings of a render, and what it may know of the place that its objects go to.

mod cluster;
mod past;
mod sources;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use windlass_formats::project::Storage;
use windlass_manifest::Object;

use crate::bounds::Stop;
use crate::cache::Cache;
use crate::io::reads::Reads;
use crate::transforms::variables::Variables;
pub use cluster::{Answers, ChartRendering, Cluster, Relay, Scene, Serving};
pub use past::Past;
pub(crate) use past::{CHANGEOVER_LABEL, INIT_LABEL, Release, STRATEGY_LABEL};
pub use sources::{HelmOptions, JsonnetArgument, JsonnetOptions, KustomizeOptions};

/// The settings of a render.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub destination: Destination,
    /// Fetch charts again although the cache has them, and render them anew.
    pub rerender: bool,
    pub helm: HelmOptions,
    pub jsonnet: JsonnetOptions,
    pub kustomize: KustomizeOptions,
    /// The shared volumes that Workloads may use.
    pub storage: Vec<Storage>,
    /// The values for `${...}`. Without them, such text is left as it stands.
    pub variables: Option<Variables>,
    /// The references that take the place of images, by the image's name.
    pub images: BTreeMap<String, String>,
    /// Decrypt what SOPS has encrypted. Otherwise it stays so with a warning, or is refused if there is a cluster.
    pub decrypt: bool,
    /// Secret values that have reached the sources' settings before the render, and must be masked like its own.
    pub secret_values: BTreeSet<String>,
    /// Render only the charts that may give what is searched for.
    pub search: Option<Arc<Search>>,
    /// Notes what the render looks at.
    pub reads: Reads,
    /// The render is made for its `reads`, and its objects are not deployed.
    pub scouting: Option<Scouting>,
    /// The directory outside which nothing may be read. Messages name files relative to it.
    pub confine_to: Option<PathBuf>,
    pub cache: Cache,
    /// Ends the render from another thread.
    pub stop: Stop,
    /// Use threads that no other render shares, so that a program which hangs holds up only this one.
    pub has_own_threads: bool,
}

/// What a scouting render is after. It neither fetches nor runs a chart, unless that decides which files are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scouting {
    /// It ends once all files are read, and gives no objects.
    Files,
    /// It gives the objects too, unless it has passed over a chart.
    Objects,
}

/// A render that is only after certain objects.
#[derive(Debug)]
pub struct Search {
    /// A chart is passed over unless its templates or its values match this.
    pub pattern: regex::bytes::Regex,
    /// A chart has been passed over, so the source has more objects than the render gives.
    pub has_passed_over: AtomicBool,
}

/// What a source may want to know of where it goes.
#[derive(Clone, Debug, Default)]
pub struct Destination {
    /// The default name of a Helm release.
    pub app: Option<String>,
    /// The namespace of a Helm release. Objects that name none are left so.
    pub namespace: Option<String>,
    pub cluster: Option<Cluster>,
    /// The [`Past::of`] the last completed revision. Without it, an init Job runs again whenever its pod changes.
    pub past: Past,
    /// The ConfigMaps and Secrets that a source's `valuesFrom` names, as far as they exist.
    pub settings: Vec<Object>,
}
