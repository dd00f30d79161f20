//! Emits the events of a plan's steps.
//!
//! A canary executes many plans, but the user has seen one, and hears of each of its steps once. So a step that is only
//! there for the canary's sake is reported only if it fails.

use std::time::Duration;

use parking_lot::Mutex;
use windlass_manifest::{Diagnostic, ObjectId};
use windlass_plan::{Action, Goal, Plan, Redactor, Step, Wave};

use crate::event::{Emit, Event, SettlingFor};

/// The steps of the plan that the user has seen, for a run that carries it out by canary.
pub(crate) struct ShownSteps {
    /// Whether a plan was shown at all. `promote` shows none.
    was_plan_shown: bool,
    /// The changes that have not been reported as done.
    unfinished: Mutex<Vec<(ObjectId, Action)>>,
}

impl ShownSteps {
    pub fn of(plan: &Plan) -> Self {
        let changes = plan.steps().filter(|step| step.is_change());
        let unfinished = changes.map(|step| (step.id.clone(), step.action)).collect();
        Self { was_plan_shown: true, unfinished: Mutex::new(unfinished) }
    }

    pub fn none() -> Self {
        Self { was_plan_shown: false, unfinished: Mutex::default() }
    }

    /// Reports as done the shown steps that were carried out as part of the canary's own moves.
    pub fn finish_rest(&self, emit: Emit<'_>) {
        let rest = std::mem::take(&mut *self.unfinished.lock());
        for (object, action) in rest {
            emit(Event::Done { object, action });
        }
    }

    fn is_unfinished(&self, id: &ObjectId) -> bool {
        self.unfinished.lock().iter().any(|(shown, _)| shown == id)
    }

    /// Ticks off the shown step for the object of `step`, and returns the action by which the user knows it.
    fn finish(&self, step: &Step) -> Action {
        let mut unfinished = self.unfinished.lock();
        match unfinished.iter().position(|(shown, _)| *shown == step.id) {
            Some(index) => unfinished.remove(index).1,
            None if self.was_plan_shown => Action::Unchanged,
            None => step.action,
        }
    }
}

/// Reports the execution of one plan.
#[derive(Clone, Copy)]
pub(crate) struct Reporter<'a> {
    plan: &'a Plan,
    emit: Emit<'a>,
    /// Set if `plan` is one step of a canary.
    shown: Option<&'a ShownSteps>,
}

impl<'a> Reporter<'a> {
    /// Returns the reporter of the plan that the user has seen.
    pub fn new(plan: &'a Plan, emit: Emit<'a>) -> Self {
        Self { plan, emit, shown: None }
    }

    /// Returns the reporter of one of the plans by which a canary carries out the `shown` steps.
    pub fn within_canary(plan: &'a Plan, emit: Emit<'a>, shown: &'a ShownSteps) -> Self {
        Self { plan, emit, shown: Some(shown) }
    }

    /// Whether `step` is reported to the user. The objects that a canary adds for its own use are not, with one
    /// exception: if the user's plan showed such an object, it is reported when the canary's last plan writes it.
    fn is_for_user(&self, step: &Step) -> bool {
        let Some(shown) = self.shown else { return true };
        !self.plan.canary_objects.contains(&step.id) || (!self.plan.leaves_pending && shown.is_unfinished(&step.id))
    }

    pub(super) fn redactor(&self) -> &'a Redactor {
        &self.plan.redactor
    }

    pub(super) fn goal(&self) -> Goal {
        self.plan.goal
    }

    pub(super) fn wave_begins(&self, wave: &Wave) {
        let has_change_for_user = || self.plan.steps().any(|step| step.is_change() && self.is_for_user(step));
        // Each of Helm's Jobs ends a part of its wave, and users know only the whole.
        let mut earlier = self.plan.waves.iter().take_while(|other| !std::ptr::eq(*other, wave));
        let has_changes = |wave: &Wave| wave.steps().any(Step::is_change);
        let is_part = |other: &Wave| other.steps().any(|step| step.helm_turn.is_some()) && has_changes(other);
        let has_begun = earlier.any(|other| (other.phase, other.wave) == (wave.phase, wave.wave) && is_part(other));
        if has_changes(wave) && !has_begun && (self.shown.is_none() || has_change_for_user()) {
            (self.emit)(Event::Wave { phase: wave.phase, wave: wave.wave });
        }
    }

    pub(super) fn written(&self, step: &Step) {
        if self.is_for_user(step) {
            (self.emit)(Event::Written { object: step.id.clone(), action: step.action });
        }
    }

    pub(super) fn waiting(&self, step: &Step, reason: String) {
        if self.is_for_user(step) {
            (self.emit)(Event::Waiting { object: step.id.clone(), reason });
        }
    }

    pub(super) fn done(&self, step: &Step) {
        if self.is_for_user(step) {
            let action = self.shown.map_or(step.action, |shown| shown.finish(step));
            (self.emit)(Event::Done { object: step.id.clone(), action });
        }
    }

    pub(super) fn failed(&self, step: &Step) {
        (self.emit)(Event::Failed { object: step.id.clone(), action: step.action });
    }

    /// Reports that the object of a step which has been counted as done is healthy again.
    pub(super) fn done_again(&self, step: &Step) {
        (self.emit)(Event::Done { object: step.id.clone(), action: Action::Unchanged });
    }

    /// Reports the failure of a step that has been counted as done.
    pub(super) fn failed_later(&self, step: &Step) {
        (self.emit)(Event::Failed { object: step.id.clone(), action: Action::Unchanged });
    }

    /// Reports that `rest` takes the place of this plan, and that it puts back what hooks have done to `objects`.
    pub(super) fn planned_again(&self, objects: Vec<ObjectId>, rest: &Plan) {
        let steps = match self.shown {
            Some(shown) => shown.unfinished.lock().len(),
            None => rest.steps().filter(|step| step.is_change()).count(),
        };
        if !objects.is_empty() {
            (self.emit)(Event::Restoring { objects, steps });
        }
    }

    /// Returns the reporter of the plan that takes the place of this one.
    pub(super) fn for_plan<'b>(self, plan: &'b Plan) -> Reporter<'b>
    where
        'a: 'b,
    {
        Reporter { plan, ..self }
    }

    pub(super) fn settling(&self, objects: Vec<ObjectId>, time: Duration, awaits: SettlingFor) {
        (self.emit)(Event::Settling { objects, time, awaits });
    }

    pub(super) fn settled(&self) {
        (self.emit)(Event::Settled);
    }

    pub(super) fn warn(&self, diagnostic: Diagnostic) {
        (self.emit)(Event::Warning { diagnostic });
    }
}
