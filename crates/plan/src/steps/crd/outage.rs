//! Lets a plan mend the app's own conversion webhook while that is down.
//!
//! The objects of its kind then cannot be dry-run, and can be read only in the version that they are stored in. Their
//! steps are unverified, come after those that may mend the webhook, and are retried until it answers.

use windlass_manifest::{Node, Object, ObjectId};

use crate::data::pods::needed_by;
use crate::dry_run::candidate::Candidate;
use crate::dry_run::rejection::Rejection;
use crate::input::directives::{Phase, freeze};
use crate::input::inputs::Inputs;
use crate::input::kinds::{defined_by, rolls_pods};
use crate::input::request::Goal;
use crate::output::step::{Action, Step, Unverified, Wait, Write};

/// The groups of the objects that a webhook's pods may depend on without naming them.
const SUPPORTING_GROUPS: [&str; 2] = ["rbac.authorization.k8s.io", "cert-manager.io"];

/// Plans an object that the webhook keeps from being read in any version. Returns whether it is one.
pub(crate) fn plan_unseen(step: &mut Step, rejection: &Rejection, inputs: &Inputs) -> bool {
    if inputs.request.goal != Goal::Apply || !is_own_outage(&step.id, rejection, inputs) {
        return false;
    }
    let fate = match step.body() {
        Some(body) if freeze(body, None).is_none() => {
            let check = (!inputs.options().take_over).then_some(Write::CheckOwner);
            step.writes = check.into_iter().chain([Write::Apply { body: body.clone(), force: true }]).collect();
            if !step.is_hook {
                step.action = Action::Update;
            }
            "it is applied once that answers"
        }
        // Nothing is deleted unseen.
        _ => {
            step.action = Action::Unknown;
            step.wait = Wait::Nothing;
            "it is left to the next run"
        }
    };
    step.unverified = Some(Unverified::Transient(format!("the app's conversion webhook is down, and {fate}")));
    true
}

/// Whether the rejection is from a conversion webhook whose CRD or Service the app has.
fn is_own_outage(id: &ObjectId, rejection: &Rejection, inputs: &Inputs) -> bool {
    let is_part_of_it = |manifest: &Object| defines(manifest, id) || is_called(&manifest.id(), rejection);
    rejection.is_failed_conversion() && inputs.desired.manifests().any(is_part_of_it)
}

fn defines(crd: &Object, id: &ObjectId) -> bool {
    defined_by(crd).is_some_and(|kind| id.is(&kind.group, &kind.kind))
}

fn is_called(service: &ObjectId, rejection: &Rejection) -> bool {
    service.is("", "Service") && rejection.names_url_of(service)
}

/// Sees that no step which the webhook holds up comes before what may mend it. It would wait for a repair that waits
/// for it.
///
/// Such a step moves to the last wave of the repair. A PreSync hook keeps its place, and the repair moves up to it.
pub(crate) fn put_repair_first(candidates: &mut [Candidate], inputs: &Inputs) {
    for index in 0..candidates.len() {
        let Candidate { step, rejected, .. } = &candidates[index];
        let rejection = rejected.as_ref().map(|rejected| &rejected.rejection);
        let Some(rejection) = rejection.or(inputs.snapshot.unreadable.get(&step.id)) else { continue };
        if !matches!(step.phase, Phase::PreSync | Phase::Sync) || !is_own_outage(&step.id, rejection, inputs) {
            continue;
        }
        let repair = repair_of(step, rejection, candidates);
        let (id, phase, wave) = (step.id.clone(), step.phase, step.wave);
        if phase == Phase::Sync {
            candidates[index].step.wave = repair.iter().map(|part| candidates[*part].step.wave).fold(wave, i64::max);
            continue;
        }
        for part in repair {
            let part = &mut candidates[part].step;
            if part.phase == Phase::Sync {
                part.notes.push(format!("goes before the hook {id}, whose conversion webhook it may mend"));
            }
            (part.phase, part.wave) = (part.phase, part.wave).min((phase, wave));
        }
    }
}

/// The indexes of the changes that may mend the webhook of `held_up`: to its CRD, its Service, the workloads behind
/// that, and what those need.
fn repair_of(held_up: &Step, rejection: &Rejection, candidates: &[Candidate]) -> Vec<usize> {
    let steps = || candidates.iter().map(|candidate| &candidate.step);
    let service = steps().find(|step| is_called(&step.id, rejection)).and_then(Step::body);
    let is_workload = |body: &Object| rolls_pods(&body.id()) && service.is_none_or(|service| selects(service, body));
    let needed: Vec<_> = steps().filter_map(Step::body).filter(|body| is_workload(body)).flat_map(needed_by).collect();
    let may_mend = |step: &Step| {
        // A hook cannot change its phase.
        let can_move = if step.is_hook { step.phase == held_up.phase } else { step.phase <= Phase::Sync };
        let Some(body) = step.body().filter(|_| can_move && step.is_change()) else { return false };
        let is_support = needed.contains(&step.id) || SUPPORTING_GROUPS.contains(&step.id.group.as_str());
        defines(body, &held_up.id) || is_called(&step.id, rejection) || is_workload(body) || is_support
    };
    steps().enumerate().filter(|(_, step)| may_mend(step)).map(|(index, _)| index).collect()
}

pub(super) fn selects(service: &Object, workload: &Object) -> bool {
    let label = |key: &str| -> Option<&Node> { workload.at(&["spec", "template", "metadata", "labels", key]) };
    service.namespace() == workload.namespace()
        && service.entries_at(&["spec", "selector"]).all(|(key, value)| label(key) == Some(value))
}
