//! `promote` at the gate of a stage: it approves the release that waits there, and carries it out unless somebody
//! else will.

use futures::FutureExt;
use jiff::Timestamp;
use windlass_engine::StoredGate;
use windlass_manifest::Diagnostic;
use windlass_plan::{Options, PlanDocument, WaitingRelease};
use windlass_project::Location;

use super::gate::await_gate;
use super::{AppRunner, Emitter, Ending, RunContext, until_stopped};
use crate::{AppRef, Deployer, Event, Problems};

/// A release that waits at the gate of one unit.
pub(super) struct Waiting {
    pub index: usize,
    pub location: Location,
    pub gate: StoredGate,
    pub release: WaitingRelease,
}

impl Deployer {
    /// The releases that wait in the earliest stage that has any. A unit that cannot be read is taken to have none.
    pub(super) async fn waiting_releases(&self) -> Vec<Waiting> {
        let mut waiting = Vec::new();
        for (index, location) in self.locate_each().await.into_iter().enumerate() {
            if let Ok(location) = location
                && let Ok(Some((gate, release))) = StoredGate::read_current(&location.cluster, &location.app).await
            {
                waiting.push(Waiting { index, location, gate, release });
            }
        }
        let first = waiting.iter().map(|it| it.release.stage).min();
        waiting.retain(|it| Some(it.release.stage) == first);
        waiting
    }
}

impl RunContext {
    /// Approves all the releases, and then carries out those that no agent will.
    pub(super) async fn promote_releases(&self, waiting: Vec<Waiting>, skips_soak: bool) -> Vec<Ending> {
        let mut endings = Vec::new();
        let mut approved = Vec::new();
        for Waiting { index, location, gate, release } in waiting {
            let emitter = self.emitter.about(AppRef::new(self.deployer.unit(index), &location));
            let shown = gate.plan();
            match approve(&location, gate, release, skips_soak).await {
                Ok(release) => {
                    let is_ours = !release.is_of_agent && !self.deployer.project().is_standalone;
                    emitter.emit(Event::Approved(release));
                    match shown.filter(|_| is_ours) {
                        Some(shown) => approved.push((index, shown, emitter)),
                        None => endings.push(Ending::HandedOver),
                    }
                }
                Err(problem) => endings.push(emitter.refuse(problem.into())),
            }
        }
        for (index, shown, emitter) in approved {
            let ending = self.carry_out(index, &shown, &emitter).boxed().await;
            endings.push(ending.unwrap_or_else(|problems| emitter.refuse(problems)));
        }
        endings
    }

    /// Applies the unit's sources, if they still give the plan that `apply` has shown.
    async fn carry_out(&self, index: usize, shown: &PlanDocument, emitter: &Emitter) -> Result<Ending, Problems> {
        let planning = self.deployer.plan_alone(index, Options { no_wait: false, ..shown.options });
        let planned = until_stopped(&self.stop, planning.boxed()).await;
        let mut plan = match planned {
            Ok(plan) if shown.only.is_empty() && shown.objections_to(&plan.document()).is_empty() => plan,
            Err(problems) if self.stop.is_cancelled() => return Err(problems),
            _ => {
                let text = "the release is approved, and was not begun: here and now, its sources give another plan";
                let hint = "run the same `windlass apply` again, with the same flags";
                emitter.emit(Event::Warning { diagnostic: Diagnostic::warning(text).hint(hint) });
                return Ok(Ending::HandedOver);
            }
        };
        emitter.deliver(Event::Plan { plan: Box::new(plan.unmasked.clone()) }).await;
        if until_stopped(&self.stop, await_gate(self, &mut plan, emitter).boxed()).await?.is_some() {
            return Ok(Ending::AwaitsApproval);
        }
        until_stopped(&self.stop, self.await_stage_before(index, emitter).boxed()).await?;
        Ok(AppRunner::new(self, &plan, None).run(plan).await)
    }
}

async fn approve(
    location: &Location,
    gate: StoredGate,
    release: WaitingRelease,
    skips_soak: bool,
) -> Result<WaitingRelease, Diagnostic> {
    if let Some(until) = release.soak_left(Timestamp::now()).filter(|_| !release.needs_approval && !skips_soak) {
        let problem = Diagnostic::error(format!("the release needs no approval, and soaks until {until:.0}"));
        return Err(problem.hint("`windlass promote --full` skips the rest of the soak"));
    }
    let approved = gate.approve(&location.cluster, release, skips_soak).await?;
    approved.ok_or_else(|| Diagnostic::error("the release has changed meanwhile").hint("look at it again"))
}
