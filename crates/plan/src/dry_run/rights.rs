//! The permissions that executing a plan takes and that no dry run has proven.

use std::collections::BTreeMap;

use windlass_manifest::{Position, Text};

use crate::input::request::Goal;
use crate::output::plan::Plan;
use crate::output::statefulset_write::StatefulSetWrite;
use crate::output::step::{Action, Step, Wait, Write};
use crate::record::digest::AppKey;

/// A permission, as an access review names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    pub verb: &'static str,
    pub group: Text,
    pub resource: Text,
    pub namespace: Text,
    /// The object's name. It is empty for a right that no Role can narrow to one name.
    pub name: Text,
}

/// Why a right is needed.
pub struct Need {
    /// The words that follow "missing permission to".
    pub purpose: String,
    /// Where the object that needs the right was written.
    pub position: Option<Position>,
}

impl Plan {
    pub fn unproven_rights(&self) -> BTreeMap<Right, Need> {
        let mut rights = if self.needs_writing() { self.rights_for_record() } else { BTreeMap::new() };
        for step in self.steps_and_failure_hooks() {
            rights.extend(rights_for_claims(step));
            let Some(payload) = step.payload.as_ref().filter(|payload| !payload.plural.is_empty()) else { continue };
            for (verb, purpose) in unproven_verbs(step) {
                let is_for_one_name = matches!(verb, "patch" | "update" | "delete");
                let right = Right {
                    verb,
                    group: step.id.group.clone(),
                    resource: payload.plural.clone(),
                    namespace: step.id.namespace.clone(),
                    name: if is_for_one_name { step.id.name.clone() } else { Text::new() },
                };
                rights
                    .entry(right)
                    .or_insert_with(|| Need { purpose: format!("{purpose} {}", step.id), position: step.position() });
            }
        }
        rights
    }

    /// The rights that the app's lock, record, revisions and key take.
    fn rights_for_record(&self) -> BTreeMap<Right, Need> {
        let mut rights = BTreeMap::new();
        let mut need = |verb, group: &str, resource: &str, name: &str, purpose: &str| {
            let namespace = if resource == "namespaces" { "" } else { self.app.namespace.as_str() };
            let right = Right {
                verb,
                group: group.into(),
                resource: resource.into(),
                namespace: namespace.into(),
                name: name.into(),
            };
            rights.insert(right, Need { purpose: purpose.into(), position: None });
        };
        let record = self.app.record_name();
        need("create", "coordination.k8s.io", "leases", "", "lock the app");
        for verb in ["get", "update", "delete"] {
            need(verb, "coordination.k8s.io", "leases", &record, "lock the app");
        }
        need("create", "", "configmaps", "", "keep the app's record");
        need("update", "", "configmaps", &record, "keep the app's record");
        if self.goal != Goal::Apply {
            need("delete", "", "configmaps", &record, "remove the app's record");
        }
        for verb in ["create", "list", "delete"] {
            need(verb, "", "secrets", "", "keep the app's revisions");
        }
        if self.key == AppKey::Unreadable {
            need("get", "", "secrets", "", "read the app's key");
        }
        if self.own_new_namespace().is_some() {
            need("create", "", "namespaces", "", "create the app's namespace");
        }
        rights
    }
}

/// The rights that keeping or deleting the claims of a StatefulSet takes.
fn rights_for_claims(step: &Step) -> Vec<(Right, Need)> {
    const CLAIMS: &str = "persistentvolumeclaims";
    let mut rights = Vec::new();
    let mut need = |verb, group: &str, resource: &str, name: &str, purpose: &str| {
        let namespace = step.id.namespace.clone();
        let right = Right { verb, group: group.into(), resource: resource.into(), namespace, name: name.into() };
        rights.push((right, Need { purpose: format!("{purpose} the claims of {}", step.id), position: None }));
    };
    for write in &step.writes {
        match write {
            Write::UntieClaims => {
                need("patch", "apps", "statefulsets", &step.id.name, "keep");
                need("patch", "", CLAIMS, "", "keep");
            }
            Write::DeleteClaims(_) => need("delete", "", CLAIMS, "", "delete"),
            Write::AwaitClaims(_) => need("get", "", CLAIMS, "", "wait for"),
            _ => {}
        }
    }
    rights
}

/// The verbs that a step needs and its dry run has not proven, each with what it is needed for.
fn unproven_verbs(step: &Step) -> Vec<(&'static str, &'static str)> {
    let mut verbs = Vec::new();
    let is_unproven = step.recheck || step.unverified.is_some() || step.action == Action::Replace;
    for write in &step.writes {
        match write {
            Write::Create(_) if is_unproven => verbs.extend([("create", "create"), ("patch", "create")]),
            Write::Post(_) | Write::StatefulSet(StatefulSetWrite::Recreate { .. }) if is_unproven => {
                verbs.push(("create", "create"))
            }
            Write::Apply { .. } | Write::Merge(_) | Write::Patch(_) if is_unproven => verbs.push(("patch", "update")),
            Write::Claim(_) => verbs.extend([("get", "mirror"), ("create", "mirror"), ("update", "mirror")]),
            Write::Delete { uid: None } => verbs.push(("delete", "run again")),
            _ => {}
        }
    }
    if step.goes_after_phase || step.is_deleted_after(true) || step.is_deleted_after_own_failure() {
        verbs.push(("delete", "clean up"));
    }
    if step.body().is_some_and(windlass_rollout::is_temporary) {
        verbs.extend([("get", "follow"), ("delete", "remove")]);
    }
    if step.wait != Wait::Nothing && step.is_change() {
        verbs.extend([("list", "wait for"), ("watch", "wait for")]);
    }
    verbs
}
