//! Which of the manifests the plan of one canary step may touch.

use std::collections::HashSet;

use serde_json::json;
use windlass_manifest::{Diagnostic, FieldPath, Object, ObjectId};
use windlass_merge::Change;
use windlass_rollout::{CanaryPhase, Track, is_temporary};

use crate::dry_run::candidate::Candidate;
use crate::input::canary_step::CanaryStep;
use crate::input::desired::Item;
use crate::input::directives::{Phase, wave};
use crate::input::inputs::Inputs;
use crate::input::kinds::{MIN_REPLICAS, REPLICAS, references};
use crate::input::lookups::Query;
use crate::input::request::Goal;
use crate::output::step::{Action, FieldChange, Step, Wait, Wave, Write};
use crate::steps::checksum::{Configuration, DataDigests};
use crate::steps::rollback::abandoned_adoption;
use crate::steps::webhooks::exemption::is_exempted;
use crate::steps::webhooks::obstacles::is_undone_by_rollback;

/// Whether this plan applies `item`, or leaves it to a later step of the canary.
pub(crate) fn is_due(item: &Item, configuration: &Configuration, inputs: &Inputs) -> bool {
    let Some(canary_step) = inputs.desired.step_before_promotion() else { return true };
    if inputs.desired.additions.moving.contains(&item.id) || goes_ahead_of_canary(&item.id, inputs) {
        return true;
    }
    match canary_step.phase() {
        CanaryPhase::Opening => is_applied_at_opening(item, canary_step, configuration, inputs),
        CanaryPhase::Replacing => canary_step.tracks().iter().all(|track| track.autoscaler_id() != Some(&item.id)),
        _ => false,
    }
}

/// Whether the object is a webhook configuration or policy that is in the way, and so is changed or removed before the canary starts.
fn goes_ahead_of_canary(id: &ObjectId, inputs: &Inputs) -> bool {
    is_opening(inputs) && inputs.live(id).is_some_and(is_exempted)
}

fn is_opening(inputs: &Inputs) -> bool {
    inputs.desired.step_before_promotion().is_some_and(|step| step.phase() == CanaryPhase::Opening)
}

/// Whether this plan runs the hook, or leaves it to a later step of the canary.
pub(crate) fn is_hook_due(hook: &Step, inputs: &Inputs) -> bool {
    let Some(canary_step) = inputs.desired.step_before_promotion() else { return true };
    match (canary_step.phase(), hook.phase) {
        (CanaryPhase::Opening, Phase::Sync) => hook.wave < canary_wave(canary_step, inputs),
        (CanaryPhase::Opening | CanaryPhase::Replacing, Phase::PreSync | Phase::Sync | Phase::SyncFail) => true,
        _ => false,
    }
}

/// The wave of the first Deployment that has a canary.
fn canary_wave(canary_step: &CanaryStep, inputs: &Inputs) -> i64 {
    let is_tracked = |item: &&Item| canary_step.tracks().iter().any(|track| track.deployment == item.id);
    inputs.desired.items.iter().filter(is_tracked).map(|item| wave(&item.manifest)).min().unwrap_or(0)
}

/// Whether `item` is applied before the canary's first step.
///
/// Earlier waves are applied then, and new objects are created, since the canary may need them. A workload waits if it
/// reads configuration whose change is held back.
fn is_applied_at_opening(
    item: &Item,
    canary_step: &CanaryStep,
    configuration: &Configuration,
    inputs: &Inputs,
) -> bool {
    let is_change_held_back = |id: &ObjectId| {
        configuration.digests_of(id).is_some_and(DataDigests::differ)
            && inputs.desired.items.iter().any(|other| other.id == *id && is_held_back(other, canary_step, inputs))
    };
    wave(&item.manifest) <= canary_wave(canary_step, inputs)
        && !is_held_back(item, canary_step, inputs)
        && !references(&item.manifest).iter().any(is_change_held_back)
}

/// Whether a step that the server has rejected is left to the promotion.
///
/// The plan of the whole release has passed. So a new object that is rejected at the opening needs an update that is
/// held back, such as that of its CRD or of a quota.
pub(crate) fn can_wait_for_promotion(step: &Step, inputs: &Inputs) -> bool {
    is_opening(inputs) && step.action == Action::Create && !moves_with_canary(step, inputs)
}

/// Whether the object exists, and stays as it is until the promotion.
fn is_held_back(item: &Item, canary_step: &CanaryStep, inputs: &Inputs) -> bool {
    let id = &item.id;
    if inputs.live(id).is_none() {
        return false;
    }
    let tracks = canary_step.tracks();
    let canaries = inputs.desired.canaries().iter();
    let mut running = canaries.filter(|canary| tracks.iter().any(|track| track.deployment == canary.id()));
    wave(&item.manifest) >= canary_wave(canary_step, inputs)
        || tracks.iter().any(|track| track.copied.contains(id))
        || running.any(|canary| canary.service_id().as_ref() == Some(id) || canary.route_id() == Some(id))
}

/// The item that `id` is the canary of, or the canary's copy of.
pub(crate) fn original_of<'a>(id: &ObjectId, inputs: &Inputs<'a>) -> Option<&'a Item> {
    let item = |original: &ObjectId| inputs.desired.items.iter().find(|item| item.id == *original);
    for track in inputs.desired.step_before_promotion()?.tracks() {
        if let Some(original) = track.copied.iter().find(|original| track.copy_of(original) == *id) {
            return item(original);
        }
        if track.canary_id() == *id {
            return item(&track.deployment);
        }
    }
    None
}

