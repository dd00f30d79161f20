//! Apps for what is deployed without a controller.
//!
//! Invariant: what is for one environment goes to a context of that name, and never to the current one.

mod charts;
mod directories;
mod tanka;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use windlass_manifest::{Node, Object};
use windlass_render::files;

use crate::app::{App, Found, State};
use crate::fields::{Fields, map};
use crate::paths;
use crate::repository::{Reach, Repository, children, settings};
pub use charts::values_by_environment;

/// Directories whose children are the variants of one app.
const VARIANTS: [&str; 7] = ["overlays", "overlay", "environments", "envs", "env", "clusters", "stages"];
/// Directories whose names say nothing about the app.
const NAMELESS: &str = "base bases k8s kubernetes kube kustomize manifests deploy deployment deployments helm chart \
    charts config yaml tanka jsonnet default upstream";

enum Unit {
    Kustomization,
    Chart,
    Program,
    Manifests(Vec<Node>),
}

pub fn find(repository: &Repository) -> Found {
    let (mut found, environments) = (Found::default(), tanka::Environments::of(repository));
    for (path, unit) in units(repository) {
        let mut app = app_at(repository, &path, &unit);
        match unit {
            Unit::Chart => found.apps.extend(charts::apps(repository, &path, app)),
            Unit::Program => found.apps.extend(environments.apps(&path, app)),
            Unit::Kustomization => found.apps.push(looked_at(repository, app)),
            Unit::Manifests(sources) => {
                app.sources = sources;
                found.apps.push(looked_at(repository, app));
            }
        }
    }
    found
}

/// The directories and files that would be apps if no document said what is deployed.
pub fn paths(repository: &Repository) -> Vec<PathBuf> {
    units(repository).into_keys().collect()
}

/// Without those that hold a controller's documents.
fn units(repository: &Repository) -> BTreeMap<PathBuf, Unit> {
    let scan = &repository.scan;
    let charts: Vec<(&PathBuf, Reach)> = scan.charts.iter().map(|chart| (chart, Reach::of(chart))).collect();
    let users = || repository.top_kustomizations.values().chain(charts.iter().map(|(_, reach)| reach));
    let is_part = |chart: &Path| {
        users().any(|reach| reach.charts.iter().any(|used| chart.starts_with(used)))
            || settings(&chart.join("Chart.yaml")).text("type") == "library"
            || tanka::root_of(repository, chart).is_some_and(|root| scan.programs.iter().any(|it| it.starts_with(root)))
    };
    let is_plain = |reach: &Reach| !repository.holds_controller_documents(reach);
    let mut units = BTreeMap::new();
    let tops = repository.top_kustomizations.iter().filter(|(_, reach)| is_plain(reach));
    units.extend(tops.map(|(path, _)| (path.clone(), Unit::Kustomization)));
    let charts = charts.iter().filter(|(chart, reach)| !is_part(chart) && is_plain(reach));
    units.extend(charts.map(|(path, _)| ((*path).clone(), Unit::Chart)));
    let programs = scan.programs.iter().filter(|it| tanka::is_environment(repository, it));
    units.extend(programs.map(|path| (path.clone(), Unit::Program)));
    for (path, sources) in directories::find(repository) {
        units.entry(path).or_insert(Unit::Manifests(sources));
    }
    units
}

/// The path says which app it is, and for which environment.
fn app_at(repository: &Repository, path: &Path, unit: &Unit) -> App {
    let mut steps = paths::parts(path.strip_prefix(&repository.directory).unwrap_or(path));
    let is_variant = |index: &usize| *index > 0 && VARIANTS.contains(&steps[index - 1].as_str());
    let directory = |index: usize| steps[..=index].iter().fold(repository.directory.clone(), |it, step| it.join(step));
    let named = (0..steps.len()).find(|index| is_for_an_environment(&directory(*index)));
    let variant = named.or_else(|| match unit {
        Unit::Program => steps.len().checked_sub(1).filter(|_| tanka::is_variant(repository, path)),
        _ => (0..steps.len()).find(is_variant),
    });
    let is_whole_name = variant.is_some_and(|index| is_variant(&index));
    let cluster = variant.map(|index| {
        let step = steps[index].clone();
        let environment =
            paths::environment_in(&step).filter(|it| !is_whole_name && step.ends_with(it)).unwrap_or(&step);
        steps[index] = format!("{}*", &step[..step.len() - environment.len()]);
        environment.to_owned()
    });
    let from = match steps.join("/").as_str() {
        "" => ".".into(),
        "*" => "./*".into(),
        path => path.to_owned(),
    };
    steps.retain(|step| step != "*" && !VARIANTS.contains(&step.as_str()) && !NAMELESS.split(' ').any(|it| it == step));
    if steps.is_empty() {
        let above = paths::parts(&repository.directory);
        steps.extend(above.into_iter().rfind(|step| !NAMELESS.split(' ').any(|it| it == step)));
    }
    let mut names: Vec<String> = (0..steps.len()).rev().map(|start| steps[start..].join("-")).collect();
    names.push(format!("{}-{}", steps.join("-"), paths::file_name(path)));
    App {
        from,
        position: Some(files::whole(path)),
        names,
        cluster,
        sources: vec![map([("path", repository.name(path).into())])],
        ..App::default()
    }
}

/// `speed-test` is an app's name, unless a `speed-dev` or the like lies beside it.
fn is_for_an_environment(directory: &Path) -> bool {
    let name = paths::file_name(directory);
    let Some(word) = paths::environment_in(&name) else { return false };
    let is_sibling = |other: &PathBuf| {
        let rest = |start| paths::file_name(other).strip_prefix(start).is_some_and(paths::is_environment);
        other != directory && name.strip_suffix(word).is_some_and(rest)
    };
    word == name || paths::is_unmistakable(word) || children(paths::parent(directory)).iter().any(is_sibling)
}

fn looked_at(repository: &Repository, mut app: App) -> App {
    let mut is_whole = true;
    for index in 0..app.sources.len() {
        let sight = app.look(index, repository);
        app.objects.extend(sight.objects.iter().cloned());
        is_whole &= sight.is_whole();
    }
    if is_whole && app.objects.is_empty() {
        app.state = State::Empty;
    }
    app.fields.put("namespace", sole_namespace(&app.objects));
    app
}

/// Empty unless all that could have a namespace have the same.
fn sole_namespace(objects: &[Object]) -> String {
    let mut namespaces =
        objects.iter().filter(|it| !windlass_render::kustomize::is_cluster_scoped(it)).map(Object::namespace);
    let first = namespaces.next().unwrap_or_default();
    if namespaces.all(|it| it == first) && paths::label(first) == first { first.to_owned() } else { String::new() }
}
