//! Which files of a directory are read.

use std::path::Path;

use regex::Regex;
use windlass_formats::project::Directory;
use windlass_manifest::{Diagnostic, Node};

use super::Ignored;
use crate::glob::{self, Flavor};

/// The default takes all.
#[derive(Default)]
pub(crate) struct Filter {
    pub(super) is_shallow: bool,
    /// Hidden files and directories are read too, as the controllers read them.
    pub(super) takes_hidden: bool,
    pub(super) ignored: Option<Ignored>,
    include: Option<Regex>,
    exclude: Option<Regex>,
}

impl Filter {
    /// `written` is the source that `directory` is a field of.
    pub fn new(directory: &Directory, written: &Node) -> Result<Self, Diagnostic> {
        let compile = |field: &str, pattern: &Option<String>| {
            let pattern = pattern.as_deref().filter(|pattern| !pattern.is_empty());
            let regex = pattern.map(|pattern| Regex::new(&format!("^{}$", glob::to_regex(pattern, Flavor::Paths))));
            regex.transpose().map_err(|_| {
                Diagnostic::error(format!("`{field}` is not a valid pattern"))
                    .at(written.at(&["directory", field]).and_then(|node| node.position))
                    .hint("close each `[` and `{`, as in {*.yaml,env-[a-z]/*}")
            })
        };
        Ok(Self {
            is_shallow: directory.recurse == Some(false),
            include: compile("include", &directory.include)?,
            exclude: compile("exclude", &directory.exclude)?,
            ..Self::default()
        })
    }

    pub fn with_hidden(self) -> Self {
        Self { takes_hidden: true, ..self }
    }

    pub fn ignoring(self, ignored: Ignored) -> Self {
        Self { ignored: Some(ignored), ..self }
    }

    pub(super) fn takes(&self, relative: &Path) -> bool {
        let matches = |regex: &Regex| regex.is_match(&relative.to_string_lossy());
        self.include.as_ref().is_none_or(matches) && !self.exclude.as_ref().is_some_and(matches)
    }
}
