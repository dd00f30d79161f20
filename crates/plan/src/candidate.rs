//! One step on its way through the dry runs that decide it.

use windlass_manifest::{Diagnostic, Object, Severity};
use windlass_merge::json_patch;

use crate::compare::{Comparison, allocations, hide_allocations, is_material};
use crate::context::Context;
use crate::diagnose::schema_errors;
use crate::directives::{flux_says, has_option, protection};
use crate::ignore::copy_field;
use crate::kinds::{comes_with_namespace, holds_data, is_crd, is_namespace, takes_claims_along};
use crate::pending_writes::PendingWrites;
use crate::{Action, DryRun, DryRunResult, Redactor, Rejection, Step, Write};

/// What a dry run is to find out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trial {
    /// What the write would make of the live object.
    Change,
    /// The same, for Argo CD's `Replace`.
    Overwrite,
    /// Whether the server accepts the write.
    Acceptance,
    /// The same, in another namespace.
    StandIn,
    /// Whether the live object may be deleted, ahead of its creation.
    Removal,
}

/// How a live object is to be brought in line.
pub(crate) struct Merge {
    pub predicted: Object,
    pub recorded: Option<Object>,
    pub adopting: bool,
}

pub(crate) struct Candidate {
    pub step: Step,
    pub merge: Option<Merge>,
    pub diagnostics: Vec<Diagnostic>,
    asking: Option<(Trial, Write)>,
    rejected: Option<(Trial, Rejection)>,
}

impl From<Step> for Candidate {
    fn from(step: Step) -> Self {
        Self { step, merge: None, diagnostics: Vec::new(), asking: None, rejected: None }
    }
}

impl Candidate {
    pub fn ask(&mut self, trial: Trial, write: Write) {
        self.asking = Some((trial, write));
    }

    /// Tries the step's last write, which creates the object.
    pub fn ask_to_create(&mut self, context: &Context) {
        let Some(write @ (Write::Create(body) | Write::Post(body))) = self.step.writes.last() else { return };
        if context.snapshot.missing_namespaces.contains(&self.step.id.namespace) {
            let mut body = body.clone();
            body.set_at(&["metadata", "namespace"], context.snapshot.stand_in.clone());
            self.step.recheck = true;
            if comes_with_namespace(&self.step.id) {
                // The control plane will be there first, and that is no race to lose.
                self.step.writes = self
                    .step
                    .subject
                    .iter()
                    .map(|it| Write::Apply { body: it.to_create.clone(), force: true })
                    .collect();
            }
            self.ask(Trial::StandIn, Write::Post(body));
        } else if self.step.live.is_some() {
            self.ask(Trial::Acceptance, Write::Post(body.clone()));
        } else {
            self.ask(Trial::Acceptance, write.clone());
        }
    }

    /// Plans to delete the live object and then `create` it.
    pub fn recreate(&mut self, create: Write) {
        let uid = self.step.live.as_ref().and_then(|live| live.metadata("uid")).map(String::from);
        self.ask(Trial::Removal, Write::Delete { uid: uid.clone() });
        self.step.writes = vec![Write::Delete { uid }, Write::AwaitGone, create];
    }

    pub fn refuse(&mut self, text: &str, hint: &str) {
        let error = Diagnostic::error(format!("{:#} {text}", self.step.id)).at(self.step.position());
        self.diagnostics.push(error.hint(hint));
    }

    pub fn dry_run(&self) -> Option<DryRun> {
        let (trial, write) = self.asking.as_ref()?;
        let id = match write {
            Write::Post(body) => body.id(),
            _ => self.step.id.clone(),
        };
        let live = self.step.live.as_ref().filter(|_| matches!(trial, Trial::Change | Trial::Overwrite));
        let seen_version = live.and_then(|live| live.metadata("resourceVersion")).map(String::from);
        Some(DryRun { id, version: self.step.version.clone(), write: write.clone(), seen_version })
    }

    pub fn is_asking(&self) -> bool {
        self.asking.is_some()
    }

