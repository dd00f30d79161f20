//! Adds to the desired objects what their Canaries need: Services, weighted routes, and the canaries' own workloads.

use std::collections::HashSet;

use windlass_manifest::{GroupKind, Object, ObjectId};
use windlass_rollout::{Canary, CanaryPhase, Track, is_canary};

use super::{Desired, Item};
use crate::input::canary_step::CanaryStep;
use crate::input::catalog::{Catalog, Schemas};
use crate::input::directives::{Role, role};
use crate::input::kinds::{defined_by, is_crd};
use crate::input::manifests::Manifests;
use crate::record::digest::AppKey;
use crate::record::marks::App;
use crate::record::stored::Record;

/// What [`Desired::with_canaries`] needs to know of the app and its cluster.
#[derive(Clone, Copy)]
pub struct CanaryInputs<'a> {
    pub app: &'a App,
    pub record: &'a Record,
    pub key: &'a AppKey,
    pub catalog: &'a Catalog,
    pub schemas: &'a Schemas,
}

/// What the Canaries add to the manifests.
#[derive(Default)]
pub(crate) struct CanaryAdditions {
    pub canaries: Vec<Canary>,
    /// The added objects. Each takes the place of any manifest of its name.
    pub items: Vec<Item>,
    /// The added objects that change as a canary runs.
    pub moving: HashSet<ObjectId>,
    pub canary_step: Option<CanaryStep>,
    /// The plan is for the revision whose canary is under way.
    pub is_resumed: bool,
}

impl Desired {
    /// Adds the Services and weights of the Canaries, and for a canary step whatever else its position asks for.
    pub fn with_canaries(mut self, canary_step: Option<&CanaryStep>, inputs: CanaryInputs) -> Self {
        if !self.set_aside.iter().any(is_canary) {
            return self;
        }
        let objects = self.concrete_objects();
        let canaries = match Canary::read_all(&objects) {
            Ok(canaries) => canaries,
            Err(mut errors) => {
                self.diagnostics.append(&mut errors);
                return self;
            }
        };
        let pending = inputs.record.pending.as_ref();
        let is_pending = pending.is_some_and(|pending| pending.manifests.matches(&self.digest(inputs.key)));
        let resumed = if is_pending { inputs.record.canary_under_way() } else { None };
        let run = canary_step.map(|canary_step| &canary_step.run).or(resumed);

        let mut added = Vec::new();
        let mut moving = HashSet::new();
        for canary in &canaries {
            let track = run.and_then(|run| run.progress.tracks.iter().find(|track| track.deployment == canary.id()));
            let of_canary = objects_for(canary, track, canary_step, &objects);
            if track.is_some() {
                moving.extend(of_canary.iter().map(Object::id));
            }
            added.extend(of_canary);
        }
        let items = self.resolve_added(added, &objects, inputs);
        self.additions = CanaryAdditions {
            canaries,
            items,
            moving,
            canary_step: canary_step.cloned(),
            is_resumed: resumed.is_some(),
        };
        self
    }

    fn resolve_added(&mut self, added: Vec<Object>, manifests: &[Object], inputs: CanaryInputs) -> Vec<Item> {
        // A CRD that arrives with this revision is needed to make sense of the route.
        let is_needed = |kind: GroupKind| added.iter().any(|object| object.group_kind() == kind);
        let crds: Vec<_> =
            manifests.iter().filter(|object| defined_by(object).is_some_and(is_needed)).cloned().collect();
        let added = Manifests {
            objects: [crds, added].concat(),
            expected: self.expected.clone(),
            no_validate: self.no_validate,
            ..Manifests::default()
        };
        let mut resolved = Self::new(&added, inputs.app, inputs.catalog, inputs.schemas);
        resolved.items.retain(|item| !is_crd(&item.id));
        self.diagnostics.append(&mut resolved.diagnostics);
        resolved.items
    }

    pub fn canaries(&self) -> &[Canary] {
        &self.additions.canaries
    }

    /// The manifests as the Canaries read them: those that are applied or read, with the values that were chosen for
    /// whatever is rendered at random.
    pub fn concrete_objects(&self) -> Vec<Object> {
        let applied = self
            .ordinary_items()
            .map(|item| if item.volatile.is_empty() { &item.manifest } else { &item.prepared.object });
        let read = self.set_aside.iter().filter(|object| role(object) == Role::Ordinary);
        applied.chain(read).cloned().collect()
    }

    /// The items, with what the Canaries have added or put in their place.
    pub(crate) fn planned_items(&self) -> impl Iterator<Item = &Item> {
        let added = &self.additions.items;
        self.items.iter().filter(|item| added.iter().all(|other| other.id != item.id)).chain(added)
    }

    /// The canary step that the plan is for, unless it is the last, which is an ordinary plan.
    pub(crate) fn step_before_promotion(&self) -> Option<&CanaryStep> {
        self.additions.canary_step.as_ref().filter(|canary_step| canary_step.phase() != CanaryPhase::Promoted)
    }
}

/// The objects that one Canary adds. `track` is its progress, if it is under way.
fn objects_for(
    canary: &Canary,
    track: Option<&Track>,
    canary_step: Option<&CanaryStep>,
    manifests: &[Object],
) -> Vec<Object> {
    let (Some(track), Some(canary_step)) = (track, canary_step) else { return routing(canary, track, manifests, &[]) };
    let stable = if canary_step.run.progress.is_replaced() { &[] } else { canary_step.stable.as_slice() };
    let mut objects = routing(canary, Some(track), manifests, stable);
    if canary_step.has_pods(track) {
        objects.extend(canary.workload(track, manifests));
        objects.extend(canary_step.jobs.iter().cloned());
    }
    objects
}

/// The canary's Service and its weighted route. The route is the stable revision's for as long as the Service is.
fn routing(canary: &Canary, track: Option<&Track>, manifests: &[Object], stable: &[Object]) -> Vec<Object> {
    let stable_service = stable.iter().find(|object| Some(object.id()) == canary.service_id());
    let mut objects = Vec::new();
    objects.extend(canary.service(stable_service));
    if let Some(route) = stable.iter().chain(manifests).find(|object| canary.fits(object)) {
        objects.extend(canary.weighted(route, track.map_or(0, |track| track.weight)));
    }
    objects
}
