//! When each step runs: phase, wave, kind and name, with Namespaces and CRDs hoisted before their users.

use std::collections::HashSet;

use windlass_manifest::{GroupKind, ObjectId};

use crate::context::{REPLICAS, scale_target};
use crate::kinds::{defined_by, is_crd, is_namespace};
use crate::{Action, Phase, Step, Wave};

#[rustfmt::skip]
const KINDS: [&str; 35] = [
    "Namespace", "NetworkPolicy", "ResourceQuota", "LimitRange", "PodSecurityPolicy", "PodDisruptionBudget",
    "ServiceAccount", "Secret", "SecretList", "ConfigMap", "StorageClass", "PersistentVolume", "PersistentVolumeClaim",
    "CustomResourceDefinition", "ClusterRole", "ClusterRoleList", "ClusterRoleBinding", "ClusterRoleBindingList",
    "Role", "RoleList", "RoleBinding", "RoleBindingList", "Service", "DaemonSet", "Pod", "ReplicationController",
    "ReplicaSet", "Deployment", "HorizontalPodAutoscaler", "StatefulSet", "Job", "CronJob", "IngressClass", "Ingress",
    "APIService",
];

fn rank(id: &ObjectId) -> usize {
    KINDS.iter().position(|kind| id.kind == *kind).unwrap_or(KINDS.len())
}

fn sort(steps: &mut [Step]) {
    steps.sort_by_cached_key(|step| (step.phase, step.wave, rank(&step.id), step.id.name.clone(), step.id.clone()));
}

/// Moves each provider to just before its earliest user, if that is ahead of it.
fn hoist<P>(steps: &mut [Step], provides: impl Fn(&Step) -> Option<P>, uses: impl Fn(&Step, &P) -> bool) {
    for index in 0..steps.len() {
        let Some(provided) = provides(&steps[index]) else { continue };
        if let Some(user) = steps[..index].iter().position(|step| uses(step, &provided)) {
            (steps[index].phase, steps[index].wave) = (steps[user].phase, steps[user].wave);
            steps[user..=index].rotate_right(1);
        }
    }
}

/// Orders the steps that create or change. A cluster-scoped object counts as a user of the app's namespace.
pub(crate) fn forwards(mut steps: Vec<Step>, app_namespace: &str) -> Vec<Wave> {
    sort(&mut steps);
    hoist(
        &mut steps,
        |step| is_namespace(&step.id).then(|| step.id.name.clone()),
        |step, name| step.id.namespace == *name || (step.id.namespace.is_empty() && name == app_namespace),
    );
    hoist(
        &mut steps,
        |step| defined_by(&step.subject.as_ref()?.body),
        |step, kind: &GroupKind| step.id.is(&kind.group, &kind.kind),
    );
    let needed: HashSet<_> = steps.iter().flat_map(|step| step.needs.clone()).collect();
    hoist(&mut steps, |step| needed.get(&step.id), |step, id| step.needs.contains(id));
    into_waves(steps, |a, b| a.kind == b.kind)
}

/// An autoscaler that waited for the prune would undo the replica count that takes its place.
pub(crate) fn retire_autoscalers_first(steps: &mut [Step]) {
    for index in 0..steps.len() {
        let autoscaler = &steps[index];
        let Some(target) =
            autoscaler.live.as_ref().filter(|_| autoscaler.action == Action::Delete).and_then(scale_target)
        else {
            continue;
        };
        let sets_replicas = |step: &Step| {
            (step.id.namespace.as_str(), step.id.kind.as_str(), step.id.name.as_str()) == target
                && step.changes.iter().any(|field| field.change.path.starts_with(&REPLICAS))
        };
        if let Some(workload) = steps.iter().position(sets_replicas) {
            let id = autoscaler.id.clone();
            (steps[index].phase, steps[index].wave) = (Phase::Sync, steps[workload].wave);
            steps[workload].needs.push(id);
        }
    }
}

/// Orders the steps that remove. Whatever their waves, CRDs and Namespaces go after all that they could hold.
pub(crate) fn backwards(mut steps: Vec<Step>) -> Vec<Wave> {
    sort(&mut steps);
    steps.reverse();
    steps.sort_by_key(|step| (is_namespace(&step.id), is_crd(&step.id), step.prunes_last()));
    // Custom objects go together, since the finalizer of one may wait for another.
    into_waves(steps, |a, b| rank(a) == rank(b))
}

fn into_waves(steps: Vec<Step>, concurrent: impl Fn(&ObjectId, &ObjectId) -> bool) -> Vec<Wave> {
    let mut waves: Vec<Wave> = Vec::new();
    for step in steps {
        let wave = if step.phase == Phase::SyncFail { 0 } else { step.wave };
        let Some(wave) = waves.last_mut().filter(|last| (last.phase, last.wave) == (step.phase, wave)) else {
            waves.push(Wave { phase: step.phase, wave, batches: vec![vec![step]] });
            continue;
        };
        match wave.batches.last_mut().filter(|batch| concurrent(&batch[0].id, &step.id)) {
            Some(batch) => batch.push(step),
            None => wave.batches.push(vec![step]),
        }
    }
    waves
}
