//! Decides whether an object is ready, is still waited for, or has failed.

use std::time::Duration;

use tokio::time::Instant;
use windlass_health::{self as health, Basis, Health, Status};
use windlass_plan::{Action, Step, runs_to_completion};

use super::{Awaited, Waiter};
use crate::execute::incidents::PodAssessment;
use crate::execute::verdict::{self, Verdict};

/// An object has failed once it has been degraded this long. A controller may call it degraded while it is still
/// reading the change that cures it.
const DEGRADED_FOR: Duration = Duration::from_secs(3);
/// A Deployment has failed once a pause by hand has held it this long. Until then somebody may resume it.
const HELD_BY_HAND_FOR: Duration = Duration::from_secs(10);
/// An object that has not changed is assessed again after this long, since a user's rule may read the clock.
const VERDICT_HOLDS_FOR: Duration = Duration::from_secs(3);

pub(super) enum Readiness {
    Ready,
    /// The object's health does not count.
    Exempt,
    /// The object is new, and its controller still has time to write a first status.
    AwaitsFirstStatus,
    Waiting(String),
    Failed(String),
}

/// Sets `since` when `holds` begins to hold, and clears it when that ends. Returns whether it has just begun.
fn track(since: &mut Option<Instant>, holds: bool) -> bool {
    let begins = holds && since.is_none();
    if begins || !holds {
        *since = holds.then(Instant::now);
    }
    begins
}

fn has_lasted(since: Option<Instant>, period: Duration) -> bool {
    since.is_some_and(|since| since.elapsed() >= period)
}

impl<'a> Waiter<'a> {
    /// Judges an object by its latest state, and warns of trouble that may still pass.
    pub(super) async fn judge(&mut self, awaited: &mut Awaited<'a>) -> Readiness {
        if runs_to_completion(&awaited.step.id) {
            // Its outcome stands, even while its TTL removes it.
            awaited.latest.remove_at(&["metadata", "deletionTimestamp"]);
        }
        if self.is_exempt(awaited) {
            return Readiness::Exempt;
        }
        let Verdict { health, is_held_by_hand } = self.verdict(awaited).await;
        let pods = self.pods.assess(&awaited.latest);
        if let Some(trouble) = &pods.to_report
            && pods.fatal.is_none()
            && health.status != Status::Degraded
        {
            self.warn_of_delay(awaited, trouble).await;
        }
        let has_become_degraded = track(&mut awaited.degraded_since, health.status == Status::Degraded);
        if has_become_degraded && !is_conclusive(awaited.step, &health) && !awaited.was_reported_degraded {
            awaited.was_reported_degraded = true;
            self.warn_of_degradation(awaited, &health);
        }
        track(&mut awaited.held_since, is_held_by_hand);
        match self.readiness(awaited, health, pods) {
            Readiness::Ready if self.lacks_first_status(awaited) => self.await_first_status(awaited).await,
            readiness => readiness,
        }
    }

    /// Assesses the object, unless its last verdict still holds. A user's rule may be slow.
    async fn verdict(&mut self, awaited: &mut Awaited<'a>) -> Verdict {
        if let Some((verdict, at)) = &awaited.verdict
            && at.elapsed() < VERDICT_HOLDS_FOR
        {
            return verdict.clone();
        }
        let verdict = verdict::assess(&self.rules, awaited.step, &awaited.latest).await;
        awaited.verdict = Some((verdict.clone(), Instant::now()));
        verdict
    }

    /// Whether the object's health does not count. The outcome of a hook that runs to completion always does.
    fn is_exempt(&self, awaited: &Awaited) -> bool {
        if awaited.is_hook() && runs_to_completion(&awaited.step.id) {
            return false;
        }
        let may_bind_late = |class: &str| self.storage_classes.as_ref().is_none_or(|all| all.may_bind_late(class));
        health::is_exempt(&awaited.latest, &may_bind_late)
    }

    fn readiness(&self, awaited: &Awaited, health: Health, pods: PodAssessment) -> Readiness {
        let step = awaited.step;
        let completes = runs_to_completion(&step.id);
        // The outcome of a Job or a hook is final. An ordinary Pod may recover, and is meant to stay.
        let is_final = awaited.is_hook() || (completes && !step.id.is("", "Pod"));
        let stays_degraded = is_final || has_lasted(awaited.degraded_since, DEGRADED_FOR);
        match health.status {
            Status::Healthy if completes && (is_final || !awaited.is_gone) => return Readiness::Ready,
            Status::Degraded if stays_degraded && is_conclusive(step, &health) => {
                return Readiness::Failed(format!("has failed: {}", health.message));
            }
            Status::Unknown if awaited.is_hook() && health.basis == Basis::BuiltIn => {
                return Readiness::Failed(format!("ended in an unknown state: {}", health.message));
            }
            _ => {}
        }
        if awaited.is_gone {
            return Readiness::Failed("was deleted by somebody else before it was ready".into());
        }
        if let Some(how) = self.plan.overruling(step, &awaited.written, &awaited.latest) {
            return Readiness::Failed(how.into());
        }
        if has_lasted(awaited.held_since, HELD_BY_HAND_FOR) {
            return Readiness::Failed("has not rolled out: it was paused by hand".into());
        }
        if let Some(fatal) = pods.fatal {
            return Readiness::Failed(format!("cannot start: {fatal}"));
        }
        match health.status {
            _ if awaited.held_since.is_some() => Readiness::Waiting("it was paused by hand".into()),
            Status::Healthy if pods.has_crashed_lately => {
                Readiness::Waiting("a pod has just crashed; seeing that it stays up".into())
            }
            Status::Healthy => Readiness::Ready,
            Status::Suspended
                if self.purpose.is_last() && !awaited.is_hook() && !self.is_unsafe_to_prune_while_paused(step) =>
            {
                Readiness::Ready
            }
            _ => Readiness::Waiting(pods.current.unwrap_or(health.message)),
        }
    }

    /// Whether a paused workload still runs its old pods, which may use an object that the plan deletes.
    fn is_unsafe_to_prune_while_paused(&self, paused: &Step) -> bool {
        paused.restarts_pods() && self.plan.steps().any(|step| step.action == Action::Delete)
    }
}

/// Whether a Degraded can be trusted to last. Conventions and users' rules often say so all through a normal start.
fn is_conclusive(step: &Step, health: &Health) -> bool {
    health.basis == Basis::BuiltIn || (runs_to_completion(&step.id) && !step.id.is("", "Pod"))
}
