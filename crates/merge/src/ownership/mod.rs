//! `metadata.managedFields`: who owns which field.

mod lookup;
mod owners;
mod settle;

use windlass_manifest::Node;

use crate::KUBECTL_LAST_APPLIED;
pub use lookup::managers_of;
pub use owners::{Owners, Who};
pub use settle::settle_ownership;

pub const FIELD_MANAGER: &str = "windlass";

/// Whether this manager applies manifests as we do, so that adoption takes its place. People's edits and
/// controllers are not among them: their fields stay.
pub fn is_folded_manager(name: &str) -> bool {
    matches!(
        name,
        "kubectl"
            | "kubectl-client-side-apply"
            | "kubectl-last-applied"
            | "helm"
            | "Helm"
            | "helmfile"
            | "argocd-controller"
            | "argocd-application-controller"
            | "kustomize-controller"
            | "helm-controller"
    )
}

/// One manager's entry.
#[derive(Clone, Copy)]
pub struct Entry<'a>(&'a Node);

pub fn entries(live: &Node) -> impl Iterator<Item = Entry<'_>> {
    live.items_at(&["metadata", "managedFields"]).iter().map(Entry)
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
        // `kubectl rollout undo` updates under the bare name, as `kubectl apply` did before 1.19.
        let is_an_edit = self.text("manager") == "kubectl" && !self.is_apply() && !self.owns_last_applied();
        is_folded_manager(self.text("manager")) && self.text("subresource").is_empty() && !is_an_edit
    }

    pub fn owns_last_applied(self) -> bool {
        self.0.at(&["fieldsV1", "f:metadata", "f:annotations", &format!("f:{KUBECTL_LAST_APPLIED}")]).is_some()
    }
}
