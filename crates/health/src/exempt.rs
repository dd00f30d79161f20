//! Objects whose health says nothing about the revision that has just been applied.

use windlass_manifest::Object;

use crate::condition::Conditions;
use crate::fields::status_text;
use crate::rules::builtin::autoscaler_conditions;

/// Whether `live`, as it is now, neither holds up nor fails a wave. `binds_on_first_use` says whether the
/// StorageClass of that name has the binding mode `WaitForFirstConsumer`.
pub fn is_exempt(live: &Object, binds_on_first_use: &dyn Fn(&str) -> bool) -> bool {
    if live.annotation("argocd.argoproj.io/ignore-healthcheck") == Some("true") {
        return true;
    }
    match (live.group(), live.kind()) {
        ("autoscaling", "HorizontalPodAutoscaler") => !is_misconfigured(live),
        ("", "PersistentVolumeClaim") => awaits_consumer(live, binds_on_first_use),
        ("keda.sh", "ScaledObject") => {
            let conditions = Conditions::of(live);
            conditions.is_true("Fallback") || conditions.is_true("Paused")
        }
        // A CronJob's health speaks of runs before this revision, and a budget's of evictions to come.
        ("batch", "CronJob") | ("policy", "PodDisruptionBudget") => true,
        // No Gateway will ever report on a route without parents.
        ("gateway.networking.k8s.io", "HTTPRoute") => live.items_at(&["spec", "parentRefs"]).is_empty(),
        _ => false,
    }
}

/// Whether an autoscaler cannot work for a cause that lies in the manifests.
fn is_misconfigured(autoscaler: &Object) -> bool {
    let list = autoscaler_conditions(autoscaler);
    let conditions = Conditions(list.items_at(&[]));
    let target = |field| autoscaler.str_at(&["spec", "scaleTargetRef", field]).unwrap_or_default();
    match conditions.with_reason("AbleToScale", &["FailedGetScale"]) {
        // A target of a custom kind is applied after its autoscaler. And since the controller records no
        // generation, only the name in the message shows whether it speaks of the present target.
        Some(unreachable) if unreachable.message.ends_with("not found") => {
            target("apiVersion").starts_with("apps/")
                && unreachable.message.contains(&format!("\"{}\"", target("name")))
        }
        Some(_) => true,
        None => conditions.with_reason("ScalingActive", &["InvalidSelector"]).is_some(),
    }
}

/// Whether a claim is pending only because no pod uses it yet.
fn awaits_consumer(claim: &Object, binds_on_first_use: &dyn Fn(&str) -> bool) -> bool {
    let class = claim.annotation("volume.beta.kubernetes.io/storage-class");
    status_text(claim, "phase") == "Pending"
        && claim.str_at(&["spec", "volumeName"]).is_none_or(str::is_empty)
        && claim.annotation("volume.kubernetes.io/selected-node").is_none()
        && class.or(claim.str_at(&["spec", "storageClassName"])).is_some_and(binds_on_first_use)
}
