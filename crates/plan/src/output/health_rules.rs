//! What a plan says of users' health rules: which ones the run goes by, and how those differ from the stored ones.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use windlass_health::{HealthRules, kind_key};
use windlass_manifest::{Object, Text};

use crate::record::digest;

/// A part of the JSON plan, which is a public format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct HealthRulesDocument {
    /// What `--health-rules` names, so that a saved plan can read it again.
    pub paths: Vec<String>,
    /// A digest of the rules that judge the app's kinds; none if there are no such rules.
    pub digest: Option<String>,
    pub changes: Vec<RuleChange>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RuleChange {
    pub action: RuleAction,
    pub group: Text,
    pub kind: Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RuleAction {
    Add,
    Change,
    Remove,
}

impl HealthRulesDocument {
    /// Compares the rules that a run stores with the `stored` ones. A rule that leaves with its kind is not mentioned.
    pub(crate) fn new<'a>(
        stored: &HealthRules,
        planned: &HealthRules,
        manifests: impl Iterator<Item = &'a Object>,
    ) -> Self {
        if stored.is_empty() && planned.is_empty() {
            return Self::default();
        }
        let before = stored.by_kind();
        let after = planned.by_kind();
        let mut changes = Vec::new();
        for (group, kind) in manifests.map(|object| (object.group(), object.kind())).collect::<BTreeSet<_>>() {
            let key = kind_key(group, kind);
            let action = match (before.get(key.as_str()), after.get(key.as_str())) {
                (None, Some(_)) => RuleAction::Add,
                (Some(_), None) => RuleAction::Remove,
                (Some(old), Some(new)) if old != new => RuleAction::Change,
                _ => continue,
            };
            changes.push(RuleChange { action, group: group.into(), kind: kind.into() });
        }
        let texts: BTreeMap<_, _> = after.iter().map(|(key, check)| (key, check.texts())).collect();
        let digest = (!texts.is_empty()).then(|| digest::plain(&serde_json::json!(texts).to_string()));
        Self { paths: Vec::new(), digest, changes }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Why the approval of these rules does not hold for the `current` ones.
    pub(crate) fn objection_to(&self, current: &Self) -> Option<String> {
        if self.digest != current.digest {
            return Some("it was made with other health rules than these".into());
        }
        let unapproved = current.changes.iter().find(|change| !self.changes.contains(change))?;
        Some(format!("the app's stored health rule for {} has changed since it was made", unapproved.kind))
    }
}
