//! The position of a canary for which one plan of its series is made.

use windlass_manifest::Object;
use windlass_rollout::{CanaryPhase, Track};

use crate::record::stored::CanaryRun;

/// What the planner needs to know to move a canary to its next position.
#[derive(Clone)]
pub struct CanaryStep {
    /// The position to store, and then to write.
    pub run: CanaryRun,
    /// The objects of the last completed revision.
    pub stable: Vec<Object>,
    /// The Jobs of the measurements that are being taken.
    pub jobs: Vec<Object>,
}

impl CanaryStep {
    pub(crate) fn phase(&self) -> CanaryPhase {
        self.run.progress.phase
    }

    pub(crate) fn tracks(&self) -> &[Track] {
        &self.run.progress.tracks
    }

    /// Whether the canary Deployment of `track` exists at this position.
    pub(crate) fn has_pods(&self, track: &Track) -> bool {
        match self.phase() {
            // The Deployment of the earlier canary gets the new template before any step can pass on its old pods.
            CanaryPhase::Opening => track.has_taken_over,
            CanaryPhase::Promoted | CanaryPhase::Clearing | CanaryPhase::Withdrawn => false,
            CanaryPhase::Withdrawing | CanaryPhase::Returning => track.pods > 0,
            CanaryPhase::Stepping | CanaryPhase::Shifting | CanaryPhase::Replacing => true,
        }
    }
}
