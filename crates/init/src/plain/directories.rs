//! Directories of plain manifests.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use windlass_manifest::Node;

use super::tanka;
use crate::fields::{map, when};
use crate::paths;
use crate::repository::{Reach, Repository, is_chart, kustomization_in};

/// Each with its sources. A directory takes in those below it, unless they hold anything but its further manifests.
pub fn find(repository: &Repository) -> Vec<(PathBuf, Vec<Node>)> {
    let loose = loose_manifests(repository);
    let mut by_directory: BTreeMap<&Path, Vec<&PathBuf>> = BTreeMap::new();
    loose.iter().for_each(|file| by_directory.entry(paths::parent(file)).or_default().push(file));
    let mut found = Vec::new();
    let mut taken: Option<&Path> = None;
    for (directory, files) in by_directory {
        if taken.is_some_and(|above| directory.starts_with(above)) {
            continue;
        }
        let source = |path: &Path, is_flat: bool| {
            map([
                ("path", repository.name(path).into()),
                ("directory", when(is_flat, map([("recurse", false.into())]))),
            ])
        };
        let is_clean = |source: &Node| {
            let reach = Reach::of_source(&repository.directory, source);
            let is_variant = |below: &PathBuf| below != directory && paths::is_environment(&paths::file_name(below));
            reach.files.is_subset(&loose)
                && !reach.directories.iter().any(is_variant)
                && (reach.directories.len() == 1 || repository.look(source, "").problem.is_none())
        };
        // The project's own file is about to lie there, and is no manifest.
        let can_be_named = directory != repository.directory;
        let sources = if can_be_named && is_clean(&source(directory, false)) {
            taken = Some(directory);
            vec![source(directory, false)]
        } else if can_be_named && is_clean(&source(directory, true)) {
            vec![source(directory, true)]
        } else {
            files.iter().map(|file| source(file, false)).collect()
        };
        found.push((directory.to_owned(), sources));
    }
    found
}

/// Those that are no part of a kustomization, a jsonnet project or a controller's documents.
fn loose_manifests(repository: &Repository) -> BTreeSet<PathBuf> {
    let scan = &repository.scan;
    let is_part = |file: &PathBuf| {
        let directory = paths::parent(file);
        kustomization_in(directory).is_some()
            || is_chart(directory)
            || repository.top_kustomizations.values().any(|reach| reach.files.contains(file))
            || scan.deploying.iter().any(|(deploying, _)| deploying == file)
            || tanka::root_of(repository, directory)
                .is_some_and(|root| scan.programs.iter().any(|it| it.starts_with(root)))
            || directory.ancestors().any(|above| scan.components.iter().any(|it| it == above))
    };
    scan.manifests.iter().filter(|file| !is_part(file)).cloned().collect()
}
