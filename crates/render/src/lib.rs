//! Turns sources into Kubernetes objects.
//!
//! [`render`] takes the sources of a command line, and [`Declared::render`] those of an app in a project. Both hand
//! them to `pipeline`. It renders each with the module for its kind in `sources`, applies the `transforms`, joins the
//! results, and expands each `workload`. Files are read through `reader`, which is built on `io`.
//! `bounds` keeps all of that from running away. A render can note its [`Reads`], and `disk` says what those find.

mod bounds;
mod cache;
mod declared;
mod disguised_runs;
mod disk;
mod duplicates;
mod folder;
mod glob;
mod io;
mod objects;
mod options;
mod origin;
mod pipeline;
mod reader;
mod revisions;
mod sources;
mod transforms;
mod workload;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use rayon::prelude::*;
use windlass_manifest::{Diagnostic, Object};

pub use bounds::{Stop, stop_all_renders};
pub use cache::Cache;
pub use declared::Declared;
pub use disk::{Disk, Entry, Fact};
pub use folder::Folder;
pub use io::files;
pub use io::reads::{Footprint, Look, Reads};
pub use io::secrets::hide_in as hide_secrets_in;
pub use options::{
    Answers, ChartRendering, Cluster, Destination, HelmOptions, JsonnetArgument, JsonnetOptions, Options, Past, Relay,
    Scene, Scouting, Search, Serving, Storage,
};
pub use origin::Origin;
use pipeline::{OnConflict, PreparedSource};
use reader::Reader;
pub use revisions::{Hints, Known, Revisions};
pub use sources::detect::{Kind, kind_of};
pub use sources::helm::values::merged as merged_values;
pub use sources::helmfile;
pub use sources::jsonnet::serve_as_interpreter;
pub use sources::kustomize;
pub use sources::plain::read_as_they_stand;
pub use transforms::sops::{MARK as SOPS_MARK, is_still_encrypted};
pub use transforms::variables::Variables;

/// A source as a command line names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A file or directory, whose kind is detected.
    Path(PathBuf),
    /// A directory that must hold a kustomization.
    Kustomization(PathBuf),
    Stdin,
}

/// The result of a render.
#[derive(Clone, Debug, Default)]
pub struct Rendered {
    /// The objects in the order of the sources, and within one source in the order in which it gave them.
    pub objects: Vec<Object>,
    pub warnings: Vec<Diagnostic>,
    /// The objects that a second render gave differently, by their index in `objects`.
    /// They are looked for only with a cluster.
    pub alternates: BTreeMap<usize, Object>,
    /// The values that came from SOPS or from a Secret, and must be masked in whatever object they have landed.
    pub secret_values: BTreeSet<String>,
    /// The renderings of the charts, if there is a cluster.
    pub charts: Vec<ChartRendering>,
}

/// Renders all sources, or reports all that is wrong with them. No objects at all is not an error.
pub fn render(sources: &[Source], options: &Options) -> Result<Rendered, Vec<Diagnostic>> {
    Reader::with_new(options, |reader| {
        let prepared: Vec<_> = sources.par_iter().map(|source| PreparedSource::new(source, options, reader)).collect();
        let prepared = all(prepared)?;
        pipeline::check_options(&prepared, options)?;
        pipeline::render(&prepared, OnConflict::Refuse, options)
    })
}

/// Collects every value, or else every problem.
fn all<T>(results: impl IntoIterator<Item = Result<T, Vec<Diagnostic>>>) -> Result<Vec<T>, Vec<Diagnostic>> {
    let mut values = Vec::new();
    let mut problems = Vec::new();
    for result in results {
        match result {
            Ok(value) => values.push(value),
            Err(found) => problems.extend(found),
        }
    }
    if problems.is_empty() { Ok(values) } else { Err(problems) }
}
