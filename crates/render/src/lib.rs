//! Turns sources into Kubernetes objects.
//!
//! Each source is rendered by the module for its kind; what they give is then checked as one whole.

mod detect;
pub mod files;
mod objects;
mod options;
mod plain;

use std::collections::BTreeMap;
use std::path::PathBuf;

use rayon::prelude::*;
use windlass_manifest::{Diagnostic, Object};

use detect::Kind;
pub use options::{Cluster, Destination, Options};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A file or directory, whose kind is detected.
    Path(PathBuf),
    /// A directory that must hold a kustomization.
    Kustomization(PathBuf),
    Stdin,
}

#[derive(Clone, Debug, Default)]
pub struct Rendered {
    /// In the order of the sources, and within one in the order in which it gave them.
    pub objects: Vec<Object>,
    pub warnings: Vec<Diagnostic>,
    /// With [`Options::find_alternates`]: for each index of `objects` that a second rendering gave differently,
    /// that second rendering.
    pub alternates: BTreeMap<usize, Object>,
}

/// Renders all sources, or reports all that is wrong with them. No objects at all is not an error.
pub fn render(sources: &[Source], options: &Options) -> Result<Rendered, Vec<Diagnostic>> {
    let parts: Vec<_> = sources.par_iter().map(|source| render_source(source, options)).collect();
    let mut rendered = Rendered::default();
    for part in all(parts)? {
        rendered.objects.extend(part.objects);
        rendered.warnings.extend(part.warnings);
    }
    rendered.objects = objects::without_twins(rendered.objects)?;
    Ok(rendered)
}

fn render_source(source: &Source, _options: &Options) -> Result<Rendered, Vec<Diagnostic>> {
    let (path, kind) = match source {
        Source::Stdin => return plain::render_stdin(),
        Source::Kustomization(path) => (path, Kind::Kustomization),
        Source::Path(path) => (path, detect::kind_of(path)),
    };
    match kind {
        Kind::Plain => plain::render(path),
        Kind::Kustomization | Kind::Chart | Kind::Jsonnet => {
            Err(Diagnostic::error(format!("cannot render {kind}")).at(files::whole(path)).into())
        }
    }
}

/// Every value, or every problem.
fn all<T>(results: impl IntoIterator<Item = Result<T, Vec<Diagnostic>>>) -> Result<Vec<T>, Vec<Diagnostic>> {
    let (mut values, mut problems) = (Vec::new(), Vec::new());
    for result in results {
        match result {
            Ok(value) => values.push(value),
            Err(found) => problems.extend(found),
        }
    }
    if problems.is_empty() { Ok(values) } else { Err(problems) }
}
