//! Tells an outage from ordinary change. A workload's own status cannot: it counts a pod that crashes like one that is
//! starting, so its pods are read too.

use jiff::Timestamp;
use windlass_manifest::{Node, Object};

use crate::condition::Conditions;
use crate::fields::{count, status_text};
use crate::health::{Basis, Health, Status};
use crate::pod_trouble::{TroubleKind, pod_trouble};
use crate::uptime::containers;

/// A container in a crash loop is expected to crash again after as long as it last ran, up to this many seconds.
const LONGEST_RUN_IN_A_LOOP: i64 = 30;
/// A first crash, or one after a longer run, says little of when the next would come. This many seconds are assumed.
const ASSUMED_RUN: i64 = 3;
/// A crash after this many seconds has nothing to do with earlier ones. A kubelet then forgets its back-off too.
const LONG_RUN: i64 = 600;
/// The seconds by which a container must outlive its last run. Times are whole seconds, and a kubelet reports late.
const MARGIN: i64 = 4;
/// The seconds that a pod may take to start or to stop before its absence is an outage.
const REPLACED_WITHIN: i64 = 60;

/// How much attention an object needs. The variants go from least to most, so that of an app is their maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Concern {
    None,
    /// The object does its work while it changes, as when it scales or rolls.
    Changing,
    /// The object may not work yet, but only because it is being replaced or released.
    Starting,
    /// Something is wrong, in a way that also shows for a moment in ordinary operation and during a release.
    Suspect,
    /// A built-in rule says that the object has failed.
    Failed,
}

/// An object's health, with what its pods add to that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub health: Health,
    pub concern: Concern,
    /// Whether a container crashes or cannot be started. A pod that waits for a node or its probe does not count.
    pub has_failing_pod: bool,
}

/// How many pods a workload wants, and how many of them are available.
struct Replicas {
    wanted: i64,
    available: i64,
}

/// A pod whose container crashes or cannot be started.
struct FailingPod {
    description: String,
    /// The pod is ready for the moment, between two crashes.
    is_ready: bool,
    /// The pod has crashed for the first time in a long while, which one of many may do without harm.
    is_first_crash: bool,
}

/// Whether the pods of `live` could change its `health`, or say more about it.
///
/// A workload that looks healthy may be between two crashes, but only if its status has changed lately.
pub fn depends_on_pods(live: &Object, health: &Health, now: Timestamp) -> bool {
    if health.basis != Basis::BuiltIn || live.is_terminating() {
        return false;
    }
    if live.is("batch", "Job") {
        return health.status == Status::Progressing;
    }
    let Some(Replicas { wanted, available }) = replicas(live) else { return false };
    if wanted <= 0 {
        return false;
    }
    let is_calm = status_written_at(live).is_some_and(|at| now.as_second() - at > LONGEST_RUN_IN_A_LOOP + MARGIN);
    health.status > Status::Suspended || available < wanted || !is_calm
}

/// Judges an object that has the verdict `health` by itself.
///
/// `pods` may include those of others. They are empty if they cannot be read, or if [`depends_on_pods`] says no.
pub fn finding(live: &Object, health: Health, pods: &[Object], now: Timestamp) -> Finding {
    let concern = concern_without_pods(live, &health, now);
    let mut finding = Finding { health, concern, has_failing_pod: false };
    if !depends_on_pods(live, &finding.health, now) {
        return finding;
    }
    let pods: Vec<_> = pods.iter().filter(|pod| is_pod_of(live, pod)).collect();
    let failing: Vec<_> = pods.iter().filter_map(|pod| failing_pod(pod, now)).collect();
    finding.has_failing_pod = !failing.is_empty();
    let Some(Replicas { available, .. }) = replicas(live) else { return finding };

    let between_crashes = failing.iter().filter(|pod| pod.is_ready).count();
    let has_none_available = available <= between_crashes as i64;
    if has_none_available && let Some(pod) = failing.first() {
        finding.health = Status::Degraded.because(&pod.description);
        finding.concern = Concern::Failed;
    } else if finding.health.status > Status::Progressing {
        // The workload's own status says more than its pods do.
    } else if has_none_available {
        let is_replacing = pods.iter().any(|pod| is_being_replaced(pod, now));
        finding.concern = if is_replacing { Concern::Starting } else { Concern::Suspect };
        if finding.health.status != Status::Progressing {
            finding.health = Status::Progressing.because("no pod is available");
        }
    } else if let Some(pod) = failing.iter().find(|pod| !pod.is_first_crash) {
        finding.health = Status::Progressing.because(&pod.description);
        finding.concern = Concern::Suspect;
    }
    finding
}

