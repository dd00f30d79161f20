//! The last check before a release: what it comes after has to be healthy at that moment.

use futures::future::join_all;
use windlass_deploy::{AppHealth, AppPlan};
use windlass_plan::Options;

use super::Assignment;

/// An earlier unit that is not healthy.
pub(crate) struct UnhealthyUnit {
    /// The unit's index in the commit's project.
    pub index: usize,
    pub health: AppHealth,
}

/// Whether the plan begins a release, or makes another attempt at one. A canary that is under way goes on.
pub(super) fn is_release(plan: &AppPlan) -> bool {
    plan.begins_revision() || (plan.record().is_unfinished && !plan.resumes_canary())
}

/// Looks at the clusters of the units that this one waits for, and returns the first that is not healthy.
pub(super) async fn unhealthy_earlier_unit(assignment: &Assignment) -> Option<UnhealthyUnit> {
    let deployer = &assignment.commit.deployer;
    let mut looks = Vec::new();
    for &index in &assignment.unit().after {
        // The project has said that nothing is to wait for the health of such a unit.
        if !deployer.project().units[index].options(Options::default()).no_wait {
            looks.push(async move { UnhealthyUnit { index, health: deployer.health(index).await } });
        }
    }
    join_all(looks).await.into_iter().find(|earlier| !earlier.health.is_healthy())
}
