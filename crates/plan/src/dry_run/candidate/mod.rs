//! One step on its way through the dry runs that decide it.

mod replace;
mod verdict;

use std::collections::VecDeque;

pub(crate) use verdict::Rejected;
use windlass_manifest::{Diagnostic, FieldPath, Object, ObjectId, Severity, Text};

use crate::dry_run::allocations::{allocations, hide_allocations};
use crate::dry_run::compare::{Comparison, is_material};
use crate::dry_run::rejection::Rejection;
use crate::dry_run::size;
use crate::input::inputs::Inputs;
use crate::input::kinds::comes_with_namespace;
use crate::output::secrets::Redactor;
use crate::output::step::{Action, Step, Unverified, Wait, Write};
use crate::steps::crd;
use crate::steps::statefulset::sizes::Resize;

/// A write that the caller is to try as a dry run.
#[derive(Clone)]
pub struct DryRun {
    pub id: ObjectId,
    pub version: Text,
    pub write: Write,
    /// The resourceVersion that the planner holds. If the result has another, the object is read again.
    pub seen_version: Option<String>,
}

pub struct DryRunResult {
    pub result: Result<Object, Rejection>,
    /// The live object, if it has moved since the snapshot.
    pub moved: Option<Object>,
    /// The server's warnings.
    pub warnings: Vec<String>,
}

/// What a dry run is to find out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// What the write would make of the live object.
    Change,
    /// What Argo CD's `Replace` would make of the live object.
    Overwrite,
    /// Whether the server accepts the write.
    Acceptance,
    /// Whether the server accepts the write in another namespace, since the object's own is missing.
    StandIn,
    /// Whether the live object may be deleted, ahead of its creation.
    Removal,
}

impl Purpose {
    fn predicts_changes(self) -> bool {
        matches!(self, Self::Change | Self::Overwrite)
    }
}

/// What the local merge knows of an update.
pub(crate) struct Merge {
    /// The live object as the update should leave it.
    pub predicted: Object,
    /// The manifest that the newest revision had for the object.
    pub recorded: Option<Object>,
    pub adopting: bool,
}

/// The dry run whose result a candidate waits for.
struct NextDryRun {
    purpose: Purpose,
    write: Write,
}

/// A step that dry runs may still change or refuse.
pub(crate) struct Candidate {
    pub step: Step,
    pub merge: Option<Merge>,
    pub diagnostics: Vec<Diagnostic>,
    /// The rejection of the last dry run. It can be judged only once the steps are in order.
    pub rejected: Option<Rejected>,
    /// The server has rejected the update, and only a new object could have the manifest's values.
    needs_replacing: bool,
    /// The step updates a hook whose policy lets it be deleted first, if the server rejects that update.
    pub may_be_made_anew: bool,
    /// For a StatefulSet, the claim templates whose sizes change. The payload has their live sizes at first.
    pub resizes: Vec<Resize>,
    next: Option<NextDryRun>,
    /// The dry runs that follow `next`, unless one is rejected.
    later: VecDeque<NextDryRun>,
}

impl From<Step> for Candidate {
    fn from(mut step: Step) -> Self {
        let departures = step.payload.as_mut().map(|payload| std::mem::take(&mut payload.departures));
        for note in departures.into_iter().flatten() {
            step.note_departure(note);
        }
        Self {
            step,
            merge: None,
            diagnostics: Vec::new(),
            rejected: None,
            needs_replacing: false,
            may_be_made_anew: false,
            resizes: Vec::new(),
            next: None,
            later: VecDeque::new(),
        }
    }
}

impl Candidate {
    /// Asks for a dry run of `write`.
    pub fn try_write(&mut self, purpose: Purpose, write: Write) {
        self.next = Some(NextDryRun { purpose, write });
    }

    /// Asks for a dry run of `write` after those that are asked for already, unless one has been rejected.
    pub fn try_also(&mut self, purpose: Purpose, write: Write) {
        self.later.push_back(NextDryRun { purpose, write });
        self.take_up_later();
    }

    fn take_up_later(&mut self) {
        if self.next.is_none() && self.rejected.is_none() {
            self.next = self.later.pop_front();
        }
    }

    /// Whether a dry run was rejected for a missing permission.
    pub fn lacks_right(&self) -> bool {
        self.rejected.as_ref().is_some_and(|rejected| rejected.rejection.missing_right().is_some())
    }

