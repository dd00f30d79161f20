//! Finds the manifests below a directory, in the same order on every machine.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use windlass_manifest::Diagnostic;

use super::Filter;
use crate::io::fence::Fence;
use crate::io::files;
use crate::io::reads::Look;
use crate::sources::detect::{self, Kind};

/// The settings of sops and Argo CD, which nobody expects to be deployed.
const SETTINGS: [&str; 2] = [".sops.yaml", ".argocd-source.yaml"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Manner {
    /// A directory of another kind is refused.
    Plain,
    /// Only files count, and jsonnet ones too.
    ArgoCd,
    /// YAML files, and directories with a kustomization.
    Flux,
}

pub(super) struct Walk<'a> {
    pub root: &'a Path,
    pub manner: Manner,
    pub filter: &'a Filter,
    pub fence: &'a Fence,
}

#[derive(Default)]
pub(super) struct Found {
    pub paths: Vec<PathBuf>,
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

impl Walk<'_> {
    pub fn run(&self) -> Found {
        let mut found = Found::default();
        let mut visited = HashSet::new();
        let mut pending = vec![self.root.to_owned()];
        while let Some(path) = pending.pop() {
            let is_root = path == self.root;
            let is_hidden = !is_root && self.is_hidden(&path);
            if !path.is_dir() {
                self.consider_file(path, is_hidden, &mut found);
            } else if is_hidden || (self.filter.is_shallow && !is_root) {
                continue;
            } else if let Err(problem) = self.fence.check(&path) {
                let position = if is_root { None } else { Some(files::whole(&path)) };
                found.errors.push(problem.at(position));
            } else if self.manner == Manner::Flux && detect::kind_of(&path) == Kind::Kustomization {
                if self.takes(&path.join("kustomization.yaml")) {
                    found.paths.push(path);
                }
            } else {
                match self.entries(&path, &mut visited) {
                    Ok(entries) => pending.extend(entries.into_iter().rev()),
                    Err(problem) => found.errors.push(problem),
                }
            }
        }
        found
    }

    fn is_hidden(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default();
        if self.filter.takes_hidden { name == ".git" } else { name.as_encoded_bytes().starts_with(b".") }
    }

    fn takes(&self, path: &Path) -> bool {
        self.filter.takes(path.strip_prefix(self.root).unwrap_or(path))
            && !self.filter.ignored.as_ref().is_some_and(|ignored| ignored.has(path))
    }

    /// Nothing for a directory that a link has led to before.
    fn entries(&self, directory: &Path, visited: &mut HashSet<PathBuf>) -> Result<Vec<PathBuf>, Diagnostic> {
        let unreadable = |why: io::Error| files::unreadable(directory, why);
        if !visited.insert(directory.canonicalize().map_err(unreadable)?) {
            return Ok(Vec::new());
        }
        let kind = detect::kind_of(directory);
        if kind != Kind::Plain && self.manner == Manner::Plain {
            return Err(Diagnostic::error(format!("{kind} lies within a directory of plain manifests"))
                .at(files::whole(directory))
                .hint("name it as a source of its own, and name the plain files or their directories beside it"));
        }
        self.fence.note(Look::Manifests, directory);
        let listed = fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = listed.map_err(unreadable)?;
        paths.sort();
        Ok(paths)
    }

    /// A file that is left out although it may hold objects gets a warning, since they would be pruned.
    fn consider_file(&self, path: PathBuf, is_hidden: bool, found: &mut Found) {
        let extensions: &[&str] = match self.manner {
            Manner::Flux => &["yaml", "yml"],
            Manner::Plain | Manner::ArgoCd => &["yaml", "yml", "json", "jsonnet"],
        };
        if !files::has_extension(&path, extensions) || !self.takes(&path) {
            return;
        }
        // The controllers know these extensions in small letters only.
        if self.filter.takes_hidden && !path.extension().is_some_and(|found| extensions.iter().any(|it| found == *it)) {
            return;
        }
        if SETTINGS.iter().any(|name| path.ends_with(name)) || (self.filter.takes_hidden && is_for_a_tool(&path)) {
            return;
        }
        let reason = if files::has_extension(&path, &["jsonnet"]) && self.manner == Manner::Plain {
            "jsonnet is not run as part of a plain directory"
        } else if is_hidden {
            "a hidden file is left out"
        } else if let Err(problem) = self.fence.check(&path) {
            found.errors.push(problem.at(files::whole(&path)));
            return;
        } else if path.exists() && !path.is_file() {
            // Reading a named pipe would wait for ever. A dangling link goes on, to be reported as unreadable.
            "what is not a regular file is left out"
        } else {
            found.paths.push(path);
            return;
        };
        found
            .warnings
            .push(Diagnostic::warning(reason).at(files::whole(&path)).hint("to render it, name it as a source"));
    }
}

/// Whether a file in a controller's directory is the project's own, or holds Argo CD's settings for one Application.
fn is_for_a_tool(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name == windlass_formats::project::FILE_NAME || name.starts_with(".argocd-source-")
}
