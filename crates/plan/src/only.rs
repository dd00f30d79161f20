//! `--only`: the objects that a partial apply names.

use windlass_manifest::{Diagnostic, ObjectId};

use crate::context::Context;
use crate::directives::Role;

/// Whether `text`, as in `Deployment/web`, `deployments.apps/web` or `deploy/web`, names the object.
pub fn names_object(text: &str, id: &ObjectId) -> bool {
    #[rustfmt::skip]
    const SHORT: [(&str, &str); 14] = [
        ("cm", "configmap"), ("deploy", "deployment"), ("svc", "service"), ("sts", "statefulset"), ("ds", "daemonset"),
        ("ing", "ingress"), ("sa", "serviceaccount"), ("ns", "namespace"), ("hpa", "horizontalpodautoscaler"),
        ("pvc", "persistentvolumeclaim"), ("pdb", "poddisruptionbudget"), ("cj", "cronjob"),
        ("crd", "customresourcedefinition"), ("netpol", "networkpolicy"),
    ];
    let Some((resource, name)) = text.split_once('/') else { return false };
    let (resource, kind) = (resource.to_lowercase(), id.kind.to_lowercase());
    let (word, group) = resource.split_once('.').unwrap_or((&resource, &id.group));
    let plurals = [format!("{kind}s"), format!("{kind}es"), format!("{}ies", kind.trim_end_matches('y'))];
    let is_kind = word == kind || plurals.iter().any(|it| it == word) || SHORT.contains(&(word, &kind));
    is_kind && group == id.group && name == id.name
}

pub(crate) fn refusals(context: &Context) -> Vec<Diagnostic> {
    let (request, items) = (context.request, &context.desired.items);
    let mirrors = context.desired.mirrors().iter().map(|mirror| &mirror.id);
    let known: Vec<_> =
        items.iter().filter(|item| item.role == Role::Ordinary).map(|it| &it.id).chain(mirrors).collect();
    let refuse = |text: &String| {
        if items.iter().any(|item| names_object(text, &item.id)) {
            return Diagnostic::error(format!("--only names {text}, which is a hook"))
                .hint("apply the whole app to run it");
        }
        let names: Vec<_> = known.iter().map(ToString::to_string).collect();
        Diagnostic::error(format!("--only names {text}, which is not among the app's objects"))
            .hint("write KIND/NAME, as the plan does")
            .suggest(text, names.iter().map(String::as_str))
    };
    let unknown = request.scope.only().iter().filter(|text| !known.iter().any(|id| names_object(text, id)));
    unknown.map(refuse).collect()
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
