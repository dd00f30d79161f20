//! The rule for a Pod, and the reason why one does not run.

use serde::Serialize;
use windlass_manifest::{Node, Object};

use super::Status::{Degraded, Healthy, Progressing, Unknown};
use super::{Conditions, Health, Status, one_line, status_text};

/// The annotations by which Argo CD and Helm mark a hook.
const HOOK_ANNOTATIONS: [&str; 2] = ["argocd.argoproj.io/hook", "helm.sh/hook"];

/// Ordered so that the lesser kind says more about a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum TroubleKind {
    /// Ended in failure, and will not be restarted. Its Job may still try again with another pod.
    Failed,
    /// A container has exited, and has not been ready since. A pod without a readiness probe looks fine for a
    /// moment after each restart.
    CrashLoop,
    ImagePull,
    /// A ConfigMap, a Secret or a key that the environment refers to is absent.
    MissingConfig,
    /// The runtime will not create or start a container.
    CannotStart,
    Unschedulable,
    /// No fault shows in the status: every pod passes through this. A volume that cannot be mounted and a failing
    /// probe stay here, and are told only in the pod's events.
    NotReady,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PodTrouble {
    pub kind: TroubleKind,
    pub container: Option<String>,
    pub restarts: i64,
    pub message: String,
    /// Whether the log that explains it is that of the container's previous run.
    pub log_is_previous: bool,
    /// Waiting cannot help.
    pub hopeless: bool,
}

impl PodTrouble {
    fn new(kind: TroubleKind, message: &str) -> Self {
        Self { kind, container: None, restarts: 0, message: one_line(message), log_is_previous: false, hopeless: false }
    }
}

pub(super) fn health(pod: &Object) -> Health {
    let containers = pod.items_at(&["status", "containerStatuses"]);
    let is_stuck = |container: &Node| {
        let reason = container.str_at(&["state", "waiting", "reason"]).unwrap_or_default();
        reason.starts_with("Err") || reason.ends_with("Error") || reason.ends_with("BackOff")
    };
    let has_crashed = |container: &Node| container.at(&["lastState", "terminated"]).is_some();
    match (status_text(pod, "phase"), is_long_running(pod)) {
        (_, true) if containers.iter().any(is_stuck) => explained(pod, Degraded),
        ("Pending", _) | ("Running", false) => explained(pod, Progressing),
        ("Succeeded", _) => Healthy.because("completed"),
        ("Failed", _) => explained(pod, Degraded),
        ("Running", true) if Conditions::of(pod).is_true("Ready") => Healthy.because("ready"),
        ("Running", true) if containers.iter().any(has_crashed) => explained(pod, Degraded),
        ("Running", true) => explained(pod, Progressing),
        _ => Unknown.because("no known phase"),
    }
}

fn is_long_running(pod: &Object) -> bool {
    let is_hook = HOOK_ANNOTATIONS.iter().any(|key| pod.annotation(key).is_some());
    restart_policy(pod) == "Always"
        || (!is_hook && pod.annotation("argocd.argoproj.io/ignore-restart-policy") == Some("true"))
}

fn restart_policy(pod: &Object) -> &str {
    pod.str_at(&["spec", "restartPolicy"]).unwrap_or("Always")
}

fn explained(pod: &Object, status: Status) -> Health {
    match pod_trouble(pod) {
        Some(PodTrouble { container: Some(name), message, .. }) => {
            status.because(format!("container {name}: {message}"))
        }
        Some(trouble) => status.because(trouble.message),
        None => status.because("running"),
    }
}

/// Why a pod cannot start or keeps crashing. None for one that is ready, has completed or is being deleted.
pub fn pod_trouble(pod: &Object) -> Option<PodTrouble> {
    let phase = status_text(pod, "phase");
    let conditions = Conditions::of(pod);
    if phase == "Failed" {
        return Some(failure(pod));
    }
    if phase == "Succeeded" || pod.is_terminating() || conditions.is_true("Ready") {
        return None;
    }
    if let Some(unplaced) = conditions.if_false("PodScheduled") {
        let kind = if unplaced.reason == "Unschedulable" { TroubleKind::Unschedulable } else { TroubleKind::NotReady };
        return Some(PodTrouble::new(kind, &unplaced.explanation()));
    }
    if pod.items_at(&["status", "containerStatuses"]).is_empty() && worst_container(pod).is_none() {
        return Some(PodTrouble::new(TroubleKind::NotReady, "not started"));
    }
    let held_by_gate = conditions.with_reason("Ready", &["ReadinessGatesNotReady"]);
    worst_container(pod).or(held_by_gate.map(|gate| PodTrouble::new(TroubleKind::NotReady, &gate.explanation())))
}

fn failure(pod: &Object) -> PodTrouble {
    let culprit = worst_container(pod).filter(|trouble| trouble.kind != TroubleKind::NotReady);
    let mut trouble = culprit.unwrap_or_else(|| PodTrouble::new(TroubleKind::Failed, "failed"));
    // An eviction or a deadline is the cause, and the containers' exit codes only its effect.
    match (status_text(pod, "reason"), status_text(pod, "message")) {
        ("", "") => {}
        (text, "") | ("", text) => trouble.message = one_line(text),
        (reason, message) => trouble.message = one_line(&format!("{reason}: {message}")),
    }
    PodTrouble { kind: TroubleKind::Failed, ..trouble }
}