fn concern_without_pods(live: &Object, health: &Health, now: Timestamp) -> Concern {
    match health.status {
        Status::Healthy | Status::Suspended => Concern::None,
        Status::Degraded if health.basis == Basis::BuiltIn => Concern::Failed,
        Status::Progressing if is_at_work(live) => Concern::Changing,
        Status::Progressing if live.is("", "Pod") && is_being_replaced(live, now) => Concern::Starting,
        _ => Concern::Suspect,
    }
}

/// Whether an object that is Progressing does its work meanwhile, as a certificate does while it is renewed.
fn is_at_work(live: &Object) -> bool {
    if let Some(Replicas { wanted, available }) = replicas(live) {
        return available > 0 || wanted <= 0;
    }
    let conditions = Conditions::of(live);
    let runs_to_its_end = live.is("batch", "Job") || live.is("argoproj.io", "Workflow");
    runs_to_its_end || conditions.is_true("Ready") || conditions.is_true("Available")
}

/// The counts of a workload that keeps its pods running. The result is `None` for any other kind.
fn replicas(live: &Object) -> Option<Replicas> {
    match (live.group(), live.kind()) {
        ("apps", "Deployment" | "StatefulSet" | "ReplicaSet") | ("argoproj.io", "Rollout") => Some(Replicas {
            wanted: live.i64_at(&["spec", "replicas"]).unwrap_or(1),
            available: count(live, "availableReplicas"),
        }),
        ("apps", "DaemonSet") => {
            Some(Replicas { wanted: count(live, "desiredNumberScheduled"), available: count(live, "numberAvailable") })
        }
        _ => None,
    }
}

/// Whether `pod` belongs to `workload`, in whichever revision. A ReplicaSet between the two is known by its name.
fn is_pod_of(workload: &Object, pod: &Object) -> bool {
    let hash_label = match workload.kind() {
        "Deployment" => Some("pod-template-hash"),
        "Rollout" => Some("rollouts-pod-template-hash"),
        _ => None,
    };
    let is_workload = |owner: &Node| match hash_label {
        Some(label) => {
            let name = owner.str_at(&["name"]).unwrap_or_default();
            name.rsplit_once('-') == pod.label(label).map(|hash| (workload.name(), hash))
                && owner.str_at(&["kind"]) == Some("ReplicaSet")
                && pod.label(label).is_some()
        }
        None => owner.str_at(&["uid"]).is_some_and(|uid| Some(uid) == workload.metadata("uid")),
    };
    pod.items_at(&["metadata", "ownerReferences"]).iter().any(is_workload)
}

