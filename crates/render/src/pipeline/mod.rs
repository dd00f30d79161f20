//! The steps of a render: each source by itself, then the objects of all of them together.

mod alternates;
mod source;

use std::collections::BTreeMap;

use rayon::prelude::*;
use windlass_manifest::{Diagnostic, Object};

use crate::bounds::Tally;
use crate::options::{Options, Scouting};
use crate::sources::detect::Kind;
use crate::sources::helm::Run;
use crate::transforms::{images, variables};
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
/// To find alternates, those with charts are built again from the other runs of their renderings.
pub(crate) fn render(
    sources: &[PreparedSource],
    on_conflict: OnConflict,
    options: &Options,
) -> Result<Rendered, Vec<Diagnostic>> {
    // Nothing after the build reads a file, and it might fail for want of what a scouting render lacks.
    if options.scouting == Some(Scouting::Files) || sources.iter().any(|it| matches!(it.input, Input::PassedOver)) {
        return all(sources.iter().map(PreparedSource::build)).map(|_| Rendered::default());
    }
    let size = sources.first().map(|source| Tally::new(&source.reader.guard));
    let render_and_count = |source: &PreparedSource| {
        let part = source.render()?;
        size.iter().try_for_each(|size| size.add_trees(part.objects.iter().map(|object| &object.0)))?;
        Ok(part)
    };
    let parts = all(sources.par_iter().map(render_and_count).collect::<Vec<_>>())?;
    if sources.iter().all(|source| source.helm.used().is_empty()) {
        return join(parts, sources, on_conflict, options);
    }
    let first = join(parts.clone(), sources, on_conflict, options)?;
    let differing_in = |run: Run| -> Result<BTreeMap<usize, Object>, Vec<Diagnostic>> {
        let differs: Vec<_> = sources.iter().map(|source| source.helm.switch_to(run)).collect();
        if !differs.contains(&true) {
            return Ok(BTreeMap::new());
        }
        let again = |index: usize| if differs[index] { sources[index].render() } else { Ok(parts[index].clone()) };
        let others = all((0..sources.len()).into_par_iter().map(again).collect::<Vec<_>>())?;
        Ok(alternates::differing(&first.objects, &join(others, sources, on_conflict, options)?.objects))
    };
    let mut alternates = differing_in(Run::Repeated)?;
    let charts = Vec::from_iter(sources.iter().flat_map(|source| source.helm.used()));
    let copied = charts.iter().flat_map(|chart| &chart.rendering.copied).map(String::as_str).collect();
    alternates::add_copies(&mut alternates, &first.objects, differing_in(Run::Disguised).unwrap_or_default(), &copied);
    Ok(Rendered { alternates, charts, ..first })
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
            _ if source.may_repeat_objects => {
                let each_alone = objects.into_iter().map(|object| vec![object]).collect();
                Ok(duplicates::keep_last(each_alone, &options.destination, &mut warnings))
            }
            _ => duplicates::deduplicate(objects),
        });
        duplicates::keep_last(all(checked)?, &options.destination, &mut warnings)
    };
    warnings.extend(images::set_all(&mut objects, &options.images));
    let mut objects = workload::expand_all(objects, options, &mut warnings)?;
    variables::types::fit_to_definitions(&mut objects);
    Ok(Rendered { objects, warnings, ..Rendered::default() })
}
