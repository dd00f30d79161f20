//! Says which plans have to pass the gate of their stage.

use std::collections::BTreeSet;

use windlass_manifest::Diagnostic;
use windlass_plan::{Action, Goal, Options, Origin, Step};
use windlass_project::StageGate;

use super::AppPlan;

/// What a plan takes through a gate.
pub(crate) struct Cargo {
    next_revision: u64,
    grave_steps: BTreeSet<String>,
}

impl AppPlan {
    pub fn has_gate(&self) -> bool {
        self.gate().is_some()
    }

    /// The gate that this plan has to pass. A repair has none, nor has another attempt at what has passed it.
    pub(crate) fn gate(&self) -> Option<StageGate> {
        let gate = self.gate_of_stage()?;
        (self.has_changes() && (self.begins_revision() || self.exceeds_what_has_passed())).then_some(gate)
    }

    fn gate_of_stage(&self) -> Option<StageGate> {
        let is_from_sources = self.input.stored_origin.is_none() && self.planned.plan.goal == Goal::Apply;
        self.deployer.project().gate_of(self.deployer.unit(self.input.index)).filter(|_| is_from_sources)
    }

    /// Whether a plan of a revision that has begun does more than what went through the gate with that.
    fn exceeds_what_has_passed(&self) -> bool {
        let record = self.planned.plan.record_update.record();
        let Some(pending) = &record.pending else { return !self.grave_steps().is_empty() };
        // A canary removes what it has made itself, which no earlier plan has shown.
        let [begun_with, given] = [record.canary.as_ref().map(|run| run.options), Some(self.planned.plan.options)]
            .map(|options| options.map(|options| Options { no_wait: false, ..options }));
        let is_same_canary = begun_with == given;
        pending.origin.is_partly_passed
            || !(is_same_canary || self.grave_steps().is_subset(&pending.origin.passed_steps))
    }

    /// The deletions, replacements and adoptions, masked. A mirror follows its original without asking.
    fn grave_steps(&self) -> BTreeSet<String> {
        let plan = &self.planned.plan;
        let is_own_namespace = |step: &Step| step.id.is("", "Namespace") && step.id.name == plan.app.namespace.as_str();
        let is_grave = |step: &&Step| match step.action {
            Action::Delete => true,
            Action::Replace => !step.is_mirror,
            Action::Adopt => !step.is_mirror && !is_own_namespace(step),
            _ => false,
        };
        let describe = |step: &Step| {
            let id = self.deployer.shared.mask.id(&step.id);
            format!("{:?} {}/{} {}/{}", step.action, id.group, id.kind, id.namespace, id.name)
        };
        plan.steps().filter(is_grave).map(describe).collect()
    }

    /// Adds to the origin of the revision that this plan begins what has passed the gate.
    pub(crate) fn note_passage(&self, origin: &mut Origin) {
        if self.gate_of_stage().is_some() {
            origin.is_partly_passed = !self.planned.plan.only.is_empty();
            origin.passed_steps = self.grave_steps();
        }
    }

    pub(crate) fn cargo(&self) -> Option<Cargo> {
        self.gate().map(|_| Cargo { next_revision: self.planned.next_revision(), grave_steps: self.grave_steps() })
    }

    /// Refuses a plan that was made again, if it is another release than the one that has `passed` the gate, or does more.
    pub(crate) fn check_passage(&self, passed: Option<Cargo>) -> Result<(), Diagnostic> {
        let Some(cargo) = self.cargo() else { return Ok(()) };
        if passed
            .is_some_and(|it| it.next_revision == cargo.next_revision && cargo.grave_steps.is_subset(&it.grave_steps))
        {
            return Ok(());
        }
        Err(Diagnostic::error("the release has changed since it passed the gate of its stage").hint("apply again"))
    }
}
