//! The helmfiles of a repository, and their environments.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use windlass_import::Tool;
use windlass_render::files;

use super::entries::Entry;
use crate::notes::{Notes, note};
use crate::paths;
use crate::repository::{Repository, children};

/// One for each helmfile and environment.
pub fn entries(repository: &Repository, notes: &mut Notes) -> Vec<Entry> {
    let mut entries = Vec::new();
    for path in outermost(repository) {
        let name = repository.name(&path);
        notes.assumptions.push(note(&name, None, "helmfile has not been run; `windlass apps` lists its releases"));
        let text = text_of(&path);
        let places = BTreeSet::from([paths::parent(&path).to_owned()]);
        let entry = Entry { tool: Tool::Helmfile, source: name.into(), places, ..Entry::default() };
        let environments = environments_in(&text);
        for (environment, has_context) in &environments {
            let cluster = (!has_context).then(|| environment.clone());
            entries.push(Entry { environment: Some(environment.clone()), cluster, ..entry.clone() });
        }
        entries.extend(environments.is_empty().then_some(entry));
    }
    entries
}

/// Beside a controller, a helmfile usually installs what that needs to start.
pub fn list_as_left_out(repository: &Repository, notes: &mut Notes) {
    for path in outermost(repository) {
        let name = repository.name(&path);
        let text =
            format!("it is not included beside a controller's documents; to deploy it, add {{helmfile: {name}}}");
        notes.not_carried_over.push(note(&name, None, &text));
    }
}

/// The helmfiles that lie below another one are taken for parts of that.
fn outermost(repository: &Repository) -> Vec<PathBuf> {
    let whole = |file: &PathBuf| {
        if paths::parent(file).ends_with("helmfile.d") { paths::parent(file).to_owned() } else { file.clone() }
    };
    let all: BTreeSet<PathBuf> = repository.scan.helmfiles.iter().map(whole).collect();
    let is_part = |path: &PathBuf| {
        let is_above =
            |other: &&PathBuf| paths::parent(other) != paths::parent(path) && path.starts_with(paths::parent(other));
        all.iter().filter(is_above).any(|other| text_of(other).contains("helmfiles:"))
    };
    all.iter().filter(|path| !is_part(path)).cloned().collect()
}

/// The text of a helmfile, with that of a file of environments beside it.
fn text_of(path: &Path) -> String {
    let is_of_environments = |file: &PathBuf| paths::file_name(file).starts_with("environments.");
    let beside = children(paths::parent(path)).into_iter().filter(is_of_environments);
    let files = children(path).into_iter().chain([path.to_owned()]).chain(beside).filter(|file| file.is_file());
    files.map(|file| files::read_text(&file).unwrap_or_default() + "\n").collect()
}

/// The keys under `environments`, but for `default`, each with whether the helmfile names its context.
///
/// A helmfile is a template, so it is read line by line.
fn environments_in(text: &str) -> BTreeMap<String, bool> {
    let mut found = BTreeMap::new();
    let mut has_context_for_all = false;
    // The indentation of the keys, once the block has begun and has shown it.
    let mut block: Option<Option<usize>> = None;
    let mut current = None;
    for line in text.lines().filter(|line| !line.trim().is_empty() && !line.trim().starts_with('#')) {
        let indentation = line.len() - line.trim_start().len();
        if indentation == 0 {
            block = (line.trim_end() == "environments:").then_some(None);
            current = None;
        } else if block.as_mut().is_some_and(|of_keys| *of_keys.get_or_insert(indentation) == indentation) {
            current = line.trim().split(':').next().map(|key| key.trim_matches(['"', '\'']));
        }
        match current {
            Some(key) => *found.entry(key.to_owned()).or_default() |= line.contains("kubeContext"),
            None => has_context_for_all |= line.contains("kubeContext"),
        }
    }
    found.retain(|key, _| key != "default" && paths::label(key) == key.replace(['_', '.'], "-"));
    found.values_mut().for_each(|has_context| *has_context |= has_context_for_all);
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn environments_are_the_keys_of_their_block() {
        let text = "environments:\n  default: {}\n  # old\n  prod:\n    kubeContext: a\n  'eu_1':\n  {{ .X }}:\n---\nreleases:\n  name: a\n";
        assert_eq!(Vec::from_iter(environments_in(text)), [("eu_1".into(), false), ("prod".into(), true)]);
    }
}
