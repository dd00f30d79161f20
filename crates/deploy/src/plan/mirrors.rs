//! Takes a changed mirror through the stages, where units are planned one at a time.
//!
//! A mirror waits only for an earlier unit that the change is reaching or has broken. So a suspended staging does not
//! let production's certificate expire. The answer is read from the clusters, and so outlasts a restart of the agent.

use std::collections::BTreeSet;

use windlass_health::Status;
use windlass_plan::Manifests;
use windlass_plan::mirror::Mirror;
use windlass_project::Location;

use super::MirrorWait;
use crate::Deployer;

impl Deployer {
    /// Keeps each changed mirror of `manifests` as it is while it has to wait. Returns what they wait for.
    pub(super) async fn hold_mirrors(
        &self,
        index: usize,
        location: &Location,
        manifests: &mut Manifests,
        excused: &BTreeSet<usize>,
    ) -> Vec<MirrorWait> {
        let mut awaited = Vec::new();
        let Some(context) = &mut manifests.project_context else { return awaited };
        for (original, mirror) in context.management.originals.iter().zip(&mut context.mirrors) {
            let mut earlier = &self.project().ancestors(index) - excused;
            earlier.retain(|at| self.unit(*at).originals().any(|theirs| theirs == original));
            // A copy that is missing is made at once, since there is no old value that it could keep.
            if earlier.is_empty() || has_current_copy(location, mirror).await != Some(false) {
                continue;
            }
            for at in earlier {
                if let Some(wait) = self.wait_for(at, mirror).await {
                    mirror.original = Err(format!("has changed, and the change waits for {}", self.unit(at)));
                    awaited.push(wait);
                    break;
                }
            }
        }
        awaited
    }

    /// Says whether a changed mirror has to wait for the earlier unit at `index`.
    async fn wait_for(&self, index: usize, mirror: &Mirror) -> Option<MirrorWait> {
        // The change is not reaching a unit that is away, was never deployed, or does not have the mirror yet.
        let location = self.locate(index).await.ok()?;
        let record = self.record(&location).await.ok().filter(|record| record.has_completed_revision)?;
        let is_reached = has_current_copy(&location, mirror).await?;

        let is_suspended = record.suspension.is_some();
        let still_reaching = MirrorWait { unit: index, is_unhealthy: false };
        if !is_reached {
            return if is_suspended { None } else { Some(still_reaching) };
        }
        let Ok(status) = windlass_engine::status(&location.cluster, &location.app).await else {
            return Some(still_reaching);
        };
        // The run that has written the copy may not yet have restarted its users.
        if status.locked_by.is_some() && !is_suspended {
            return Some(still_reaching);
        }
        // While a revision is unfinished the users do not restart, so their health says nothing of the change.
        if record.is_unfinished || status.health <= Status::Suspended {
            return None;
        }
        Some(MirrorWait { unit: index, is_unhealthy: true })
    }

    /// Whether an app is healthy now. An agent asks before it changes a mirror, to know later whether that broke it.
    pub async fn is_healthy(&self, Location { cluster, app }: &Location) -> bool {
        windlass_engine::status(cluster, app).await.is_ok_and(|status| status.health <= Status::Suspended)
    }
}

/// Whether the app's copy has the original's content. The result is `None` if there is no copy, or it cannot be read.
async fn has_current_copy(location: &Location, mirror: &Mirror) -> Option<bool> {
    let copy = location.cluster.read(&mirror.copy_id(&location.app)).await.ok()??;
    Some(mirror.is_copied_in(&copy))
}
