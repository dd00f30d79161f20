//! Runs a plan's waves in order, and decides between them whether the run may go on.

use std::time::Duration;

use tokio::time::Instant;
use windlass_manifest::Diagnostic;
use windlass_plan::{Action, Phase, Plan, Step, Wave, WaveId};

use super::settle::Settler;
use super::waiter::{Purpose, Waiter};
use super::{Executor, Halt, Timing, fail_on};
use crate::event::Problems;
use crate::planning::Planned;

impl<'a> Executor<'a> {
    /// Runs the waves, with settling beside those up to the phase Sync. PostSync hooks and the prune wait for its end.
    ///
    /// Returns early with another plan, if hooks have outdated this one.
    pub(super) async fn run_waves(&mut self) -> Result<Option<Box<Planned>>, Problems> {
        let plan = self.plan;
        let settles = !plan.options.no_wait && !plan.defers_settling;
        let timing = Timing { settle: if settles { self.timing.settle } else { Duration::ZERO }, ..self.timing };
        let mut settler = Settler::new(&self.cluster, plan, self.reporter, timing, self.halt.clone());
        let end_of = |phase| plan.waves.partition_point(|wave| wave.phase <= phase);
        let after_sync = end_of(Phase::Sync);
        let after_hooks = end_of(Phase::PostSync);
        let is_last = |index: usize| is_at_most_a_prune(&plan.waves[index + 1..]);

        for index in 0..after_sync {
            settler.recover(self.deadline).await?;
            self.await_dependencies().await?;
            if plan.waves[index].phase == Phase::Sync && self.record_update.begin_objects() {
                self.save().await?;
            }
            self.note_wave(&plan.waves[index]);
            let purpose = Purpose::Wave { handover: Some(settler.handover()), is_last: is_last(index) };
            let result = tokio::select! {
                result = self.run_wave(&plan.waves[index], purpose) => result,
                never = settler.follow() => match never {},
            };
            self.end_wave(index, [settler.take_problems(), result.err().unwrap_or_default()].concat()).await?;
            if let Some(rest) = self.plan_again_if_outdated(index).await? {
                return Ok(Some(rest));
            }
        }

        let has_waited = self.see_it_settled(&mut settler, frees_dependents(plan, after_sync)).await?;
        if settles {
            for step in plan.steps() {
                self.record_update.settled(step);
            }
        }
        if has_waited && plan.waves[after_sync..].iter().flat_map(Wave::steps).any(Step::is_change) {
            self.save().await?;
        }

        for index in after_sync..plan.waves.len() {
            self.note_wave(&plan.waves[index]);
            let purpose = Purpose::Wave { handover: None, is_last: is_last(index) };
            let result = self.run_wave(&plan.waves[index], purpose).await;
            self.end_wave(index, result.err().unwrap_or_default()).await?;
            if let Some(rest) = self.plan_again_if_outdated(index).await? {
                return Ok(Some(rest));
            }
            if index + 1 == after_hooks {
                // The hooks have taken time, and what they have done may have broken the app.
                self.see_it_settled(&mut settler, false).await?;
            }
        }
        Ok(None)
    }

    fn note_wave(&mut self, wave: &Wave) {
        // A wave that an earlier attempt has written may still fail to become healthy.
        if self.wave.is_none() || wave.steps().any(Step::is_change) {
            self.wave = wave.steps().next().map(|step| WaveId { phase: step.phase, wave: step.wave });
        }
    }

    /// Cleans up if the wave at `index` has ended its phase, by being the last or by having `problems`.
    async fn end_wave(&self, index: usize, mut problems: Problems) -> Result<(), Problems> {
        if !problems.is_empty() || self.plan.ends_phase(index) {
            let cleanup = self.clean_up_phase(self.plan.waves[index].phase, problems.is_empty()).await;
            problems.extend(cleanup.err().unwrap_or_default());
        }
        fail_on(problems)
    }

    /// Waits for the end of settling, and sees that all else is still healthy. Returns whether settling took time.
    async fn see_it_settled(&mut self, settler: &mut Settler<'a>, frees_dependents: bool) -> Result<bool, Problems> {
        let has_waited = settler.finish(&mut self.deadline, frees_dependents).await?;
        let mut waiter = Waiter::new(&self.cluster, self.plan, self.reporter, self.timing, Purpose::Review);
        for (step, live) in settler.read_others().await? {
            waiter.add(step, Some(live));
        }
        fail_on(waiter.wait(&mut self.deadline).await.problems)?;
        self.await_dependencies().await?;
        Ok(has_waited)
    }

    /// Waits while an app that this one has started behind is back to waiting. That time is not this run's.
    async fn await_dependencies(&mut self) -> Result<(), Diagnostic> {
        if self.halt.is_held() {
            self.reporter.warn(Halt::warning());
        }
        let began = Instant::now();
        self.halt.passage().await?;
        self.deadline += began.elapsed();
        Ok(())
    }
}

/// Whether other apps may start while this one settles. `after_sync` is the index of the first wave that waits for that.
fn frees_dependents(plan: &Plan, after_sync: usize) -> bool {
    // A dependent may need what a PostSync hook sets up, or an object that this app has yet to let go of.
    let mut rest = plan.waves[after_sync..].iter().flat_map(Wave::steps);
    !plan.leaves_pending && rest.all(|step| !matches!(step.action, Action::Hook | Action::Release))
}

/// Whether `waves` change nothing except by pruning.
fn is_at_most_a_prune(waves: &[Wave]) -> bool {
    waves.iter().flat_map(Wave::steps).all(|step| !step.is_change() || step.phase == Phase::Prune)
}
