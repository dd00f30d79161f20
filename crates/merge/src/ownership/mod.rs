//! `metadata.managedFields`: who owns which field.

mod lookup;
mod owners;
mod settle;

use windlass_manifest::Node;

use crate::{KUBECTL_LAST_APPLIED, Schema};
pub use lookup::managers_of;
pub use owners::{Owners, Who};
pub use settle::settle_ownership;

pub const FIELD_MANAGER: &str = "windlass";

/// Whether this manager applies manifests as we do, so that adoption takes its place. People's edits and
/// controllers are not among them: their fields stay.
pub fn is_folded_manager(name: &str) -> bool {
    APPLIERS.contains(&name) || is_helm_or_alike(name)
}

/// The managers that apply on the server or leave kubectl's annotation. Any other update of theirs is something else:
/// a `kubectl rollout undo`, or a controller tending its own kind of object.
const APPLIERS: [&str; 6] =
    ["kubectl", "kubectl-last-applied", "kustomize-controller", "argocd-application-controller", "tanka", "kluctl"];

/// Whether a manager also writes manifests by plain updates.
fn is_helm_or_alike(name: &str) -> bool {
    matches!(name, "helm" | "helm-controller" | "argocd-controller" | "kubectl-client-side-apply")
        || name.starts_with("terraform-provider-helm")
}

/// One manager's entry.
#[derive(Clone, Copy)]
pub struct Entry<'a>(&'a Node);

pub fn entries(live: &Node) -> impl Iterator<Item = Entry<'_>> {
    live.items_at(&["metadata", "managedFields"]).iter().map(Entry)
}

/// The managers of all the object's fields, once for each entry.
pub fn managers(live: &Node) -> impl Iterator<Item = &str> {
    entries(live).map(|entry| entry.text("manager"))
}

impl<'a> Entry<'a> {
    fn text(self, field: &str) -> &'a str {
        self.0.str_at(&[field]).unwrap_or_default()
    }

    fn fields(self) -> Option<&'a Node> {
        self.0.get("fieldsV1")
    }

    /// An apply owns what it declared. An update also owns the defaults that the server added to it.
    fn is_apply(self) -> bool {
        self.text("operation") == "Apply"
    }

    pub fn is_ours(self) -> bool {
        self.text("manager") == FIELD_MANAGER && self.text("subresource").is_empty()
    }

    /// Whether adoption replaces this entry.
    pub fn is_folded(self) -> bool {
        let manager = self.text("manager");
        let holds_a_manifest = self.is_apply() || self.owns_last_applied() || is_helm_or_alike(manager);
        is_folded_manager(manager) && holds_a_manifest && self.text("subresource").is_empty()
    }

    /// Whether this entry of a custom resource is of a version that can make an apply fail. The server converts
    /// the result to each entry's version, and gives up if that lacks one of its fields or is no longer defined.
    pub fn is_outdated(self, live: &Node) -> bool {
        let own = self.text("apiVersion");
        let current = live.str_at(&["apiVersion"]).unwrap_or_default();
        let is_behind = if self.is_ours() { own != current } else { maturity(own) < maturity(current) };
        is_behind && Schema::builtin(current, live.str_at(&["kind"]).unwrap_or_default()).is_unknown()
    }

    pub fn owns_last_applied(self) -> bool {
        self.0.at(&["fieldsV1", "f:metadata", "f:annotations", &format!("f:{KUBECTL_LAST_APPLIED}")]).is_some()
    }
}

/// An API version, which orders `v1alpha1`, `v1beta1`, `v1beta2`, `v1`, `v2beta1`, `v2` as they follow one another in
/// time.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Maturity {
    major: u32,
    /// The level is 0 for alpha, 1 for beta and 2 for stable.
    level: u8,
    minor: u32,
}

pub fn maturity(api_version: &str) -> Maturity {
    let version = api_version.rsplit('/').next().unwrap_or_default().trim_start_matches('v');
    let split = |(name, level)| version.split_once::<&str>(name).map(|(major, minor)| (major, level, minor));
    let (major, level, minor) = [("alpha", 0), ("beta", 1)].into_iter().find_map(split).unwrap_or((version, 2, ""));
    Maturity { major: major.parse().unwrap_or(0), level, minor: minor.parse().unwrap_or(0) }
}
