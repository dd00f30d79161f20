//! When each step runs: by phase, wave, kind and name, with Namespaces and CRDs hoisted before their users.
//! Helm's hooks go one at a time, in the order that `hooks::turns` has given them.

use std::collections::HashSet;

use windlass_manifest::ObjectId;

use crate::input::directives::Phase;
use crate::input::kinds::{REPLICAS, ScaleTarget, defined_by, is_crd, is_namespace, runs_to_completion};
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

/// The place of the object's kind within a wave.
pub(crate) fn rank(id: &ObjectId) -> usize {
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
    for wave in steps.chunk_by_mut(|a, b| (a.phase, a.wave) == (b.phase, b.wave)) {
        if wave.iter().any(|step| step.helm_turn.is_some()) {
            // Either tool's Jobs may need the other's configuration, so only Argo CD's Jobs follow Helm's hooks.
            let is_late = |step: &Step| step.is_hook && step.helm_turn.is_none() && runs_to_completion(&step.id);
            wave.sort_by_key(|step| (!step.goes_first, is_late(step), step.helm_turn));
        }
    }
    hoist(
        &mut steps,
        |step| is_namespace(&step.id).then(|| step.id.name.clone()),
        |step, name| step.id.namespace == *name || (step.id.namespace.is_empty() && name == app_namespace),
    );
    hoist(&mut steps, |step| step.body().and_then(defined_by), |step, kind| step.id.is(&kind.group, &kind.kind));
    let needed: HashSet<_> = steps.iter().flat_map(|step| step.needs.clone()).collect();
    hoist(&mut steps, |step| needed.get(&step.id), |step, id| step.needs.contains(id));
    chain_helm_hooks(&mut steps);
    group(steps, |a, b| a.id.kind == b.id.kind && a.helm_turn.is_none() && b.helm_turn.is_none())
}

/// Lets each of Helm's hooks need the one before it, so that it is not written unless that one has been.
fn chain_helm_hooks(steps: &mut [Step]) {
    let mut previous = None;
    for step in steps.iter_mut().filter(|step| step.helm_turn.is_some()) {
        step.needs.extend(previous.replace(step.id.clone()));
    }
}

/// Moves each step that provides something to just before its earliest user, if that is ahead of it.
fn hoist<P>(steps: &mut [Step], provides: impl Fn(&Step) -> Option<P>, uses: impl Fn(&Step, &P) -> bool) {
    for index in 0..steps.len() {
        let Some(provided) = provides(&steps[index]) else { continue };
        // Of the steps that have one name, only the first provides the object.
        let is_namesake = |step: &Step| step.id == steps[index].id && (step.has_namesake || steps[index].has_namesake);
        if let Some(user) = steps[..index].iter().position(|step| uses(step, &provided))
            && !steps[..index].iter().any(|step| is_namesake(step) && (step.is_change() || !step.is_hook))
        {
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
    group(steps, |a, b| rank(&a.id) == rank(&b.id))
}

/// Cuts ordered steps into waves, and those into batches of steps that may run side by side.
fn group(steps: Vec<Step>, are_concurrent: impl Fn(&Step, &Step) -> bool) -> Vec<Wave> {
    let mut waves: Vec<Wave> = Vec::new();
    let mut follows_helm_job = false;
    for step in steps {
        // The end of a wave is where the executor waits.
        let is_helm_job = step.helm_turn.is_some() && step.wait == Wait::Outcome && runs_to_completion(&step.id);
        let may_join = !std::mem::replace(&mut follows_helm_job, is_helm_job);
        // The SyncFail hooks make one wave.
        let number = if step.phase == Phase::SyncFail { 0 } else { step.wave };
        match waves.last_mut() {
            Some(wave) if may_join && wave.phase == step.phase && wave.wave == number => {
                match wave.batches.last_mut() {
                    Some(batch) if are_concurrent(&batch[0], &step) => batch.push(step),
                    _ => wave.batches.push(vec![step]),
                }
            }
            _ => waves.push(Wave { phase: step.phase, wave: number, batches: vec![vec![step]] }),
        }
    }
    waves
}
