//! How far the controller of a workload has come with its pods.

use windlass_manifest::{Node, Object};

use crate::input::kinds::{REPLICAS, keeps_pods_running};
use crate::output::step::{Action, Step};
use crate::record::replaced::PARTITION;

/// The pods of a workload, as its status counts them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PodCounts {
    pub wanted: i64,
    /// The pods of any template.
    existing: i64,
    /// The pods of the present template.
    pub created: i64,
    pub ready: i64,
}

impl PodCounts {
    /// Returns None until the controller has seen the workload as it is now.
    pub fn of(workload: &Object) -> Option<Self> {
        let status = |field| workload.i64_at(&["status", field]).unwrap_or(0);
        if workload.is("", "Pod") {
            let ready = i64::from(condition(workload, "Ready").is_some());
            return Some(Self { wanted: 1, existing: 1, created: 1, ready });
        }
        // A Rollout of Argo gives its generation as text.
        let is_observed = workload.str_at(&["status", "observedGeneration"]).is_some()
            || status("observedGeneration") >= workload.i64_at(&["metadata", "generation"]).unwrap_or(1);
        if !is_observed {
            return None;
        }
        let [existing, updated, ready] = match workload.kind() {
            "DaemonSet" => ["currentNumberScheduled", "updatedNumberScheduled", "numberReady"],
            "ReplicaSet" => ["replicas", "replicas", "readyReplicas"],
            _ => ["replicas", "updatedReplicas", "readyReplicas"],
        };
        let wanted = match workload.kind() {
            "DaemonSet" => status("desiredNumberScheduled"),
            _ => workload.i64_at(&REPLICAS).unwrap_or(1),
        };
        let created = status(if replaces_all_pods(workload) { updated } else { existing });
        Some(Self { wanted, existing: status(existing), created, ready: status(ready) })
    }
}

fn replaces_all_pods(workload: &Object) -> bool {
    workload.str_at(&["spec", "updateStrategy", "type"]) != Some("OnDelete")
        && workload.i64_at(&PARTITION).unwrap_or(0) == 0
        && workload.at(&["spec", "paused"]).and_then(Node::as_bool) != Some(true)
}

/// The condition of this type, if it is true.
fn condition<'a>(object: &'a Object, name: &str) -> Option<&'a Node> {
    let mut conditions = object.items_at(&["status", "conditions"]).iter();
    conditions.find(|it| it.str_at(&["type"]) == Some(name) && it.str_at(&["status"]) == Some("True"))
}

/// What the server has said to a controller that could not create a pod.
pub(super) fn creation_failure(workload: &Object) -> Option<&str> {
    condition(workload, "ReplicaFailure")?.str_at(&["message"])
}

/// Whether the controller should have created a pod and has not. It may be waiting for one that is not ready.
pub(super) fn lacks_pods(workload: &Object) -> bool {
    let is_short = |pods: PodCounts| pods.existing < pods.wanted && pods.ready == pods.existing;
    keeps_pods_running(workload)
        && (creation_failure(workload).is_some() || PodCounts::of(workload).is_some_and(is_short))
}

/// Whether the step ends the workload's last pod before another is created.
pub(super) fn stops_all_pods(step: &Step) -> bool {
    let Some(body) = step.body() else { return false };
    if step.action == Action::Replace {
        return true;
    }
    let wanted = step.live.as_ref().and_then(PodCounts::of).map_or(1, |pods| pods.wanted);
    let surge = body.at(&["spec", "strategy", "rollingUpdate", "maxSurge"]);
    let has_no_surge = surge.is_some_and(|surge| surge.as_i64() == Some(0) || surge.as_str() == Some("0%"));
    let stops_one_first = has_no_surge || matches!(body.kind(), "StatefulSet" | "DaemonSet");
    let recreates = body.str_at(&["spec", "strategy", "type"]) == Some("Recreate");
    step.restarts_pods() && (recreates || (stops_one_first && wanted == 1))
}
