//! Looks at the app's objects again after its hooks, which may have changed what the plan was made from.

use std::collections::HashMap;

use futures::FutureExt;
use windlass_manifest::ObjectId;
use windlass_plan::{Step, Wave};

use super::Executor;
use crate::event::Problems;
use crate::observe::read_in_versions;
use crate::planning::{Planned, plan_again};
use crate::signature::Signature;

impl Executor<'_> {
    /// Returns the plan for the rest of the run, if the hooks up to the wave at `index` have outdated the present one.
    pub(super) async fn plan_again_if_outdated(&mut self, index: usize) -> Result<Option<Box<Planned>>, Problems> {
        let Some(sources) = self.sources.filter(|_| self.plan.looks_again_after(index)) else { return Ok(None) };
        let wave = &self.plan.waves[index];
        let position = Some((wave.phase, wave.wave));
        // A hook that runs again in the next plan could change the objects again, and so for ever.
        if position <= self.last_look {
            return Ok(None);
        }
        self.last_look = position;
        let mut changed = self.objects_that_have_changed(&self.plan.waves[index + 1..]).await;
        let namesakes: Vec<_> = self.plan.namesakes_after(wave.phase).collect();
        if changed.is_empty() && namesakes.is_empty() {
            return Ok(None);
        }
        let mut rest = plan_again(&self.cluster, self.request, sources).boxed().await?;
        rest.halt = self.halt.clone();
        rest.plan.defers_settling = self.plan.defers_settling;

        let is_written = |id: &ObjectId| rest.plan.steps().any(|step| step.id == *id && step.is_change());
        // A namesake that this plan has yet to write is no news.
        let later = || self.plan.waves[index + 1..].iter().flat_map(Wave::steps);
        let is_planned = |id: &ObjectId| later().any(|step| step.id == *id && !step.is_hook && step.is_change());
        changed.retain(|id| !namesakes.contains(&id));
        changed.extend(namesakes.into_iter().filter(|id| !is_planned(id)).cloned());
        let restored: Vec<_> = changed.into_iter().filter(is_written).collect();
        self.reporter.planned_again(restored, &rest.plan);
        Ok(Some(Box::new(rest)))
    }

    /// The objects of `waves` that are not as the plan has found them, or as this run has left them. Hooks do not count.
    async fn objects_that_have_changed(&self, waves: &[Wave]) -> Vec<ObjectId> {
        let steps = || waves.iter().flat_map(Wave::steps).filter(|step| !step.is_hook);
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
