//! Tanka's environments: which one is meant, and the defaults that it gives its objects.

use windlass_manifest::{Diagnostic, Node, Object};

/// Built-in kinds that get no namespace. Only a cluster knows of others, and planning takes it off them again.
const CLUSTER_WIDE: &str = "APIService CSIDriver CSINode CertificateSigningRequest ClusterRole ClusterRoleBinding \
    ClusterTrustBundle CustomResourceDefinition DeviceClass FlowSchema IPAddress IngressClass MutatingAdmissionPolicy \
    MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace Node PersistentVolume PriorityClass \
    PriorityLevelConfiguration ResourceSlice RuntimeClass ServiceCIDR StorageClass ValidatingAdmissionPolicy \
    ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment VolumeAttributesClass";

pub(super) fn is_environment(node: &Node) -> bool {
    node.str_at(&["kind"]) == Some("Environment")
        && node.str_at(&["apiVersion"]).is_some_and(|it| it.starts_with("tanka.dev/"))
}

/// The Environment among `objects`; of several, the one whose name is `wanted` or alone contains it.
pub(super) fn inline_environment(objects: &[Object], wanted: Option<&str>) -> Result<Option<Node>, Diagnostic> {
    let (all, others): (Vec<_>, Vec<_>) = objects.iter().partition(|object| is_environment(object));
    if all.is_empty() && wanted.is_none() {
        return Ok(None);
    }
    let error = |message: String| Diagnostic::error(message).at(objects.first().and_then(|object| object.position));
    if let Some(stray) = others.first()
        && !all.is_empty()
    {
        return Err(error(format!("{} stands outside the Tanka environment", stray.id())).hint("move it into `data`"));
    }
    let exact = all.iter().find(|environment| Some(environment.name()) == wanted);
    let partial: Vec<_> = all.iter().filter(|environment| environment.name().contains(wanted.unwrap_or(""))).collect();
    match (exact, &partial[..]) {
        (Some(chosen), _) | (None, &[chosen]) => Ok(Some(chosen.0.clone())),
        _ => {
            let problem = error(format!("{} inline Tanka environments match, not one", partial.len()));
            let problem = all.iter().fold(problem, |problem, it| problem.note(format!("there is {}", it.name())));
            Err(problem.hint("choose one with --tanka-env NAME"))
        }
    }
}

pub(super) fn apply_defaults(environment: &Node, object: &mut Object) {
    if object.namespace().is_empty() && is_namespaced(object) {
        let namespace =
            environment.at(&["spec", "namespace"]).filter(|it| it.as_str().is_some_and(|it| !it.is_empty()));
        object.set_at(&["metadata", "namespace"], namespace.cloned().unwrap_or("default".into()));
    }
    for field in ["labels", "annotations"] {
        for (key, value) in environment.entries_at(&["spec", "resourceDefaults", field]) {
            if object.at(&["metadata", field, key]).is_none() {
                object.set_at(&["metadata", field, key], value.clone());
            }
        }
    }
}

fn is_namespaced(object: &Object) -> bool {
    let is_built_in = object.group().is_empty() || object.group().ends_with(".k8s.io");
    match object.annotation("tanka.dev/namespaced") {
        Some(stated) => stated == "true",
        None => !(is_built_in && CLUSTER_WIDE.split(' ').any(|kind| kind == object.kind())),
    }
}

/// Tanka picks its cluster by these fields, so its users do not expect to choose one.
pub(super) fn unused_cluster(environment: &Node) -> Option<Diagnostic> {
    let names_server = environment.str_at(&["spec", "apiServer"]).is_some_and(|url| !url.is_empty());
    if !names_server && environment.items_at(&["spec", "contextNames"]).is_empty() {
        return None;
    }
    let warning = Diagnostic::warning("the environment's apiServer and contextNames do not choose the cluster");
    Some(
        warning
            .at(environment.position)
            .hint("check that the current context is the right one, or name it with --context"),
    )
}
