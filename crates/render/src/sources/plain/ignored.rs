//! The files that Flux leaves out of a source: by default, by `.sourceignore`, and by the source's `ignore`.
//!
//! The rules look like git's, but the last that matches decides, even below a directory that is ignored.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use parking_lot::Mutex;

use crate::reader::Reader;

/// The YAML files of other tools, which Flux knows to be no manifests.
const DEFAULTS: &str = ".github/ .circleci/ .travis.yml .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml \
    codeship-services.yml codeship-steps.yml .goreleaser.yml .sops.yaml .flux.yaml";

type Rules = Arc<[Gitignore]>;

pub(crate) struct Ignored {
    root: PathBuf,
    defaults: Rules,
    of_source: Rules,
    /// The rules of each directory's `.sourceignore`, by the directory's path from the root.
    of_directories: Mutex<HashMap<PathBuf, Rules>>,
    reader: Reader,
}

impl Ignored {
    pub fn new(root: &Path, of_source: &str, reader: &Reader) -> Self {
        Self {
            root: root.to_owned(),
            defaults: compile(DEFAULTS.split(' ')),
            of_source: compile(of_source.lines()),
            of_directories: Mutex::default(),
            reader: reader.clone(),
        }
    }

    pub(super) fn has(&self, file: &Path) -> bool {
        let file = file.strip_prefix(&self.root).unwrap_or(file);
        let file = file.strip_prefix(".").unwrap_or(file);
        let of_directory = |directory: &Path| verdict(&self.rules_in(directory), file.strip_prefix(directory).ok()?);
        verdict(&self.of_source, file)
            .or_else(|| file.ancestors().skip(1).find_map(of_directory))
            .or_else(|| verdict(&self.defaults, file))
            .unwrap_or(false)
    }

    fn rules_in(&self, directory: &Path) -> Rules {
        let file = self.root.join(directory).join(".sourceignore");
        let read = || compile(self.reader.text_as_it_stands(&file).unwrap_or_default().lines());
        self.of_directories.lock().entry(directory.to_owned()).or_insert_with(read).clone()
    }
}

/// Each rule stands alone, since within one matcher a rule for a file would win over a later one for its directory.
/// A malformed rule matches nothing, as in Flux.
fn compile<'a>(lines: impl Iterator<Item = &'a str>) -> Rules {
    lines.filter_map(|line| GitignoreBuilder::new(".").add_line(None, line).ok()?.build().ok()).collect()
}

/// Whether the file is ignored, if any rule speaks of it or of a directory above it.
fn verdict(rules: &[Gitignore], file: &Path) -> Option<bool> {
    if file.has_root() {
        return None;
    }
    let mut matches = rules.iter().rev().map(|rule| rule.matched_path_or_any_parents(file, false));
    matches.find(|found| !found.is_none()).map(|found| found.is_ignore())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_rule_that_speaks_of_a_file_or_of_its_directory_decides() {
        for (rules, file, want) in [
            ("/*", "a/b.yaml", Some(true)),
            ("/*\n!/a/b", "a/b/c.yaml", Some(false)),
            ("!*.yaml\n/a", "a/b.yaml", Some(true)),
            ("/b", "a/b", None),
            ("b/", "a/b", None),
            ("b/", "a/b/c.yaml", Some(true)),
            ("# a\n*.y[a-z]ml", "a/b.yaml", Some(true)),
            ("a/*.yaml", "a/b/c.yaml", None),
            ("a/**/c.yaml", "a/c.yaml", Some(true)),
            ("a/c.yaml", "b/a/c.yaml", None),
        ] {
            assert_eq!(verdict(&compile(rules.lines()), Path::new(file)), want, "{rules} {file}");
        }
    }
}
