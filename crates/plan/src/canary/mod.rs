//! Plans for apps that have a Canary.
//!
//! The plan that is shown is the ordinary one, from the present to the finished revision. If it would replace the
//! pods of a Deployment that has a Canary it carries a [`CanaryPlan`], and is carried out as a series of [`CanaryStep`]s.

mod canary_step;
mod release;

use std::collections::HashSet;

pub use canary_step::CanaryStep;
pub(crate) use canary_step::{adjust, canary_objects, is_due, is_hook_due, original_of, scalings, spares};
pub use release::{CanaryDocument, CanaryPlan, CanaryPlanDocument};
use serde::{Deserialize, Serialize};
use windlass_manifest::{GroupKind, Object, ObjectId};
use windlass_rollout::{Canary, CanaryPhase, Progress, Track, is_canary};

use crate::desired::Item;
use crate::directives::{Role, role};
use crate::kinds::{defined_by, is_crd};
use crate::{App, AppKey, Catalog, Desired, Manifests, Options, Record, Schemas};

/// The canary of the pending revision. This is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CanaryRun {
    /// Those of the apply, for whoever finishes it.
    pub options: Options,
    #[serde(flatten)]
    pub progress: Progress,
}

/// What the Canaries add to the manifests.
#[derive(Default)]
pub(crate) struct Additions {
    pub canaries: Vec<Canary>,
    /// Each takes the place of any manifest of its name.
    pub items: Vec<Item>,
    /// Those of the items that move as a canary runs.
    pub moving: HashSet<ObjectId>,
    pub canary_step: Option<CanaryStep>,
    /// The plan is for the revision whose canary is under way.
    pub is_resumed: bool,
}

impl Desired {
    /// Adds the Services and weights of the Canaries, and for a leg whatever else its position asks for.
    pub fn with_canaries(
        mut self,
        canary_step: Option<&CanaryStep>,
        (record, key): (&Record, &AppKey),
        (app, catalog, schemas): (&App, &Catalog, &Schemas),
    ) -> Self {
        if !self.set_aside.iter().any(is_canary) {
            return self;
        }
        let objects = self.concrete_objects();
        let canaries = match Canary::read_all(&objects) {
            Ok(canaries) => canaries,
            Err(mut problems) => {
                self.diagnostics.append(&mut problems);
                return self;
            }
        };
        let is_pending = record.pending.as_ref().is_some_and(|pending| pending.manifests.matches(&self.digest(key)));
        let under_way = record.canary.as_ref().filter(|run| is_pending && !run.progress.is_over());
        let progress = canary_step.map(|canary_step| &canary_step.run).or(under_way).map(|run| &run.progress);
        let (mut made, mut moving) = (Vec::new(), HashSet::new());
        for canary in &canaries {
            let track = progress.and_then(|it| it.tracks.iter().find(|track| track.deployment == canary.id()));
            let stable =
                canary_step.filter(|it| track.is_some() && !it.run.progress.is_replaced()).map(|it| &it.stable[..]);
            let first = made.len();
            made.extend(routing(canary, track, &objects, stable.unwrap_or_default()));
            if let Some((canary_step, track)) =
                canary_step.zip(track).filter(|(canary_step, track)| canary_step.has_pods(track))
            {
                made.extend(canary.workload(track, &objects).into_iter().chain(canary_step.jobs.iter().cloned()));
            }
            moving.extend(made.iter().skip(first).filter(|_| track.is_some()).map(Object::id));
        }
        // A CRD that arrives with this revision is needed to make sense of the route.
        let is_needed = |kind: GroupKind| made.iter().any(|object| object.group_kind() == kind);
        let crds: Vec<_> = objects.iter().filter(|object| defined_by(object).is_some_and(is_needed)).cloned().collect();
        let (objects, expected) = ([crds, made].concat(), self.expected.clone());
        let mut added = Self::new(&Manifests { objects, expected, ..Manifests::default() }, app, catalog, schemas);
        added.items.retain(|item| !is_crd(&item.id));
        self.diagnostics.append(&mut added.diagnostics);
        let is_resumed = under_way.is_some();
        self.additions =
            Additions { canaries, items: added.items, moving, canary_step: canary_step.cloned(), is_resumed };
        self
    }

    /// The manifests that are applied or read, with the values that were chosen for whatever is rendered at random.
    fn concrete_objects(&self) -> Vec<Object> {
        let concrete =
            |item: &Item| if item.volatile.is_empty() { &item.manifest } else { &item.prepared.object }.clone();
        let ordinary = self.items.iter().filter(|item| item.role == Role::Ordinary).map(concrete);
        ordinary.chain(self.set_aside.iter().filter(|object| role(object) == Role::Ordinary).cloned()).collect()
    }

    /// The Canaries, and the manifests as they read them.
    pub fn canaries(&self) -> (&[Canary], Vec<Object>) {
        (&self.additions.canaries, self.concrete_objects())
    }

    /// The items, with what the Canaries have added or put in their place.
    pub(crate) fn planned_items(&self) -> impl Iterator<Item = &Item> {
        let added = &self.additions.items;
        self.items.iter().filter(|item| added.iter().all(|other| other.id != item.id)).chain(added)
    }

    /// The leg, unless it is the last, which is an ordinary plan.
    pub(crate) fn interim(&self) -> Option<&CanaryStep> {
        self.additions
            .canary_step
            .as_ref()
            .filter(|canary_step| canary_step.run.progress.phase != CanaryPhase::Promoted)
    }
}

/// The canary's Service and its weighted route. The route is the stable revision's for as long as the Service is.
fn routing(canary: &Canary, track: Option<&Track>, candidate: &[Object], stable: &[Object]) -> Vec<Object> {
    let route = stable.iter().chain(candidate).find(|object| canary.fits(object));
    let weighted = route.and_then(|route| canary.weighted(route, track.map_or(0, |track| track.weight)));
    let service = canary.service(stable.iter().find(|object| Some(object.id()) == canary.service_id()));
    service.into_iter().chain(weighted).collect()
}
