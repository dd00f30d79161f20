//! Objects that Argo CD, Flux or Helm has deployed: how to tell, how to make it let go, and the marks that it leaves.

use windlass_manifest::{FieldPath, Object};
use windlass_merge::FIELD_MANAGER;

use crate::record::claims::mirror_marks;
use crate::record::marks::{App, owner_named_in};

const ARGO_TRACKING: &str = "argocd.argoproj.io/tracking-id";
/// The label by which Argo CD tracked objects before 3.0. Charts set it too, so it counts only beside Argo CD's field
/// manager.
const INSTANCE: &str = "app.kubernetes.io/instance";
const HELM_RELEASE: &str = "meta.helm.sh/release-name";
const HELM_NAMESPACE: &str = "meta.helm.sh/release-namespace";
/// Without this patch, Argo CD runs an Application's delete hooks even under `--cascade=false`. The annotation keeps it
/// from adding the finalizers again.
const WITHOUT_FINALIZERS: &str =
    r#"{"metadata":{"finalizers":null,"annotations":{"argocd.argoproj.io/skip-reconcile":"true"}}}"#;

/// A controller that would fight us for an object.
pub(crate) struct Controller {
    pub name: String,
    /// The steps that make the controller let go, in their order. Any other order deletes the objects.
    pub detach: Vec<String>,
}

pub(crate) fn controller_of(live: &Object) -> Option<Controller> {
    argo_cd(live).or_else(|| flux(live, "helm", "HelmRelease")).or_else(|| flux(live, "kustomize", "Kustomization"))
}

/// The name of the Argo CD Application that tracks the object.
fn argo_application(live: &Object) -> Option<&str> {
    if live.annotation(ARGO_TRACKING).is_some() {
        return owner_named_in(live, ARGO_TRACKING);
    }
    let mut managers = windlass_merge::managers(live);
    let is_written_by_argo = managers.any(|name| matches!(name, "argocd-controller" | "argocd-application-controller"));
    if is_written_by_argo { live.label(INSTANCE) } else { None }
}

fn argo_cd(live: &Object) -> Option<Controller> {
    // An Application outside Argo CD's own namespace is written NAMESPACE_NAME.
    let app = argo_application(live)?.replace('_', "/");
    let (namespace, name) = app.split_once('/').unwrap_or(("NAMESPACE", &app));
    let which = format!("{} -n {}", shell_word(name), shell_word(namespace));
    let detach = vec![
        "take these steps first for each app of apps above it, from the top".into(),
        // `argocd appset delete` has no such flag, and deletes the objects of all the set's Applications.
        "if an ApplicationSet makes it: kubectl delete applicationset SET -n NAMESPACE --cascade=orphan".into(),
        format!("kubectl patch application {which} --type merge -p '{WITHOUT_FINALIZERS}'"),
        format!("argocd app delete {} --cascade=false", shell_word(&app)),
    ];
    Some(Controller { name: format!("Argo CD's application {app}"), detach })
}

fn flux(live: &Object, group: &str, kind: &str) -> Option<Controller> {
    let label = |key| live.label(&format!("{group}.toolkit.fluxcd.io/{key}"));
    let name = label("name")?;
    let namespace = label("namespace").map(|namespace| format!(" -n {}", shell_word(namespace))).unwrap_or_default();
    let which = format!("{} {}{namespace}", kind.to_lowercase(), shell_word(name));
    let detach = vec![
        "suspend any Kustomization above it first, or it is made again or pruned".into(),
        format!("flux suspend {which}"),
        format!("flux delete {which}"),
    ];
    Some(Controller { name: format!("Flux's {kind} {name}"), detach })
}

/// Quotes text from the cluster, for a command that the user will paste.
pub fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// Whether the field goes once a manifest lacks it: only Windlass has set it, or a tool whose place it takes.
pub fn is_only_ours(live: &Object, path: &FieldPath) -> bool {
    let managers = windlass_merge::managers_of(live, path);
    !managers.is_empty() && managers.iter().all(|name| name == FIELD_MANAGER || windlass_merge::is_folded_manager(name))
}

pub(crate) fn is_from_helm_release(live: &Object) -> bool {
    live.annotation(HELM_RELEASE).is_some()
}