/// What the kubelet does when a container exits.
#[derive(Clone, Copy, PartialEq)]
enum Restart {
    Always,
    OnFailure,
    Never,
}

fn worst_container(pod: &Object) -> Option<PodTrouble> {
    let (init_restart, main_restart) = match restart_policy(pod) {
        "Never" => (Restart::Never, Restart::Never),
        "OnFailure" => (Restart::OnFailure, Restart::OnFailure),
        _ => (Restart::OnFailure, Restart::Always),
    };
    let main = pod.items_at(&["status", "containerStatuses"]);
    // Sidecars are killed once the work is done, so from then on their exit codes mean nothing.
    let is_done = main_restart != Restart::Always
        && !main.is_empty()
        && main.iter().all(|container| container.at(&["state", "terminated"]).is_some());
    let is_sidecar = |container: &Node| {
        (pod.items_at(&["spec", "initContainers"]).iter())
            .any(|spec| spec.get("name") == container.get("name") && spec.str_at(&["restartPolicy"]) == Some("Always"))
    };
    let init = pod.items_at(&["status", "initContainerStatuses"]).iter().filter_map(|container| {
        match (is_sidecar(container), is_done) {
            (true, true) => None,
            (true, false) => container_trouble(container, Restart::Always),
            (false, _) => container_trouble(container, init_restart),
        }
    });
    init.chain(main.iter().filter_map(|container| container_trouble(container, main_restart)))
        .min_by_key(|trouble| trouble.kind)
}

fn container_trouble(container: &Node, restart: Restart) -> Option<PodTrouble> {
    let restarts = container.i64_at(&["restartCount"]).unwrap_or(0);
    let earlier_crash = container.at(&["lastState", "terminated"]).map(|end| PodTrouble {
        log_is_previous: true,
        ..PodTrouble::new(TroubleKind::CrashLoop, &describe_exit(end, restarts))
    });
    let trouble = if let Some(end) = container.at(&["state", "terminated"]) {
        if restart != Restart::Always && end.i64_at(&["exitCode"]).unwrap_or(0) == 0 {
            return None;
        }
        let kind = if restart == Restart::Never { TroubleKind::Failed } else { TroubleKind::CrashLoop };
        PodTrouble::new(kind, &describe_exit(end, restarts))
    } else if let Some(waiting) = container.at(&["state", "waiting"]) {
        let trouble = why_waiting(waiting);
        match trouble.kind {
            TroubleKind::CrashLoop | TroubleKind::NotReady => earlier_crash.unwrap_or(trouble),
            _ => trouble,
        }
    } else if container.get("ready").and_then(Node::as_bool) == Some(true) {
        return None;
    } else {
        earlier_crash.unwrap_or_else(|| PodTrouble::new(TroubleKind::NotReady, "running, but not ready"))
    };
    Some(PodTrouble { container: container.str_at(&["name"]).map(str::to_owned), restarts, ..trouble })
}

fn why_waiting(waiting: &Node) -> PodTrouble {
    let reason = waiting.str_at(&["reason"]).unwrap_or("waiting");
    let message = waiting.str_at(&["message"]).filter(|text| !text.is_empty()).unwrap_or(reason);
    let (kind, hopeless) = match reason {
        "CrashLoopBackOff" => (TroubleKind::CrashLoop, false),
        "InvalidImageName" | "ErrImageNeverPull" => (TroubleKind::ImagePull, true),
        "ErrImagePull"
        | "ImagePullBackOff"
        | "ImageInspectError"
        | "RegistryUnavailable"
        | "SignatureValidationFailed" => (TroubleKind::ImagePull, false),
        "CreateContainerConfigError" if message.contains("runAsNonRoot") => (TroubleKind::CannotStart, true),
        "CreateContainerConfigError" if message.contains("not found") || message.contains("couldn't find key") => {
            (TroubleKind::MissingConfig, false)
        }
        _ if reason.ends_with("Error") => (TroubleKind::CannotStart, false),
        _ => (TroubleKind::NotReady, false),
    };
    PodTrouble { hopeless, ..PodTrouble::new(kind, message) }
}

fn describe_exit(end: &Node, restarts: i64) -> String {
    let code = end.i64_at(&["exitCode"]).unwrap_or(0);
    let cause = match (end.str_at(&["reason"]), end.str_at(&["message"])) {
        (Some("OOMKilled"), _) => " (out of memory)".to_owned(),
        // Only here is the message the runtime's. Otherwise the program wrote it, and it could hold a secret.
        (Some("StartError" | "ContainerCannotRun"), Some(message)) => format!(" ({message})"),
        _ => String::new(),
    };
    match restarts {
        0 => format!("exit {code}{cause}"),
        1 => format!("exit {code}{cause}, 1 restart"),
        _ => format!("exit {code}{cause}, {restarts} restarts"),
    }
}
