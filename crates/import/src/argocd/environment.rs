//! Argo CD's build environment, whose variables may stand in the settings of a source.

use std::sync::LazyLock;

use regex::Regex;
use windlass_formats::project::Place;
use windlass_manifest::Diagnostic;

use super::source::{Sources, Wanted};

/// A variable as Go's `os.Expand` finds it.
static VARIABLE: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r"\$(?:\{([^}]*)\}|([-*#$@!?0-9])|([0-9A-Za-z_]+))"));

pub struct Environment<'a> {
    pub sources: &'a Sources<'a>,
    pub source: &'a Wanted,
    /// Where the source's files lie. A chart of a repository has no place.
    pub place: Option<&'a Place>,
}

impl Environment<'_> {
    pub fn expand(&self, text: &str) -> Result<String, Diagnostic> {
        expand(text, |name| self.value(name))
    }

    fn value(&self, name: &str) -> Result<String, Diagnostic> {
        let Sources { document, spec, .. } = self.sources;
        let short = |length: usize| self.revision().map(|revision| revision.chars().take(length).collect());
        Ok(match name {
            "ARGOCD_APP_NAME" => document.name().into(),
            "ARGOCD_APP_NAMESPACE" => spec.destination.namespace.clone(),
            "ARGOCD_APP_PROJECT_NAME" => spec.project.clone(),
            "ARGOCD_APP_SOURCE_PATH" => self.source.path.clone(),
            "ARGOCD_APP_SOURCE_REPO_URL" => self.source.repo_url.clone(),
            "ARGOCD_APP_SOURCE_TARGET_REVISION" => self.source.revision().into(),
            "ARGOCD_APP_REVISION" => self.revision()?,
            "ARGOCD_APP_REVISION_SHORT" => short(7)?,
            "ARGOCD_APP_REVISION_SHORT_8" => short(8)?,
            _ => String::new(),
        })
    }

    fn revision(&self) -> Result<String, Diagnostic> {
        let commit = self.place.map(|place| self.sources.reader.commit_of(place)).transpose()?.flatten();
        let missing = || Diagnostic::error("it uses ARGOCD_APP_REVISION, and its source is at no commit");
        commit.filter(|commit| !commit.is_empty()).ok_or_else(|| missing().hint("write the value out"))
    }
}

/// A variable that Argo CD does not define is empty, and `$$` is a dollar.
fn expand(text: &str, value: impl Fn(&str) -> Result<String, Diagnostic>) -> Result<String, Diagnostic> {
    let mut expanded = String::new();
    let mut end = 0;
    for found in VARIABLE.iter().flat_map(|pattern| pattern.captures_iter(text)) {
        let (whole, name) = (found.get_match(), found.iter().skip(1).flatten().next().map_or("", |it| it.as_str()));
        expanded += &text[end..whole.start()];
        expanded += &if name == "$" { name.into() } else { value(name)? };
        end = whole.end();
    }
    Ok(expanded + &text[end..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_found_as_go_finds_them() {
        for (text, want) in [("a${X}b$X-c", "a1b1-c"), ("$Y.$$X", ".$X"), ("$2a$10$X", "a01"), ("a$ é$", "a$ é$")] {
            assert_eq!(expand(text, |name| Ok(if name == "X" { "1" } else { "" }.into())).unwrap(), want);
        }
    }
}
