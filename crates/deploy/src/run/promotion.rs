//! `promote` at the gate of a stage: it approves the release that waits there, and carries it out unless somebody
//! else will.

use futures::FutureExt;
use jiff::Timestamp;
use windlass_engine::StoredGate;
use windlass_manifest::Diagnostic;
use windlass_plan::{Options, PlanDocument, WaitingRelease};
use windlass_project::Location;

use super::gate::await_gate;
use super::{AppRunner, Ask, Emitter, Ending, RunContext, until_stopped};
use crate::{AppRef, Deployer, Event, Problems, fleet};

/// A release that waits at the gate of one unit.
pub(super) struct Waiting {
    pub index: usize,
    pub location: Location,
    pub gate: StoredGate,
    pub release: WaitingRelease,
}

impl Deployer {
    /// The releases that wait. A unit that cannot be read is taken to have none.
    pub(super) async fn waiting_releases(&self) -> Vec<Waiting> {
        let mut waiting = Vec::new();
        for (index, location) in self.locate_each().await.into_iter().enumerate() {
            if let Ok(location) = location
                && let Ok(Some((gate, release))) = StoredGate::read_current(&location.cluster, &location.app).await
            {
                waiting.push(Waiting { index, location, gate, release });
            }
        }
        waiting
    }
}

impl RunContext {
    /// Shows the releases, approves them if `ask` agrees, and then carries out those that no agent will.
    pub(super) async fn promote_releases(
        &self,
        waiting: Vec<Waiting>,
        skips_soak: bool,
        ask: Option<Ask>,
    ) -> Vec<Ending> {
        let mut endings = Vec::new();
        let mut offered = Vec::new();
        for waiting in waiting {
            let emitter = self.emitter.about(AppRef::new(self.deployer.unit(waiting.index), &waiting.location));
            if let Err(problem) = self.check_promotion(&waiting, skips_soak).boxed().await {
                endings.push(emitter.refuse(problem.into()));
                continue;
            }
            let shown = waiting.gate.plan();
            emitter.deliver(Event::Gate(waiting.release.clone())).await;
            if let Some(plan) = &shown {
                emitter.deliver(Event::Plan { plan: Box::new(plan.clone()) }).await;
            }
            offered.push((waiting, shown, emitter));
        }
        if let Some(ask) = ask.filter(|_| !offered.is_empty())
            && let Err(problems) = until_stopped(&self.stop, async { Ok(ask().await?) }).await
        {
            endings.push(self.emitter.refuse(problems));
            return endings;
        }
        let mut approved = Vec::new();
        for (Waiting { index, location, release, .. }, shown, emitter) in offered {
            match approve(&location, &release.id, skips_soak).await {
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

    /// Refuses an approval that would do nothing now, and might take effect when nobody thinks of it.
    async fn check_promotion(&self, waiting: &Waiting, skips_soak: bool) -> Result<(), Diagnostic> {
        let Waiting { location, release, .. } = waiting;
        if let Some(until) = release.soak_left(Timestamp::now()).filter(|_| !release.needs_approval && !skips_soak) {
            let problem = Diagnostic::error(format!("the release needs no approval, and soaks until {until:.0}"));
            return Err(problem.hint("`windlass promote --full` skips the rest of the soak"));
        }
        if release.is_of_agent
            && let Ok((row, _)) = fleet::row_of(&self.deployer.shared.clusters, location).await
            && let Some(why) = row.gate_hold
        {
            let problem = Diagnostic::error(format!("the agent would not carry out release {}: {why}", release.id));
            return Err(problem.about("nothing was approved").hint("promote again once that is over"));
        }
        Ok(())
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
        if plan.unmasked.steps.len() != shown.steps.len() {
            emitter.deliver(Event::Plan { plan: Box::new(plan.unmasked.clone()) }).await;
        }
        if let Some(release) = until_stopped(&self.stop, await_gate(self, &mut plan, emitter).boxed()).await? {
            return Ok(Ending::AwaitsApproval(release.id));
        }
        until_stopped(&self.stop, self.await_stage_before(index, emitter).boxed()).await?;
        Ok(AppRunner::new(self, &plan, None).run(plan).await)
    }
}

/// Approves the release with this id. Its soak may have moved since it was shown, so the gate is read again.
async fn approve(
    Location { cluster, app }: &Location,
    id: &str,
    skips_soak: bool,
) -> Result<WaitingRelease, Diagnostic> {
    while let Some((gate, release)) = StoredGate::read_current(cluster, app).await?.filter(|(_, it)| it.id == id) {
        if let Some(approved) = gate.approve(cluster, release, skips_soak).await? {
            return Ok(approved);
        }
    }
    Err(Diagnostic::error("the release has changed meanwhile").hint("look at it again"))
}
