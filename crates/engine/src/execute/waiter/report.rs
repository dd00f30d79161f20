//! Words the warnings and errors of a wait, and adds their evidence.

use windlass_health::{Basis, Health, Status};
use windlass_manifest::Diagnostic;
use windlass_plan::{FailedHook, Wait};

use super::{Awaited, Waiter};
use crate::evidence;

/// Says how to overrule a verdict that rests on less than a built-in rule.
fn hint_on_rule(awaited: &Awaited, health: &Health) -> Option<String> {
    let kind = &awaited.step.id.kind;
    match health.basis {
        Basis::BuiltIn => None,
        Basis::Convention => Some(format!(
            "if that misreads a {kind}, give a rule for it with --health-rules, or under `health` in windlass.yaml"
        )),
        Basis::UserRule | Basis::FailedRule => {
            Some(format!("your rule for {kind} has decided that; try it on a file with `windlass health`"))
        }
    }
}

impl<'a> Waiter<'a> {
    pub(super) async fn warn_of_delay(&mut self, awaited: &Awaited<'a>, trouble: &str) {
        let step = awaited.step;
        let redactor = &self.plan.redactor;
        let warning = Diagnostic::warning(format!("{} is held up: {}", step.id, redactor.redact_to_line(trouble)));
        let mut notes = evidence::gather(&self.cluster, &awaited.latest, redactor).await;
        notes.retain(|note| !warning.message.ends_with(note.as_str()));
        self.reporter.warn(Diagnostic { notes, ..warning.at(step.position()) });
    }

    /// Reports a Degraded that fails the run only at its timeout.
    pub(super) fn warn_of_degradation(&self, awaited: &Awaited, health: &Health) {
        let step = awaited.step;
        let text = format!("{} is Degraded: {}", step.id, self.plan.redactor.redact_to_line(&health.message));
        let warning = Diagnostic::warning(text.trim_end_matches([':', ' ']))
            .at(step.position())
            .note("the run waits until its timeout, since that may pass");
        self.reporter.warn(Diagnostic { hint: hint_on_rule(awaited, health), ..warning });
    }

    /// Fails a step that is still waiting for `reason` at the deadline.
    pub(super) async fn time_out(&mut self, awaited: &Awaited<'a>, reason: &str) -> Diagnostic {
        let health = awaited.verdict.as_ref().map(|(verdict, _)| &verdict.health);
        let is_degraded = health.is_some_and(|health| health.status == Status::Degraded);
        let state = if is_degraded { "Degraded" } else { "not ready" };
        let why = format!("is {state} after {}: {reason}", humantime::format_duration(self.timing.timeout));
        let error = self.fail(awaited, &why).await;
        if awaited.held_since.is_some() {
            return error;
        }
        if self.lacks_first_status(awaited) {
            return error.hint(
                "see to its controller; or, if it gets no status, annotate it with \
                 argocd.argoproj.io/ignore-healthcheck: \"true\"",
            );
        }
        let is_only_slow =
            !is_degraded && error.notes.is_empty() && self.pods.assess(&awaited.latest).current.is_none();
        let mut hints = Vec::new();
        if is_only_slow {
            hints.push("if it is only slow, allow more time with --timeout".into());
        }
        hints.extend(health.and_then(|health| hint_on_rule(awaited, health)));
        if hints.is_empty() { error } else { error.hint(hints.join("; ")) }
    }

    /// Reports that a step has failed, and returns the error with its evidence. `why` follows the object's name.
    pub(super) async fn fail(&mut self, awaited: &Awaited<'a>, why: &str) -> Diagnostic {
        let step = awaited.step;
        let redactor = &self.plan.redactor;
        if self.purpose.is_review() {
            self.reporter.failed_later(step);
        } else {
            self.reporter.failed(step);
        }
        let subject =
            if awaited.is_hook() { format!("the {} hook {}", step.phase, step.id) } else { step.id.to_string() };
        let text = format!("{subject} {}", redactor.redact_to_line(why).trim_end_matches([':', ' ']));
        let mut error = Diagnostic::error(text).at(step.position());
        error.notes = evidence::gather(&self.cluster, &awaited.latest, redactor).await;
        error.notes.retain(|note| !error.message.ends_with(note.as_str()));
        if let Some(failure) = self.watch_failures.get(&awaited.collection()) {
            error = error.note(format!("it could not be watched: {failure}"));
        }
        if awaited.is_hook() {
            self.failed_hooks.push(FailedHook::of(step, &error).masked(self.cluster.mask()));
        }
        if step.wait == Wait::Health && step.id.is("batch", "Job") {
            error = error.hint("a Job does not run again by itself: delete it first");
        }
        if awaited.held_since.is_some() {
            let resume = format!("kubectl rollout resume deployment/{} -n {}", step.id.name, step.id.namespace);
            error = error.hint(format!("run `{resume}`; or, if it is to stay so, set `paused: true` in its manifest"));
        }
        error
    }
}
