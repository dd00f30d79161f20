//! Asks the cluster's authorizer what the credentials may do.

use futures::future::join_all;
use http::Method;
use serde_json::json;
use windlass_manifest::{Diagnostic, Node};
use windlass_plan::{Need, Plan, Right};

use super::{Call, Cluster};

impl Cluster {
    /// Returns an error for each permission that `plan` takes and the credentials lack.
    pub(crate) async fn missing_rights(&self, plan: &Plan) -> Vec<Diagnostic> {
        let rights = plan.unproven_rights();
        let everything =
            Right { verb: "*", group: "*".into(), resource: "*".into(), namespace: "".into(), name: "".into() };
        if rights.is_empty() || self.shared.may_do_anything.get(self.allows(&everything)).await == Some(true) {
            return Vec::new();
        }
        let answers = join_all(rights.keys().map(|right| self.allows(right))).await;
        let mut errors = Vec::new();
        for ((right, Need { purpose, position }), is_allowed) in rights.into_iter().zip(answers) {
            if is_allowed == Some(false) {
                let error = Diagnostic::error(format!("missing permission to {purpose}: cannot {}", describe(&right)));
                errors.push(error.at(position).hint("grant it, or use other credentials"));
            }
        }
        errors
    }

    /// Whether the credentials may do `verb` to a resource in a namespace. It is `None` if the cluster does not say.
    pub async fn may(&self, verb: &'static str, group: &str, resource: &str, namespace: &str) -> Option<bool> {
        let (group, resource, namespace) = (group.into(), resource.into(), namespace.into());
        self.allows(&Right { verb, group, resource, namespace, name: "".into() }).await
    }

    /// Returns who the cluster takes the credentials for, or else who is logged in.
    pub(crate) async fn author(&self) -> Option<String> {
        self.shared.user.get(self.user()).await.or_else(|| std::env::var("USER").ok())
    }

    /// Asks the cluster who it takes the credentials for.
    pub async fn user(&self) -> Option<String> {
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}).into();
        let call = Call::json(Method::POST, "/apis/authentication.k8s.io/v1/selfsubjectreviews".into(), &review);
        let answer: Node = self.fetch(call.without_effect()).await.ok()?;
        answer.str_at(&["status", "userInfo", "username"]).map(Into::into)
    }

    /// Asks whether the credentials have `right`. Returns None if the cluster does not say.
    async fn allows(&self, right: &Right) -> Option<bool> {
        let Right { verb, group, resource, namespace, name } = right;
        let attributes =
            json!({"verb": verb, "group": group, "resource": resource, "namespace": namespace, "name": name});
        let review = json!({"spec": {"resourceAttributes": attributes}}).into();
        let call = Call::json(Method::POST, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews".into(), &review);
        let answer: Node = self.fetch(call.without_effect()).await.ok()?;
        answer.at(&["status", "allowed"])?.as_bool()
    }
}

/// Describes a right, as in `create deployments.apps in shop`.
fn describe(right: &Right) -> String {
    let mut text = format!("{} {}", right.verb, right.resource);
    if !right.group.is_empty() {
        text += &format!(".{}", right.group);
    }
    if !right.namespace.is_empty() {
        text += &format!(" in {}", right.namespace);
    }
    text
}