fn failing_pod(pod: &Object, now: Timestamp) -> Option<FailingPod> {
    use TroubleKind::{CannotStart, CrashLoop, ImagePull, MissingConfig};
    let describe = |container: Option<&str>, message: &str| match container {
        Some(name) => format!("{}, container {name}: {message}", pod.id()),
        None => format!("{}: {message}", pod.id()),
    };
    if let Some(trouble) = pod_trouble(pod) {
        if !matches!(trouble.kind, CrashLoop | ImagePull | MissingConfig | CannotStart) {
            return None;
        }
        return Some(FailingPod {
            description: describe(trouble.container.as_deref(), &trouble.message),
            is_ready: false,
            is_first_crash: trouble.kind == CrashLoop && !containers(pod).any(keeps_crashing),
        });
    }
    if pod.is_terminating() {
        return None;
    }
    let container = containers(pod).find(|container| is_between_crashes(container, now))?;
    let code = container.i64_at(&["lastState", "terminated", "exitCode"]).unwrap_or(0);
    Some(FailingPod {
        description: describe(container.str_at(&["name"]), &format!("has only just restarted after exit {code}")),
        is_ready: true,
        is_first_crash: !keeps_crashing(container),
    })
}

/// Whether a container has been restarted more than once, and its last run was not long.
fn keeps_crashing(container: &Node) -> bool {
    container.i64_at(&["restartCount"]).unwrap_or(0) >= 2 && last_run(container).is_none_or(|run| run < LONG_RUN)
}

/// The seconds for which a container ran before it last exited.
fn last_run(container: &Node) -> Option<i64> {
    let end = container.at(&["state", "terminated"]).or(container.at(&["lastState", "terminated"]))?;
    let finished = second_at(end, &["finishedAt"])?;
    Some(finished - second_at(end, &["startedAt"]).unwrap_or(finished))
}

/// Whether a container runs, but has not yet shown that it will outlive the run that ended in its last crash.
fn is_between_crashes(container: &Node, now: Timestamp) -> bool {
    let Some(started) = second_at(container, &["state", "running", "startedAt"]) else { return false };
    let Some(last_run) = last_run(container) else { return false };
    let is_in_loop = keeps_crashing(container) && last_run <= LONGEST_RUN_IN_A_LOOP;
    let expected_run = if is_in_loop { last_run } else { last_run.min(ASSUMED_RUN) };
    now.as_second() - started < expected_run + MARGIN
}

/// Whether a pod is stopping or starting, and has not taken unusually long over that.
fn is_being_replaced(pod: &Object, now: Timestamp) -> bool {
    let is_recent =
        |field| second_at(pod, &["metadata", field]).is_some_and(|at| now.as_second() - at < REPLACED_WITHIN);
    if pod.is_terminating() {
        return is_recent("deletionTimestamp");
    }
    // A ready pod is not available until its workload's `minReadySeconds` have passed.
    if Conditions::of(pod).is_true("Ready") {
        return true;
    }
    let is_unschedulable = pod_trouble(pod).is_some_and(|trouble| trouble.kind == TroubleKind::Unschedulable);
    let has_ended = matches!(status_text(pod, "phase"), "Failed" | "Succeeded");
    is_recent("creationTimestamp") && !is_unschedulable && !has_ended && !has_lost_readiness(pod)
}

/// Whether a pod that is not ready has been so before. Its condition has then changed after its containers started.
fn has_lost_readiness(pod: &Object) -> bool {
    let mut conditions = pod.items_at(&["status", "conditions"]).iter();
    let Some(ready) = conditions.find(|condition| condition.str_at(&["type"]) == Some("Ready")) else { return false };
    let starts = containers(pod).filter_map(|container| second_at(container, &["state", "running", "startedAt"]));
    match (second_at(ready, &["lastTransitionTime"]), starts.max()) {
        (Some(changed), Some(started)) => changed > started,
        _ => false,
    }
}

/// When the object's status was last changed, as the API server has noted it.
fn status_written_at(live: &Object) -> Option<i64> {
    let managers = live.items_at(&["metadata", "managedFields"]).iter();
    let of_status = managers.filter(|manager| manager.str_at(&["subresource"]) == Some("status"));
    of_status.filter_map(|manager| second_at(manager, &["time"])).max()
}

/// The time at `path`, in seconds since 1970.
fn second_at(node: &Node, path: &[&str]) -> Option<i64> {
    Some(node.str_at(path)?.parse::<Timestamp>().ok()?.as_second())
}
