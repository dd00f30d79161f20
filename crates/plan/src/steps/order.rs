//! When each step runs: by phase, wave, kind and name, with Namespaces and CRDs hoisted before their users.

use std::collections::HashSet;

use windlass_manifest::ObjectId;

use crate::input::directives::Phase;
use crate::input::kinds::{REPLICAS, ScaleTarget, defined_by, is_crd, is_namespace};
use crate::input::request::Request;
use crate::output::step::{Action, Step, Wait, Wave};

/// The order of kinds within a wave. Any other kind comes after these.
#[rustfmt::skip]
const KINDS: [&str; 35] = [
    "Namespace", "NetworkPolicy", "ResourceQuota", "LimitRange", "PodSecurityPolicy", "PodDisruptionBudget",
    "ServiceAccount", "Secret", "SecretList", "ConfigMap", "StorageClass", "PersistentVolume", "PersistentVolumeClaim",
    "CustomResourceDefinition", "ClusterRole", "ClusterRoleList", "ClusterRoleBinding", "ClusterRoleBindingList",
    "Role", "RoleList", "RoleBinding", "RoleBindingList", "Service", "DaemonSet", "Pod", "ReplicationController",
    "ReplicaSet", "Deployment", "HorizontalPodAutoscaler", "StatefulSet", "Job", "CronJob", "IngressClass", "Ingress",
    "APIService",
];

/// Sorts the steps of a plan into its waves.
pub(crate) fn into_waves(mut steps: Vec<Step>, request: &Request) -> Vec<Wave> {
    retire_autoscalers_first(&mut steps);
    let (removals, others) = steps.into_iter().partition(|step| step.phase == Phase::Prune);
    let mut waves = forwards(others, &request.app.namespace);
    // Earlier waves are still waited for, since later ones depend on them.
    if request.options.no_wait
        && let Some(last) = waves.iter_mut().rfind(|wave| wave.phase == Phase::Sync)
    {
        for step in last.steps_mut().filter(|step| step.wait == Wait::Health) {
            step.wait = Wait::Nothing;
        }
    }
    waves.extend(backwards(removals));
    waves.sort_by_key(|wave| wave.phase);
    waves
}

fn rank(id: &ObjectId) -> usize {
    KINDS.iter().position(|kind| id.kind == *kind).unwrap_or(KINDS.len())
}

fn sort(steps: &mut [Step]) {
    steps.sort_by_cached_key(|step| {
        (step.phase, step.wave, !step.goes_first, rank(&step.id), step.id.name.clone(), step.id.clone())
    });
}

/// Moves the deletion of an autoscaler ahead of the step that sets its workload's replica count.
///
/// An autoscaler that waited for the prune would undo the count that takes its place.
fn retire_autoscalers_first(steps: &mut [Step]) {
    for index in 0..steps.len() {
        if steps[index].action != Action::Delete {
            continue;
        }
        let Some(target) = steps[index].live.as_ref().and_then(ScaleTarget::of) else { continue };
        let sets_replicas = |step: &Step| ScaleTarget::from(&step.id) == target && step.changes_field(&REPLICAS);
        if let Some(workload) = steps.iter().position(sets_replicas) {
            steps[index].phase = Phase::Sync;
            steps[index].wave = steps[workload].wave;
            let autoscaler = steps[index].id.clone();
            steps[workload].needs.push(autoscaler);
        }
    }
}

/// Orders the steps that create or change. A cluster-scoped object counts as a user of the app's namespace.
fn forwards(mut steps: Vec<Step>, app_namespace: &str) -> Vec<Wave> {
    sort(&mut steps);
    hoist(
        &mut steps,
        |step| is_namespace(&step.id).then(|| step.id.name.clone()),
        |step, name| step.id.namespace == *name || (step.id.namespace.is_empty() && name == app_namespace),
    );
    hoist(&mut steps, |step| step.body().and_then(defined_by), |step, kind| step.id.is(&kind.group, &kind.kind));
    let needed: HashSet<_> = steps.iter().flat_map(|step| step.needs.clone()).collect();
    hoist(&mut steps, |step| needed.get(&step.id), |step, id| step.needs.contains(id));
    group(steps, |a, b| a.kind == b.kind)
}

/// Moves each step that provides something to just before its earliest user, if that is ahead of it.
fn hoist<P>(steps: &mut [Step], provides: impl Fn(&Step) -> Option<P>, uses: impl Fn(&Step, &P) -> bool) {
    for index in 0..steps.len() {
        let Some(provided) = provides(&steps[index]) else { continue };
        if let Some(user) = steps[..index].iter().position(|step| uses(step, &provided)) {
            steps[index].phase = steps[user].phase;
            steps[index].wave = steps[user].wave;
            steps[user..=index].rotate_right(1);
        }
    }
}

/// Orders the steps that remove. Whatever their waves, CRDs and Namespaces go after all that they could hold.
fn backwards(mut steps: Vec<Step>) -> Vec<Wave> {
    sort(&mut steps);
    steps.reverse();
    steps.sort_by_key(|step| (!step.goes_first, is_namespace(&step.id), is_crd(&step.id), step.prunes_last()));
    // Custom objects go together, since the finalizer of one may wait for another.
    group(steps, |a, b| rank(a) == rank(b))
}

/// Cuts ordered steps into waves, and those into batches of steps that may run side by side.
fn group(steps: Vec<Step>, are_concurrent: impl Fn(&ObjectId, &ObjectId) -> bool) -> Vec<Wave> {
    let mut waves: Vec<Wave> = Vec::new();
    for step in steps {
        // The SyncFail hooks make one wave.
        let number = if step.phase == Phase::SyncFail { 0 } else { step.wave };
        match waves.last_mut() {
            Some(wave) if wave.phase == step.phase && wave.wave == number => match wave.batches.last_mut() {
                Some(batch) if are_concurrent(&batch[0].id, &step.id) => batch.push(step),
                _ => wave.batches.push(vec![step]),
            },
            _ => waves.push(Wave { phase: step.phase, wave: number, batches: vec![vec![step]] }),
        }
    }
    waves
}
