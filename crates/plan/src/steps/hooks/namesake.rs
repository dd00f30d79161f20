//! A hook of Helm's that has the name of a lasting object of the app, its namesake.
//!
//! Helm deletes the lasting object to make room for the hook. Here the hook borrows it: it is updated to the hook's
//! manifest, and goes back to its own when the run plans again after the hooks.
//!
//! Invariant: a borrowed object has neither the mark nor the annotations of a hook. So whichever run finds it, even
//! after a kill, takes it for a lasting object that has drifted, and no delete policy applies to it.

use windlass_manifest::{FieldPath, Object, ObjectId};

use crate::data::{at_stake, is_data_kind};
use crate::dry_run::candidate::Candidate;
use crate::input::desired::Item;
use crate::input::directives::{self, HELM_ANNOTATIONS, Phase, Removal, Role, is_helm_hook};
use crate::input::inputs::Inputs;
use crate::input::kinds::{is_secret, runs_to_completion};
use crate::input::request::Goal;
use crate::output::step::{Action, Step};
use crate::record::marks::HOOK_RUN;
use crate::steps::checksum::Checksum;
use crate::steps::ignore::copy_field;
use crate::steps::ownership::check_owner;
use crate::steps::{body, object};

/// How a hook gets along with its namesake.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sharing {
    /// The hook is an object of its own, before or after the lasting one. Jobs and the like always are.
    TakesTurns,
    Borrows,
    /// The lasting object holds data or is protected. It stands in for the hook, which is not written.
    StandsIn,
}

/// How `hook` shares its name in `phase`, if it has a namesake.
pub(super) fn sharing(hook: &Item, phase: Phase, inputs: &Inputs) -> Option<Sharing> {
    if !is_helm_hook(&hook.manifest) {
        return None;
    }
    let declared = inputs.ordinary_item(&hook.id).map(|item| &item.manifest);
    let live = inputs.live(&hook.id).filter(|live| !was_made_as_hook(live) && !live.is_terminating());
    let has_namesake = match inputs.request.goal {
        Goal::Apply => declared.is_some(),
        Goal::Delete | Goal::Forget => is_in_deletion(&hook.id, inputs),
    };
    if !has_namesake {
        return None;
    }
    if live.is_none() && phase != Phase::PostSync {
        return Some(Sharing::TakesTurns);
    }
    let is_precious = is_data_kind(&hook.id)
        || declared.into_iter().chain(live).any(is_protected)
        || live.is_some_and(|live| at_stake(live, inputs).is_data());
    Some(if is_precious && (phase != Phase::PostDelete || !inputs.options().prune_data) {
        Sharing::StandsIn
    } else if runs_to_completion(&hook.id) || phase == Phase::PostDelete {
        Sharing::TakesTurns
    } else {
        Sharing::Borrows
    })
}

/// Whether a lasting object has the id of a delete hook. A deletion has only the record to tell that by.
pub(crate) fn is_in_deletion(id: &ObjectId, inputs: &Inputs) -> bool {
    inputs.entry(id).is_some_and(|entry| !entry.hook)
        && inputs.live(id).is_some_and(|live| !was_made_as_hook(live))
        && inputs.desired.items.iter().any(|hook| hook.id == *id && is_helm_hook(&hook.manifest))
}

/// Whether `live` is what one of the present hooks has left under the name of an ordinary object.
pub(crate) fn is_left_by_hook(live: &Object, inputs: &Inputs) -> bool {
    let id = live.id();
    was_made_as_hook(live)
        && inputs.owns(&id, live)
        && inputs.desired.items.iter().any(|item| item.id == id && !item.is_ordinary())
}

/// Whether a run, or Helm, has made the live object as a hook.
fn was_made_as_hook(live: &Object) -> bool {
    matches!(directives::role(live), Role::Hook(_))
}

/// The annotations that make `live` a hook, and that have to go if `body` makes a lasting object of it.
pub(crate) fn marks_of_hook(live: &Object, body: &Object) -> Vec<FieldPath> {
    if !was_made_as_hook(live) || was_made_as_hook(body) {
        return Vec::new();
    }
    let is_stale = |key: &&str| live.annotation(key).is_some() && body.annotation(key).is_none();
    let stale = HELM_ANNOTATIONS.into_iter().chain([HOOK_RUN]).filter(is_stale);
    stale.map(|key| FieldPath::of(&["metadata", "annotations", key])).collect()
}

fn is_protected(object: &Object) -> bool {
    [Removal::Prune, Removal::Delete].into_iter().any(|removal| directives::protection(object, removal).is_some())
}

/// Plans the hook as an update of its namesake.
pub(super) fn borrow(item: &Item, phase: Phase, inputs: &Inputs) -> Candidate {
    let mut hook = item.clone();
    for annotation in HELM_ANNOTATIONS {
        hook.prepared.object.remove_at(&["metadata", "annotations", annotation]);
    }
    keep_values(&mut hook.prepared.object, &item.id, phase, inputs);
    let payload = body::payload(&hook, &Checksum::Keep, inputs, &mut Vec::new());
    let apply = payload.apply_unseen(&payload.body);
    let mut candidate = Candidate::from(Step {
        live: inputs.live(&item.id).cloned(),
        payload: Some(payload),
        is_hook: true,
        has_namesake: true,
        ..Step::new(item.id.clone(), &item.manifest, phase, Action::Hook)
    });
    candidate.step.notes.push("borrows the app's own object of this name".into());
    match inputs.live(&item.id) {
        Some(live) if phase != Phase::PostSync => {
            check_owner(&mut candidate, live, inputs);
            object::update_hook(&mut candidate, &hook, live, inputs);
        }
        // What is live now will have been written over by then.
        _ => candidate.step.writes = vec![apply],
    }
    candidate
}

/// Gives the hook's `body` what its namesake must not lose: the keys that the hook lacks, and the generated values.
fn keep_values(body: &mut Object, id: &ObjectId, phase: Phase, inputs: &Inputs) {
    let namesake = inputs.ordinary_item(id);
    let declared = namesake.map(|namesake| body::declared(namesake, inputs));
    let present = if phase == Phase::PostSync { declared.as_ref() } else { inputs.live(id) };
    let Some(present) = present else { return };
    if is_secret(id) || id.is("", "ConfigMap") {
        // A deletion cannot tell which values were generated, and its hooks may yet fail and leave the app running.
        let keeps_all = namesake.is_none() && is_secret(id);
        for map in ["data", "binaryData"] {
            for (key, value) in present.entries_at(&[map]) {
                let is_declared = declared.as_ref().is_none_or(|declared| declared.at(&[map, key]).is_some());
                if is_declared && (keeps_all || body.at(&[map, key]).is_none()) {
                    body.set_at(&[map, key], value.clone());
                }
            }
        }
    }
    for field in namesake.iter().flat_map(|namesake| &namesake.volatile) {
        if field.path.find(present).is_some() {
            copy_field(&field.path, present, body);
        }
    }
}

/// In a deletion, drops the hooks whose namesakes turn out to be left running.
pub(crate) fn spare_those_that_stay(candidates: &mut Vec<Candidate>, inputs: &Inputs) {
    if inputs.request.goal != Goal::Delete {
        return;
    }
    let steps = candidates.iter().map(|candidate| &candidate.step);
    let deleted: Vec<_> = steps.filter(|step| step.action == Action::Delete).map(|step| step.id.clone()).collect();
    candidates.retain(|candidate| !candidate.step.has_namesake || deleted.contains(&candidate.step.id));
}
