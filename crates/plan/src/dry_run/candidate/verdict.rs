//! Decides whether a rejected dry run refuses the plan, or only leaves its step unverified.

use windlass_manifest::Diagnostic;

use super::Purpose;
use crate::dry_run::diagnose::schema_errors;
use crate::dry_run::rejection::Rejection;
use crate::dry_run::transient::PendingWrites;
use crate::input::inputs::Inputs;
use crate::output::secrets::Redactor;
use crate::output::step::{Step, Unverified};

/// A dry run that the server has rejected.
pub(crate) struct Rejected {
    pub(super) purpose: Purpose,
    pub rejection: Rejection,
}

impl Rejected {
    /// The errors that refuse the plan. If the rejection proves nothing, `step` is marked as unverified, and is checked
    /// against its schema instead.
    pub fn judge(
        &self,
        step: &mut Step,
        pending_writes: &PendingWrites,
        inputs: &Inputs,
        redactor: &Redactor,
    ) -> Vec<Diagnostic> {
        step.rejection = Some(self.rejection.clone());
        let Some(unverified) = self.why_inconclusive(step, pending_writes, inputs) else {
            return self.rejection.diagnose(step, redactor);
        };
        step.unverified = Some(unverified);
        match &step.payload {
            Some(payload) => schema_errors(&step.id, payload),
            None => Vec::new(),
        }
    }

    fn why_inconclusive(&self, step: &Step, pending_writes: &PendingWrites, inputs: &Inputs) -> Option<Unverified> {
        let Self { purpose, rejection } = self;
        if let Some(transient) = pending_writes.transient_rejection(step, rejection) {
            return Some(Unverified::Transient(transient.reason));
        }
        if old_revisions_make_room(step, rejection, inputs) {
            return Some(Unverified::Transient("old revisions will make room for it under the quota".into()));
        }
        let holds_in_any_namespace = (rejection.is_invalid() || rejection.is_escalation()) && !step.id.is("", "Pod");
        if *purpose == Purpose::StandIn && !holds_in_any_namespace && !rejection.is_unanswered() {
            return Some(Unverified::NewNamespace(step.id.namespace.clone()));
        }
        if inputs.request.preview && rejection.missing_right().is_some() {
            return Some(Unverified::MayNotDryRun);
        }
        None
    }
}

/// Whether the step is short of room under a quota on Secrets that the app's old revisions use up.
fn old_revisions_make_room(step: &Step, rejection: &Rejection, inputs: &Inputs) -> bool {
    let Inputs { request, snapshot, .. } = *inputs;
    let is_beginning = !request.is_repair() && !snapshot.record.is_newest(&snapshot.manifests);
    let spare = snapshot.record.spare_revisions(is_beginning).len();
    step.id.namespace == request.app.namespace.as_str()
        && rejection.secrets_over_quota().is_some_and(|excess| excess + usize::from(is_beginning) <= spare)
}
