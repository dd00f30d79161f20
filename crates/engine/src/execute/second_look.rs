//! Looks at the app's objects again after its PreSync hooks, which may have changed what the plan was made from.

use std::collections::HashMap;

use futures::FutureExt;
use windlass_manifest::ObjectId;
use windlass_plan::{Phase, Step};

use super::Executor;
use crate::event::Problems;
use crate::observe::read_in_versions;
use crate::planning::{Planned, plan_again};
use crate::signature::Signature;

impl Executor<'_> {
    /// Returns the plan for the rest of the run, if the present one no longer fits the cluster.
    pub(super) async fn plan_again_if_outdated(&mut self) -> Result<Option<Box<Planned>>, Problems> {
        let Some(sources) = self.sources.take() else { return Ok(None) };
        let changed = self.objects_that_have_changed().await;
        if changed.is_empty() {
            return Ok(None);
        }
        let mut rest = plan_again(&self.cluster, self.request, sources).boxed().await?;
        rest.halt = self.halt.clone();
        rest.plan.defers_settling = self.plan.defers_settling;
        // Hooks that ran again could change the objects again, and so for ever.
        rest.sources = None;

        let is_written = |id: &ObjectId| rest.plan.steps().any(|step| step.id == *id && step.is_change());
        let restored: Vec<_> = changed.into_iter().filter(is_written).collect();
        self.reporter.planned_again(restored, &rest.plan);
        Ok(Some(Box::new(rest)))
    }

    /// The objects that are not as the plan has found them, or as this run has left them. Hooks do not count.
    async fn objects_that_have_changed(&self) -> Vec<ObjectId> {
        let steps = || self.plan.steps().filter(|step| !step.is_hook && step.phase != Phase::Mirror);
        let versions: HashMap<_, _> = steps().map(|step| (&step.id, step.version.as_str())).collect();
        let now = read_in_versions(&self.cluster, &self.plan.app, versions).await;
        let written = self.signatures.lock();
        let has_changed = |step: &&Step| {
            let expected = written.get(&step.id).copied().or(step.live.as_ref().map(Signature::of));
            !now.unreadable.contains_key(&step.id) && now.live.get(&step.id).map(Signature::of) != expected
        };
        steps().filter(has_changed).map(|step| step.id.clone()).collect()
    }
}