    pub fn accept(&mut self, answer: DryRunResult, context: &Context, redactor: &Redactor) {
        let Some((trial, write)) = self.asking.take() else { return };
        for warning in answer.warnings.iter().filter(|_| trial != Trial::StandIn) {
            let warning = Diagnostic::warning(format!("{}: {}", self.step.id, redactor.redact(warning)));
            self.diagnostics.extend(
                (!self.diagnostics.iter().any(|it| it.message == warning.message))
                    .then(|| warning.at(self.step.position())),
            );
        }
        match (trial, answer.result) {
            (Trial::Change | Trial::Overwrite, Ok(after)) => {
                self.foresee(after, answer.moved);
                if trial == Trial::Change
                    && self.step.changes.iter().any(is_material)
                    && self.has_option("Replace=true")
                {
                    self.replace_by_option(context);
                }
            }
            (_, Err(rejection)) if matches!(write, Write::Patch(_)) && rejection.is_failed_guard() => {
                self.refuse("was changed by somebody else while the plan was made", "try again");
            }
            (Trial::Change | Trial::Overwrite, Err(rejection)) if rejection.is_failed_validation() => {
                self.consider_replacing(trial, rejection, context);
            }
            (Trial::Removal, Ok(_)) => self.ask_to_create(context),
            (Trial::Removal, Err(rejection)) if rejection.is_not_found() => self.ask_to_create(context),
            (_, Ok(_)) => {}
            (_, Err(rejection)) if self.passes(&write, &rejection) => {}
            (_, Err(rejection)) => self.rejected = Some((trial, rejection)),
        }
    }

    /// A create that fails only because the object exists, or a delete because it does not, is valid.
    fn passes(&self, write: &Write, rejection: &Rejection) -> bool {
        let holds_its_own = || {
            self.step.live.as_ref().is_some_and(|live| rejection.is_only_about(&allocations(live).collect::<Vec<_>>()))
        };
        match write {
            Write::Post(_) => rejection.is_already_exists() || holds_its_own(),
            Write::Delete { .. } => rejection.is_not_found(),
            _ => false,
        }
    }

    /// An annotation counts on either.
    fn manifest_and_live(&self) -> impl Iterator<Item = &Object> {
        self.step.subject.iter().map(|subject| &subject.body).chain(&self.step.live)
    }

    fn has_option(&self, option: &str) -> bool {
        self.manifest_and_live().any(|object| has_option(object, option))
    }

    fn flux_force(&self) -> Option<String> {
        self.manifest_and_live().find_map(|object| flux_says(object, "force", "enabled"))
    }

    fn foresee(&mut self, mut after: Object, moved: Option<Object>) {
        let step = &mut self.step;
        let (Some(subject), Some(live), Some(merge)) = (&step.subject, &step.live, &self.merge) else { return };
        hide_allocations(&mut after, moved.as_ref().unwrap_or(live), &subject.body);
        let comparison = Comparison { subject, live, recorded: merge.recorded.as_ref(), adopting: merge.adopting };
        step.changes = comparison.changes(&after, moved.as_ref());
        step.after = Some(after);
        step.live = moved.or(step.live.take());
    }

    /// Falls back on the local merge, where the server cannot say.
    fn foresee_locally(&mut self) {
        if let Some(predicted) = self.merge.as_ref().map(|merge| merge.predicted.clone()) {
            self.foresee(predicted, None);
        }
    }

    fn consider_replacing(&mut self, trial: Trial, rejection: Rejection, context: &Context) {
        let fields = rejection.immutable_fields().join(", ");
        if fields.is_empty() && context.coming_definition(&self.step).is_some() {
            self.rejected = Some((trial, rejection));
        } else if self.has_option("Force=true") {
            let why =
                if fields.is_empty() { "the update is rejected".into() } else { format!("{fields} is immutable") };
            self.replace(format!("{why} (Force=true)"), context);
        } else if let Some(annotation) = self.flux_force().filter(|_| !fields.is_empty()) {
            self.replace(format!("{fields} is immutable ({annotation})"), context);
        } else if !fields.is_empty() && context.options().replace_immutable {
            self.replace(format!("{fields} is immutable"), context);
        } else if trial == Trial::Change && self.has_option("Replace=true") && fields.is_empty() {
            self.overwrite();
        } else {
            self.rejected = Some((trial, rejection));
        }
    }

    fn replace_by_option(&mut self, context: &Context) {
        if self.has_option("Force=true") && !is_namespace(&self.step.id) && !is_crd(&self.step.id) {
            self.replace("Force=true,Replace=true".into(), context);
        } else {
            self.overwrite();
        }
    }

