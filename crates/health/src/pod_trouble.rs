//! The reason why a pod does not run.

use serde::Serialize;
use windlass_manifest::{Node, Object};

use crate::condition::Conditions;
use crate::fields::{restart_policy, status_text};
use crate::uptime::{containers, has_lost_readiness_after, second_at};

/// The sort of a pod's trouble. An earlier variant says more about a pod than a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum TroubleKind {
    /// The pod has ended in failure, and will not be restarted. Its Job may still try again with another pod.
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

/// What keeps a pod from being ready or from completing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PodTrouble {
    pub kind: TroubleKind,
    pub container: Option<String>,
    pub restarts: i64,
    /// The reason in full, which is shown like the message of a [`crate::Health`].
    pub message: String,
    /// The log that explains the trouble is that of the container's previous run.
    pub log_is_previous: bool,
    /// Waiting cannot help.
    pub hopeless: bool,
    /// The container runs, though it is not ready.
    pub is_running: bool,
    /// Whether the registry has answered that it lacks the image. It is None during a back-off that gives no cause.
    pub is_image_absent: Option<bool>,
}

impl PodTrouble {
    pub fn new(kind: TroubleKind, message: &str) -> Self {
        Self {
            kind,
            container: None,
            restarts: 0,
            message: message.trim().to_owned(),
            log_is_previous: false,
            hopeless: false,
            is_running: false,
            is_image_absent: Some(false),
        }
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
    if let Some(unscheduled) = conditions.if_false("PodScheduled") {
        let kind =
            if unscheduled.reason == "Unschedulable" { TroubleKind::Unschedulable } else { TroubleKind::NotReady };
        return Some(PodTrouble::new(kind, &unscheduled.explanation()));
    }
    if let Some(trouble) = worst_container(pod) {
        return Some(trouble);
    }
    if pod.items_at(&["status", "containerStatuses"]).is_empty() {
        return Some(PodTrouble::new(TroubleKind::NotReady, "not started"));
    }
    let gate = conditions.with_reason("Ready", &["ReadinessGatesNotReady"])?;
    Some(PodTrouble::new(TroubleKind::NotReady, &gate.explanation()))
}

/// The latest crash of one of the pod's containers, even if that is ready again.
pub fn last_crash(pod: &Object) -> Option<PodTrouble> {
    let ended = containers(pod).filter_map(|container| Some((container, container.at(&["lastState", "terminated"])?)));
    let (container, end) = ended.max_by_key(|(_, end)| end.str_at(&["finishedAt"]))?;
    let restarts = container.i64_at(&["restartCount"]).unwrap_or(0);
    Some(PodTrouble {
        container: container.str_at(&["name"]).map(str::to_owned),
        restarts,
        log_is_previous: true,
        ..PodTrouble::new(TroubleKind::CrashLoop, &describe_exit(end, restarts))
    })
}

/// Why a pod in the phase Failed has failed.
fn failure(pod: &Object) -> PodTrouble {
    let culprit = worst_container(pod).filter(|trouble| trouble.kind != TroubleKind::NotReady);
    let mut trouble = culprit.unwrap_or_else(|| PodTrouble::new(TroubleKind::Failed, "failed"));
    // An eviction or a deadline is the cause, and the containers' exit codes only its effect.
    match (status_text(pod, "reason"), status_text(pod, "message")) {
        ("", "") => {}
        (text, "") | ("", text) => trouble.message = text.to_owned(),
        (reason, message) => trouble.message = format!("{reason}: {message}"),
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

/// The trouble that says most, among those of the pod's containers.
fn worst_container(pod: &Object) -> Option<PodTrouble> {
    let main_restart = match restart_policy(pod) {
        "Never" => Restart::Never,
        "OnFailure" => Restart::OnFailure,
        _ => Restart::Always,
    };
    let init_restart = if main_restart == Restart::Never { Restart::Never } else { Restart::OnFailure };
    let main = pod.items_at(&["status", "containerStatuses"]);
    // Sidecars are killed once the work is done, so from then on their exit codes mean nothing.
    let is_done = main_restart != Restart::Always
        && !main.is_empty()
        && main.iter().all(|container| container.at(&["state", "terminated"]).is_some());

    let mut troubles = Vec::new();
    for container in pod.items_at(&["status", "initContainerStatuses"]) {
        if !is_sidecar(pod, container) {
            troubles.extend(container_trouble(pod, container, init_restart));
        } else if !is_done {
            troubles.extend(container_trouble(pod, container, Restart::Always));
        }
    }
    for container in main {
        troubles.extend(container_trouble(pod, container, main_restart));
    }
    troubles.into_iter().min_by_key(|trouble| trouble.kind)
}

/// Whether the init container with this status keeps running beside the others.
fn is_sidecar(pod: &Object, container: &Node) -> bool {
    let mut specs = pod.items_at(&["spec", "initContainers"]).iter();
    specs.any(|spec| spec.get("name") == container.get("name") && spec.str_at(&["restartPolicy"]) == Some("Always"))
}

fn container_trouble(pod: &Object, container: &Node, restart: Restart) -> Option<PodTrouble> {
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
        // A container that has been ready since its restart has got over its crash.
        let started = second_at(container, &["state", "running", "startedAt"]);
        let has_been_ready = started.is_some_and(|started| has_lost_readiness_after(pod, started));
        match earlier_crash {
            Some(crash) if !has_been_ready => crash,
            _ => PodTrouble::new(TroubleKind::NotReady, "running, but not ready"),
        }
    };
    let is_running = container.at(&["state", "running"]).is_some();
    Some(PodTrouble { container: container.str_at(&["name"]).map(str::to_owned), restarts, is_running, ..trouble })
}

/// Reads the `waiting` state of a container.
fn why_waiting(waiting: &Node) -> PodTrouble {
    let reason = waiting.str_at(&["reason"]).unwrap_or("waiting");
    let message = waiting.str_at(&["message"]).filter(|text| !text.is_empty()).unwrap_or(reason);
    let is_config_error = reason == "CreateContainerConfigError";
    let would_run_as_root = is_config_error && message.contains("runAsNonRoot");
    let is_image_unusable = matches!(reason, "InvalidImageName" | "ErrImageNeverPull");
    let kind = match reason {
        "CrashLoopBackOff" => TroubleKind::CrashLoop,
        "ErrImagePull"
        | "ImagePullBackOff"
        | "ImageInspectError"
        | "RegistryUnavailable"
        | "SignatureValidationFailed" => TroubleKind::ImagePull,
        _ if is_image_unusable => TroubleKind::ImagePull,
        _ if would_run_as_root => TroubleKind::CannotStart,
        _ if is_config_error && (message.contains("not found") || message.contains("couldn't find key")) => {
            TroubleKind::MissingConfig
        }
        _ if reason.ends_with("Error") => TroubleKind::CannotStart,
        _ => TroubleKind::NotReady,
    };
    let is_image_absent = match reason {
        "ErrImagePull" | "ImagePullBackOff" if denies_image(message) => Some(true),
        // Newer kubelets repeat the cause during the back-off.
        "ImagePullBackOff" if !message.contains("ErrImagePull") => None,
        _ => Some(false),
    };
    PodTrouble { hopeless: is_image_unusable || would_run_as_root, is_image_absent, ..PodTrouble::new(kind, message) }
}

/// Whether the error of a pull says that the registry has no such image, and not that it is away or wants a login.
fn denies_image(message: &str) -> bool {
    let message = message.to_lowercase().replace('_', " ");
    let words = ["not found", "code = notfound", "manifest unknown", "name unknown", "does not exist"];
    // Docker Hub gives one answer for a repository that is absent and for one that is private.
    let may_want_login = ["may require", "unauthorized"].iter().any(|word| message.contains(word));
    let is_away = ["host not found", "dial tcp"].iter().any(|words| message.contains(words));
    !may_want_login && !is_away && words.iter().any(|words| message.contains(words))
}

/// Puts the `terminated` state of a container into words.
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
