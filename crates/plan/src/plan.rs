//! A plan: every write of a run, in order, and what to wait for between them.
//!
//! These types hold secret values, so none of them can be printed. [`crate::PlanDocument`] is the view that can.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use windlass_manifest::{Diagnostic, FieldPath, Node, Object, ObjectId, Position, Text};
use windlass_merge::{Change, Repair, Schema};

use crate::directives::{has_option, is_deleted_after, wave};
use crate::kinds::holds_data;
use crate::marks::{DIGEST, OWNER};
use crate::pending_writes::PendingWrites;
use crate::{
    App, AppKey, CanaryPlan, Manifests, ManifestsDigest, Phase, RecordUpdate, Redactor, Rejection, TransientRejection,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Goal {
    Apply,
    Delete,
    /// Take the marks and the record away, and leave everything running.
    Forget,
}

/// The user's choices that shape a plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    pub no_wait: bool,
    pub no_prune: bool,
    pub no_hooks: bool,
    pub prune_data: bool,
    pub confirm_prune: bool,
    pub replace_immutable: bool,
    pub take_over: bool,
    pub client_side: bool,
    pub fail_on_conflict: bool,
    pub retry: bool,
}

impl Options {
    /// These options for a plan that nobody has seen, such as a rollback after a failure. It gets none of the
    /// permissions that were given for another plan, and it waits for health.
    pub fn without_permissions(self) -> Self {
        let Self {
            no_prune,
            no_hooks,
            replace_immutable,
            client_side,
            no_wait: _,
            prune_data: _,
            confirm_prune: _,
            take_over: _,
            fail_on_conflict: _,
            retry: _,
        } = self;
        Self { no_prune, no_hooks, replace_immutable, client_side, ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    /// An update of an object that did not belong to the app.
    Adopt,
    /// Delete, then create.
    Replace,
    Hook,
    Delete,
    /// Take the app's marks off, and leave the object running.
    Release,
    /// The credentials cannot read enough to tell.
    Unknown,
    Unchanged,
}

#[derive(Clone)]
pub enum Write {
    /// A server-side apply that conflicts if the object exists.
    Create(Object),
    Post(Object),
    /// A server-side apply to the object whose UID the body carries, if it carries one.
    Apply {
        body: Object,
        force: bool,
    },
    /// A JSON patch, which guards itself.
    Patch(Node),
    /// Rewrites managedFields after a patch, so that the apply that follows owns what it should.
    SettleOwnership {
        left_alone: Vec<FieldPath>,
        adopting: bool,
    },
    /// Without a UID: the hook that this run made in an earlier phase.
    Delete {
        uid: Option<String>,
    },
    AwaitGone,
    Put(Object),
    /// Makes the live mirror, whatever it is by then, this copy with its claim.
    Claim(Object),
    Unclaim {
        app: String,
        /// The mirror goes if that was its last claim.
        may_delete: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Nothing,
    Health,
    /// A hook's success or failure.
    Outcome,
}

/// The manifest of a step, as it is sent.
#[derive(Clone)]
pub(crate) struct Subject {
    pub body: Object,
    /// With the fields that are left to others once it exists.
    pub to_create: Object,
    pub digest: String,
    pub schema: Schema,
    pub nulls: Vec<FieldPath>,
    pub left_alone: Vec<FieldPath>,
    pub plural: Text,
}

impl Subject {
    pub fn plain(body: Object, schema: Schema, plural: impl Into<Text>) -> Self {
        let (to_create, plural) = (body.clone(), plural.into());
        Self { body, to_create, digest: String::new(), schema, nulls: Vec::new(), left_alone: Vec::new(), plural }
    }
}

pub(crate) struct FieldChange {
    pub change: Change,
    /// The manifest has not changed here; the live object has.
    pub drift: bool,
    pub changed_by: Vec<String>,
}

pub struct Step {
    pub id: ObjectId,
    /// The API version to write with, without its group.
    pub version: Text,
    pub action: Action,
    pub phase: Phase,
    pub wave: i64,
    pub writes: Vec<Write>,
    pub wait: Wait,
    pub live: Option<Object>,
    /// Its namespace is new, so it is dry-run again once that exists and before anything else is written.
    pub recheck: bool,
    /// Objects whose steps must be done first, whatever their waves.
    pub needs: Vec<ObjectId>,
    pub(crate) subject: Option<Subject>,
    pub(crate) after: Option<Object>,
    pub(crate) changes: Vec<FieldChange>,
    pub(crate) repairs: Vec<Repair>,
    pub(crate) notes: Vec<String>,
    pub(crate) unverified: Option<String>,
    pub(crate) is_hook: bool,
    pub is_mirror: bool,
}

impl Step {
    pub(crate) fn new(id: ObjectId, object: &Object, phase: Phase, action: Action) -> Self {
        Self {
            id,
            version: object.version().into(),
            action,
            phase,
            wave: wave(object),
            writes: Vec::new(),
            wait: Wait::Nothing,
            live: None,
            recheck: false,
            needs: Vec::new(),
            subject: None,
            after: None,
            changes: Vec::new(),
            repairs: Vec::new(),
            notes: Vec::new(),
            unverified: None,
            is_hook: false,
            is_mirror: false,
        }
    }

    pub fn position(&self) -> Option<Position> {
        self.subject.as_ref()?.body.position
    }

    /// What the step sends, unless it is a hook's or removes its object.
    pub fn lasting_body(&self) -> Option<&Object> {
        self.subject.as_ref().filter(|_| !self.is_hook).map(|subject| &subject.to_create)
    }

    pub fn is_change(&self) -> bool {
        !matches!(self.action, Action::Unchanged | Action::Unknown)
    }

    /// Whether this is a hook whose policy deletes it when the whole run succeeds, or fails.
    pub fn is_deleted_after(&self, success: bool) -> bool {
        // Of all that holds data, only a claim can be a hook's own scratch space.
        let may_go = !holds_data(&self.id) || self.id.kind == "PersistentVolumeClaim";
        self.is_hook && may_go && self.subject.as_ref().is_some_and(|subject| is_deleted_after(&subject.body, success))
    }

    /// Whether `live` is what this very step makes of the object, so that finding it there is no conflict.
    pub fn has_made(&self, live: &Object) -> bool {
        if self.action == Action::Release {
            return live.annotation(OWNER).is_none();
        }
        let same = |body: &Object, key| live.annotation(key) == body.annotation(key);
        !live.is_terminating()
            && self.subject.as_ref().is_some_and(|it| same(&it.body, OWNER) && same(&it.body, DIGEST))
    }

    /// For an object that a pending revision has not reached: it differs from that, and nobody need have changed it.
    pub(crate) fn keep_only_drift_of_others(&mut self) {
        self.changes.iter_mut().for_each(|field| field.drift &= !field.changed_by.is_empty());
    }

    pub(crate) fn prunes_last(&self) -> bool {
        self.live.as_ref().is_some_and(|live| has_option(live, "PruneLast=true"))
    }

    pub fn restarts_pods(&self) -> bool {
        crate::kinds::rolls_pods(&self.id)
            && (self.action == Action::Replace
                || self.changes.iter().any(|field| field.change.path.starts_with(&["spec", "template"])))
    }
}

/// The steps of one phase and wave. Batches run one after another, and the steps of a batch side by side.
pub struct Wave {
    pub phase: Phase,
    pub wave: i64,
    pub batches: Vec<Vec<Step>>,
}

impl Wave {
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.batches.iter().flatten()
    }
}

pub struct Plan {
    pub app: App,
    pub goal: Goal,
    pub options: Options,
    pub only: Vec<String>,
    pub waves: Vec<Wave>,
    /// The SyncFail hooks.
    pub on_failure: Option<Wave>,
    pub warnings: Vec<Diagnostic>,
    pub record_update: RecordUpdate,
    pub redactor: Redactor,
    /// See [`Manifests::secrets_in_names`].
    pub secrets_in_names: BTreeSet<String>,
    /// The objects to store, if this run begins a revision.
    pub revision_objects: Option<Manifests>,
    pub key: AppKey,
    /// Namespaces that do not exist yet.
    pub new_namespaces: Vec<Text>,
    /// Set if the plan must not be executed at once, but by canary.
    pub canary: Option<CanaryPlan>,
    /// It leaves the revision pending: it is a leg of a canary, or applies some objects alone.
    pub leaves_pending: bool,
    /// In a leg: the objects that are written for the canary's sake, and not for the revision's.
    pub canary_objects: HashSet<ObjectId>,
    pub(crate) manifests: ManifestsDigest,
    /// Values from SOPS or from a Secret stand in the manifests.
    pub(crate) has_secret_values: bool,
    pub(crate) pending_writes: PendingWrites,
}

impl Plan {
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.waves.iter().flat_map(Wave::steps)
    }

    /// Whether the run begins a revision, as opposed to resuming one or repairing drift.
    pub fn begins_revision(&self) -> bool {
        self.revision_objects.is_some()
    }

    pub fn changes_mirrors(&self) -> bool {
        self.steps().any(|step| step.is_mirror && step.is_change() && step.phase != Phase::Prune)
    }

    /// Whether there is anything to approve. Of manifests whose canary was withdrawn, only the mirrors are written.
    pub fn needs_approval(&self) -> bool {
        if self.canary.as_ref().is_some_and(CanaryPlan::is_withdrawn) {
            self.changes_mirrors()
        } else {
            self.has_changes()
        }
    }

    pub fn has_changes(&self) -> bool {
        self.steps().any(Step::is_change)
    }

    /// The namespace that the record is to live in, if that has to be created.
    pub fn own_new_namespace(&self) -> Option<Object> {
        let name = self.new_namespaces.iter().find(|name| **name == self.app.namespace.as_str())?;
        Some(serde_json::json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}).into())
    }

    /// Why a rejection of `step` will pass, if the plan has an explanation for it.
    pub fn transient_rejection(&self, step: &Step, rejection: &Rejection) -> Option<TransientRejection> {
        self.pending_writes.transient_rejection(step, rejection)
    }

    /// False for an unchanged app, whose run takes no lock and writes nothing.
    pub fn needs_writing(&self) -> bool {
        self.goal != Goal::Apply || self.has_changes() || self.record_update.is_out_of_date
    }
}
