//! Takes a changed mirror through the stages, where units are planned one at a time.
//!
//! A mirror waits only for an earlier unit that the change is reaching or has broken. So a suspended staging does not
//! let production's certificate expire.
//!
//! Invariant: the wait is read from the clusters. What the caller remembers of a unit can only end a wait, so an agent
//! that has restarted lets nothing through that it held back before.

use std::collections::{HashMap, HashSet};

use windlass_health::Status;
use windlass_manifest::{Object, ObjectId};
use windlass_plan::mirror::Mirror;
use windlass_plan::{Manifests, Original};
use windlass_project::Location;

use super::AppPlan;
use crate::Deployer;

/// What the caller knows of a unit's mirrors, and the clusters do not say.
#[derive(Clone, Default)]
pub struct MirrorFacts {
    /// The unit will not be written soon, so a change that has not reached it is not about to.
    pub is_out_of_reach: bool,
    /// The originals whose last change found the unit in trouble already, and so has not broken it.
    pub blameless: HashSet<ObjectId>,
    /// Another process deploys the unit, so the two facts above are not known.
    pub is_anothers: bool,
}

/// What the caller has seen of a unit before a run that changes its mirrors.
pub struct PriorTrouble {
    /// The unit's last run has ended with the unit unhealthy.
    pub was_unhealthy: bool,
    /// An unfinished revision is not about to end, as when it has failed or is a canary.
    pub is_stuck: bool,
}

/// The facts of the units that come before one, by their indexes.
pub type EarlierUnits = HashMap<usize, MirrorFacts>;

impl Deployer {
    /// Keeps each changed mirror of `manifests` as it is while it has to wait. Returns the units that they wait for.
    pub(super) async fn hold_mirrors(
        &self,
        index: usize,
        location: &Location,
        manifests: &mut Manifests,
        facts: &EarlierUnits,
    ) -> Vec<usize> {
        let mut awaited = Vec::new();
        let Some(context) = &mut manifests.project_context else { return awaited };
        for (original, mirror) in context.management.originals.iter().zip(&mut context.mirrors) {
            let mut earlier = self.project().ancestors(index);
            earlier.retain(|at| self.has_mirror_of(*at, original));
            // A copy that is missing is made at once, since there is no old value that it could keep.
            if earlier.is_empty() || read_copy(location, mirror).await.is_none_or(|copy| mirror.is_copied_in(&copy)) {
                continue;
            }
            for at in earlier {
                if self.holds_up(at, mirror, &facts.get(&at).cloned().unwrap_or_default()).await {
                    mirror.original = Err(format!("has changed, and the change waits for {}", self.unit(at)));
                    awaited.push(at);
                    break;
                }
            }
        }
        awaited
    }

    /// Whether the earlier unit at `index` has yet to show that it works with the mirror's new content.
    async fn holds_up(&self, index: usize, mirror: &Mirror, facts: &MirrorFacts) -> bool {
        // The change is not reaching a unit that is away, was never deployed, or does not have the mirror yet.
        let Ok(location) = self.locate(index).await else { return false };
        let Ok(record) = self.record(&location).await else { return false };
        let Some(copy) = read_copy(&location, mirror).await else { return false };
        if !record.has_completed_revision {
            return false;
        }
        // Nothing says whether another replica's canary began before the change, and it may last for days.
        if facts.is_anothers && record.is_unfinished && is_in_canary(&location).await {
            return false;
        }
        let is_suspended = record.suspension.is_some();
        if !mirror.is_copied_in(&copy) {
            return !is_suspended && !facts.is_out_of_reach;
        }
        if facts.blameless.contains(&mirror.id) {
            return false;
        }
        let Ok(status) = windlass_engine::status(&location.cluster, &location.app).await else { return true };
        // The run that has written the copy may not yet have restarted its users.
        let is_being_written = status.locked_by.is_some() && !is_suspended;
        is_being_written || status.health > Status::Suspended
    }

    /// Decides, before `plan` runs, which of the mirrors that it changes will not be to blame for the unit's trouble.
    ///
    /// A unit that is merely on its way, as while it scales up, is in no trouble: a bad value could still break it.
    pub async fn assign_blame(&self, plan: &AppPlan, prior: PriorTrouble, blameless: &mut HashSet<ObjectId>) {
        let Some(context) = &plan.input.manifests.project_context else { return };
        let Location { cluster, app } = &plan.input.location;
        let record = plan.record();
        if !plan.changes_mirrors() || !record.has_completed_revision {
            return;
        }
        let is_in_trouble = if record.is_unfinished {
            prior.is_stuck
        } else if prior.was_unhealthy {
            windlass_engine::health(cluster, app).await.is_ok_and(|health| !health.is_healthy())
        } else {
            windlass_engine::health(cluster, app).await.is_ok_and(|health| health.is_broken)
        };
        for (original, mirror) in context.management.originals.iter().zip(&context.mirrors) {
            let step = plan.planned.plan.steps().find(|step| step.is_mirror && step.id == mirror.copy_id(app));
            let Some(old_copy) = step.and_then(|step| step.live.as_ref()) else { continue };
            if mirror.is_copied_in(old_copy) {
                continue;
            }
            // If the later stages never got the old content, that may be what the trouble comes from.
            if is_in_trouble && self.was_passed_on(plan.input.index, original, mirror, old_copy).await {
                blameless.insert(mirror.id.clone());
            } else {
                blameless.remove(&mirror.id);
            }
        }
    }

    /// Whether any unit that comes after the one at `index` has the content of `old_copy`.
    async fn was_passed_on(&self, index: usize, original: &Original, mirror: &Mirror, old_copy: &Object) -> bool {
        let old = Mirror { original: Ok(old_copy.clone()), ..mirror.clone() };
        for later in index + 1..self.project().units.len() {
            if self.has_mirror_of(later, original)
                && self.project().ancestors(later).contains(&index)
                && let Ok(location) = self.locate(later).await
                && read_copy(&location, mirror).await.is_some_and(|copy| old.is_copied_in(&copy))
            {
                return true;
            }
        }
        false
    }

    fn has_mirror_of(&self, index: usize, original: &Original) -> bool {
        self.unit(index).originals().any(|own| own == original)
    }
}

/// The app's copy of the mirror. The result is `None` if there is none, or it cannot be read.
async fn read_copy(location: &Location, mirror: &Mirror) -> Option<Object> {
    location.cluster.read(&mirror.copy_id(&location.app)).await.ok()?
}

/// Whether the app has a canary that has not been withdrawn.
async fn is_in_canary(Location { cluster, app }: &Location) -> bool {
    let Ok(status) = windlass_engine::status(cluster, app).await else { return false };
    status.canary.is_some_and(|canary| canary.withdrawn.is_none())
}
