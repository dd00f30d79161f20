//! Gets a run past the app's own webhooks that are down, from before its lock until after it.

use windlass_engine::{Cluster, Exemptions, Lock};

use super::AppRunner;
use crate::run::Emitter;
use crate::{AppPlan, Event, Problems, ReplanCause};

impl AppRunner<'_> {
    /// Puts the plan's exemptions in force, and returns the plan as it is with them.
    pub(super) async fn get_past_own_webhooks(&mut self, mut plan: AppPlan) -> Result<AppPlan, Problems> {
        for _ in 0..Exemptions::MOST_ROUNDS {
            let is_run = plan.needs_writing() && !plan.input.request.preview;
            if !is_run || !self.exemptions.grant(&plan.input.location.cluster, &plan.planned).await? {
                break;
            }
            let before = plan.record();
            let current = self.context.deployer.plan_input(plan.input.clone()).await?;
            if current.record() != before {
                // Another run has written meanwhile. The check under the lock deals with that.
                break;
            }
            self.approve_again(&current, ReplanCause::ClusterChanged).await?;
            plan = AppPlan { has_held_prunes: plan.has_held_prunes, mirror_waits: plan.mirror_waits, ..current };
        }
        Ok(plan)
    }
}

/// Gives the lock back, which the webhooks may refuse too, and then takes the exemptions off.
pub(in crate::run) async fn release(lock: Option<Lock>, exemptions: &Exemptions, cluster: &Cluster, emitter: &Emitter) {
    let has_had_lock = lock.as_ref().is_some_and(|lock| !lock.is_lost());
    if let Some(lock) = lock {
        lock.release().await;
    }
    for diagnostic in exemptions.end(cluster, has_had_lock).await {
        emitter.emit(Event::Warning { diagnostic });
    }
}
