//! The canary that has to run before a plan may be executed.

use windlass_rollout::{Canary, CanaryPhase};

use crate::input::manifests::Manifests;
use crate::record::stored::CanaryRun;

/// What stands between the present and the ordinary execution of a plan.
pub struct CanaryPlan {
    /// The canary in the record has to be withdrawn first.
    pub withdraws: bool,
    /// The canary to start or to resume.
    pub run: Option<CanaryRun>,
    /// For a canary that starts, the manifests of all its steps.
    pub manifests: Option<Manifests>,
    pub canaries: Vec<Canary>,
}

impl CanaryPlan {
    /// Whether these manifests have been tried and withdrawn, and nothing is left to do about it.
    pub fn is_withdrawn(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.progress.phase == CanaryPhase::Withdrawn)
    }
}
