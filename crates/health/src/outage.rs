//! Tells an outage from ordinary change. A workload's own status cannot: it counts a pod that crashes like one that is
//! starting, so its pods are read too.

use jiff::Timestamp;
use windlass_manifest::{Node, Object};

use crate::condition::Conditions;
use crate::crashes::{FORGOTTEN_AFTER, failing_pod, recent_restart};
use crate::fields::{count, status_text, status_written_at};
use crate::health::{Basis, Health, Status};
use crate::pod_trouble::{TroubleKind, pod_trouble};
use crate::rules::conventions;
use crate::uptime::{has_lost_readiness, second_at};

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
    /// The cluster has failed to answer, which says nothing against the object.
    Unseen,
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
    /// The object has no pod available, and not because its pods are being replaced.
    pub is_down: bool,
    /// A container has restarted lately. That is no outage, but nothing should be built on it yet.
    pub may_crash_again: bool,
}

impl Finding {
    /// A finding to which pods have added nothing.
    pub fn new(health: Health, concern: Concern) -> Self {
        Self { health, concern, has_failing_pod: false, is_down: false, may_crash_again: false }
    }

    fn fail(&mut self, why: &str) {
        self.health = Status::Degraded.because(why);
        self.concern = Concern::Failed;
    }

    /// Notes the first of `pods` that has restarted lately. A healthy object has nothing better to say than that.
    fn note_restarts(&mut self, pods: &[&Object], now: Timestamp) {
        let Some(restart) = pods.iter().find_map(|pod| recent_restart(pod, now)) else { return };
        self.may_crash_again = true;
        if self.health.status <= Status::Suspended {
            self.health = self.health.status.because(restart);
        }
    }
}

/// How many pods a workload wants, and how many of them are available.
struct Replicas {
    wanted: i64,
    available: i64,
}

/// Whether the pods of `live` could change its `health`, or say more about it.
///
/// A workload that looks healthy may be between two crashes, but only if its status has changed lately.
pub fn depends_on_pods(live: &Object, health: &Health, now: Timestamp) -> bool {
    if health.basis == Basis::FailedRule || live.is_terminating() {
        return false;
    }
    if live.is("batch", "Job") {
        return health.status == Status::Progressing;
    }
    let Some(Replicas { wanted, available }) = replicas(live) else { return false };
    let was_paused_before_its_first_pod = health.status == Status::Suspended && !has_pods(live);
    if wanted <= 0 || was_paused_before_its_first_pod {
        return false;
    }
    let is_calm = status_written_at(live).is_some_and(|at| now.as_second() - at.as_second() > FORGOTTEN_AFTER);
    health.status > Status::Suspended || available < wanted || !is_calm
}

/// Judges an object that has the verdict `health` by itself.
///
/// `pods` may include those of others. They are empty if they cannot be read, or if [`depends_on_pods`] says no.
pub fn finding(live: &Object, health: Health, pods: &[Object], now: Timestamp) -> Finding {
    let concern = concern_without_pods(live, &health, now);
    let mut finding = Finding::new(health, concern);
    if live.is("", "Pod") {
        return with_own_containers(finding, live, now);
    }
    if !depends_on_pods(live, &finding.health, now) {
        return finding;
    }
    let pods: Vec<_> = pods.iter().filter(|pod| is_pod_of(live, pod)).collect();
    let failing: Vec<_> = pods.iter().filter_map(|pod| failing_pod(pod, now)).collect();
    finding.has_failing_pod = !failing.is_empty();
    let Some(Replicas { available, .. }) = replicas(live) else { return finding };

    let between_crashes = failing.iter().filter(|pod| pod.is_ready).count();
    let has_none_available = available <= between_crashes as i64;
    finding.is_down = has_none_available && !are_being_replaced(&pods, now);
    if has_none_available && let Some(pod) = failing.first() {
        finding.fail(&pod.description);
    } else if finding.health.status > Status::Progressing {
        // The workload's own status says more than its pods do.
    } else if finding.health.basis == Basis::UserRule && finding.health.status <= Status::Suspended {
        // The user's rule may be content with fewer pods.
    } else if has_none_available {
        finding.concern = if finding.is_down { Concern::Suspect } else { Concern::Starting };
        if finding.health.status != Status::Progressing {
            finding.health = Status::Progressing.because("no pod is available");
        }
    } else if let Some(pod) = failing.iter().find(|pod| !pod.is_first_crash) {
        finding.health = Status::Progressing.because(&pod.description);
        finding.concern = Concern::Suspect;
    }
    finding.note_restarts(&pods, now);
    finding
}

/// Judges a Pod that the app has by itself like a workload of one pod.
fn with_own_containers(mut finding: Finding, pod: &Object, now: Timestamp) -> Finding {
    finding.is_down = finding.concern >= Concern::Suspect;
    if finding.health.status != Status::Healthy || finding.health.basis != Basis::BuiltIn {
        return finding;
    }
    if let Some(failing) = failing_pod(pod, now) {
        finding.has_failing_pod = true;
        finding.fail(&failing.description);
    }
    finding.note_restarts(&[pod], now);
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
    if runs_to_its_end || conditions.is_true("Ready") || conditions.is_true("Available") {
        return true;
    }
    let says_it_is_not_ready =
        conditions.iter().any(|it| matches!(it.kind, "Ready" | "Available" | "Healthy") && !it.is_true());
    !says_it_is_not_ready && conventions::works_while_it_changes(live)
}

/// Whether the status of a workload counts any pod, available or not.
fn has_pods(workload: &Object) -> bool {
    count(workload, "replicas") > 0 || count(workload, "currentNumberScheduled") > 0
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

/// Whether a workload has no pod available only because its pods are stopping or starting.
///
/// A pod that has been ready and no longer is was not taken away, whatever is starting beside it.
fn are_being_replaced(pods: &[&Object], now: Timestamp) -> bool {
    let has_broken_down = pods.iter().any(|pod| !pod.is_terminating() && has_lost_readiness(pod));
    !has_broken_down && pods.iter().any(|pod| is_being_replaced(pod, now))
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
