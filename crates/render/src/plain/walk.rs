//! Finds the manifests below a directory, in the same order on every machine.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use windlass_manifest::Diagnostic;

use crate::detect::{self, Kind};
use crate::files;

#[derive(Default)]
pub(super) struct Found {
    pub files: Vec<PathBuf>,
    /// Errors and warnings.
    pub problems: Vec<Diagnostic>,
}

pub(super) fn manifests_in(root: &Path) -> Found {
    let mut found = Found::default();
    let mut visited = HashSet::new();
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        let is_hidden = path != root && path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if !path.is_dir() {
            found.consider_file(path, is_hidden);
        } else if !is_hidden {
            match entries(&path, &mut visited) {
                Ok(entries) => pending.extend(entries.into_iter().rev()),
                Err(problem) => found.problems.push(problem),
            }
        }
    }
    found
}

/// Nothing for a directory that a link has led to before.
fn entries(directory: &Path, visited: &mut HashSet<PathBuf>) -> Result<Vec<PathBuf>, Diagnostic> {
    let unreadable = |why: io::Error| files::unreadable(directory, &why);
    if !visited.insert(directory.canonicalize().map_err(unreadable)?) {
        return Ok(Vec::new());
    }
    let kind = detect::kind_of(directory);
    if kind != Kind::Plain {
        return Err(Diagnostic::error(format!("{kind} lies within a directory of plain manifests"))
            .at(files::whole(directory))
            .hint("name it as a source of its own, and name the plain files or their directories beside it"));
    }
    let listed = fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listed.map_err(unreadable)?;
    paths.sort();
    Ok(paths)
}

impl Found {
    /// A file that is left out although it may hold objects gets a warning, since they would be pruned.
    fn consider_file(&mut self, path: PathBuf, is_hidden: bool) {
        let is_manifest = files::has_extension(&path, &["yaml", "yml", "json"]);
        let reason = match () {
            () if files::has_extension(&path, &["jsonnet"]) => "jsonnet is not run as part of a plain directory",
            () if !is_manifest => return,
            () if is_hidden => "a hidden file is left out",
            // Reading a named pipe would wait for ever. A dangling link goes on, to be reported as unreadable.
            () if path.exists() && !path.is_file() => "what is not a regular file is left out",
            () => return self.files.push(path),
        };
        self.problems
            .push(Diagnostic::warning(reason).at(files::whole(&path)).hint("to render it, name it as a source"));
    }
}