/// The steps that scale the stable Deployments, and set the minimum of their autoscalers.
pub(crate) fn scalings(inputs: &Inputs) -> Vec<Candidate> {
    if inputs.request.goal == Goal::Delete {
        return borrowing_tracks(inputs).filter_map(|track| give_pods_back(track, inputs)).collect();
    }
    let mut candidates = Vec::new();
    let Some(canary_step) = inputs.desired.step_before_promotion() else { return candidates };
    if matches!(canary_step.phase(), CanaryPhase::Opening | CanaryPhase::Replacing) {
        return candidates;
    }
    for track in canary_step.tracks() {
        if let Some(count) = track.stable_pods {
            candidates.extend(inputs.live(&track.deployment).and_then(|live| scaling(live, &REPLICAS, count)));
        }
        if let Some(autoscaler) = &track.autoscaler {
            let live = inputs.live(&autoscaler.id);
            candidates.extend(live.and_then(|live| scaling(live, &MIN_REPLICAS, autoscaler.floor)));
        }
    }
    candidates
}

/// The tracks under way whose stable Deployment is not the app's yet, and so outlasts a deletion of the app.
pub(crate) fn borrowing_tracks<'a>(inputs: &'a Inputs) -> impl Iterator<Item = &'a Track> {
    let tracks = inputs.snapshot.record.canary_under_way().into_iter().flat_map(|run| &run.progress.tracks);
    tracks.filter(|track| inputs.live(&track.deployment).is_none_or(|live| !inputs.owns(&track.deployment, live)))
}

/// A step that gives a stable Deployment back the pods that its canary has taken the place of.
fn give_pods_back(track: &Track, inputs: &Inputs) -> Option<Candidate> {
    let live = inputs.snapshot.lookups.find(Query::one(&track.deployment)).ok()?.first()?;
    if live.i64_at(&REPLICAS)? >= track.replicas {
        return None;
    }
    scaling(live, &REPLICAS, track.replicas)
}

/// A step that sets `field` to `count`, unless it is that already. It is a patch, which cannot touch a pod template.
fn scaling(live: &Object, field: &[&str], count: i64) -> Option<Candidate> {
    if live.i64_at(field) == Some(count) {
        return None;
    }
    let patch = json!([
        {"op": "test", "path": "/metadata/uid", "value": live.metadata("uid")},
        {"op": "add", "path": format!("/{}", field.join("/")), "value": count},
    ]);
    let change = Change { path: FieldPath::of(field), old: live.at(field).cloned(), new: Some(count.into()) };
    Some(Candidate::from(Step {
        live: Some(live.clone()),
        writes: vec![Write::Patch(patch.into())],
        changes: vec![FieldChange { change, drift: false, changed_by: Vec::new() }],
        ..Step::new(live.id(), live, Phase::Sync, Action::Update)
    }))
}

/// Fits the planned steps to a canary that is under way, and refuses the objects that it must not take.
pub(crate) fn adjust(steps: &mut [Step], inputs: &Inputs) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    if inputs.desired.canaries().is_empty() {
        return errors;
    }
    for step in steps {
        if inputs.snapshot.record.canary.is_some() {
            // What a canary has held back differs from the pending revision, and nobody has changed it.
            step.keep_only_drift_of_others();
        }
        if moves_with_canary(step, inputs) {
            step.wait = Wait::Nothing;
        }
        if step.action == Action::Adopt && step.body().is_some_and(is_temporary) && !inputs.options().take_over {
            let error = Diagnostic::error(format!("a canary needs the name {:#}, and another object has it", step.id));
            errors.push(error.at(step.position()).hint("remove that object, or pass --take-over to have it replaced"));
        }
    }
    errors
}

fn moves_with_canary(step: &Step, inputs: &Inputs) -> bool {
    inputs.desired.step_before_promotion().is_some() && inputs.desired.additions.moving.contains(&step.id)
}

/// Whether an object that has left the manifests stays. What a canary made goes as soon as it is not needed; the rest
/// goes with the canary's last step.
pub(crate) fn keeps(id: &ObjectId, inputs: &Inputs) -> bool {
    let additions = &inputs.desired.additions;
    if inputs.live(id).is_some_and(is_temporary) {
        // The pods of an earlier canary serve on while the one that takes over from it is prepared.
        let takes_over = |step: &CanaryStep| {
            step.phase() == CanaryPhase::Opening && step.tracks().iter().any(|track| track.has_taken_over)
        };
        additions.canary_step.as_ref().map_or(additions.is_resumed, takes_over)
    } else {
        // An adoption that is abandoned is undone by a release, which a later run would no longer know to be due.
        let entry = inputs.snapshot.record.inventory.get(id);
        let is_given_back = entry.is_some_and(|entry| abandoned_adoption(entry, inputs).is_some());
        let goes_now = goes_ahead_of_canary(id, inputs) || (is_opening(inputs) && is_undone_by_rollback(id, inputs));
        (inputs.options().no_prune && !is_given_back) || (inputs.desired.step_before_promotion().is_some() && !goes_now)
    }
}

/// The objects that a canary step writes for the canary's sake, and not for the revision's.
pub(crate) fn canary_objects(waves: &[Wave], inputs: &Inputs) -> HashSet<ObjectId> {
    let mut objects = HashSet::new();
    if inputs.desired.additions.canary_step.is_none() {
        return objects;
    }
    for step in waves.iter().flat_map(Wave::steps) {
        let is_scaling = step.action == Action::Update && step.payload.is_none();
        if is_scaling || step.live.as_ref().is_some_and(is_temporary) || moves_with_canary(step, inputs) {
            objects.insert(step.id.clone());
        }
    }
    objects
}
