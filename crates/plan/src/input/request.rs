//! What a plan is made for: which app, to what end, and how much of it.

use serde::{Deserialize, Serialize};
use windlass_manifest::ObjectId;

use crate::input::options::Options;
use crate::record::marks::App;

#[derive(Clone)]
pub struct Request {
    pub app: App,
    pub goal: Goal,
    pub options: Options,
    /// The plan will only be shown. So a missing permission leaves a step unverified, instead of refusing it.
    pub preview: bool,
    pub scope: Scope,
    /// Set if the manifests are those of a stored revision that the app goes back to.
    pub rollback: Option<Rollback>,
    /// No person sees or has asked for this plan: it is a rollback after a failure, or the agent's repair of drift.
    pub is_unreviewed: bool,
}

/// The way back to a stored revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rollback {
    pub to: u64,
    /// The steps of any canary are skipped.
    pub is_full: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Goal {
    Apply,
    Delete,
    /// Take the marks and the record away, and leave everything running.
    Forget,
}

/// How much of the app a plan may touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    #[default]
    Whole,
    /// These objects alone are applied, each named as `KIND/NAME`.
    Only(Vec<String>),
    /// Drift is repaired: the manifests are those of the last completed revision, and a pending one is left as it is.
    Repair,
}

impl Scope {
    /// The scope that `--only` asks for, which is the whole app if it names nothing.
    pub fn of_only(names: Vec<String>) -> Self {
        if names.is_empty() { Self::Whole } else { Self::Only(names) }
    }

    /// The objects that `--only` names.
    pub fn only(&self) -> &[String] {
        match self {
            Self::Only(names) => names,
            Self::Whole | Self::Repair => &[],
        }
    }
}

impl Request {
    pub fn new(app: App, goal: Goal, options: Options) -> Self {
        Self { app, goal, options, preview: false, scope: Scope::Whole, rollback: None, is_unreviewed: false }
    }

    /// Whether the plan covers less than a whole revision.
    pub(crate) fn is_partial(&self) -> bool {
        self.scope != Scope::Whole
    }

    pub(crate) fn is_repair(&self) -> bool {
        self.scope == Scope::Repair
    }

    pub fn is_rollback(&self) -> bool {
        self.rollback.is_some()
    }

    pub fn skips_canary(&self) -> bool {
        self.rollback.is_some_and(|rollback| rollback.is_full)
    }

    pub(crate) fn skips_hooks(&self) -> bool {
        self.options.no_hooks || self.is_partial() || self.goal == Goal::Forget
    }

    /// Whether the scope lets the plan touch the object.
    pub(crate) fn includes(&self, id: &ObjectId) -> bool {
        match &self.scope {
            Scope::Only(names) => names.iter().any(|text| names_object(text, id)),
            Scope::Whole | Scope::Repair => true,
        }
    }
}

/// kubectl's short names, each with its kind in lower case.
#[rustfmt::skip]
const SHORT_NAMES: [(&str, &str); 14] = [
    ("cm", "configmap"), ("deploy", "deployment"), ("svc", "service"), ("sts", "statefulset"), ("ds", "daemonset"),
    ("ing", "ingress"), ("sa", "serviceaccount"), ("ns", "namespace"), ("hpa", "horizontalpodautoscaler"),
    ("pvc", "persistentvolumeclaim"), ("pdb", "poddisruptionbudget"), ("cj", "cronjob"),
    ("crd", "customresourcedefinition"), ("netpol", "networkpolicy"),
];

/// Whether `text`, as in `Deployment/web`, `deployments.apps/web` or `deploy/web`, names the object.
pub fn names_object(text: &str, id: &ObjectId) -> bool {
    let Some((resource, name)) = text.split_once('/') else { return false };
    let resource = resource.to_lowercase();
    let (word, group) = resource.split_once('.').unwrap_or((&resource, &id.group));
    let kind = id.kind.to_lowercase();
    let plurals = [format!("{kind}s"), format!("{kind}es"), format!("{}ies", kind.trim_end_matches('y'))];
    let is_kind = word == kind || plurals.iter().any(|plural| plural == word) || SHORT_NAMES.contains(&(word, &kind));
    is_kind && group == id.group && name == id.name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_is_named_as_for_kubectl() {
        let policy = ObjectId::new("networking.k8s.io", "NetworkPolicy", "shop", "web");
        for text in ["NetworkPolicy/web", "networkpolicies/web", "netpol/web", "networkpolicy.networking.k8s.io/web"] {
            assert!(names_object(text, &policy), "{text}");
        }
        for text in ["web", "NetworkPolicy/Web", "NetworkPolicy/", "networkpolicy.cilium.io/web", "svc/web"] {
            assert!(!names_object(text, &policy), "{text}");
        }
    }
}
