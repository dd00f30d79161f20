//! `helm template --output-dir`, which is how a chart is rendered against a cluster.

use std::collections::HashSet;
use std::path::{Component, Path};
use std::{fs, io};

use windlass_manifest::Diagnostic;

use super::contents::{self, File};
use super::program::no_scratch;
use crate::io::fence::Fence;
use crate::io::files;

/// Keeps secrets off the disk: each file that helm may write in `directory` becomes a link to its standard output.
/// Only on Linux can helm open a pipe in that way.
pub(super) fn divert(chart: &Path, directory: &Path) -> Result<(), Diagnostic> {
    if cfg!(target_os = "linux") {
        link_all(&contents::list(chart, &Fence::default())?, directory).map_err(no_scratch)?;
    }
    Ok(())
}

/// helm writes to `CHART/charts/SUBCHART/templates/FILE`, under names and aliases. They all lead to one directory here.
fn link_all(contents: &[File], directory: &Path) -> io::Result<()> {
    let shared = directory.with_extension("shared");
    fs::create_dir_all(directory).and_then(|()| fs::create_dir_all(&shared))?;
    link(directory, &shared, "charts".as_ref())?;
    for File { path, document } in contents {
        let aliases = document.items_at(&["dependencies"]).iter().filter_map(|it| it.str_at(&["alias"]));
        for name in aliases.chain(document.str_at(&["name"])).filter(|name| !name.contains('/')) {
            link(&shared, directory, name.as_ref())?;
        }
        let parts: Vec<_> = path.iter().collect();
        for start in (0..parts.len().saturating_sub(1)).filter(|at| parts[*at] == "templates" || parts[*at] == "crds") {
            link("/dev/stdout".as_ref(), &shared, &std::path::PathBuf::from_iter(&parts[start..]))?;
        }
    }
    Ok(())
}

fn link(target: &Path, directory: &Path, name: &Path) -> io::Result<()> {
    let place = directory.join(name);
    if !name.components().all(|part| matches!(part, Component::Normal(_))) || place.symlink_metadata().is_ok() {
        return Ok(());
    }
    place.parent().map_or(Ok(()), fs::create_dir_all)?;
    #[cfg(unix)]
    std::os::unix::fs::symlink(std::path::absolute(target)?, place)?;
    Ok(())
}

/// What helm has written: that which came through a link, and the files. It names one again for each document.
pub(super) fn collect(printed: &str, directory: &Path) -> Result<String, Diagnostic> {
    let mut text = String::new();
    let mut from_files = String::new();
    let mut seen = HashSet::new();
    for line in printed.split_inclusive('\n') {
        match line.strip_prefix("wrote ").map(|path| Path::new(path.trim_end_matches('\n'))) {
            Some(path) if path.starts_with(directory) => {
                if !path.is_symlink() && seen.insert(path) {
                    from_files += &files::read_text(path)?;
                }
            }
            _ => text += line,
        }
    }
    Ok(text + &from_files)
}
