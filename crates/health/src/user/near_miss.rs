//! Warns of a rule that was meant for a kind, and misses it by its spelling.
//!
//! A rule that matches nothing is no fault as such: one set of rules serves many apps.

use wildmatch::WildMatch;
use windlass_manifest::Diagnostic;

use super::rule::{Code, Rule, is_core_kind};

/// The warning, if `rule` was meant for the kind that `key` names. No rule matches that key.
pub(super) fn warning(rule: &Rule, key: &str) -> Option<Diagnostic> {
    let pattern = rule.kinds.iter().find(|pattern| is_meant_for(pattern, key))?;
    let written = pattern.trim_start_matches('/');
    let meant = key.trim_start_matches('/');
    let warning = Diagnostic::warning(format!("the health rule for {written} does not apply to {meant}"));
    let position = rule.check.main_code().map(Code::position);
    Some(warning.at(position).hint("write the group and the kind exactly as the object has them"))
}

fn is_meant_for(pattern: &str, key: &str) -> bool {
    let Some((group, kind)) = key.split_once('/') else { return false };
    let lower_case = WildMatch::new(&pattern.to_lowercase());
    if lower_case.matches(&key.to_lowercase()) {
        return true;
    }
    // The name of the resource, as kubectl takes it.
    let singular = kind.to_lowercase();
    let plurals = [format!("{singular}s"), format!("{singular}es"), format!("{}ies", singular.trim_end_matches('y'))];
    if plurals.iter().any(|plural| pattern == format!("{group}/{plural}")) {
        return true;
    }
    // The group is left out.
    pattern.strip_prefix('/') == Some(kind) && !is_core_kind(kind)
}
