//! A chart's content as an input of its rendering: its digest, and what its text shows that it may ask for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::Regex;
use sha2::{Digest, Sha256};
use windlass_manifest::Diagnostic;

use super::contents;
use crate::glob::{self, Flavor};
use crate::io::fence::Fence;
use crate::io::files;

/// The files beside `templates/` and `crds/` that shape a rendering even if no template reads them.
const SETTINGS: [&str; 3] = ["Chart.yaml", "requirements.yaml", "values.yaml"];

type Pattern = LazyLock<Option<Regex>>;

static FILES: Pattern = LazyLock::new(|| Regex::new(r#"[."`]Files"#).ok());
static ACTION: Pattern = LazyLock::new(|| Regex::new(r#"(?s-u)\{\{("(\\.|[^"\\\n])*"|`[^`]*`|.)*?\}\}"#).ok());
static CHANCE: Pattern = LazyLock::new(|| {
    Regex::new(r"(?-u)\b(rand[A-Z]|gen[A-Z]|(uuidv4|htpasswd|bcrypt|shuffle|encryptAES|keys|values)\b)").ok()
});
static CLOCK: Pattern = LazyLock::new(|| Regex::new(r"(?-u)\bnow\b").ok());
static HASHING: Pattern = LazyLock::new(|| Regex::new("htpasswd|bcrypt|encryptAES|sha[0-9]+sum").ok());
static DISCOVERY: Pattern = LazyLock::new(|| Regex::new("APIVersions|lookup").ok());
static API: Pattern = LazyLock::new(|| {
    Regex::new(r"(?-u)\b([a-z][a-z0-9.-]*/)?v[0-9]+((alpha|beta)[0-9]+)?(/[A-Z][A-Za-z0-9]*)?\b").ok()
});

fn is_in(pattern: &Pattern, text: &[u8]) -> bool {
    pattern.as_ref().is_none_or(|pattern| pattern.is_match(text))
}

fn matches<'a>(pattern: &'a Pattern, text: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    pattern.iter().flat_map(move |pattern| pattern.find_iter(text)).map(|found| found.as_bytes())
}

/// The files that can make a difference to a rendering, by their paths within the chart.
pub(super) struct Chart {
    pub files: BTreeMap<String, Vec<u8>>,
    pub digest: [u8; 32],
}

/// What a chart's text, with its values, may ask for. Values count, since `tpl` runs them.
pub(super) struct Needs {
    pub chance: bool,
    pub clock: bool,
    /// Set if the chart makes salted hashes: the quoted texts in the actions that do.
    pub hashing: Option<Vec<String>>,
    pub apis: BTreeSet<String>,
}

impl Chart {
    /// `values` is the text of all that the chart is given.
    pub fn read(path: &Path, values: &str) -> Result<Self, Diagnostic> {
        let mut files = read_files(path, is_always_read)?;
        if files.values().any(|bytes| is_in(&FILES, bytes)) || is_in(&FILES, values.as_bytes()) {
            // A lock holds the time at which it was made.
            files.extend(read_files(path, |path| !is_always_read(path) && !path.ends_with("Chart.lock"))?);
        }
        let mut digest = Sha256::new();
        for (path, bytes) in &files {
            digest.update(format!("{path}\0{}\0", bytes.len()));
            digest.update(bytes);
        }
        Ok(Self { files, digest: digest.finalize().into() })
    }

    /// Whether the chart's text or its values name `lookup` or `APIVersions`.
    pub fn may_ask_cluster(&self, values: &str) -> bool {
        let files = self.files.iter().filter(|(path, _)| !(is_crd_file(path) || path.ends_with(".md")));
        files.map(|(_, bytes)| bytes.as_slice()).chain([values.as_bytes()]).any(|text| is_in(&DISCOVERY, text))
    }

    pub fn needs(&self, values: &str) -> Needs {
        let files = self.files.iter().filter(|(path, _)| !(is_crd_file(path) || path.ends_with(".md")));
        let texts: Vec<_> = files.map(|(_, bytes)| bytes.as_slice()).chain([values.as_bytes()]).collect();
        let actions: Vec<_> = texts.iter().flat_map(|text| matches(&ACTION, text)).collect();
        let calls = |pattern| actions.iter().any(|action| is_in(pattern, action));
        let mut apis = BTreeSet::new();
        if calls(&DISCOVERY) {
            let named = texts.iter().flat_map(|text| matches(&API, text));
            apis.extend(named.map(|name| String::from_utf8_lossy(name).into_owned()));
        }
        let quoted = actions
            .iter()
            .filter(|action| is_in(&HASHING, action))
            .flat_map(|it| it.split(|c| *c == b'"').skip(1).step_by(2));
        let hashing = calls(&HASHING).then(|| quoted.map(|text| String::from_utf8_lossy(text).into_owned()).collect());
        Needs { chance: calls(&CHANCE), clock: calls(&CLOCK), hashing, apis }
    }
}

/// Whether a file is in the `crds/` of the chart, or of a chart within it.
pub(super) fn is_crd_file(path: &str) -> bool {
    within_own_chart(path).starts_with("crds/")
}

/// Whether a file is among the [`SETTINGS`] of the chart, or of a chart within it. A template of such a name is not.
pub(super) fn is_setting(path: &str) -> bool {
    SETTINGS.contains(&within_own_chart(path))
}

fn within_own_chart(path: &str) -> &str {
    match path.strip_prefix("charts/").and_then(|rest| rest.split_once('/')) {
        Some((_, within)) => within_own_chart(within),
        None => path,
    }
}

fn is_always_read(path: &Path) -> bool {
    path.iter().any(|part| part == "templates" || part == "crds")
        || SETTINGS.iter().chain(&["values.schema.json"]).any(|name| path.ends_with(name))
}

fn read_files(chart: &Path, is_wanted: impl Fn(&Path) -> bool) -> Result<BTreeMap<String, Vec<u8>>, Diagnostic> {
    let ignored = Ignored::of(&files::read_text(&chart.join(".helmignore")).unwrap_or_default());
    let mut files = BTreeMap::new();
    contents::walk(
        chart,
        &Fence::default(),
        &|path, is_directory| ignored.has(path, is_directory),
        &mut |path, read| {
            if is_wanted(path) {
                files.insert(path.to_string_lossy().replace('\\', "/"), read()?);
            }
            Ok(())
        },
    )?;
    Ok(files)
}

/// The rules of a `.helmignore`. Where one is in doubt it is left out, which at worst renders a chart needlessly.
struct Ignored(Vec<Rule>);

struct Rule {
    /// A pattern for each part of a path. A single one is for a name at any depth, unless the rule is rooted.
    parts: Vec<regex::Regex>,
    is_rooted: bool,
    is_for_directories: bool,
}

impl Ignored {
    fn of(text: &str) -> Self {
        let lines = || text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let is_understood = !lines().any(|line| line.starts_with('!'));
        let rule = |line: &str| {
            let pattern = line.strip_suffix('/').unwrap_or(line);
            let compile = |part| regex::Regex::new(&format!("^{}$", glob::to_regex(part, Flavor::Longest))).ok();
            let parts = pattern.strip_prefix('/').unwrap_or(pattern).split('/').map(compile).collect::<Option<_>>()?;
            Some(Rule { parts, is_rooted: pattern.contains('/'), is_for_directories: line.ends_with('/') })
        };
        Self(lines().filter(|line| is_understood && !line.contains("[!")).filter_map(rule).collect())
    }

    fn has(&self, path: &Path, is_directory: bool) -> bool {
        let names: Vec<_> = path.iter().map(|name| name.to_string_lossy()).collect();
        let has = |rule: &Rule| {
            let names = if rule.is_rooted { &names[..] } else { &names[names.len().saturating_sub(1)..] };
            (is_directory || !rule.is_for_directories)
                && names.len() == rule.parts.len()
                && rule.parts.iter().zip(names).all(|(pattern, name)| pattern.is_match(name))
        };
        // helm loads no hidden file of `templates/`, where editors keep theirs.
        let is_hidden_template =
            matches!(&names[..], [directory, name] if directory == "templates" && name.starts_with('.'));
        path.ends_with(".git") || is_hidden_template || self.0.iter().any(has)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_ignored_as_helm_ignores_them() {
        for (rules, path, is_directory, want) in [
            ("*.swp", "a/b.swp", false, true),
            ("ci/", "a/ci", true, true),
            ("ci/", "a/ci", false, false),
            ("/notes", "a/notes", false, false),
            ("docs/*.md", "docs/a.md", false, true),
            ("docs/*.md", "docs/a/b.md", false, false),
            ("*.md\n!README.md", "a.md", false, false),
            ("# *\n", "a", false, false),
            ("", "templates/.a.swp", false, true),
        ] {
            assert_eq!(Ignored::of(rules).has(Path::new(path), is_directory), want, "{rules:?} {path}");
        }
    }

    #[test]
    fn a_template_is_no_setting_whatever_its_name() {
        for (path, want) in [
            ("values.yaml", true),
            ("charts/db/charts/common/Chart.yaml", true),
            ("templates/requirements.yaml", false),
            ("charts/db/templates/values.yaml", false),
        ] {
            assert_eq!(is_setting(path), want, "{path}");
        }
    }

    #[test]
    fn what_a_chart_needs_is_told_from_its_actions() {
        let needs = |text: &str, values| {
            let chart = Chart { files: [("templates/a.yaml".into(), text.into())].into(), digest: [0; 32] };
            let Needs { chance, clock, apis, .. } = chart.needs(values);
            (chance, clock, Vec::from_iter(apis).join(" "))
        };
        assert_eq!(needs("# now randAlpha {{ .Values.a }} apps/v1", ""), (false, false, "".into()));
        assert_eq!(needs("{{ tpl .Values.a . }}", "a: '{{ now }} {{\n genCA }}'"), (true, true, "".into()));
        assert!(needs(r#"{{ printf "{{ x }}%s" (randAlpha 8) }}"#, "").0);
        let guarded = r#"{{ if .Capabilities.APIVersions.Has "x.io/v1beta2/Pond" }}apiVersion: v1"#;
        assert_eq!(needs(guarded, "").2, "v1 x.io/v1beta2/Pond");
    }
}
