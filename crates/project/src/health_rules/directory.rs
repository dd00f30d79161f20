//! Finds the health rules in a directory: scripts in Argo CD's layout, and files of rules.

use std::path::Path;

use windlass_manifest::Diagnostic;
use windlass_render::{Folder, files};

use super::list::List;
use super::{Problems, argocd, file};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Reads all that holds rules, and passes over the rest. A directory without any is an error.
pub(super) fn read(folder: &Folder, directory: &Path) -> Result<List, Problems> {
    // The other files of a repository that has such a directory are about other things.
    let nested = directory.join(argocd::DIRECTORY);
    let root = if nested.is_dir() { &nested } else { directory };

    let mut lists = Vec::new();
    for path in folder.files(root)? {
        if path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension == *known)) {
            lists.extend(file::read_documents(&folder.read_text(&path)?, files::name(&path))?);
        }
    }
    let scripts = argocd::read_directory(folder, root)?;
    if lists.is_empty() && scripts.is_empty() {
        let problem = Diagnostic::error(format!("the directory {} holds no health rules", files::name(directory)));
        return Err(problem.hint("put files of rules right into it, or scripts as GROUP/KIND/health.lua").into());
    }
    lists.push(List::of_rules(scripts));
    Ok(List::joined(lists))
}
