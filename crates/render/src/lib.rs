//! Turns sources into Kubernetes objects.
//!
//! Each source is rendered by the module for its kind; what they give is then checked as one whole.

mod alternates;
mod detect;
pub mod files;
mod helm;
mod job;
mod jsonnet;
pub mod kustomize;
mod objects;
mod options;
mod plain;
mod secrets;
mod workload;

use std::collections::BTreeMap;
use std::path::PathBuf;

use rayon::prelude::*;
use windlass_formats as formats;
use windlass_manifest::{Diagnostic, Object};

use detect::Kind;
pub use helm::HelmOptions;
use job::Job;
pub use jsonnet::{JsonnetArgument, JsonnetOptions};
pub use options::{Cluster, Destination, Options};
pub use workload::{Past, Storage};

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
    let jobs = all(sources.par_iter().map(|source| Job::prepare(source, options)).collect::<Vec<_>>())?;
    let kinds: Vec<Kind> = jobs.iter().map(Job::kind).collect();
    options.check_against(sources, &kinds)?;
    let parts = all(jobs.par_iter().map(|job| job.render(options)).collect::<Vec<_>>())?;
    if !(options.find_alternates && jobs.iter().any(|job| job.helm.has_rendered())) {
        return assemble(parts, &kinds, options);
    }
    let again =
        |(job, part): (&Job, &Rendered)| if job.helm.has_rendered() { job.render(options) } else { Ok(part.clone()) };
    let second = assemble(all(jobs.par_iter().zip(&parts).map(again).collect::<Vec<_>>())?, &kinds, options)?;
    let first = assemble(parts, &kinds, options)?;
    Ok(Rendered { alternates: alternates::differing(&first.objects, &second.objects), ..first })
}

/// Makes one whole of what each source gave.
fn assemble(parts: Vec<Rendered>, kinds: &[Kind], options: &Options) -> Result<Rendered, Vec<Diagnostic>> {
    let mut rendered = Rendered::default();
    for part in parts {
        rendered.objects.extend(part.objects);
        rendered.warnings.extend(part.warnings);
    }
    // A kustomization has its own rule for twins, under which two versions of one object may stand side by side.
    if kinds != [Kind::Kustomization] {
        rendered.objects = objects::without_twins(rendered.objects)?;
    }
    rendered.objects = workload::expand_all(rendered.objects, options, &mut rendered.warnings)?;
    Ok(rendered)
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
