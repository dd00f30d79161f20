//! The user's own rules, which come before the built-in ones and the conventions.
//!
//! | module | job |
//! |---|---|
//! | `rule` | one rule as it is stored: its kinds, its code, and where that was written |
//! | `limits` | runs code within a budget of steps and time |
//! | `cel` | Flux's expressions |
//! | `lua` | Argo CD's scripts |
//! | `near_miss` | warns of a rule that was meant for a kind, and misses it |
//! | `secret` | keeps a Secret's values out of a rule's message |

mod cel;
mod limits;
mod lua;
mod near_miss;
mod rule;
mod secret;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use rule::{Check, Code, Expressions, Rule, is_core_kind, kind_key};
use serde::{Deserialize, Serialize};
use windlass_manifest::{Diagnostic, Object};

use crate::health::Health;
use crate::rules;

/// A list of users' rules, of which the first that matches a kind judges it. A clone is cheap.
///
/// Two lists are equal if they judge alike, wherever their rules were written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<Rule>", into = "Vec<Rule>")]
pub struct HealthRules(Arc<[Rule]>);

impl HealthRules {
    /// Orders rules of equal standing: those for one kind come first, and then the patterns from the most specific.
    pub fn ranked(mut rules: Vec<Rule>) -> Self {
        rules.sort_by_key(Rule::rank);
        rules.into()
    }

    /// Joins lists, of which an earlier one wins over a later one.
    pub fn layered(layers: impl IntoIterator<Item = Self>) -> Self {
        let mut rules = Vec::new();
        for layer in layers {
            rules.extend(layer.0.iter().cloned());
        }
        rules.into()
    }

    /// Keeps the rules that judge these objects, each with the kinds that it judges in place of its patterns.
    ///
    /// The result does not depend on the order of the objects, nor on any rule that judges none of them.
    pub fn narrowed_to(&self, objects: &[Object]) -> Self {
        if self.is_empty() {
            return Self::default();
        }
        let keys: BTreeSet<String> = objects.iter().map(key_of).collect();
        let mut kept: Vec<Rule> = Vec::new();
        for key in keys {
            let Some(rule) = self.rule_for(&key) else { continue };
            match kept.iter_mut().find(|earlier| earlier.check == rule.check) {
                Some(earlier) => earlier.kinds.push(key),
                None => kept.push(rule.for_kinds(vec![key])),
            }
        }
        kept.into()
    }

    /// The check of each kind or pattern. In a list that has been narrowed, that is all that the list means.
    pub fn by_kind(&self) -> BTreeMap<&str, &Check> {
        let mut checks = BTreeMap::new();
        for rule in self.0.iter() {
            for kind in &rule.kinds {
                checks.entry(kind.as_str()).or_insert(&rule.check);
            }
        }
        checks
    }

    /// Warns of rules that would judge some of these objects, but for how their kinds are written.
    pub fn near_misses(&self, objects: &[Object]) -> Vec<Diagnostic> {
        let keys: BTreeSet<String> = objects.iter().map(key_of).collect();
        let mut warnings = Vec::new();
        for key in keys {
            if !self.0.iter().any(|rule| rule.matches(&key)) {
                warnings.extend(self.0.iter().find_map(|rule| near_miss::warning(rule, &key)));
            }
        }
        warnings
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Feeds `hasher` with all that equality compares.
    pub fn hash_meaning(&self, hasher: &mut impl std::hash::Hasher) {
        for rule in self.0.iter() {
            std::hash::Hash::hash(&(&rule.kinds, &rule.check), hasher);
        }
    }

    /// The health of a live object: by the user's rule, else by a built-in one, else by convention.
    pub fn assess(&self, live: &Object) -> Health {
        let Some(rule) = self.rule_for(&key_of(live)) else { return rules::assess(live) };
        if rules::is_being_deleted(live) && !matches!(rule.check, Check::Lua(_)) {
            return rules::assess(live);
        }
        let verdict = if live.is("", "Secret") { secret::judge(rule, live) } else { rule.judge(live) };
        verdict.unwrap_or_else(|| rules::assess(live))
    }

    /// Whether a user's rule or a built-in one covers the object's kind.
    pub fn has_rule(&self, live: &Object) -> bool {
        self.has_user_rule(live) || rules::has_rule(live)
    }

    /// Whether [`Self::assess`] runs the user's code for this object, which may take a second.
    pub fn has_user_rule(&self, live: &Object) -> bool {
        self.rule_for(&key_of(live)).is_some()
    }

    /// Whether the user's rule for the object may read the clock, which only a script can, through the library `os`.
    pub fn may_read_clock(&self, live: &Object) -> bool {
        let Some(Check::Lua(script)) = self.rule_for(&key_of(live)).map(|rule| &rule.check) else { return false };
        script.text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == "os")
    }

    /// The file and line of the user's rule for the object's kind.
    pub fn place_of_rule(&self, live: &Object) -> Option<String> {
        Some(self.rule_for(&key_of(live))?.check.main_code()?.place(None))
    }

    fn rule_for(&self, key: &str) -> Option<&Rule> {
        let first = self.0.iter().find(|rule| rule.matches(key))?;
        if first.check == Check::Disabled { None } else { Some(first) }
    }
}

impl From<Vec<Rule>> for HealthRules {
    fn from(rules: Vec<Rule>) -> Self {
        Self(rules.into())
    }
}

impl From<HealthRules> for Vec<Rule> {
    fn from(rules: HealthRules) -> Self {
        rules.0.to_vec()
    }
}

fn key_of(object: &Object) -> String {
    kind_key(object.group(), object.kind())
}
