//! Carries out an approved project: stage by stage, and within a stage side by side as far as the waits allow.

use futures::FutureExt;
use windlass_engine::Outcome;

use super::gate::{HealthChecks, await_gate};
use super::{AppRunner, Ending, Report, RunContext, until_stopped};
use crate::plan::UnitPlan;
use crate::stages::{FailureScope, Obstacle, Progress, Turn};
use crate::{Event, UnitOutcome, UnitResult};

/// How many apps run at once. Each holds a lock that is renewed, and watches that hold connections.
/// One that settles costs little but its lock, and does not count.
const AT_ONCE: usize = 32;

impl RunContext {
    pub(super) async fn run_project(&self, mut units: Vec<UnitPlan>) -> Report {
        let runs = |plan: &UnitPlan| !matches!(plan, UnitPlan::LeftOut);
        let checks = HealthChecks::new(&self.deployer, &units.iter().map(runs).collect::<Vec<_>>());
        let start = |turn: Turn, obstacle, _: &[Option<Ending>]| {
            let plan = std::mem::replace(&mut units[turn.index], UnitPlan::LeftOut);
            self.run_unit(plan, turn, obstacle, &checks).boxed()
        };
        let endings = self.deployer.scheduler().run_all(FailureScope::LaterStages, AT_ONCE, progress_of, start).await;
        let results = endings.iter().enumerate().filter_map(|(index, ending)| self.result_of(index, ending)).collect();
        self.emitter.emit(Event::ProjectFinished { results });
        Report { endings }
    }

    async fn run_unit(&self, plan: UnitPlan, turn: Turn, obstacle: Option<Obstacle>, checks: &HealthChecks) -> Ending {
        match (plan, obstacle) {
            // What comes after a unit with nothing to do also comes after all that it waits for.
            (UnitPlan::LeftOut, Some(obstacle)) if self.deployer.unit(turn.index).included.is_some() => {
                Ending::NotStarted(obstacle)
            }
            (UnitPlan::LeftOut, _) => Ending::LeftOut,
            (UnitPlan::Unknown(_), _) => Ending::Unknown,
            (UnitPlan::Unreachable(_), _) => Ending::Unreachable,
            (UnitPlan::Refused(problems), _) => self.emitter.refuse(problems),
            (UnitPlan::Ready(_), Some(obstacle)) => Ending::NotStarted(obstacle),
            (UnitPlan::Ready(_), None) if self.stop.is_cancelled() => Ending::Interrupted,
            (UnitPlan::Ready(mut plan), None) => {
                let emitter = self.emitter_for(&plan);
                match until_stopped(&self.stop, await_gate(self, &mut plan, &emitter).boxed()).await {
                    Ok(None) => {}
                    Ok(Some(release)) => return Ending::AwaitsApproval(release.id),
                    Err(problems) => return emitter.refuse(problems),
                }
                if plan.has_changes() {
                    let passage = checks.pass(self, turn.index, &emitter);
                    if let Err(problems) = until_stopped(&self.stop, passage.boxed()).await {
                        return emitter.refuse(problems);
                    }
                }
                AppRunner::new(self, &plan, Some(turn)).run(*plan).await
            }
        }
    }

    fn result_of(&self, index: usize, ending: &Ending) -> Option<UnitResult> {
        let outcome = match ending {
            Ending::Unreachable => UnitOutcome::Unreachable,
            Ending::Unknown => UnitOutcome::Unknown,
            Ending::NotStarted(Obstacle::Stage(stage)) => {
                UnitOutcome::NotStarted { reason: format!("stage {stage} is not through") }
            }
            Ending::NotStarted(Obstacle::Unit(other)) => {
                UnitOutcome::NotStarted { reason: format!("it waits for {}", self.deployer.unit(*other)) }
            }
            _ => UnitOutcome::Ran(ending.outcome()?),
        };
        let summary = if let Ending::Ran(run) = ending { Some(&run.summary) } else { None };
        let unit = self.deployer.unit(index);
        Some(UnitResult {
            app: unit.app.clone(),
            target: unit.target.clone(),
            stage: unit.stage,
            outcome,
            revision: summary.and_then(|summary| summary.revision),
            is_deletion: unit.is_departed,
            awaits_approval: matches!(ending, Ending::AwaitsApproval(_)),
            release: if let Ending::AwaitsApproval(id) = ending { Some(id.clone()) } else { None },
            has_changed: summary.is_some_and(|summary| !summary.changed.is_empty()),
        })
    }
}

fn progress_of(ending: &Ending) -> Progress {
    if matches!(ending, Ending::LeftOut) || ending.outcome() == Some(Outcome::Succeeded) {
        Progress::Complete
    } else {
        Progress::Stopped
    }
}
