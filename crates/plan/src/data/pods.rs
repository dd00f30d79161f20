//! What a pod uses, and whether a rollout replaces it.

use std::collections::BTreeMap;

use windlass_manifest::{Node, Object, ObjectId};

use crate::data::claims::{is_stateful_set, ordinal_of, ordinals};
use crate::input::kinds::rolls_pods;
use crate::record::replaced::PARTITION;

/// The keys under which a pod's spec refers to an object, at whatever depth, each with that object's kind.
const REFERENCES: [(&str, &str); 9] = [
    ("configMap", "ConfigMap"),
    ("configMapKeyRef", "ConfigMap"),
    ("configMapRef", "ConfigMap"),
    ("azureFile", "Secret"),
    ("imagePullSecrets", "Secret"),
    ("nodePublishSecretRef", "Secret"),
    ("secret", "Secret"),
    ("secretKeyRef", "Secret"),
    ("secretRef", "Secret"),
];

/// How a pod depends on a ConfigMap or Secret.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Optional,
    Required,
}

/// Whether the object is of a kind that is known to make pods from a template.
pub fn makes_pods(id: &ObjectId) -> bool {
    rolls_pods(id)
        || id.is("apps", "ReplicaSet")
        || id.is("", "ReplicationController")
        || id.is("batch", "Job")
        || id.is("batch", "CronJob")
}

/// The spec of a pod, or of the pods that a workload makes.
pub fn pod_spec(object: &Object) -> Option<&Node> {
    object.at(pod_spec_path(object))
}

/// Where an object of this kind has the spec of its pods, if it has any.
pub(crate) fn pod_spec_path(object: &Object) -> &'static [&'static str] {
    match object.kind() {
        "Pod" => &["spec"],
        "CronJob" => &["spec", "jobTemplate", "spec", "template", "spec"],
        _ => &["spec", "template", "spec"],
    }
}

/// The ConfigMaps and Secrets that a pod, or the template of a workload, names.
pub(crate) fn used_by(object: &Object) -> BTreeMap<ObjectId, Use> {
    let mut used = BTreeMap::new();
    let mut unvisited: Vec<(&str, &Node)> = pod_spec(object).map(|spec| ("", spec)).into_iter().collect();
    while let Some((key, node)) = unvisited.pop() {
        unvisited.extend(node.items_at(&[]).iter().map(|item| (key, item)));
        unvisited.extend(node.entries_at(&[]).map(|(key, value)| (key.as_str(), value)));
        if let Some((_, kind)) = REFERENCES.iter().find(|(known, _)| *known == key)
            && let Some(name) = node.str_at(&["name"]).or(node.str_at(&["secretName"]))
        {
            let is_optional = node.get("optional").and_then(Node::as_bool) == Some(true);
            let strongest = used.entry(ObjectId::new("", kind, object.namespace(), name)).or_insert(Use::Optional);
            if !is_optional {
                *strongest = Use::Required;
            }
        }
    }
    used
}

/// What [`used_by`] finds, and the ServiceAccount.
pub(crate) fn needed_by(object: &Object) -> Vec<ObjectId> {
    let Some(spec) = pod_spec(object) else { return Vec::new() };
    let account = spec.str_at(&["serviceAccountName"]).unwrap_or("default");
    used_by(object).into_keys().chain([ObjectId::new("", "ServiceAccount", object.namespace(), account)]).collect()
}

/// Whether pods may need an object of this kind in order to start.
pub(crate) fn may_be_needed(id: &ObjectId) -> bool {
    id.is("", "ConfigMap") || id.is("", "Secret") || id.is("", "ServiceAccount")
}

/// Whether all containers of a pod have ended for good, or a Job has.
pub fn has_ended(object: &Object) -> bool {
    let is_final = |condition: &Node| {
        matches!(condition.str_at(&["type"]), Some("Complete" | "Failed"))
            && condition.str_at(&["status"]) == Some("True")
    };
    matches!(object.str_at(&["status", "phase"]), Some("Succeeded" | "Failed"))
        || object.items_at(&["status", "conditions"]).iter().any(is_final)
}

/// Whether the status of a workload allows for pods of an earlier template.
pub(crate) fn may_have_old_pods(live: &Object) -> bool {
    if live.is("batch", "CronJob") {
        return !live.items_at(&["status", "active"]).is_empty();
    }
    let status = |field| live.i64_at(&["status", field]).unwrap_or(0);
    status("updatedReplicas") < status("replicas")
        || status("updatedNumberScheduled") < status("currentNumberScheduled")
        || status("observedGeneration") < live.i64_at(&["metadata", "generation"]).unwrap_or(0)
}

/// Whether a change of the workload's template replaces all its pods by the time that it is healthy.
pub(crate) fn replaces_all_pods(workload: &Object) -> bool {
    replaces_pods(workload) && partition(workload) == 0
}

/// The same as [`replaces_all_pods`], for one of them.
pub(crate) fn replaces_pod(workload: &Object, pod: &Object) -> bool {
    replaces_pods(workload) && !is_behind_partition(workload, pod)
}

/// Whether this is a pod of a StatefulSet that keeps its old template even if it is deleted and made again.
pub(crate) fn is_behind_partition(set: &Object, pod: &Object) -> bool {
    let wanted = ordinals(set);
    is_stateful_set(set)
        && ordinal_of(set, pod.name())
            .is_some_and(|ordinal| wanted.contains(&ordinal) && ordinal < wanted.start.saturating_add(partition(set)))
}

/// Whether this is a pod of a StatefulSet that no longer asks for it.
pub(crate) fn is_scaled_away(set: &Object, pod: &Object) -> bool {
    is_stateful_set(set) && ordinal_of(set, pod.name()).is_some_and(|ordinal| !ordinals(set).contains(&ordinal))
}

fn replaces_pods(workload: &Object) -> bool {
    let is_paused = workload.at(&["spec", "paused"]).and_then(Node::as_bool) == Some(true);
    let waits_for_deletion = workload.str_at(&["spec", "updateStrategy", "type"]) == Some("OnDelete");
    // Such a Rollout keeps its old pods for a while after it has become healthy.
    let keeps_standby = workload.at(&["spec", "strategy", "blueGreen"]).is_some()
        || workload.at(&["spec", "strategy", "canary", "trafficRouting"]).is_some();
    rolls_pods(&workload.id()) && !is_paused && !waits_for_deletion && !keeps_standby
}

fn partition(set: &Object) -> i64 {
    set.i64_at(&PARTITION).unwrap_or(0)
}