    fn replace(&mut self, why: String, context: &Context) {
        if is_namespace(&self.step.id) && self.step.id.name == context.request.app.namespace.as_str() {
            return self.refuse("holds the app's record, and is never deleted", "undo the change");
        }
        let live = self.step.live.clone().unwrap_or_default();
        if let Some(protection) = protection(&live, "Prune").or_else(|| protection(&live, "Delete")) {
            let text = format!("would have to be replaced ({why}), but it has {protection}");
            return self.refuse(&text, "undo the change, or remove that annotation first");
        }
        if (holds_data(&self.step.id) || takes_claims_along(&live)) && !context.options().prune_data {
            let text = format!("would have to be replaced ({why}), and that destroys its data");
            return self.refuse(&text, "undo the change, or pass --prune-data");
        }
        let Some(body) = self.step.subject.as_ref().map(|subject| subject.to_create.clone()) else { return };
        self.foresee_locally();
        // The local merge knows no defaults, so it takes those inside an atomic value for removals.
        let recorded = self.merge.as_ref().and_then(|merge| merge.recorded.as_ref());
        self.step.changes.retain(|it| {
            it.change.new.is_some() || recorded.is_some_and(|manifest| it.change.path.find(manifest).is_some())
        });
        self.step.action = Action::Replace;
        self.step.repairs.clear();
        self.step.notes.push(why);
        let is_client_side = !self.step.writes.iter().any(|write| matches!(write, Write::Apply { .. }));
        self.recreate(if is_client_side { Write::Post(body) } else { Write::Create(body) });
    }

    /// What a PUT does, as a patch that a change of status does not upset.
    fn overwrite(&mut self) {
        let (Some(subject), Some(live), Some(merge)) = (&self.step.subject, &self.step.live, &self.merge) else {
            return;
        };
        let mut whole = subject.body.clone();
        subject.left_alone.iter().for_each(|path| copy_field(path, live, &mut whole));
        let of_server = live.entries_at(&["metadata"]).filter(|(key, _)| *key != "labels" && *key != "annotations");
        for (key, value) in of_server.filter(|(key, _)| subject.body.at(&["metadata", key]).is_none()) {
            whole.set_at(&["metadata", key], value.clone());
        }
        if let Some(status) = live.get("status") {
            whole.set_at(&["status"], status.clone());
        }
        let patch = Write::Patch(json_patch::between(live, &whole));
        let settle = Write::SettleOwnership { left_alone: subject.left_alone.clone(), adopting: merge.adopting };
        let apply = self.step.writes.pop().filter(|write| matches!(write, Write::Apply { .. }));
        self.step.writes =
            [patch.clone()].into_iter().chain(apply.into_iter().flat_map(|apply| [settle.clone(), apply])).collect();
        self.step.notes.push("overwritten as a whole (Replace=true)".into());
        self.ask(Trial::Overwrite, patch);
    }

    /// Settles the action, now that no more is asked.
    pub fn conclude(&mut self) {
        if self.rejected.as_ref().is_some_and(|(trial, _)| matches!(trial, Trial::Change | Trial::Overwrite)) {
            self.foresee_locally();
        }
        let is_understood = self.rejected.as_ref().is_none_or(|(_, rejection)| rejection.missing_right().is_some());
        if self.step.action == Action::Update && self.step.changes.is_empty() && is_understood && !self.is_refused() {
            self.step.unverified = self.rejected.take().map(|_| "compared locally".into());
            self.step.action = Action::Unchanged;
            self.step.writes.clear();
            self.step.repairs.clear();
        }
        if self.step.action == Action::Unchanged {
            self.diagnostics.retain(|diagnostic| diagnostic.severity == Severity::Error);
        }
    }

    fn is_refused(&self) -> bool {
        self.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
    }

    pub fn take_rejection(&mut self) -> Option<(Trial, Rejection)> {
        self.rejected.take()
    }
}

/// Decides whether a rejection refuses the plan, or only leaves its step unverified.
pub(crate) fn judge(
    step: &mut Step,
    (trial, rejection): (Trial, Rejection),
    pending_writes: &PendingWrites,
    context: &Context,
    redactor: &Redactor,
) -> Vec<Diagnostic> {
    let counts_anywhere = (rejection.is_invalid() || rejection.is_escalation()) && !step.id.is("", "Pod");
    step.unverified = if let Some(transient_rejection) = pending_writes.transient_rejection(step, &rejection) {
        Some(transient_rejection.reason)
    } else if trial == Trial::StandIn && !counts_anywhere && !rejection.is_unanswered() {
        Some(format!("the namespace {} does not exist yet", step.id.namespace))
    } else if rejection.missing_right().is_some() && context.request.preview {
        Some("the credentials may not dry-run it".into())
    } else {
        return rejection.diagnose(step, redactor);
    };
    step.subject.as_ref().map(|subject| schema_errors(&step.id, subject)).unwrap_or_default()
}
