//! The steps of a render: each source by itself, then the objects of all of them together.

mod alternates;
mod source;

use rayon::prelude::*;
use windlass_manifest::Diagnostic;

use crate::options::Options;
use crate::sources::detect::Kind;
use crate::transforms::images;
use crate::{Rendered, all, duplicates, workload};
pub(crate) use source::{Input, PreparedSource, with_default_position};

/// What happens when two sources give one object in different ways.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OnConflict {
    Refuse,
    KeepLast,
}

/// Refuses the options of a command line that no source would use, and that would be lost without a word.
pub(crate) fn check_options(sources: &[PreparedSource], options: &Options) -> Result<(), Diagnostic> {
    let count = |kind| sources.iter().filter(|source| source.input.kind() == kind).count();
    if options.helm.needs_a_chart() && count(Kind::Chart) == 0 {
        return Err(Diagnostic::error("there are flags for a Helm chart, but no source is one")
            .hint("name a directory with a Chart.yaml, a .tgz archive, or a remote chart"));
    }
    if options.jsonnet.needs_a_program() && count(Kind::Jsonnet) == 0 {
        return Err(Diagnostic::error("there are flags for jsonnet, but no source is jsonnet")
            .hint("name a .jsonnet file, or a directory with a main.jsonnet"));
    }
    let values_on_stdin = options.helm.reads_of_stdin();
    let has_source_on_stdin = sources.iter().any(|source| matches!(source.input, Input::Stdin));
    if values_on_stdin * count(Kind::Chart) + usize::from(has_source_on_stdin) > 1 {
        return Err(Diagnostic::error("standard input can be read only once").hint("put the values in a file"));
    }
    Ok(())
}

/// Renders the sources in parallel, and joins their objects.
/// To find alternates, those that ran Helm are rendered twice.
pub(crate) fn render(
    sources: &[PreparedSource],
    on_conflict: OnConflict,
    options: &Options,
) -> Result<Rendered, Vec<Diagnostic>> {
    let parts = all(sources.par_iter().map(PreparedSource::render).collect::<Vec<_>>())?;
    let has_run_helm = sources.iter().any(|source| source.helm.has_rendered());
    if !(options.find_alternates && has_run_helm) {
        return join(parts, sources, on_conflict, options);
    }
    let second_parts: Vec<_> = sources
        .par_iter()
        .zip(&parts)
        .map(|(source, part)| if source.helm.has_rendered() { source.render() } else { Ok(part.clone()) })
        .collect();
    let second = join(all(second_parts)?, sources, on_conflict, options)?;
    let first = join(parts, sources, on_conflict, options)?;
    let alternates = alternates::differing(&first.objects, &second.objects);
    Ok(Rendered { alternates, may_have_looked_up: true, ..first })
}

/// Makes one list of what each source gave: it settles duplicates, replaces images, and expands Workloads.
fn join(
    parts: Vec<Rendered>,
    sources: &[PreparedSource],
    on_conflict: OnConflict,
    options: &Options,
) -> Result<Rendered, Vec<Diagnostic>> {
    let mut objects_by_source = Vec::new();
    let mut warnings = Vec::new();
    for part in parts {
        objects_by_source.push(part.objects);
        warnings.extend(part.warnings);
    }
    let mut objects = if on_conflict == OnConflict::Refuse && sources.len() > 1 {
        duplicates::deduplicate(objects_by_source.into_iter().flatten().collect())?
    } else {
        let checked = objects_by_source.into_iter().zip(sources).map(|(objects, source)| match source.input.kind() {
            // A kustomization has its own rule for duplicates, under which two versions of one object may both stay.
            Kind::Kustomization => Ok(objects),
            _ => duplicates::deduplicate(objects),
        });
        duplicates::keep_last(all(checked)?, &options.destination, &mut warnings)
    };
    warnings.extend(images::set_all(&mut objects, &options.images));
    let objects = workload::expand_all(objects, options, &mut warnings)?;
    Ok(Rendered { objects, warnings, ..Rendered::default() })
}
