//! Compiles a list as under `health`.

use std::collections::HashMap;

use windlass_formats::Written;
use windlass_formats::project::HealthEntry;
use windlass_health::{Check, Expressions, HealthRules, Rule, is_core_kind, kind_key};
use windlass_manifest::Diagnostic;

use super::text::FileText;
use super::{Problems, Source, all, check_pattern};

const FIELDS_OF_CEL: [&str; 3] = ["current", "failed", "inProgress"];

/// The rules of a list, a file or a directory, and the further sources that it names.
#[derive(Clone, Default)]
pub(super) struct List {
    pub rules: HealthRules,
    pub sources: Vec<Source>,
}

impl List {
    pub fn of_rules(rules: Vec<Rule>) -> Self {
        Self { rules: HealthRules::ranked(rules), sources: Vec::new() }
    }

    /// Makes one list of those of a file or a directory.
    pub fn joined(lists: Vec<Self>) -> Self {
        let mut rules = Vec::new();
        let mut sources = Vec::new();
        for list in lists {
            rules.extend(Vec::<Rule>::from(list.rules));
            sources.extend(list.sources);
        }
        Self { sources, ..Self::of_rules(rules) }
    }

    pub fn compile(entries: &[Written<HealthEntry>], text: FileText) -> Result<Self, Problems> {
        let mut sources = Vec::new();
        let mut rules = Vec::new();
        let mut first_for_pattern = HashMap::new();
        for entry in entries {
            let Some(source) = &entry.source else {
                rules.push(compile_rule(entry, text, &mut first_for_pattern));
                continue;
            };
            if entry.node.entries_at(&[]).any(|(field, value)| field != "source" && !value.is_null()) {
                let problem = entry.error("an entry with `source` can have no other field");
                rules.push(Err(problem.hint("give a rule of your own an entry of its own; it wins over the source")));
            }
            sources.push(source.clone());
        }
        Ok(Self { sources, ..Self::of_rules(all(rules)?) })
    }
}

fn compile_rule(
    entry: &Written<HealthEntry>,
    text: FileText,
    first_for_pattern: &mut HashMap<String, Check>,
) -> Result<Rule, Diagnostic> {
    let pattern = pattern_of(entry)?;
    let check = check_of(entry, text)?;
    if *first_for_pattern.entry(pattern.clone()).or_insert_with(|| check.clone()) != check {
        let problem = entry.error(format!("this is a second health rule for {}", pattern.trim_start_matches('/')));
        return Err(problem.hint("keep one; a rule holds for every version of its kind"));
    }
    Rule::new(pattern, check)
}

fn pattern_of(entry: &Written<HealthEntry>) -> Result<String, Diagnostic> {
    let kind = entry.kind.as_deref().filter(|kind| !kind.is_empty()).unwrap_or("*");
    let group = match (&entry.api_version, &entry.group) {
        (Some(_), Some(_)) => return Err(entry.error("a health rule takes `apiVersion` or `group`, not both")),
        (None, Some(group)) => group,
        (Some(api_version), None) => match api_version.split_once('/') {
            Some((group, _)) => group,
            None if api_version == "v1" => "",
            None => {
                let problem = entry.error("the `apiVersion` of this health rule is neither GROUP/VERSION nor `v1`");
                return Err(problem.hint("add the version, or write `group` in its place"));
            }
        },
        (None, None) if is_core_kind(kind) => "",
        (None, None) => {
            let problem = entry.error("this health rule needs `apiVersion` or `group`");
            return Err(problem.hint("write `group: \"*\"` for a kind of any group"));
        }
    };
    let pattern = kind_key(group, kind);
    check_pattern(&pattern).map_err(|problem| problem.at(entry.position()))?;
    Ok(pattern)
}

fn check_of(entry: &Written<HealthEntry>, text: FileText) -> Result<Check, Diagnostic> {
    let code = |written: &Written<String>| text.code(&written.node);
    // Flux takes an empty expression for none.
    let expression = |field: &Option<Written<String>>| field.as_ref().filter(|it| !it.trim().is_empty()).map(code);
    let has_expression = !entry.given(&FIELDS_OF_CEL).is_empty();
    if entry.disabled == Some(true) {
        return Ok(Check::Disabled);
    }
    if let Some(script) = &entry.lua {
        if has_expression {
            return Err(entry.error("a health rule has either `lua` or CEL expressions, not both"));
        }
        return Ok(Check::Lua(code(script)));
    }
    let Some(current) = expression(&entry.current) else {
        let needed = if has_expression { "`current`" } else { "`current`, `lua` or `disabled: true`" };
        let problem = entry.error(format!("this health rule needs {needed}"));
        return Err(problem.hint("`current` is the CEL expression that is true once the object is healthy"));
    };
    let in_progress = expression(&entry.in_progress);
    Ok(Check::Cel(Expressions { in_progress, failed: expression(&entry.failed), current }))
}
