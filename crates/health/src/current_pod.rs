//! Tells the pods of the revision that is being rolled out from those that it replaces.

use windlass_manifest::{Node, Object};

use crate::fields::is_stale;
use crate::rules::rollout;

/// Whether `pod` belongs to the revision that `workload` is rolling out now. False while the workload's status is
/// stale, and for a pod that is being deleted. `replica_sets` are whole objects, and may include other owners'.
pub fn is_current_pod(workload: &Object, pod: &Object, replica_sets: &[Object]) -> bool {
    if pod.is_terminating() {
        return false;
    }
    let is_labelled = |key, current: Option<&str>| current.is_some() && pod.label(key) == current;
    let mut owning_sets = replica_sets.iter().filter(|set| owns(workload, set) && owns(set, pod));
    match (workload.group(), workload.kind()) {
        ("", "Pod") => workload.id() == pod.id() && workload.metadata("uid") == pod.metadata("uid"),
        ("batch", "Job") => owns(workload, pod),
        ("argoproj.io", "Rollout") => {
            !rollout::is_stale(workload)
                && is_labelled("rollouts-pod-template-hash", workload.str_at(&["status", "currentPodHash"]))
                && owning_sets.next().is_some()
        }
        _ if is_stale(workload) => false,
        // The revision annotation would not do: a Recreate keeps the old one until the old pods are gone.
        ("apps", "Deployment") => owning_sets.any(|set| unhashed_template(set) == unhashed_template(workload)),
        ("apps", "ReplicaSet") => owns(workload, pod),
        ("apps", "StatefulSet") => {
            owns(workload, pod)
                && is_labelled("controller-revision-hash", workload.str_at(&["status", "updateRevision"]))
        }
        ("apps", "DaemonSet") => {
            let generation = workload.annotation("deprecated.daemonset.template.generation");
            owns(workload, pod) && is_labelled("pod-template-generation", generation)
        }
        _ => false,
    }
}

fn owns(owner: &Object, dependent: &Object) -> bool {
    let Some(uid) = owner.metadata("uid") else { return false };
    dependent.items_at(&["metadata", "ownerReferences"]).iter().any(|reference| reference.str_at(&["uid"]) == Some(uid))
}

/// The pod template without the label that a Deployment adds to its ReplicaSets' templates.
fn unhashed_template(workload: &Object) -> Option<Node> {
    let mut template = workload.at(&["spec", "template"])?.clone();
    template.remove_at(&["metadata", "labels", "pod-template-hash"]);
    Some(template)
}
