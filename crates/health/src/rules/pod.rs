//! The rule for a Pod.

use windlass_manifest::{Node, Object};

use crate::condition::Conditions;
use crate::fields::{restart_policy, status_text};
use crate::health::Status::{Degraded, Healthy, Progressing, Unknown};
use crate::health::{Health, Status};
use crate::pod_trouble::{PodTrouble, pod_trouble};

/// The annotations by which Argo CD and Helm mark a hook.
const HOOK_ANNOTATIONS: [&str; 2] = ["argocd.argoproj.io/hook", "helm.sh/hook"];

pub fn health(pod: &Object) -> Health {
    let containers = pod.items_at(&["status", "containerStatuses"]);
    let is_long_running = is_long_running(pod);
    if is_long_running && containers.iter().any(is_stuck) {
        return explained(pod, Degraded);
    }
    match status_text(pod, "phase") {
        "Pending" => explained(pod, Progressing),
        "Succeeded" => Healthy.because("completed"),
        "Failed" => explained(pod, Degraded),
        "Running" if !is_long_running => explained(pod, Progressing),
        "Running" if Conditions::of(pod).is_true("Ready") => Healthy.because("ready"),
        "Running" if containers.iter().any(has_crashed) => explained(pod, Degraded),
        "Running" => explained(pod, Progressing),
        _ => Unknown.because("no known phase"),
    }
}

/// Whether the pod is healthy once it is ready. Any other is healthy only once it has completed.
fn is_long_running(pod: &Object) -> bool {
    let is_hook = HOOK_ANNOTATIONS.iter().any(|key| pod.annotation(key).is_some());
    restart_policy(pod) == "Always"
        || (!is_hook && pod.annotation("argocd.argoproj.io/ignore-restart-policy") == Some("true"))
}

fn is_stuck(container: &Node) -> bool {
    let reason = container.str_at(&["state", "waiting", "reason"]).unwrap_or_default();
    reason.starts_with("Err") || reason.ends_with("Error") || reason.ends_with("BackOff")
}

fn has_crashed(container: &Node) -> bool {
    container.at(&["lastState", "terminated"]).is_some()
}

/// `status`, with the pod's trouble as its reason.
fn explained(pod: &Object, status: Status) -> Health {
    match pod_trouble(pod) {
        Some(PodTrouble { container: Some(name), message, .. }) => {
            status.because(format!("container {name}: {message}"))
        }
        Some(trouble) => status.because(trouble.message),
        None => status.because("running"),
    }
}