/// The name and the namespace of the Helm release that the object says it is from.
pub(crate) fn helm_release_of(live: &Object) -> Option<(&str, &str)> {
    Some((live.annotation(HELM_RELEASE)?, live.annotation(HELM_NAMESPACE).unwrap_or(live.namespace())))
}

/// The namespace of Flux's HelmRelease that deploys the object.
pub(crate) fn flux_namespace(live: &Object) -> Option<&str> {
    live.label("helm.toolkit.fluxcd.io/name")?;
    Some(live.label("helm.toolkit.fluxcd.io/namespace").unwrap_or(live.namespace()))
}

/// Whether a controller that makes no Helm releases deploys the object.
pub(crate) fn is_tracked_beside_helm(live: &Object) -> bool {
    argo_cd(live).is_some() || flux(live, "kustomize", "Kustomization").is_some()
}

/// Whether two readings of an object name the same owner: the same app, or else the same release and controller.
pub fn has_same_owner(then: &Object, now: &Object) -> bool {
    let app = App::marked_on(then);
    let controller = |live| controller_of(live).map(|controller| controller.name);
    app == App::marked_on(now)
        && (app.is_some() || (helm_release_of(then) == helm_release_of(now) && controller(then) == controller(now)))
}

/// The marks of other tools that `live` has and `manifest` does not declare. Whoever set them, an adoption removes
/// them.
pub(crate) fn old_marks(live: &Object, manifest: &Object) -> Vec<FieldPath> {
    const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
    let annotations = [
        ARGO_TRACKING,
        "argocd.argoproj.io/installation-id",
        HELM_RELEASE,
        HELM_NAMESPACE,
        "kustomize.toolkit.fluxcd.io/checksum",
    ];
    let mut labels = vec![
        "argocd.argoproj.io/instance",
        "kustomize.toolkit.fluxcd.io/name",
        "kustomize.toolkit.fluxcd.io/namespace",
        "helm.toolkit.fluxcd.io/name",
        "helm.toolkit.fluxcd.io/namespace",
    ];
    if argo_application(live).is_some_and(|application| live.label(INSTANCE) == Some(application)) {
        labels.push(INSTANCE);
    }
    if live.label(MANAGED_BY) == Some("Helm") {
        labels.push(MANAGED_BY);
    }
    let mut marks = Vec::from(annotations.map(|key| FieldPath::of(&["metadata", "annotations", key])));
    marks.extend(labels.into_iter().map(|key| FieldPath::of(&["metadata", "labels", key])));
    marks.extend(mirror_marks(live));
    marks.retain(|path| path.find(live).is_some() && path.find(manifest).is_none());
    marks
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_marks_name_the_controller_and_the_way_to_detach() {
        let argo = json!([{"manager": "argocd-controller"}]);
        for (mut metadata, want) in [
            (
                json!({"annotations": {ARGO_TRACKING: "shop:/Service:n/web"}}),
                Some("argocd app delete shop --cascade=false"),
            ),
            (
                json!({"annotations": {ARGO_TRACKING: "a_b:/Service:n/web"}}),
                Some("argocd app delete a/b --cascade=false"),
            ),
            (
                json!({"annotations": {ARGO_TRACKING: "$(x):/Service:n/web"}}),
                Some("argocd app delete '$(x)' --cascade=false"),
            ),
            (json!({"annotations": {ARGO_TRACKING: "shop:/Service:n/other"}, "managedFields": argo}), None),
            (
                json!({"labels": {INSTANCE: "shop"}, "managedFields": argo}),
                Some("argocd app delete shop --cascade=false"),
            ),
            (json!({"labels": {INSTANCE: "shop"}, "managedFields": [{"manager": "helm"}]}), None),
            (
                json!({"labels": {"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "f"}}),
                Some("flux delete kustomization apps -n f"),
            ),
            (json!({"labels": {"helm.toolkit.fluxcd.io/name": "db"}}), Some("flux delete helmrelease db")),
        ] {
            metadata["name"] = json!("web");
            metadata["namespace"] = json!("n");
            let live = json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata}).into();
            assert_eq!(
                controller_of(&live).and_then(|mut controller| controller.detach.pop()).as_deref(),
                want,
                "{metadata}"
            );
        }
    }
}
