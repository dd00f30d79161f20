//! One plan of a canary's series: which of the manifests it may touch.

use std::collections::HashSet;

use serde_json::json;
use windlass_manifest::{Diagnostic, FieldPath, Object, ObjectId};
use windlass_merge::Change;
use windlass_rollout::{CanaryPhase, Track, is_temporary};

use super::CanaryRun;
use crate::candidate::Candidate;
use crate::checksum::{Configuration, references};
use crate::context::{Context, REPLICAS};
use crate::desired::Item;
use crate::directives::wave;
use crate::plan::FieldChange;
use crate::{Action, Phase, Step, Wait, Write};

#[derive(Clone)]
pub struct CanaryStep {
    /// The position to store, and then to write.
    pub run: CanaryRun,
    /// The objects of the last completed revision.
    pub stable: Vec<Object>,
    /// Those of the measurements that are being taken.
    pub jobs: Vec<Object>,
}

impl CanaryStep {
    pub(super) fn has_pods(&self, track: &Track) -> bool {
        match self.run.progress.phase {
            CanaryPhase::Opening | CanaryPhase::Promoted | CanaryPhase::Clearing | CanaryPhase::Withdrawn => false,
            CanaryPhase::Withdrawing | CanaryPhase::Returning => track.pods > 0,
            CanaryPhase::Stepping | CanaryPhase::Shifting | CanaryPhase::Replacing => true,
        }
    }

    /// The wave of the first Deployment that has a canary.
    fn wave(&self, context: &Context) -> i64 {
        let is_tracked = |item: &&Item| self.run.progress.tracks.iter().any(|track| track.deployment == item.id);
        context.desired.items.iter().filter(is_tracked).map(|item| wave(&item.manifest)).min().unwrap_or(0)
    }

    /// Whether the object `id`, if it exists, stays as it is until the promotion.
    fn holds(&self, id: &ObjectId, its_wave: i64, context: &Context) -> bool {
        let tracks = &self.run.progress.tracks;
        let mut running = context
            .desired
            .additions
            .canaries
            .iter()
            .filter(|it| tracks.iter().any(|track| track.deployment == it.id()));
        its_wave >= self.wave(context)
            || tracks.iter().any(|track| track.copied.contains(id))
            || running.any(|canary| canary.service_id().as_ref() == Some(id) || canary.route_id() == Some(id))
    }

    /// Before the steps, earlier waves are applied and new objects are created: the canary may need them.
    fn opens_with(&self, item: &Item, configuration: &Configuration, context: &Context) -> bool {
        let is_held =
            |item: &Item| context.live(&item.id).is_some() && self.holds(&item.id, wave(&item.manifest), context);
        let is_outdated = |id: &ObjectId| {
            configuration.0.get(id).and_then(Option::as_ref).is_some_and(|versions| versions.in_use != versions.desired)
                && context.desired.items.iter().any(|other| other.id == *id && is_held(other))
        };
        wave(&item.manifest) <= self.wave(context)
            && !is_held(item)
            && !references(&item.manifest).iter().any(is_outdated)
    }
}

pub(crate) fn is_due(item: &Item, configuration: &Configuration, context: &Context) -> bool {
    let Some(canary_step) = context.desired.interim() else { return true };
    match canary_step.run.progress.phase {
        _ if context.desired.additions.moving.contains(&item.id) => true,
        CanaryPhase::Opening => canary_step.opens_with(item, configuration, context),
        CanaryPhase::Replacing => {
            !canary_step.run.progress.tracks.iter().any(|track| track.autoscaler_id() == Some(&item.id))
        }
        _ => false,
    }
}

/// The item that `id` is the canary of, or the canary's copy of.
pub(crate) fn original_of<'a>(id: &ObjectId, context: &Context<'a>) -> Option<&'a Item> {
    let original = context.desired.interim()?.run.progress.tracks.iter().find_map(|track| {
        let copied = track.copied.iter().find(|original| track.copy_of(original) == *id);
        copied.or((track.canary_id() == *id).then_some(&track.deployment))
    })?;
    context.desired.items.iter().find(|item| item.id == *original)
}

