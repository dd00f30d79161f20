//! Reads health scripts where Argo CD keeps them: in the keys of `argocd-cm`, and in `resource_customizations`.

use std::path::Path;

use windlass_health::{Check, Code, Rule, is_core_kind, kind_key};
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Node};
use windlass_render::{Folder, files};

use super::text::FileText;
use super::{Problems, all, check_pattern};

/// The key whose value is YAML text with all scripts. Every other key about them starts with it.
pub(super) const CUSTOMIZATIONS: &str = "resource.customizations";
const SCRIPT_KEY_PREFIX: &str = "resource.customizations.health.";
const SCRIPT: &str = "health.lua";
pub(super) const DIRECTORY: &str = "resource_customizations";

/// The scripts in the `data` of the ConfigMap. One under a key of its own comes first, since it wins in Argo CD.
pub(super) fn read_settings(settings: &Node, text: FileText, file: FileName) -> Result<Vec<Rule>, Problems> {
    let mut rules = Vec::new();
    for (key, script) in settings.entries_at(&[]) {
        if let Some(group_and_kind) = key.strip_prefix(SCRIPT_KEY_PREFIX) {
            rules.extend(compile(&group_and_kind.replacen('_', "/", 1), script, text).transpose());
        }
    }
    match settings.get(CUSTOMIZATIONS) {
        Some(yaml_text) if yaml_text.as_str().is_some() => {
            let outer = text.code(yaml_text);
            let inner = FileText::of_string(&outer);
            let locate = |problem: Diagnostic| {
                let position = problem.position.map(|position| inner.in_file(position));
                problem.at(position)
            };
            for document in yaml::parse(&outer.text, file, Dialect::Settings).map_err(locate)? {
                rules.extend(read_customizations(&document, inner));
            }
        }
        // The values of a chart may hold the map itself.
        Some(map) => rules.extend(read_customizations(map, text)),
        None => {}
    }
    all(rules)
}

/// Reads a map from `GROUP/KIND` to what Argo CD is told of that kind.
fn read_customizations(map: &Node, text: FileText) -> Vec<Result<Rule, Diagnostic>> {
    if map.as_map().is_none() && !map.is_null() {
        let problem = Diagnostic::error(format!("{CUSTOMIZATIONS} must be a map, not {}", map.type_name()));
        return vec![Err(problem.at(map.position.map(|position| text.in_file(position))))];
    }
    let mut rules = Vec::new();
    for (key, customization) in map.entries_at(&[]) {
        if let Some(script) = customization.get(SCRIPT) {
            rules.extend(compile(key, script, text).transpose());
        }
    }
    rules
}

/// Compiles the script for one of Argo CD's keys. An empty script is no rule, as for Argo CD.
fn compile(key: &str, script: &Node, text: FileText) -> Result<Option<Rule>, Diagnostic> {
    let position = script.position.map(|position| text.in_file(position));
    if script.is_null() || script.as_str() == Some("") {
        return Ok(None);
    }
    if script.as_str().is_none() {
        let problem = Diagnostic::error(format!("a health script must be a string, not {}", script.type_name()));
        return Err(problem.at(position).hint("write `|` after the key, and the script on the lines below"));
    }
    check_pattern(key).map_err(|problem| problem.at(position))?;
    Rule::new(pattern_of_key(key), Check::Lua(text.code(script))).map(Some)
}

/// Argo CD's key for a kind of the core group has no slash, so `*/*` leaves those out, and `*` does not.
fn pattern_of_key(key: &str) -> String {
    match key.split_once('/') {
        Some(("*", kind)) => kind_key("?*", kind),
        Some(_) => key.to_owned(),
        None if key.starts_with('*') || key.contains('.') => key.to_owned(),
        None => kind_key("", key),
    }
}

/// Reads `GROUP/KIND/health.lua`, and `KIND/health.lua` for the core group. In them `_` stands for `*`.
pub(super) fn read_directory(folder: &Folder, root: &Path) -> Result<Vec<Rule>, Problems> {
    let mut rules = Vec::new();
    for group in folder.subdirectories(root)? {
        for kind in folder.subdirectories(&group)?.iter().chain([&group]) {
            let file = kind.join(SCRIPT);
            if file.exists() {
                let key = kind.strip_prefix(root).unwrap_or(kind).to_string_lossy().replace('_', "*");
                rules.push(compile_file(folder, &key, &file));
            }
        }
    }
    all(rules)
}

fn compile_file(folder: &Folder, key: &str, file: &Path) -> Result<Rule, Diagnostic> {
    check_pattern(key).map_err(|problem| problem.at(files::whole(file)))?;
    if !key.contains(['/', '*']) && !is_core_kind(key) {
        let problem = Diagnostic::error(format!("this script is for no kind: the core group has no {key}"));
        let hint = "name the directory that holds it as GROUP/KIND/health.lua, which may be the one above";
        return Err(problem.at(files::whole(file)).hint(hint));
    }
    let text = folder.read_text(file)?.into();
    let code = Code { text, file: (*files::name(file).text()).into(), line: 1, is_folded: false };
    Rule::new(pattern_of_key(key), Check::Lua(code))
}
