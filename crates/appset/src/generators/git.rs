//! The `git` generator, for directories and for files.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use regex::Regex;
use windlass_manifest::{Diagnostic, Node};

use super::{Generators, glob, list};
use crate::fields;
use crate::limits::STEP;
use crate::template::normalize;
use crate::value::{Entries, Value, flatten, parse_yaml};

/// The paths of a repository at one revision, sorted.
pub struct Repository {
    files: Arc<[String]>,
    /// Without those that start with a dot, and those within them.
    directories: Vec<String>,
}

impl Repository {
    fn new(files: Arc<[String]>) -> Self {
        let mut directories = BTreeSet::new();
        for file in files.iter() {
            let parents = file.match_indices('/').map(|(end, _)| &file[..end]);
            directories.extend(parents.take_while(|parent| !basename(parent).starts_with('.')));
        }
        let directories = directories.into_iter().map(str::to_owned).collect();
        Self { files, directories }
    }
}

impl Generators<'_> {
    pub(super) fn git(&self, settings: &Node) -> Result<Vec<Entries>, Diagnostic> {
        let url = fields::string(fields::required(settings, "repoURL")?, "`repoURL`")?;
        let revision = fields::text(settings, "revision")?;
        let directories = fields::list(settings, "directories")?;
        let files = fields::list(settings, "files")?;
        if directories.is_empty() && files.is_empty() {
            return Err(Diagnostic::error("a git generator needs `directories` or `files`"));
        }
        let repository = self.repository(url, revision)?;

        let mut found = Vec::new();
        if !directories.is_empty() {
            for directory in self.matching(&repository.directories, directories, glob::for_directories)? {
                self.push(&mut found, self.with_path(Entries::new(), directory, None, settings)?)?;
            }
            return Ok(found);
        }
        for path in self.matching(&repository.files, files, glob::for_files)? {
            let (directory, name) = path.rsplit_once('/').unwrap_or((".", path));
            let text = self.world.read(url, revision, path)?;
            self.renderer.spend(text.len())?;
            let content = parse_yaml(&text, path)?;
            for item in content.as_list().unwrap_or(std::slice::from_ref(&content)) {
                let mut parameters = list::entries(item, "the parameters of a git generator")?;
                if !self.renderer.is_go() {
                    parameters = flatten(&parameters).into_iter().map(|(key, text)| (key, text.into())).collect();
                }
                self.push(&mut found, self.with_path(parameters, directory, Some(name), settings)?)?;
            }
        }
        Ok(found)
    }

    fn repository(&self, url: &str, revision: &str) -> Result<Rc<Repository>, Diagnostic> {
        let key = (url.to_owned(), revision.to_owned());
        if let Some(known) = self.repositories.borrow().get(&key) {
            return Ok(known.clone());
        }
        let repository = Rc::new(Repository::new(self.world.files(url, revision)?));
        self.repositories.borrow_mut().insert(key, repository.clone());
        Ok(repository)
    }

    /// The paths that one of `patterns` includes and none excludes.
    fn matching<'p>(
        &self,
        paths: &'p [String],
        patterns: &[Node],
        compile: fn(&str) -> Option<Regex>,
    ) -> Result<BTreeSet<&'p str>, Diagnostic> {
        let mut included = BTreeSet::new();
        let mut excluded = BTreeSet::new();
        for entry in patterns {
            fields::check_known(entry, "a git generator's path", &["path", "exclude"])?;
            let pattern = fields::string(fields::required(entry, "path")?, "`path`")?;
            self.renderer.spend(paths.len() + 100 * STEP)?;
            let regex = compile(pattern).ok_or_else(|| {
                Diagnostic::error(format!("{pattern:?} is not a valid pattern"))
                    .at(entry.position)
                    .hint("give a path from the repository's root, with `*`, `?` or `[a-z]`")
            })?;
            let matches = paths.iter().map(String::as_str).filter(|path| regex.is_match(path));
            if fields::flag(entry, "exclude")? {
                excluded.extend(matches);
            } else {
                included.extend(matches);
            }
        }
        Ok(&included - &excluded)
    }

    /// Adds the parameters that describe a directory or a file in it, and then the generator's `values`.
    fn with_path(
        &self,
        mut parameters: Entries,
        directory: &str,
        file: Option<&str>,
        settings: &Node,
    ) -> Result<Entries, Diagnostic> {
        let prefix = fields::text(settings, "pathParamPrefix")?;
        let mut path = Entries::new();
        for (key, name) in [("basename", Some(basename(directory))), ("filename", file)] {
            if let Some(name) = name {
                path.insert(key.into(), name.into());
                path.insert(format!("{key}Normalized").into(), normalize(name).into());
            }
        }
        if self.renderer.is_go() {
            path.insert("path".into(), directory.into());
            path.insert("segments".into(), Value::from_iter(directory.split('/')));
            let added = Entries::from([("path".into(), path.into())]);
            if prefix.is_empty() {
                parameters.extend(added);
            } else {
                parameters.insert(prefix.into(), added.into());
            }
        } else {
            let name = if prefix.is_empty() { "path".to_owned() } else { format!("{prefix}.path") };
            for (index, segment) in directory.split('/').enumerate() {
                parameters.insert(format!("{name}[{index}]").into(), segment.into());
            }
            self.add_strings(&mut parameters, &name, path);
            parameters.insert(name.into(), directory.into());
        }
        self.with_values(parameters, settings)
    }
}

fn basename(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}
