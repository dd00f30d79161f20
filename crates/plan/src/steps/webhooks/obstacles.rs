//! Prunes an admission rule of the app first, if it could keep out the release that removes it.
//!
//! A prune comes last, once the app is healthy. With such a rule in force that may never be.

use windlass_manifest::{Object, ObjectId};

use super::order::put_first;
use super::pods::creation_failure;
use super::webhook::{is_configuration, is_policy};
use crate::dry_run::rejection::Rejection;
use crate::input::directives::Phase;
use crate::input::inputs::Inputs;
use crate::input::request::Goal;
use crate::output::step::{Action, Step};

/// Moves the prunes of the rules that a rollback undoes, and of those that have rejected a dry run or a pod.
/// A rollback also restores those first.
///
/// Under a canary only the first sort moves, since the canary's own plans keep all else until the promotion.
pub(crate) fn prune_first(steps: &mut [Step], of_dry_runs: &[&Rejection], has_canary: bool, inputs: &Inputs) {
    if inputs.request.goal != Goal::Apply {
        return;
    }
    let workloads = steps.iter().filter(|step| step.phase != Phase::Prune).filter_map(|step| step.live.as_ref());
    let of_pods: Vec<_> = workloads.filter_map(creation_failure).map(Rejection::quoted).collect();
    let has_rejected = |rule: &Object| of_dry_runs.iter().copied().chain(&of_pods).any(|it| comes_from(it, rule));
    for index in 0..steps.len() {
        let step = &steps[index];
        let is_pruned = step.action == Action::Delete && step.phase == Phase::Prune && !step.goes_first;
        // Nobody can change the waves of a stored revision. A webhook's own place depends on its pods.
        let is_restored = step.action == Action::Update && inputs.request.is_rollback() && !is_configuration(&step.id);
        if is_pruned && is_undone_by_rollback(&step.id, inputs) {
            put_first(steps, index, "since the earlier revision ran without it");
        } else if (is_pruned || is_restored) && !has_canary && step.live.as_ref().is_some_and(has_rejected) {
            put_first(steps, index, "since it rejects what this plan needs");
        }
    }
}

/// Whether an object that has left the manifests is an admission rule that a rollback removes.
///
/// One that may only be changing its name stays until its successor is there.
pub(crate) fn is_undone_by_rollback(id: &ObjectId, inputs: &Inputs) -> bool {
    let is_rule = is_configuration(id)
        || is_policy(id)
        || is_binding(id)
        || id.is("", "ResourceQuota")
        || id.is("", "LimitRange");
    let is_successor = |other: &ObjectId| other.kind == id.kind && inputs.live(other).is_none();
    is_rule && inputs.request.is_rollback() && !inputs.desired.items.iter().any(|item| is_successor(&item.id))
}

fn is_binding(id: &ObjectId) -> bool {
    id.is("admissionregistration.k8s.io", "ValidatingAdmissionPolicyBinding")
}

fn comes_from(rejection: &Rejection, rule: &Object) -> bool {
    let id = rule.id();
    if let Some((policy, binding)) = rejection.denying_policy() {
        (is_policy(&id) && id.name == policy) || (is_binding(&id) && id.name == binding)
    } else if is_configuration(&id) {
        let mut names = rule.items_at(&["webhooks"]).iter().filter_map(|entry| entry.str_at(&["name"]));
        names.any(|name| rejection.is_denial_by(name))
    } else {
        (id.is("", "ResourceQuota") && rejection.is_from_quota(&id.name))
            || (id.is("", "LimitRange") && rejection.is_about_limit_range())
    }
}