    /// Refuses a step that depends on `what`, which could not be read. A preview may lack that right.
    pub fn refuse_unread(&mut self, what: &str, rejection: &Rejection, inputs: &Inputs) {
        if inputs.request.preview && rejection.missing_right().is_some() {
            self.step.notes.push(format!("the credentials may not read {what}"));
        } else {
            let why = rejection.summary(&self.step.id, &Redactor::default());
            self.refuse(&format!("cannot be planned without {what}: {why}"), "see that they can be read");
        }
    }

    /// Asks for a dry run of the step's last write, which creates the object.
    pub fn try_create(&mut self, inputs: &Inputs) {
        let Some(write @ (Write::Create(body) | Write::Post(body))) = self.step.writes.last() else { return };
        if inputs.snapshot.missing_namespaces.contains(&self.step.id.namespace) {
            let mut body = body.clone();
            body.set_at(&["metadata", "namespace"], inputs.snapshot.dry_run_namespace.clone());
            self.step.recheck = true;
            if comes_with_namespace(&self.step.id)
                && let Some(payload) = &self.step.payload
            {
                // The control plane will create the object first, so the step must not conflict with that.
                self.step.writes = vec![payload.apply_unseen(&payload.to_create)];
            }
            self.try_write(Purpose::StandIn, Write::Post(body));
        } else if self.step.live.is_some() {
            self.try_write(Purpose::Acceptance, Write::Post(body.clone()));
        } else {
            self.try_write(Purpose::Acceptance, write.clone());
        }
    }

    /// Plans to delete `live` and then `create` it.
    pub fn recreate(&mut self, live: &Object, create: Write) {
        self.try_write(Purpose::Removal, Write::delete(live));
        self.step.writes = vec![Write::delete(live), Write::AwaitGone, create];
    }

    /// Leaves an object that was to be removed as it is, and in the app. That is no change, and `note` says why.
    pub fn postpone(&mut self, note: String) {
        self.next = None;
        self.step.action = Action::Unchanged;
        self.step.writes.clear();
        self.step.notes.clear();
        self.step.note_departure(note);
    }

    /// Refuses the plan with an error in which `text` follows the object's name.
    pub fn refuse(&mut self, text: &str, hint: &str) {
        self.diagnostics.push(self.error(text).hint(hint));
    }

    fn error(&self, text: &str) -> Diagnostic {
        Diagnostic::error(format!("{:#} {text}", self.step.id)).at(self.step.position())
    }

    /// Ends the planning of an object of which it is not known whether it exists. A preview says so, and an apply
    /// refuses.
    pub fn into_unreadable(mut self, rejection: &Rejection, inputs: &Inputs) -> Self {
        self.step.repairs.clear();
        if crd::outage::plan_unseen(&mut self.step, rejection, inputs) {
            return self;
        }
        self.step.action = Action::Unknown;
        self.step.wait = Wait::Nothing;
        if rejection.missing_right().is_none() {
            let why = rejection.summary(&self.step.id, &Redactor::default());
            let error = self.error(&format!("cannot be read: {why}")).of_kind(rejection.error_kind());
            self.diagnostics.push(error.hint("try again once its API answers"));
        } else if inputs.request.preview {
            self.step.unverified = Some(Unverified::MayNotRead);
        } else {
            self.diagnostics.extend(rejection.diagnose(&self.step, &Redactor::default()));
        }
        self
    }

    /// Whether the object would have to be replaced, and is not going to be.
    pub fn lacks_replacement(&self) -> bool {
        self.needs_replacing && (self.rejected.is_some() || self.diagnostics.iter().any(is_error))
    }

    pub fn needs_dry_run(&self) -> bool {
        self.next.is_some()
    }

    pub fn dry_run(&self) -> Option<DryRun> {
        let NextDryRun { purpose, write } = self.next.as_ref()?;
        let id = match write {
            // The body may be for another namespace than the step.
            Write::Post(body) => body.id(),
            _ => self.step.id.clone(),
        };
        let seen_version = match &self.step.live {
            Some(live) if purpose.predicts_changes() => live.metadata("resourceVersion").map(String::from),
            _ => None,
        };
        Some(DryRun { id, version: self.step.version.clone(), write: write.clone(), seen_version })
    }

