//! The last check before a release: what it comes after has to be healthy at that moment.

use futures::future::join_all;
use windlass_deploy::AppPlan;
use windlass_plan::Options;

use super::Assignment;
use crate::health::OpenOutages;

/// An earlier unit that is not healthy.
pub(crate) struct UnhealthyUnit {
    /// The unit's index in the commit's project.
    pub index: usize,
    /// One masked line on what is wrong with it.
    pub reason: String,
}

/// Whether the plan begins a release, or makes another attempt at one. A canary that is under way goes on.
pub(super) fn is_release(plan: &AppPlan) -> bool {
    plan.begins_revision() || (plan.record().is_unfinished && !plan.resumes_canary())
}

/// Looks at the clusters of the units that this one waits for, and returns the first that cannot be relied on.
pub(super) async fn unhealthy_earlier_unit(assignment: &Assignment, outages: &OpenOutages) -> Option<UnhealthyUnit> {
    let deployer = &assignment.commit.deployer;
    let units = &deployer.project().units;
    let mut looks = Vec::new();
    for &index in &assignment.unit().after {
        // The project has said that nothing is to wait for the health of such a unit.
        if !units[index].options(Options::default()).no_wait {
            looks.push(async move { (index, deployer.health(index).await) });
        }
    }
    for (index, health) in join_all(looks).await {
        if !health.is_steady() {
            return Some(UnhealthyUnit { index, reason: health.reason });
        }
        if outages.has(&units[index]) {
            return Some(UnhealthyUnit { index, reason: "its outage has yet to end".into() });
        }
    }
    None
}
