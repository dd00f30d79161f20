//! Lets a plan mend the app's own conversion webhook while that is down.
//!
//! The objects of its kind then cannot be dry-run, and can be read only in the version that they are stored in. Their
//! steps are unverified, come after those that may mend the webhook, and are retried until it answers.

use windlass_manifest::{Node, Object, ObjectId};

use crate::dry_run::candidate::Candidate;
use crate::dry_run::rejection::Rejection;
use crate::input::directives::{Phase, freeze};
use crate::input::inputs::Inputs;
use crate::input::kinds::{defined_by, rolls_pods};
use crate::input::request::Goal;
use crate::output::step::{Action, Step, Unverified, Wait, Write};

/// Plans an object of the app that the webhook keeps from being read in any version. Returns whether it is one.
pub(crate) fn plan_unseen(step: &mut Step, rejection: &Rejection, inputs: &Inputs) -> bool {
    let is_own_object = inputs.entry(&step.id).is_some() && !step.is_hook;
    if inputs.request.goal != Goal::Apply || !is_own_object || !is_own_outage(&step.id, rejection, inputs) {
        return false;
    }
    let fate = match step.body() {
        Some(body) if freeze(body, None).is_none() => {
            step.writes = vec![Write::Apply { body: body.clone(), force: true }];
            step.action = Action::Update;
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

/// Moves each step that the webhook holds up to the last wave in which something of that webhook changes. In an earlier
/// wave it would wait for a repair that waits for it.
pub(crate) fn postpone_held_up(candidates: &mut [Candidate], inputs: &Inputs) {
    for index in 0..candidates.len() {
        let Candidate { step, rejected, .. } = &candidates[index];
        let rejection = rejected.as_ref().map(|rejected| &rejected.rejection);
        let Some(rejection) = rejection.or(inputs.snapshot.unreadable.get(&step.id)) else { continue };
        if step.phase != Phase::Sync || !is_own_outage(&step.id, rejection, inputs) {
            continue;
        }
        let steps = || candidates.iter().map(|candidate| &candidate.step);
        let service = steps().find(|other| is_called(&other.id, rejection)).and_then(Step::body);
        let may_mend = |other: &&Step| {
            let Some(body) = other.body().filter(|_| other.phase == Phase::Sync && other.is_change()) else {
                return false;
            };
            let may_be_its_pods = rolls_pods(&other.id) && service.is_none_or(|service| selects(service, body));
            defines(body, &step.id) || is_called(&other.id, rejection) || may_be_its_pods
        };
        let wave = steps().filter(may_mend).map(|other| other.wave).fold(step.wave, i64::max);
        candidates[index].step.wave = wave;
    }
}

fn selects(service: &Object, workload: &Object) -> bool {
    let label = |key: &str| -> Option<&Node> { workload.at(&["spec", "template", "metadata", "labels", key]) };
    service.namespace() == workload.namespace()
        && service.entries_at(&["spec", "selector"]).all(|(key, value)| label(key) == Some(value))
}