pub(crate) fn is_hook_due(step: &Step, context: &Context) -> bool {
    let Some(canary_step) = context.desired.interim() else { return true };
    match (canary_step.run.progress.phase, step.phase) {
        (CanaryPhase::Opening, Phase::Sync) => step.wave < canary_step.wave(context),
        (CanaryPhase::Opening | CanaryPhase::Replacing, Phase::PreSync | Phase::Sync | Phase::SyncFail) => true,
        _ => false,
    }
}

/// The stable Deployment is scaled by a patch, which cannot touch its pods' template.
pub(crate) fn scalings(context: &Context) -> Vec<Candidate> {
    let moves = |canary_step: &&CanaryStep| {
        !matches!(canary_step.run.progress.phase, CanaryPhase::Opening | CanaryPhase::Replacing)
    };
    let patch = |id: &ObjectId, [_, field]: [&str; 2], count: i64| {
        let live = context.live(id).filter(|live| live.i64_at(&["spec", field]) != Some(count))?;
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": live.metadata("uid")},
            {"op": "add", "path": format!("/spec/{field}"), "value": count},
        ]);
        let path = FieldPath::of(&["spec", field]);
        let change = Change { old: path.find(live).cloned(), new: Some(count.into()), path };
        let changes = vec![FieldChange { change, drift: false, changed_by: Vec::new() }];
        let step = Step { changes, ..Step::new(id.clone(), live, Phase::Sync, Action::Update) };
        Some(Candidate::from(Step { live: Some(live.clone()), writes: vec![Write::Patch(patch.into())], ..step }))
    };
    let of_track = |track: &Track| {
        let floor = track.autoscaler.as_ref().and_then(|it| patch(&it.id, ["spec", "minReplicas"], it.floor));
        [track.stable_pods.and_then(|count| patch(&track.deployment, REPLICAS, count)), floor]
    };
    let tracks =
        context.desired.interim().filter(moves).into_iter().flat_map(|canary_step| &canary_step.run.progress.tracks);
    tracks.flat_map(of_track).flatten().collect()
}

/// Fits the planned steps to a canary that is under way, and refuses what it must not take.
pub(crate) fn adjust(steps: &mut [Step], context: &Context) -> Vec<Diagnostic> {
    let additions = &context.desired.additions;
    let mut refusals = Vec::new();
    for step in steps.iter_mut().filter(|_| !additions.canaries.is_empty()) {
        if context.snapshot.record.canary.is_some() {
            // What a canary has held back differs from the pending revision, and nobody has changed it.
            step.keep_only_drift_of_others();
        }
        if additions.moving.contains(&step.id) && context.desired.interim().is_some() {
            step.wait = Wait::Nothing;
        }
        let is_ours = step.subject.as_ref().is_some_and(|subject| is_temporary(&subject.body));
        if is_ours && step.action == Action::Adopt && !context.options().take_over {
            let error = Diagnostic::error(format!("a canary needs the name {:#}, and another object has it", step.id));
            refusals
                .push(error.at(step.position()).hint("remove that object, or pass --take-over to have it replaced"));
        }
    }
    refusals
}

/// Whether an object that has left the manifests stays. What a canary made goes as soon as it is not needed; the
/// rest goes with the last leg.
pub(crate) fn spares(id: &ObjectId, context: &Context) -> bool {
    let additions = &context.desired.additions;
    match context.live(id).is_some_and(is_temporary) {
        true => additions.is_resumed && additions.canary_step.is_none(),
        false => context.options().no_prune || context.desired.interim().is_some(),
    }
}

pub(crate) fn canary_objects(stages: &[crate::Wave], context: &Context) -> HashSet<ObjectId> {
    let is_scaling = |step: &Step| step.action == Action::Update && step.subject.is_none();
    let is_for_canary = |step: &&Step| {
        is_scaling(step)
            || step.live.as_ref().is_some_and(is_temporary)
            || (context.desired.interim().is_some() && context.desired.additions.moving.contains(&step.id))
    };
    let steps = stages.iter().flat_map(crate::Wave::steps).filter(|_| context.desired.additions.canary_step.is_some());
    steps.filter(is_for_canary).map(|step| step.id.clone()).collect()
}
