//! Gets a run past the app's own webhooks that are down, from before its lock until its last write.

use windlass_engine::{Cluster, Outcome};

use super::AppRunner;
use crate::run::Ending;
use crate::{AppPlan, Event, Problems, ReplanCause};

/// A rejection names one webhook, so a plan may show a second only once the first is out of the way.
const MOST_ROUNDS: usize = 5;

impl AppRunner<'_> {
    /// Puts the plan's exemptions in force, and returns the plan as it is with them.
    pub(super) async fn get_past_own_webhooks(&mut self, mut plan: AppPlan) -> Result<AppPlan, Problems> {
        for _ in 0..MOST_ROUNDS {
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

    /// Takes the exemptions off, unless they are those of a run that holds the lock.
    pub(super) async fn end_exemptions(&self, cluster: &Cluster, ending: &Ending) {
        if !self.lock.as_ref().map_or(self.exemptions.has_written(), |lock| !lock.is_lost()) {
            return;
        }
        if matches!(ending, Ending::Ran(run) if run.summary.outcome == Outcome::Succeeded) {
            self.exemptions.await_pods(cluster).await;
        }
        for diagnostic in self.exemptions.end(cluster).await {
            self.emitter.emit(Event::Warning { diagnostic });
        }
    }
}