    /// Takes the result of [`Self::dry_run`], and may ask for another.
    pub fn accept(&mut self, outcome: DryRunResult, inputs: &Inputs, redactor: &Redactor) {
        let Some(NextDryRun { purpose, write }) = self.next.take() else { return };
        if purpose != Purpose::StandIn {
            for warning in &outcome.warnings {
                self.warn_once(format!("{}: {}", self.step.id, redactor.redact(warning)));
            }
        }
        self.step.stored_size =
            outcome.result.as_ref().ok().and_then(|result| size::measure(&self.step, &write, result));
        match outcome.result {
            Ok(after) if purpose.predicts_changes() => {
                self.predict(after, outcome.moved);
                let has_changes = self.step.changes.iter().any(is_material);
                if purpose == Purpose::Change && has_changes && self.has_option("Replace=true") {
                    self.replace_by_option(inputs);
                }
            }
            Ok(_) if purpose == Purpose::Removal => self.try_create(inputs),
            Ok(_) => {}
            Err(rejection) => self.on_rejection(&write, Rejected { purpose, rejection }, inputs),
        }
        self.take_up_later();
    }

    /// Takes the place of the dry run of an update that the server would accept, and in which it would pass over `fields`.
    pub fn reject_as_immutable(&mut self, fields: &[FieldPath], inputs: &Inputs) {
        if let Some(NextDryRun { purpose, write }) = self.next.take() {
            self.on_rejection(&write, Rejected { purpose, rejection: Rejection::of_immutable(fields) }, inputs);
        }
    }

    fn warn_once(&mut self, message: String) {
        if self.diagnostics.iter().all(|earlier| earlier.message != message) {
            self.diagnostics.push(Diagnostic::warning(message).at(self.step.position()));
        }
    }

    fn on_rejection(&mut self, write: &Write, rejected: Rejected, inputs: &Inputs) {
        let Rejected { purpose, rejection } = &rejected;
        if matches!(write, Write::Patch(_)) && rejection.is_failed_guard() {
            self.refuse("was changed by somebody else while the plan was made", "try again");
        } else if purpose.predicts_changes() && rejection.is_failed_validation() && self.may_be_made_anew {
            self.make_hook_anew(inputs);
        } else if purpose.predicts_changes() && rejection.is_failed_validation() {
            self.needs_replacing = !rejection.immutable_fields().is_empty();
            self.consider_replacing(rejected, inputs);
        } else if *purpose == Purpose::Removal && rejection.is_not_found() {
            self.try_create(inputs);
        } else if !self.is_valid_despite(write, rejection) {
            self.rejected = Some(rejected);
        }
    }

    /// Whether a create has failed only because the object exists, or a delete only because it does not.
    fn is_valid_despite(&self, write: &Write, rejection: &Rejection) -> bool {
        match write {
            Write::Post(_) => {
                // A Service that is to be replaced still holds its own ports and addresses.
                rejection.is_already_exists()
                    || self.step.live.as_ref().is_some_and(|live| rejection.is_only_about(&allocations(live)))
            }
            Write::Delete { .. } => rejection.is_not_found(),
            _ => false,
        }
    }

    /// Gives the step its changes, from what the write makes of the object.
    fn predict(&mut self, mut after: Object, moved: Option<Object>) {
        let step = &mut self.step;
        let (Some(payload), Some(live), Some(merge)) = (&step.payload, &step.live, &self.merge) else { return };
        hide_allocations(&mut after, moved.as_ref().unwrap_or(live), &payload.body);
        let comparison = Comparison { payload, live, recorded: merge.recorded.as_ref(), adopting: merge.adopting };
        step.changes = comparison.changes(&after, moved.as_ref());
        step.after = Some(after);
        if moved.is_some() {
            step.live = moved;
        }
    }

    /// Falls back on the local merge, where the server cannot say.
    fn predict_locally(&mut self) {
        if let Some(merge) = &self.merge {
            self.predict(merge.predicted.clone(), None);
        }
    }

    /// Settles the action, now that no more dry runs are needed.
    pub fn conclude(&mut self) {
        if self.rejected.as_ref().is_some_and(|rejected| rejected.purpose.predicts_changes()) {
            self.predict_locally();
        }
        let is_understood = self.rejected.as_ref().is_none_or(|rejected| rejected.rejection.missing_right().is_some());
        let is_refused = self.diagnostics.iter().any(is_error);
        let changes_nothing = self.step.live.is_some() && self.step.changes.is_empty();
        if self.step.action == Action::Update && changes_nothing && is_understood && !is_refused {
            let was_rejected = self.rejected.take().is_some();
            self.step.unverified = was_rejected.then_some(Unverified::ComparedLocally);
            self.step.action = Action::Unchanged;
            self.step.writes.clear();
            self.step.repairs.clear();
        }
        if self.step.action == Action::Unchanged {
            self.diagnostics.retain(is_error);
        }
    }
}

pub(crate) fn is_error(diagnostic: &Diagnostic) -> bool {
    diagnostic.severity == Severity::Error
}
