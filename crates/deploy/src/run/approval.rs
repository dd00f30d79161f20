//! Shows a proposal, and decides whether it may be carried out.

use windlass_manifest::Diagnostic;
use windlass_plan::Goal;

use super::{Approval, Emitter, RunContext};
use crate::plan::{Plans, UnitPlan};
use crate::{AppPlan, AppRef, Document, Event, Problems, Proposal};

impl RunContext {
    /// Shows the proposal, and returns if it may be carried out.
    pub(super) async fn present(&self, proposal: &Proposal) -> Result<(), Problems> {
        match &proposal.plans {
            Plans::App(plan) => {
                self.emitter_for(plan).deliver(Event::Plan { plan: Box::new(plan.unmasked.clone()) }).await;
            }
            Plans::Project { units, document } => {
                self.emitter.deliver(Event::ProjectPlan { plan: document.clone() }).await;
                if units.iter().any(|unit| matches!(unit, UnitPlan::Refused(_))) {
                    let problem = Diagnostic::error("a part of the project is refused, so nothing was changed");
                    return Err(problem
                        .hint("mend what is reported above, or leave it out with --app and --target")
                        .into());
                }
            }
        }
        match &self.policy.approval {
            Approval::Saved(saved) => self.check_saved(saved, proposal),
            Approval::Ask(ask) if proposal.ready().into_iter().any(needs_approval) => Ok(ask().await?),
            _ => Ok(()),
        }
    }

    fn check_saved(&self, saved: &Document, proposal: &Proposal) -> Result<(), Problems> {
        let mut objections = Vec::new();
        for current in proposal.ready() {
            let unit = self.deployer.unit(current.input.index);
            let found = match saved.plan_for(unit) {
                // A saved plan is masked, so both are compared that way.
                Some(approved) => approved.masked(&self.deployer.shared.mask).objections_to(&current.document()),
                None => Diagnostic::error("the saved plan does not cover it").hint("plan again").into(),
            };
            match proposal.plans {
                Plans::App(_) => objections.extend(found),
                Plans::Project { .. } => objections.extend(found.into_iter().map(|objection| objection.about(unit))),
            }
        }
        if objections.is_empty() { Ok(()) } else { Err(objections) }
    }

    pub(super) fn emitter_for(&self, plan: &AppPlan) -> Emitter {
        self.emitter.about(AppRef::new(self.deployer.unit(plan.input.index), &plan.input.location))
    }
}

/// Whether there is anything to ask about. Deleting or forgetting an app always is, even with no object left.
pub(super) fn needs_approval(plan: &AppPlan) -> bool {
    plan.planned.plan.needs_approval() || plan.planned.plan.goal != Goal::Apply
}
